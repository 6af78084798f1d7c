"""Splits as recipes: small to keep and to send, and turned into rows where they are used."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import LeaveOneOut

from dcv.core.outcomes import Part
from dcv.core.sklearn_private import num_samples
from dcv.data.rows import Elsewhere
from dcv.splits.bootstrap import Draws


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    test: np.ndarray
    target_order: np.ndarray | None = None  # row i takes the target of row target_order[i]
    n_seen: int | None = None  # training rows already learnt; the rest go to `partial_fit`


class Layout(NamedTuple):
    """Rows of several splits as one rectangle, with a line for each split or one for all."""

    rows: np.ndarray
    counts: np.ndarray | None = None  # how often each row counts; 0 marks one that is absent

    def of_split(self, position: int) -> tuple[np.ndarray, Any]:
        """One split's rows, and the index that picks their columns."""
        rows = self.rows[position if len(self.rows) > 1 else 0]
        if self.counts is None:
            return rows, slice(None)
        columns = np.repeat(np.arange(len(rows)), self.counts[position].astype(np.intp))
        return rows[columns], columns


class Splits(ABC):
    """A numbered sequence of splits of `n_rows` rows."""

    n_rows: int

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, number: int) -> Split: ...

    def block(self, numbers: range) -> "SplitBlock":
        return SplitBlock(self, numbers)

    def is_complement(self, number: int) -> bool:
        """Whether the split is known to train, once each, on just the rows it does not test."""
        return False

    def mean_sizes(self) -> tuple[float, float]:
        """The mean number of training rows and of test rows, near enough to judge costs by."""
        sizes = [(len(split.train), len(split.test)) for split in self.block(range(len(self))).each]
        train, test = np.mean(sizes, axis=0)
        return train, test


@dataclass
class SplitBlock:
    """Consecutive splits as arrays, for work that serves them all at once."""

    splits: Splits
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def each(self) -> list[Split]:
        return [self.splits[number] for number in self.numbers]

    @cached_property
    def is_complement(self) -> bool:
        return all(map(self.splits.is_complement, self.numbers))

    @cached_property
    def train_counts(self) -> np.ndarray:
        """How often each split trains on each row: (splits, rows)."""
        n_rows = self.splits.n_rows
        return np.stack([np.bincount(split.train, minlength=n_rows) for split in self.each])

    @cached_property
    def target_orders(self) -> np.ndarray | None:
        """The row that each row takes its target from, (splits, rows); None if it is its own."""
        orders = [split.target_order for split in self.each]
        own = np.arange(self.splits.n_rows)
        if all(order is None for order in orders):
            return None
        return np.stack([own if order is None else order for order in orders])

    @cached_property
    def test(self) -> Layout:
        tests = [split.test for split in self.each]
        sizes = np.array([len(rows) for rows in tests])
        if sizes.min() == sizes.max():
            return Layout(np.stack(tests))
        present = np.arange(sizes.max()) < sizes[:, None]
        rows = np.zeros(present.shape, np.intp)
        rows[present] = np.concatenate(tests)
        return Layout(rows, present)

    def layout(self, part: Part) -> Layout:
        if part == "test":
            return self.test
        if part == "train" and len(self) == 1:
            return Layout(self.each[0].train[None])
        every_row = np.arange(self.splits.n_rows)[None]
        return Layout(every_row, self.train_counts if part == "train" else None)


