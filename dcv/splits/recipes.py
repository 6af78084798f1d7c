"""Splits as recipes: small to keep and to send, and turned into rows where they are used."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dcv.core.outcomes import Part


@dataclass(frozen=True)
class Split:
    """The numbers of the rows to train on and to test on."""

    train: np.ndarray
    test: np.ndarray
    target_order: np.ndarray | None = None  # row i takes the target of row target_order[i]
    n_seen: int | None = None  # training rows already learnt; the rest go to `partial_fit`


class Layout(NamedTuple):
    """Rows of several splits as one rectangle, with a line for each split or one for all."""

    rows: np.ndarray
    counts: np.ndarray | None = None  # how often each row counts; 0 marks one that is absent

    def of_split(self, position: int) -> tuple[np.ndarray, Any]:
        """Give one split's rows, and the index that picks their columns."""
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

    def test_rows(self, numbers: range) -> Iterator[np.ndarray]:
        return (self[number].test for number in numbers)

    def is_complement(self, number: int) -> bool:
        """Whether the split is known to train, once each, on just the rows it does not test."""
        return False

    def mean_sizes(self) -> tuple[float, float]:
        """Estimate the mean number of training rows and of test rows."""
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

    def rows_of(self, part: Part, position: int) -> np.ndarray:
        """List the training or test rows of one split, in the splitter's order."""
        return getattr(self.splits[self.numbers[position]], part)

    def layout(self, part: Part) -> Layout:
        if part == "test":
            return self.test
        if part == "train" and len(self) == 1:
            return Layout(self.each[0].train[None])
        every_row = np.arange(self.splits.n_rows)[None]
        return Layout(every_row, self.train_counts if part == "train" else None)
