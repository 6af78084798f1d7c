"""The handle from which a worker reads partitions, and its columns as the engine sees them."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.data.rows import LazyRows, take
from dcv.partitions.graph import Graph

# In place of row numbers, this tells a trial which stop of a pass it is.
STOP = np.dtype([("stop", np.intp)])


class Partition(NamedTuple):
    number: int
    rows: np.ndarray  # their numbers in the whole table
    columns: dict[str, Any]  # by role

    def values(self, column: Any) -> np.ndarray | None:
        """This partition's share of a role, or of an array that is in memory."""
        if column is None:
            return None
        is_role = isinstance(column, str)
        return np.asarray(self.columns[column] if is_role else take(column, self.rows))


@dataclass(eq=False)
class Source:
    graph: Graph
    empty: dict[str, Any]  # of each role, no rows
    is_small: bool  # enough for the caller to work on
    # The rest is learnt by the survey.
    starts: np.ndarray = field(default_factory=lambda: np.zeros(1, int))
    n_bytes: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of each partition of X
    categories: dict[tuple[str, Any], pd.CategoricalDtype] = field(default_factory=dict)
    classes: np.ndarray | None = None  # of y, if a classifier is to be fitted
    digest: str = ""
    keeps_features: bool = False  # whether a worker has room for all of X beside its fits

    def __post_init__(self) -> None:
        self._kept: dict[str, Any] = {}
        self._lock = threading.Lock()
        self.fetch: Any = None  # in the caller: has the workers read a whole column

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def __dcv_identity__(self) -> Any:
        return self.digest

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    @property
    def occupied(self) -> list[int]:
        """The partitions that have rows."""
        return np.flatnonzero(np.diff(self.starts)).tolist()

    def read(self, number: int, roles: Iterable[Any]) -> Partition:
        """Whatever is not the name of a role is passed over."""
        rows = np.arange(*self.starts[number : number + 2])
        columns = self.graph.compute(number, {role for role in roles if isinstance(role, str)})
        for role, values in columns.items():
            if values.shape[0] != len(rows):
                raise ValueError(
                    f"Partition {number} of {role} has {values.shape[0]} rows, but had "
                    f"{len(rows)}. The data must not change during a call."
                )
        for (role, name), dtype in self.categories.items():
            if role in columns:
                columns[role] = _with_categories(columns[role], name, dtype)
        return Partition(number, rows, columns)

    def partitions(self, roles: Iterable[Any]) -> Iterator[Partition]:
        return (self.read(number, roles) for number in self.occupied)

    def labels(self, roles: Iterable[str]) -> Iterator[Partition]:
        """As `partitions`, from whole columns that are read only once."""
        for number in self.occupied:
            rows = np.arange(*self.starts[number : number + 2])
            yield Partition(number, rows, {role: take(self.whole(role), rows) for role in roles})

    def whole(self, role: str) -> Any:
        with self._lock:
            if role not in self._kept:
                pieces = (part.columns[role] for part in self.partitions([role]))
                self._kept[role] = joined(self.fetch(role) if self.fetch else list(pieces))
            return self._kept[role]

    def take(self, role: str, rows: np.ndarray) -> Any:
        if not len(rows):
            return self.empty[role]
        if role in self._kept or self.keeps_features or (self.fetch and role != "X"):
            return take(self.whole(role), rows)
        if rows.min() < -self.n_rows or rows.max() >= self.n_rows:
            raise IndexError(f"A split names a row beyond the {self.n_rows} that there are.")
        rows = rows % self.n_rows
        order = None if (rows[1:] >= rows[:-1]).all() else rows.argsort(kind="stable")
        ordered = rows if order is None else rows[order]
        runs = np.split(ordered, ordered.searchsorted(self.starts[1:-1]))
        taken = joined(
            [
                take(self.read(number, [role]).columns[role], run - self.starts[number])
                for number, run in enumerate(runs)
                if len(run)
            ]
        )
        return taken if order is None else take(taken, order.argsort())


def _with_categories(values: Any, name: Any, dtype: pd.CategoricalDtype) -> Any:
    # `astype` would take the same categories in another order for no change.
    if values.ndim == 1:
        return values.astype("category").cat.set_categories(dtype.categories, dtype.ordered)
    values = values.copy(deep=False)
    values[name] = _with_categories(values[name], name, dtype)
    return values


def joined(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], pd.DataFrame | pd.Series):
        return pd.concat(pieces)
    return sp.vstack(pieces, "csr") if sp.issparse(pieces[0]) else np.concatenate(pieces)


@dataclass(frozen=True, eq=False)
class Column(LazyRows):
    """X, y or another role of a source. It has a shape, and is read when rows are taken."""

    source: Source
    role: str

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.source.n_rows, *self.source.empty[self.role].shape[1:])

    @property
    def dtype(self) -> np.dtype | None:
        return None if self.role == "X" else np.asarray(self.source.empty[self.role]).dtype

    @property
    def name(self) -> Any:
        return getattr(self.source.empty[self.role], "name", None)

    def __len__(self) -> int:
        return self.source.n_rows

    def take(self, rows: Any) -> Any:
        rows = np.asarray(rows)
        if rows.dtype == STOP:
            return self.source, int(rows["stop"][0])
        return self.source.take(self.role, rows.nonzero()[0] if rows.dtype == bool else rows)

    def own_splits(self, splitter: Any) -> Any:
        from dcv.partitions.splits import unshuffled_folds

        return unshuffled_folds(self.source, splitter)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):  # a field of records, as fixed predictions are
            return self.source.whole(self.role)[key]
        if isinstance(key, tuple) and any(axis is not ... for axis in key[1:]):
            raise TypeError("A partitioned table is cut by rows only, so it cannot be a kernel.")
        return self.take(key[0] if isinstance(key, tuple) else key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.role == "X":
            raise TypeError(
                "The features of a partitioned table are not read whole. Use a splitter that "
                "looks only at y and groups, or pass its splits as pairs of row numbers."
            )
        return np.array(self.source.whole(self.role), dtype, copy=copy)


def role_of(values: Any) -> Any:
    """What `Partition.values` takes for a column, without the source behind it."""
    return values.role if isinstance(values, Column) else values