class Listed(Splits):
    """Splits that someone else drew. Training rows are left out where the test rows imply them."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]], n_rows: int) -> None:
        self.n_rows = n_rows
        self._pairs = [self._shrink(_as_index(train), _as_index(test)) for train, test in pairs]

    def _shrink(self, train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        if not (self._are_rows(train) and self._are_rows(test)):
            return train, test  # whoever indexes with them says what is wrong
        smallest = np.min_scalar_type(self.n_rows)
        if len(train) + len(test) == self.n_rows and np.array_equal(train, self._others(test)):
            return None, test.astype(smallest)
        return train.astype(smallest), test.astype(smallest)

    def _are_rows(self, index: np.ndarray) -> bool:
        is_integer = index.ndim == 1 and index.dtype.kind in "iu" and len(index) > 0
        return is_integer and index.min() >= 0 and index.max() < self.n_rows

    def _others(self, rows: np.ndarray) -> np.ndarray:
        left = np.ones(self.n_rows, bool)
        left[rows] = False
        return left.nonzero()[0]

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, number: int) -> Split:
        train, test = self._pairs[number]
        test = _widened(test)
        return Split(self._others(test) if train is None else _widened(train), test)

    def is_complement(self, number: int) -> bool:
        return self._pairs[number][0] is None

    def mean_sizes(self) -> tuple[float, float]:
        tests = [len(test) for _, test in self._pairs]
        trains = [self.n_rows - len(b) if a is None else len(a) for a, b in self._pairs]
        return float(np.mean(trains)), float(np.mean(tests))


def _as_index(rows: Any) -> np.ndarray:
    index = np.asarray(rows)
    return index.nonzero()[0] if index.dtype == bool and index.ndim == 1 else index


def _widened(rows: np.ndarray) -> np.ndarray:
    return rows.astype(np.intp) if rows.dtype.kind == "u" else rows


@dataclass
class EachRowOut(Splits):
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, number: int) -> Split:
        return Split(np.delete(np.arange(self.n_rows), number), np.array([number]))

    def is_complement(self, number: int) -> bool:
        return True

    def mean_sizes(self) -> tuple[float, float]:
        return self.n_rows - 1, 1

    def block(self, numbers: range) -> SplitBlock:
        block = SplitBlock(self, numbers)
        block.test = Layout(np.arange(numbers.start, numbers.stop)[:, None])
        block.target_orders = None
        return block


@dataclass
class Resamples(Splits):
    """Bootstrap replicates: train on the rows drawn, test on those left out."""

    draws: Draws
    n_replicates: int
    n_rows: int

    def __len__(self) -> int:
        return self.n_replicates

    def __getitem__(self, number: int) -> Split:
        (counts,) = self.draws.counts([number])
        return Split(np.repeat(np.arange(self.n_rows), counts), np.flatnonzero(counts == 0))

    def mean_sizes(self) -> tuple[float, float]:
        return self.n_rows, self.n_rows / math.e

    def block(self, numbers: range) -> SplitBlock:
        block = SplitBlock(self, numbers)
        block.train_counts = self.draws.counts(numbers)
        block.test = Layout(np.arange(self.n_rows)[None], block.train_counts == 0)
        block.target_orders = None
        return block


@dataclass
class Within(Splits):
    """Splits of some of the rows, numbered as rows of the whole table."""

    inner: Splits
    rows: np.ndarray
    n_rows: int

    def __len__(self) -> int:
        return len(self.inner)

    def __getitem__(self, number: int) -> Split:
        split = self.inner[number]
        return Split(self.rows[split.train], self.rows[split.test])

    def mean_sizes(self) -> tuple[float, float]:
        return self.inner.mean_sizes()


@dataclass
class Some(Splits):
    """A run of another recipe's splits."""

    whole: Splits
    numbers: range
    n_rows: int = field(init=False)

    def __post_init__(self) -> None:
        self.n_rows = self.whole.n_rows

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, number: int) -> Split:
        return self.whole[self.numbers[number]]

    def is_complement(self, number: int) -> bool:
        return self.whole.is_complement(self.numbers[number])

    def block(self, numbers: range) -> SplitBlock:
        return self.whole.block(self.numbers[numbers.start : numbers.stop])


@dataclass
class Growing(Splits):
    """Each fold at each training size, as a learning curve has them."""

    folds: Splits
    sizes: tuple[int, ...]
    incremental: bool
    n_rows: int

    def __len__(self) -> int:
        return len(self.folds) * len(self.sizes)

    def __getitem__(self, number: int) -> Split:
        fold, step = divmod(number, len(self.sizes))
        split = self.folds[fold]
        n_seen = (0, *self.sizes)[step] if self.incremental else None
        return Split(split.train[: self.sizes[step]], split.test, n_seen=n_seen)

    def mean_sizes(self) -> tuple[float, float]:
        return float(np.mean(self.sizes)), self.folds.mean_sizes()[1]


class Permuted(Splits):
    """Folds under each of several orders of the target. Orders may share one set of folds."""

    def __init__(self, orders: list[np.ndarray | None], folds: list[Splits]) -> None:
        self.n_rows = folds[0].n_rows
        smallest = np.min_scalar_type(self.n_rows)
        self.orders = [None if order is None else order.astype(smallest) for order in orders]
        self.folds = folds
        self.starts = np.cumsum([0, *map(len, folds)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def locate(self, number: int) -> tuple[int, int]:
        """Which order, and which of its folds."""
        order = int(self.starts.searchsorted(number, side="right")) - 1
        return order, number - int(self.starts[order])

    def __getitem__(self, number: int) -> Split:
        return self.block(range(number, number + 1)).each[0]

    def block(self, numbers: range) -> SplitBlock:
        """Splits of one fold, or under one order, share the very same arrays."""
        drawn: dict[tuple[int, int], Split] = {}
        orders: dict[int, np.ndarray | None] = {}
        block = SplitBlock(self, numbers)
        block.each = []
        for which, fold in map(self.locate, numbers):
            folds, order = self.folds[which], self.orders[which]
            if (id(folds), fold) not in drawn:
                drawn[id(folds), fold] = folds[fold]
            if which not in orders:
                orders[which] = None if order is None else _widened(order)
            split = drawn[id(folds), fold]
            block.each.append(Split(split.train, split.test, orders[which]))
        return block

    def mean_sizes(self) -> tuple[float, float]:
        return self.folds[0].mean_sizes()

    def is_complement(self, number: int) -> bool:
        which, fold = self.locate(number)
        return self.folds[which].is_complement(fold)


def draw_splits(splitter: Any, X: Any, y: Any, **metadata: Any) -> Splits:
    """The recipe for what `splitter.split` yields. It is called at most once."""
    n_rows = num_samples(X)
    if type(splitter) is LeaveOneOut and n_rows > 1 and metadata.get("groups") is None:
        return EachRowOut(n_rows)
    if (
        isinstance(X, Elsewhere)
        and metadata.get("groups") is None
        and (own := X.own_splits(splitter))
    ):
        return own
    return Listed(splitter.split(X, y, **metadata), n_rows)
