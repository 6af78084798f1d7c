"""Take, copy and compare rows of arrays, sparse matrices, frames and lists."""

import sys
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.core.sklearn_private import safe_indexing


class LazyRows:
    """Rows that are not in memory, and are read when they are taken."""

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, rows: Any) -> Any:
        raise NotImplementedError

    def own_splits(self, splitter: Any) -> Any:
        """The splitter's splits as a recipe that lists no rows; None if there is none."""
        raise NotImplementedError


def take(data: Any, rows: np.ndarray) -> Any:
    """A copy of these rows, in the container that scikit-learn would give."""
    if data is None:
        return None
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
        if type(data) is np.ndarray and data.flags.c_contiguous:
            return data.take(rows, axis=0)
        if type(data) in (pd.DataFrame, pd.Series):
            return data.take(rows)
    return data.take(rows) if isinstance(data, LazyRows) else safe_indexing(data, rows)


def private_copy(data: Any) -> Any:
    """A copy that may be written to without changing `data`."""
    if isinstance(data, np.ndarray):
        return data.copy(order="K")
    if isinstance(data, pd.DataFrame | pd.Series | list) or sp.issparse(data):
        return data.copy()
    if type(data) is tuple:
        return tuple(map(private_copy, data))
    if type(data) is dict:
        return {name: private_copy(part) for name, part in data.items()}
    return data.clone() if hasattr(data, "clone") else data


def is_plain_frame(data: Any) -> bool:
    """Whether it is a pandas frame of numpy's numbers, under distinct names that are text."""
    if type(data) is not pd.DataFrame or not data.columns.is_unique:
        return False
    has_numbers = all(isinstance(kind, np.dtype) and kind.kind in "fi" for kind in data.dtypes)
    return has_numbers and all(type(name) is str for name in data.columns)


def are_equal(left: Any, right: Any) -> bool:
    if sp.issparse(left):
        return left.shape == right.shape and are_equal(left.tocoo().data, right.tocoo().data)
    if isinstance(left, np.ndarray) and left.dtype != object:
        return np.array_equal(left, right, equal_nan=left.dtype.kind == "f")
    if hasattr(left, "equals"):
        return bool(left.equals(right))
    if isinstance(left, np.ndarray | list):
        return pd.Series(list(left), dtype=object).equals(pd.Series(list(right), dtype=object))
    return left is right


def approximate_bytes(data: Any) -> int:
    if sp.issparse(data):
        return 12 * data.nnz
    if isinstance(data, list) or getattr(data, "dtype", None) == np.dtype(object):
        sample = np.asarray(data[:20], dtype=object).ravel()
        return sum(map(sys.getsizeof, sample)) * max(1, len(data) // 20)
    return 8 * int(np.prod(getattr(data, "shape", 0)))
