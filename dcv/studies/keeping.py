"""What a study keeps beside its scores: which responses, and what is known of each row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.svm import SVC, NuSVC

from dcv.core.anatomy import Anatomy, is_estimator
from dcv.core.errors import did_you_mean
from dcv.core.outcomes import MOST_KEPT_ON_ALL_ROWS
from dcv.data.survival import survival_fields
from dcv.data.table import Table
from dcv.partitions import is_partitioned
from dcv.results.columns import column_of
from dcv.results.record import Design, HeldOut, RowLabels
from dcv.results.subgroups import named_columns
from dcv.splits.bootstrap import Resamples
from dcv.splits.recipes import Splits
from dcv.worker.sample import plain_targets


def kept_methods(
    models: Sequence[Any], grids: Sequence[Mapping[str, Any]], is_asked: bool
) -> tuple[str, ...]:
    """Name the responses to keep. Unasked, a search leaves out those that cost an SVC much."""
    methods = ["predict", "predict_proba", "decision_function"]
    if grids and not is_asked:
        parts = list(filter(is_estimator, Anatomy().parts([models, grids])))
        if any(isinstance(part, SVC | NuSVC) for part in parts):
            methods.remove("decision_function")
        is_tuned = any(name.endswith("probability") for grid in grids for name in grid)
        if is_tuned or any(getattr(part, "probability", False) is True for part in parts):
            methods.remove("predict_proba")
    return tuple(methods)


def read_column(X: Any, name: Any) -> Any:
    """Read a column, or a level of the index, from the features as the user gave them."""
    if isinstance(X, np.ndarray) and X.ndim == 2 and name in range(X.shape[1]):
        return X[:, name]
    if is_partitioned(X):
        from dcv.partitions.opening import as_collection

        X = as_collection(X)[0]
    names = list(getattr(X, "columns", ()))
    if name in names:
        return X[name]
    if isinstance(X, pd.DataFrame | pd.Series) and name in X.index.names:
        return X.index.get_level_values(name)
    raise ValueError(f"{name!r} is not a column of X.{did_you_mean(str(name), names)}")


def row_labels_of(
    X: Any, given: Mapping[str, Any], table: Table, subgroups: Any, design: Design
) -> RowLabels:
    """Describe the rows of X. `given` holds the study's y, groups and time as they were passed."""
    n_rows, time = table.n_rows, given.get("time")
    names = {role: given[role] for role in ("groups", "time") if isinstance(given.get(role), str)}
    if time is None or time is False or is_partitioned(X):
        time = table.time if design.in_time else None
    elif isinstance(time, str):
        time = read_column(X, time)
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
    levels = [] if index is None else map(index.get_level_values, range(index.nlevels))

    def read(name: Any) -> Any:
        return column_of(read_column(X, name), n_rows, name)

    return RowLabels(
        n_rows,
        tuple(column_of(level, n_rows, "The index") for level in levels),
        None if time is None else column_of(time, n_rows, "time"),
        None if table.groups is None else column_of(table.groups, n_rows, "groups"),
        {} if subgroups is None else named_columns(subgroups, n_rows, read),
        names,
        survival_fields(table.y) or tuple(map(str, getattr(table.y, "columns", ()))),
    )


def with_draws(design: Design, table: Table, splits: Splits) -> Design:
    """Add what corrects a curve for optimism: all rows, and how the first replicates drew them."""
    targets = plain_targets(table.y)
    if not isinstance(splits, Resamples) or targets is None or targets.ndim > 1:
        return design
    assert design.held_out is not None
    starts = np.array([0, table.n_rows])
    everyone = HeldOut(np.arange(table.n_rows), starts, targets, table.weights, table.group_codes)
    draws = splits.draws.counts(range(min(len(splits), MOST_KEPT_ON_ALL_ROWS))).astype(np.uint8)
    return replace(design, held_out=replace(design.held_out, everyone=everyone, draws=draws))
