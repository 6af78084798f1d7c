"""Take, copy and compare rows of arrays, sparse matrices, frames and lists."""

import sys
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.core.anatomy import package_of
from dcv.core.sklearn_private import safe_indexing

_IMMUTABLE = frozenset(
    {str, bytes, int, float, complex, bool, type(None), Decimal, date, datetime, time, timedelta}
    | {pd.Timestamp, pd.Timedelta, type(pd.NA), type(pd.NaT), *np.sctypeDict.values()}
)


class LazyRows:
    """Rows that are not in memory, and are read when they are taken."""

    source: Any  # what a function that is mapped over the data gets
    role: str
    fit_method: Any  # how a trial that takes its rows is counted in a study's work

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, rows: Any) -> Any:
        raise NotImplementedError

    def own_splits(self, splitter: Any) -> Any:
        """Give the splitter's splits as a recipe that lists no rows; None if there is none."""
        raise NotImplementedError

    def plan_units(self, planner: Any) -> list[int]:
        """Plan the candidates that need not gather their rows, and give the others."""
        raise NotImplementedError


def take(data: Any, rows: np.ndarray) -> Any:
    """Copy these rows, in the container that scikit-learn would give."""
    if data is None:
        return None
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
        if type(data) is np.ndarray and data.flags.c_contiguous:
            return data.take(rows, axis=0)
        if type(data) in (pd.DataFrame, pd.Series):
            return data.take(rows)
    return data.take(rows) if isinstance(data, LazyRows) else safe_indexing(data, rows)


def stacked(first: Any, second: Any) -> Any:
    """Put two sets of rows one after the other, in the container of the first."""
    if first is None:
        return None
    if sp.issparse(first):
        return sp.vstack([first, second], format="csr")
    if isinstance(first, pd.DataFrame | pd.Series):
        if not isinstance(second, type(first)):
            second = type(first)(np.asarray(second).reshape(-1, *first.shape[1:]))
            second = second.set_axis(first.columns, axis=1) if first.ndim == 2 else second
        both = pd.concat([first, second])
        # Columns of categories turn into objects where their categories differ.
        kinds = first.dtypes.items() if first.ndim == 2 else ()
        lost = {name: "category" for name, kind in kinds if kind == "category"}
        return both.astype(lost) if lost else both
    if package_of(type(first)) == "polars":
        return sys.modules["polars"].concat([first, second])
    return [*first, *second] if isinstance(first, list) else np.concatenate([first, second])


def private_copy(data: Any) -> Any:
    """Copy data that may be written to: all the way down if it `copies_deeply`, else its top."""
    return deep_copy(data) if copies_deeply(data) else _top_copy(data)


def deep_copy(data: Any) -> Any:
    """Copy data that `copies_deeply`, much faster than `copy.deepcopy`."""
    kind = type(data)
    if kind is dict:
        return dict(zip(data, deep_copy(list(data.values())), strict=True))
    if kind in (list, tuple, set):
        return kind(data) if _are_immutable(data) else kind(map(deep_copy, data))
    copied = _top_copy(data)
    if kind is np.ndarray and holds_containers(data):
        np.frompyfunc(deep_copy, 1, 1)(data, out=copied)
    for place, values in _object_columns(data):
        if holds_containers(values):
            column = pd.Series(deep_copy(values), data.index, object)
            if kind is pd.Series:
                return column.__finalize__(data).rename(data.name)
            copied.isetitem(place, column)
    return copied


def _top_copy(data: Any) -> Any:
    if isinstance(data, np.ndarray):
        return data.copy(order="K")
    if isinstance(data, pd.DataFrame | pd.Series | list) or sp.issparse(data):
        return data.copy()
    return data.clone() if package_of(type(data)) == "polars" else data


def copies_deeply(data: Any) -> bool:
    """Whether it is made of known containers, none of them twice, so that a copy behaves alike."""
    waiting, seen = [data], {}
    while waiting:
        kind = type(thing := waiting.pop())
        if kind in _IMMUTABLE or (kind is tuple and _are_immutable(thing)):
            continue
        owner = thing.base if kind is np.ndarray and thing.base is not None else thing
        if id(owner) in seen:
            return False
        seen[id(owner)] = owner
        if kind in (dict, list, tuple, set) or (kind is np.ndarray and thing.dtype == object):
            items = (
                thing.values() if kind is dict else thing.ravel() if kind is np.ndarray else thing
            )
            waiting += [] if _are_immutable(items) else list(items)
        elif kind in (pd.DataFrame, pd.Series):
            waiting += [values.tolist() for _, values in _object_columns(thing)]
        elif not _is_known_leaf(thing):
            return False
    return True


def _is_known_leaf(data: Any) -> bool:
    kind = type(data)
    if package_of(kind) == "polars":
        return kind.__name__ == "DataFrame" and "Object" not in map(str, data.dtypes)
    if kind is np.ndarray:
        return not data.dtype.hasobject
    return sp.issparse(data) and package_of(kind) == "scipy"


def holds_containers(data: Any) -> bool:
    """Whether the rows that `take` gives would still share something writable with the data."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return any(holds_containers(values) for _, values in _object_columns(data))
    if isinstance(data, np.ndarray):
        return data.dtype == object and not _are_immutable(data.flat)
    return isinstance(data, list | tuple) and not _are_immutable(data)


def _are_immutable(items: Iterable[Any]) -> bool:
    return set(map(type, items)) <= _IMMUTABLE


def _object_columns(data: Any) -> Iterator[tuple[int, np.ndarray]]:
    if not isinstance(data, pd.DataFrame | pd.Series):
        return
    for place, kind in enumerate([data.dtype] if data.ndim == 1 else data.dtypes):
        if kind == np.dtype(object):
            yield place, (data if data.ndim == 1 else data.iloc[:, place]).to_numpy()


def is_plain_frame(data: Any) -> bool:
    """Whether it is a pandas frame of numpy's numbers, under distinct names that are text."""
    if type(data) is not pd.DataFrame or not data.columns.is_unique:
        return False
    has_numbers = all(isinstance(kind, np.dtype) and kind.kind in "fi" for kind in data.dtypes)
    return has_numbers and all(type(name) is str for name in data.columns)


def are_equal(left: Any, right: Any) -> bool:
    """Whether two copies of the same rows still hold the same values."""
    if left is right or type(left) is not type(right):
        return left is right
    if sp.issparse(left):
        return left.shape == right.shape and are_equal(left.tocoo().data, right.tocoo().data)
    if isinstance(left, np.ndarray) and left.dtype != object:
        return np.array_equal(left, right, equal_nan=left.dtype.kind == "f")
    if hasattr(left, "equals"):
        return bool(left.equals(right))
    if isinstance(left, dict):
        return are_equal(list(left.items()), list(right.items()))
    if isinstance(left, np.ndarray):
        return are_equal(left.tolist(), right.tolist())
    if isinstance(left, list | tuple):
        return len(left) == len(right) and all(map(are_equal, left, right))
    return (type(left) is set or _are_immutable([left])) and left == right


def approximate_bytes(data: Any) -> int:
    if sp.issparse(data):
        return 12 * data.nnz
    if isinstance(data, list) or getattr(data, "dtype", None) == np.dtype(object):
        sample = np.asarray(data[:20], dtype=object).ravel()
        return sum(map(sys.getsizeof, sample)) * max(1, len(data) // 20)
    return 8 * int(np.prod(getattr(data, "shape", 0)))
