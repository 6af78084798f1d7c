"""The series from which `block="auto"` chooses a block length."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.findings.finding import attempt
from dcv.findings.scores import row_losses
from dcv.studies.responses import Predictions

_MOST_COLUMNS = 64


def series_of_predictions(opened: Predictions) -> Iterator[np.ndarray]:
    """Yield each set of predictions' losses and, for numbers, its signed errors too."""
    y = opened.y
    for model in opened.models:
        own = {method: opened.responses[method][:, model.candidate] for method in model.methods}
        losses = attempt(row_losses, y, own, model.classes)
        if losses is None:  # as for a survival target
            yield from series_of_data([y, *own.values()])
            continue
        yield losses
        if (
            "predict" in own
            and y.ndim == 1
            and {y.dtype.kind, own["predict"].dtype.kind} <= {*"iuf"}
        ):
            yield own["predict"].astype(float) - y


def series_of_data(parts: Sequence[Any]) -> Iterator[np.ndarray]:
    """Yield the first columns of numbers, and their distances from the median.

    A statistic may read the level of a series or its spread, and either may come in runs.
    """
    n_found = 0
    for part in (part for part in parts if not sp.issparse(part)):
        cells = part if isinstance(part, pd.DataFrame) else np.asarray(part).reshape(len(part), -1)
        table = pd.DataFrame(cells).infer_objects().select_dtypes(["number", "bool"], "timedelta")
        for _, column in table.iloc[:, :_MOST_COLUMNS].items():
            # A column that only rises or falls tells the time, and is no series to sum up.
            if not (column.is_monotonic_increasing or column.is_monotonic_decreasing):
                values, n_found = column.astype(float), n_found + 1
                yield from (values.to_numpy(), (values - values.median()).abs().to_numpy())
    if not n_found:
        raise ValueError(
            "block='auto' needs a column of numbers that rise and fall. Pass a length."
        )
