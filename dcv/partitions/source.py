"""The handle from which a worker reads partitions."""

import ctypes
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import scipy.sparse as sp
from dask.task_spec import Task

from dcv.core.anatomy import code_in
from dcv.data.rows import LazyRows, take
from dcv.partitions.graph import Graph

_NEAR_LIMIT = 0.7


class Partition(NamedTuple):
    """The rows of one partition."""

    number: int
    rows: np.ndarray  # their numbers in the whole table
    columns: dict[str, Any]  # by role

    def values(self, column: Any) -> np.ndarray | None:
        """Give this partition's share of a role, or of an array that is in memory."""
        if column is None:
            return None
        is_role = isinstance(column, str)
        return np.asarray(self.columns[column] if is_role else take(column, self.rows))


@dataclass(eq=False)
class Source:
    """A partitioned table whose columns go by their roles, such as X, y and groups."""

    graph: Graph
    empty: dict[str, Any]  # of each role, no rows
    is_small: bool  # enough for the caller to work on
    token: str | None = None  # changes whenever the files do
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

    @cached_property
    def code(self) -> set[Any]:
        """The functions and classes that read the partitions."""
        return code_in(
            [task for task in self.graph.tasks.values() if isinstance(task, Task | tuple)]
        )

    @property
    def occupied(self) -> list[int]:
        """The partitions that have rows."""
        return np.flatnonzero(np.diff(self.starts)).tolist()

    def read(self, number: int, roles: Iterable[Any]) -> Partition:
        """Read these roles of a partition. Whatever is not the name of a role is passed over."""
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

    def avoid_pause(self) -> None:
        """Give back freed memory on a worker that Dask may soon pause. Idle, it would stay so."""
        with suppress(KeyError, ValueError):
            worker = sys.modules["distributed.worker"].get_worker()
            from dcv.scheduler.dask_private import memory_limit

            if psutil.Process().memory_info().rss > _NEAR_LIMIT * (memory_limit(worker) or np.inf):
                give_back_memory()

    def partitions(self, roles: Iterable[Any]) -> Iterator[Partition]:
        return (self.read(number, roles) for number in self.occupied)

    def labels(self, roles: Iterable[str]) -> Iterator[Partition]:
        """Yield the partitions of some roles, from whole columns that are read only once."""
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


def give_back_memory() -> None:
    """Have allocators return what was freed, which Dask counts against a worker's limit."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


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


def role_of(values: Any) -> Any:
    """Give what `Partition.values` takes for a column, without the source behind it."""
    return values.role if isinstance(values, LazyRows) else values
