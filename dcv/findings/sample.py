"""What the checks read: a bounded sample of the features, and the target, both as numbers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.core.anatomy import package_of
from dcv.data.rows import approximate_bytes, take

_MOST_CELLS = 2**20
_MOST_TEXT_BYTES = 2**24
_FEWEST_ROWS = 100
_MOST_POOLED = 2**16
_MOST_MIXED_COLUMNS = 256  # unless all are numbers, they are read one by one
_NUMBERS = ("integer", "floating", "mixed-integer-float")


class Sample(NamedTuple):
    """Some rows and columns of the features, as one array of floats."""

    rows: np.ndarray  # in random order
    values: np.ndarray  # NaN where missing; what is not a number is numbered
    names: Sequence[Any]  # labels, or positions
    originals: dict[int, Any]  # the columns that were numbered

    def name(self, column: int) -> str:
        name = self.names[column]
        return repr(str(name)) if isinstance(name, str) else f"column {name}"


def is_in_memory(data: Any) -> bool:
    """Tell whether data can be sampled cheaply. To read a partitioned table could read it all."""
    is_plain = isinstance(data, np.ndarray | pd.DataFrame | pd.Series | list | tuple)
    return is_plain or sp.issparse(data) or package_of(type(data)) == "polars"


def some_rows(n_rows: int, most: int) -> np.ndarray:
    """Draw random rows: the same ones for every study, whatever its seed."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False)


def balanced_rows(classes: np.ndarray, most: int) -> np.ndarray:
    """Draw random rows, with as many of a rare class as of a common one while they last."""
    rows = some_rows(len(classes), _MOST_POOLED)
    if len(rows) <= most:
        return rows
    turns = pd.Series(rows).groupby(classes[rows]).cumcount().to_numpy()
    return rows[np.argsort(turns, kind="stable")[:most]][some_rows(most, most)]


def sample_of(
    X: Any, choose: Callable[[int], np.ndarray], most_columns: int, *, hashed: bool = False
) -> Sample:
    """Sample evenly spaced columns. `choose` is told how many rows are affordable, and picks.

    A sparse matrix gives its fullest columns or, if `hashed`, sums that depend on all of them.
    """
    if sp.issparse(X):
        return _of_sparse(X, choose, most_columns, hashed)
    is_list = isinstance(X, list | tuple)
    n_rows, *shape = (len(X), *np.shape(X[0])) if is_list else X.shape
    width = int(np.prod(shape))
    columns = _spaced(width, most_columns)
    affordable = _MOST_CELLS // (width if is_list else len(columns))
    if not shape:
        first = np.asarray(take(X, np.arange(min(n_rows, 20))), object)
        affordable = _MOST_TEXT_BYTES * len(first) // approximate_bytes(first)
    rows = choose(max(affordable, _FEWEST_ROWS))
    if hasattr(X, "columns"):
        return _of_frame(X, rows, columns)
    if isinstance(X, np.ndarray) and shape:
        part = np.asarray(X)[rows[:, None], *np.unravel_index(columns, shape)]
    else:
        part = np.asarray(take(X, rows), None if shape else object)
        part = part.reshape(len(rows), -1)[:, columns]
    if part.dtype.kind in "biuf":
        return Sample(rows, part.astype(float, copy=False), columns.tolist(), {})
    columns_read = _spaced(len(columns), _MOST_MIXED_COLUMNS)
    return _of_columns(rows, list(part.T[columns_read]), columns[columns_read].tolist())


def _spaced(width: int, most: int) -> np.ndarray:
    """Pick evenly spaced columns, with the first and last, where ids and targets tend to be."""
    return np.arange(width) if width <= most else np.arange(most) * (width - 1) // (most - 1)


