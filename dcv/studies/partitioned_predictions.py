"""What `dcv.bootstrap_predictions` resamples, when the predictions are Dask collections."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from dcv.metrics import Metric, resolve_metrics
from dcv.metrics.recorded import Recorded
from dcv.partitions import is_collection
from dcv.partitions.assignments import Everything, OnTrainingRows
from dcv.partitions.splits import Sampled
from dcv.partitions.table import PartitionedTable
from dcv.stats.jackknife import jackknife_parts
from dcv.studies.responses import as_responses, plain_array

_MOST_UNITS_TO_DEAL = 10_000


def open_predictions(
    y_true: Any, predictions: Mapping[str, Any], groups: Any, scoring: Any
) -> tuple[PartitionedTable, tuple[Metric, ...], list[Recorded]]:
    """A table whose features are the responses that the metrics read."""
    roles = {f"predictions {name}": values for name, values in predictions.items()}
    given = {"y": y_true, "groups": groups, "time": False, **roles}
    table = PartitionedTable.open(next(filter(is_collection, given.values())), given, None)
    source = table.source
    default = "r2" if source.classes is None else "accuracy"
    metrics = resolve_metrics(default if scoring is None else scoring)
    respond = partial(_responses, list(predictions), metrics, source.classes)
    responses, models = respond(*(np.zeros((1, *source.empty[r].shape[1:])) for r in ["y", *roles]))
    source.graph.add_derived("X", lambda *columns: respond(*columns)[0], "y", *roles)
    source.empty["X"] = responses[:0]
    return table, metrics, models


def _responses(
    names: Sequence[str], metrics: Sequence[Metric], classes: Any, y: Any, *predictions: Any
) -> tuple[np.ndarray, list[Recorded]]:
    named = dict(zip(names, predictions, strict=True))
    return as_responses(plain_array(y, "y_true"), named, metrics, classes)


def samples_of(table: PartitionedTable, n_replicates: int, seed: int) -> list[Any]:
    """All rows, the resamples, and the jackknife's samples."""
    draws, source = table.poisson(n_replicates, seed), table.source
    n_parts = int(jackknife_parts(min(table.n_units, _MOST_UNITS_TO_DEAL)).max()) + 1
    assignments = (Everything(), draws, table.dealt(n_parts, seed))
    return [Sampled(source, OnTrainingRows(each), 0, source.n_rows, 0) for each in assignments]
