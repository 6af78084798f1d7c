"""A study's partitioned rows: opening them, their labels, and setting some aside."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dcv.data.table import Table
from dcv.partitions import is_partitioned
from dcv.partitions.opening import as_collection
from dcv.partitions.table import PartitionedTable
from dcv.splits import Rolling
from dcv.studies.final import check_test, divide
from dcv.studies.study import classifies, study_table


def open_table(models: Any, X: Any, cv: Any, arguments: Mapping[str, Any]) -> PartitionedTable:
    time, own = arguments["time"], cv.time if isinstance(cv, Rolling) else None
    if own is not None:
        if not (time is None or time is False or time is own or str(time) == str(own)):
            raise ValueError(
                "The splitter's time is not the study's. Give time once, to the study."
            )
        time = own
    rolls = isinstance(cv, Rolling)
    return PartitionedTable.open(X, {**arguments, "time": time}, classifies(models), rolls)


def labels_of(table: PartitionedTable, cv: Any) -> Table:
    """All but the features, which give way to the rows' numbers."""
    y, groups, time, weights = map(table.labels, ("y", "groups", "time", "sample_weight"))
    rows = pd.DataFrame({"row": np.arange(table.source.n_rows)}, copy=False)
    if time is not None and not table.time_is_given:
        rows.index, time = pd.Index(time), None
    return study_table(rows, y, timeless(cv), groups, time, weights)


def timeless(cv: Any) -> Any:
    return cv.with_time(None) if isinstance(cv, Rolling) else cv


def divide_partitioned(
    whole: PartitionedTable, models: Any, cv: Any, seed: int, test_size: Any, test: Any, named: Any
) -> tuple[PartitionedTable, np.ndarray | None, Table | None]:
    """As `divide` does, and the same rows."""
    if test_size is not None:
        _, rows, aside = divide(labels_of(whole, cv), models, cv, seed, test_size, test, named)
        assert rows is not None and aside is not None
        return whole.of_rows(rows), rows, _lazy(aside, whole.of_rows(aside.X["row"].to_numpy()))
    if test is None:
        return whole, None, None
    searched = labels_of(whole, cv) if whole.has("groups") or whole.has("time") else Table(None)
    searched = replace(searched, X=whole.source.empty["X"], y=whole.column("y"))
    X, y = test if isinstance(test, tuple | list) and len(test) == 2 else (test, None)
    if not is_partitioned(X):
        return whole, None, divide(searched, models, cv, seed, None, test, named)[2]
    X = as_collection(X)[0]
    names = {
        k: v for k, v in named.items() if isinstance(v, str) and v in getattr(X, "columns", ())
    }
    dated = None if whole.has("time") and not whole.time_is_given else False
    given = {"time": dated, **names, **({} if y is None else {"y": y})}
    if y is not None and not isinstance(y, str) and "y" in names:
        X = X.drop(columns=names["y"])
    own = PartitionedTable.open(X, given, whole.classifies)
    labels = labels_of(own, None)
    check_test(replace(labels, X=own.source.empty["X"]), searched)
    return whole, None, _lazy(labels, own)


def _lazy(labels: Table, table: PartitionedTable) -> Table:
    return replace(labels, X=table.column("X"), y=table.column("y"))