def _of_frame(X: Any, rows: np.ndarray, columns: np.ndarray) -> Sample:
    is_pandas = isinstance(X, pd.DataFrame)
    if not is_pandas:
        part = X[rows, columns.tolist()]
    elif len(columns) == X.shape[1]:
        part = X.take(rows)
    else:
        part = X.iloc[rows, columns]
    if all(kind.kind in "biuf" if is_pandas else kind.is_numeric() for kind in part.dtypes):
        values = part.to_numpy(float, na_value=np.nan) if is_pandas else part.to_numpy()
        return Sample(rows, values.astype(float, copy=False), list(part.columns), {})
    each = [column for _, column in part.items()] if is_pandas else part.get_columns()
    each = [each[place] for place in _spaced(len(each), _MOST_MIXED_COLUMNS)]
    return _of_columns(rows, list(map(_values, each)), [one.name for one in each])


def _values(column: Any) -> Any:
    """Get a column's values. Text stays where it lies, without a Python object for each cell."""
    return column.array if isinstance(column.dtype, pd.StringDtype) else np.asarray(column)


def _of_columns(rows: np.ndarray, columns: list[Any], names: list[Any]) -> Sample:
    values, originals = np.empty((len(rows), len(columns))), {}
    for place, column in enumerate(columns):
        if column.dtype.kind in "biuf" or pd.api.types.infer_dtype(column) in _NUMBERS:
            values[:, place] = pd.to_numeric(column) if column.dtype == object else column
        else:
            codes = pd.factorize(column)[0]
            values[:, place], originals[place] = np.where(codes < 0, np.nan, codes), column
    return Sample(rows, values, names, originals)


def _of_sparse(
    X: Any, choose: Callable[[int], np.ndarray], most_columns: int, hashed: bool
) -> Sample:
    affordable = _MOST_CELLS * X.shape[0] // max(X.nnz, 1)
    rows = choose(max(affordable, _FEWEST_ROWS))
    part = X[rows].tocoo()
    width = min(X.shape[1], most_columns, _MOST_CELLS // len(rows))
    if hashed:
        cells = part.row.astype(np.intp) * width + part.col % width
        sums = np.bincount(cells, part.data * np.sqrt(part.col + 2.0), len(rows) * width)
        return Sample(rows, sums.reshape(len(rows), width), range(width), {})
    used, places, counts = np.unique(part.col, return_inverse=True, return_counts=True)
    fullest = np.sort(np.argsort(-counts, kind="stable")[:width])
    packed = sp.csc_array((part.data, (part.row, places)), (len(rows), len(used)), float)
    return Sample(rows, packed[:, fullest].toarray(), used[fullest].tolist(), {})


class Target(NamedTuple):
    """A target of one column, as numbers."""

    values: np.ndarray  # for classes, their places in `classes`
    classes: np.ndarray | None


def read_target(y: Any, classifies: bool) -> Target | None:
    """Read `y` as classes or as numbers; give None if it is not one column in memory."""
    if not is_in_memory(y):
        return None
    values = np.asarray(y)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        return None
    if classifies:
        return Target(*pd.factorize(values))
    return Target(values, None) if values.dtype.kind in "biuf" else None


def distance(target: Target, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compare pairs of targets: whether the classes differ, or the squared difference."""
    return left != right if target.classes is not None else np.square(left - right)


def chance_distance(target: Target, values: np.ndarray) -> float:
    """Compute the mean `distance` of two of these values drawn at random."""
    if target.classes is None:
        return float(2 * values.var())
    return float(1 - np.square(np.bincount(values) / len(values)).sum())


def ranks_or_classes(target: Target, rows: np.ndarray) -> np.ndarray:
    """Get these rows' classes, or the ranks of their values, so that no outlier decides."""
    values = target.values[rows]
    return values if target.classes is not None else np.sort(values).searchsorted(values) * 1.0


def class_shares(target: Target, weights: np.ndarray | None = None) -> tuple[np.ndarray, Any]:
    """Compute the share of each class, and that of the label 1 if it is one of two."""
    assert target.classes is not None
    totals, labels = np.bincount(target.values, weights), target.classes.tolist()
    shares = totals / totals.sum()
    return shares, float(shares[labels.index(1)]) if len(labels) == 2 and 1 in labels else None
