"""A study's rows: features, target, and what is known about each row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import indexable

from dcv.core.anatomy import package_of
from dcv.core.errors import did_you_mean
from dcv.core.sklearn_private import num_samples
from dcv.data.labels import group_labels, label_codes
from dcv.data.rows import take
from dcv.data.survival import survival_fields
from dcv.data.time import origin_of, sorting_time, timestamps


@dataclass(frozen=True)
class Table:
    """Features and target, with each row's group, time and weight."""

    X: Any
    y: Any = None
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    weights: np.ndarray | None = None
    time_is_given: bool = False  # rather than read from the order of the rows
    time_origin: int = 0  # whole numbers are counted from the earliest

    @cached_property
    def n_rows(self) -> int:
        return num_samples(self.X)

    @cached_property
    def group_codes(self) -> np.ndarray | None:
        return None if self.groups is None else label_codes(self.groups, self.n_rows, "groups")

    def of_rows(self, rows: np.ndarray) -> Self:
        names = ("X", "y", "groups", "time", "weights")
        return replace(self, **{name: take(getattr(self, name), rows) for name in names})


def as_table(
    X: Any, y: Any = None, groups: Any = None, time: Any = None, sample_weight: Any = None
) -> Table:
    """Check a call's arguments. A column that one of them names stops being a feature."""
    X = as_rows(X, "X")
    n_rows = num_samples(X)
    given = {"y": y, "groups": groups, "time": time, "sample_weight": sample_weight}
    named = {role: value for role, value in given.items() if _names_columns(value, X)}
    columns = {role: _column(X, name, role) for role, name in named.items()}
    y, groups, stamps, weights = (_in_memory(part) for part in (given | columns).values())
    X = without_columns(X, [name for value in named.values() for name in _listed(value)])
    if time is None or time is False:
        stamps, origin = sorting_time(X) if time is None else None, 0
    else:
        stamps, origin = timestamps(X, stamps), origin_of(stamps)
    table = Table(
        X,
        None if y is None else _target(y, n_rows),
        None if groups is None else group_labels(groups),
        stamps,
        None if weights is None else checked_weights(weights, n_rows),
        time_is_given=time is not None and time is not False,
        time_origin=origin,
    )
    _ = table.group_codes  # checks them
    return table


def as_rows(data: Any, name: str) -> Any:
    """Data whose rows can be taken by number."""
    data = _in_memory(data)
    is_sized = sp.issparse(data) or (hasattr(data, "__len__") and getattr(data, "ndim", 1))
    if isinstance(data, str | bytes | dict | set) or not is_sized:
        raise TypeError(
            f"{name} must be an array, sparse matrix, list or data frame; "
            f"got {type(data).__name__}."
        )
    if not num_samples(data):
        raise ValueError(f"{name} has no rows.")
    return indexable(data)[0]


def column_or_given(X: Any, value: Any, role: str) -> Any:
    """Give the columns of `X` that an argument names, or else the argument itself."""
    return _column(X, value, role) if _names_columns(value, X) else value


def without_columns(X: Any, names: list[str]) -> Any:
    if not names:
        return X
    names = list(dict.fromkeys(names))
    X = X.drop(columns=names) if isinstance(X, pd.DataFrame) else X.drop(names)
    if not len(X.columns):
        raise ValueError(f"X has no features left once {', '.join(names)} is taken out.")
    return X


def _in_memory(data: Any) -> Any:
    return data.compute() if package_of(type(data)) == "dask" else data


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else names


def _names_columns(value: Any, X: Any) -> bool:
    if isinstance(value, list) and hasattr(X, "columns") and 0 < len(value) < len(X):
        return all(isinstance(name, str) for name in value) and any(n in X.columns for n in value)
    return isinstance(value, str)


def _column(X: Any, name: Any, role: str) -> Any:
    if not hasattr(X, "columns"):
        raise ValueError(f"{role}={name!r} names a column, but X is not a data frame.")
    for one in _listed(name):
        if one not in X.columns:
            raise ValueError(f"{role}={one!r} is not a column of X.{did_you_mean(one, X.columns)}")
    return X[name]


def _target(y: Any, n_rows: int) -> Any:
    y = as_rows(y, "y")
    if num_samples(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {num_samples(y)}.")
    if sp.issparse(y):
        return y
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if fields := survival_fields(values):
        values = values[fields[1]]
    if values.ndim == 1 and (missing := np.count_nonzero(pd.isna(values))):
        raise ValueError(f"y is missing for {missing} of {n_rows} rows. Drop or fill them.")
    return np.asarray(y) if isinstance(y, list | tuple | range) else y


def checked_weights(weights: Any, n_rows: int) -> np.ndarray:
    values = np.array(weights, float)
    if values.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must hold one number for each of {n_rows} rows; "
            f"its shape is {values.shape}."
        )
    if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise ValueError("sample_weight must be finite, 0 or more, and not 0 for every row.")
    return values
