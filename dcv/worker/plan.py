"""A plan: units of work that between them fill a table of outcomes, each piece of work once."""

import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from dcv.core.outcomes import Outcomes, ShortcutUse, Status
from dcv.worker.request import Request
from dcv.worker.split_data import JobData


@dataclass(frozen=True)
class Unit(ABC):
    """Work that fills the cells of some candidates, on a few splits at a time."""

    candidates: tuple[int, ...]
    splits_at_once: int = 1
    shortcut: Any = None  # a unit that has one may decline cells, which then get plain fits
    # Such a unit only shares out passes over the data, by `JobData.map`, and joins their results.
    runs_in_caller: ClassVar[bool] = False

    @abstractmethod
    def run(self, data: JobData, splits: range) -> Outcomes:
        """Give a table with a row for each of its candidates and a column for each split."""


@dataclass(frozen=True, kw_only=True)
class MappedFunction(Unit):
    """A function of the data and an item, such as a partition's number. A column is an item."""

    function: Callable[[Any, int], Any]
    items: Sequence[int]

    def run(self, data: JobData, splits: range) -> Outcomes:
        out = Outcomes(1, 1)
        out.kept_table("result")[0, 0] = self.function(data.job.X.source, self.items[splits.start])
        out.status[:] = Status.OK
        data.job.X.source.avoid_pause()
        return out


@dataclass
class Twins:
    """Which candidates copy the outcomes of which, and why they may."""

    of: dict[int, list[int]] = field(default_factory=dict)  # by the candidate that is fitted
    reasons: dict[int, str] = field(default_factory=dict)  # by twin

    def copy(
        self, source: Outcomes, fitted: Iterable[int], splits: range, table: Outcomes
    ) -> tuple[list[int], Outcomes] | None:
        """Fill in what the twins of `source`'s rows lack in `table`. Give them and what is new."""
        pairs = [
            (row, twin)
            for row, candidate in enumerate(fitted if self.of else ())
            for twin in self.of.get(candidate, ())
            if ((source.status[row] >= Status.OK) & (table.status[twin, splits] < Status.OK)).any()
        ]
        if not pairs:
            return None
        theirs, twins = np.array(pairs).T
        new, rows = Outcomes(len(pairs), len(splits)), np.arange(len(pairs))
        new.copy_missing(source, source.finished, theirs, rows, 0)
        new.shared, new.n_fits, new.shortcuts = new.finished, 0, Counter()
        for twin, count in zip(twins.tolist(), new.finished.sum(axis=1).tolist(), strict=True):
            new.shortcuts[ShortcutUse(f"same model: {self.reasons[twin]}")] += count
        table.copy_missing(new, new.finished, rows, twins, splits.start)
        return twins.tolist(), new


@dataclass
class Plan:
    """The units for one request, and what the scheduler must know of their code."""

    request: Request | None  # None for a mapped function, whose cells are not trials
    units: list[Unit]  # unit i, below the number of candidates, is candidate i by itself
    groups: list[list[int]]  # the units to run, in lists that share a first step
    task_names: list[str]  # by candidate, for Dask's dashboard
    # By candidate: the shortcut that it cannot take, and why.
    declined: dict[int, ShortcutUse] = field(default_factory=dict)
    twins: Twins = field(default_factory=Twins)  # these are in no group
    modules: frozenset[str] = frozenset()
    has_users_code: bool = False
    prefers_workers: bool = False  # it reads a large partitioned table, with no model of the user's
    has_callbacks: bool = False
    is_unsafe_in_threads: bool = False
    may_use_global_generator: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def is_open_ended(self) -> bool:
        return self.request is not None and self.request.is_open_ended

    def task_name(self, unit: int) -> str:
        return self.task_names[self.units[unit].candidates[0]]

    @property
    def n_fits(self) -> int:
        """The fits of last steps that a request takes, a shortcut's counted as one."""
        n_splits = len(self.request.splits) if self.request else 0
        units = [self.units[unit] for group in self.groups for unit in group]
        return sum(-(-n_splits // unit.splits_at_once) for unit in units)
