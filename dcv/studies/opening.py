"""Opens data. This is the one module that asks whether data is partitioned."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

import numpy as np
from sklearn.utils.multiclass import type_of_target

from dcv.core.sklearn_private import num_samples
from dcv.data.rows import LazyRows
from dcv.partitions import is_collection, is_partitioned
from dcv.splits.drawn import Listed
from dcv.splits.recipes import Splits
from dcv.studies.data import InMemoryData, StudyData, study_table
from dcv.studies.responses import Drawing, Predictions, read_predictions

P = ParamSpec("P")
T = TypeVar("T")

# The modules for partitions are imported where they are needed, since they import Dask.


def open_data(
    X: Any, columns: Mapping[str, Any], cv: Any, classifies: bool, limits: Mapping[str, Any]
) -> StudyData:
    """Open and check a study's rows.

    `columns` holds y, groups, time and sample_weight; `limits`, epochs and max_train_rows.
    """
    if is_partitioned(X):
        from dcv.studies.partitioned import PartitionedData

        return PartitionedData.open(X, columns, cv, classifies)
    for name, value in limits.items():
        if value is not None:
            raise ValueError(
                f"{name} is for partitioned data, but X is in memory. Pass a Dask collection or "
                "the path of Parquet files."
            )
    table = study_table(X, cv=cv, **columns)
    may_be_continuous = classifies and np.asarray(table.y).dtype.kind == "f"
    if may_be_continuous and "continuous" in type_of_target(table.y):
        raise ValueError("y is continuous, but a classifier needs classes. Use a regressor.")
    return InMemoryData(table, cv, classifies)


def open_predictions(
    y_true: Any, predictions: Mapping[str, Any], scoring: Any, drawing: Drawing
) -> Predictions:
    """Open and check fixed predictions, and draw their samples."""
    if not any(map(is_collection, [y_true, *predictions.values()])):
        return read_predictions(y_true, predictions, scoring, drawing)
    from dcv.studies.partitioned import read_partitioned_predictions

    return read_partitioned_predictions(y_true, predictions, scoring, drawing)


def takes_partitions(function: Callable[P, T]) -> Callable[P, T]:
    """Let a drop-in, whose second argument is X, take partitioned tables."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if not is_partitioned(args[1] if len(args) > 1 else kwargs.get("X")):
            return function(*args, **kwargs)
        from dcv.partitions.opening import with_columns

        bound = inspect.signature(function).bind(*args, **kwargs)
        given = bound.arguments
        given |= with_columns(given, getattr(given.get("self"), "n_jobs", given.get("n_jobs")))
        return function(*bound.args, **bound.kwargs)

    return call


def is_in_memory(X: Any) -> bool:
    return not isinstance(X, LazyRows)


def all_rows(X: Any) -> Splits:
    """Make one split that trains and tests on every row."""
    if is_in_memory(X):
        rows = np.arange(num_samples(X))
        return Listed([(rows, rows)], len(rows))
    from dcv.partitions import splits

    return splits.all_rows(X.source)
