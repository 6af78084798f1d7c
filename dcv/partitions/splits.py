"""Assignments as the engine's splits, and the engine's splits as assignments."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

from dcv.partitions.assignments import (
    Assignment,
    Everything,
    GivenFolds,
    Marked,
    Poisson,
    Stretches,
    Windows,
    stamps_of,
)
from dcv.partitions.source import Source
from dcv.results.record import Design
from dcv.shortcuts.protocol import Decline
from dcv.splits.derived import Some
from dcv.splits.hashing import scramble
from dcv.splits.recipes import Layout, Split, SplitBlock, Splits

_MOST_MARKS = 2**28


@dataclass
class Assigned(Splits):
    """An assignment as splits, whose rows are listed only by a worker that gathers them."""

    source: Source
    assignment: Assignment
    train_size: float  # means over the splits
    test_size: float
    largest_train: float

    def __post_init__(self) -> None:
        self.n_rows = self.source.n_rows

    def __len__(self) -> int:
        return self.assignment.n_splits

    def __getitem__(self, number: int) -> Split:
        assignment, sides, times = self.assignment, ([], []), []  # type: ignore[var-annotated]
        for part in self.source.labels(assignment.roles):
            counts = assignment.sides(assignment.keys(part), range(number, number + 1))
            for side, (line,) in zip(sides, counts, strict=True):
                side.append(np.repeat(part.rows, line))
            times += [stamps_of(part)] if isinstance(assignment, Windows) else []
        listed = [np.concatenate(side) for side in sides]
        if times:  # as in memory, a model sees its rows in the order of time
            stamps = np.concatenate(times)
            listed = [rows[stamps[rows].argsort(kind="stable")] for rows in listed]
        return Split(listed[0], listed[1])

    def mean_sizes(self) -> tuple[float, float]:
        return self.train_size, self.test_size

    def design(self) -> Design:
        n_tested = min(self.n_rows, self.test_size * len(self))
        sizes = self.n_rows, len(self), self.train_size, self.test_size
        if isinstance(self.assignment, Poisson):
            return Design("bootstrap", *sizes, self.n_rows)
        return Design("folds", *sizes, n_tested, len(self))


class Sampled(Assigned):
    """Samples of fixed predictions, of which a worker that holds them scores many at once."""

    @cached_property
    def _keys(self) -> np.ndarray:
        parts = self.source.partitions(self.assignment.roles)
        return np.concatenate([self.assignment.keys(part) for part in parts])

    def block(self, numbers: range) -> SplitBlock:
        block = SplitBlock(self, numbers)
        _, counts = self.assignment.sides(self._keys, numbers)
        block.test, block.target_orders = Layout(np.arange(self.n_rows)[None], counts), None
        return block


def all_rows(source: Source) -> Assigned:
    return Assigned(source, Everything(), *[source.n_rows] * 3)


def as_folds(source: Source, folds: Assignment) -> Assigned:
    tested = source.n_rows / folds.n_splits
    largest = source.n_rows if "groups" in folds.roles else source.n_rows - tested
    return Assigned(source, folds, source.n_rows - tested, tested, largest)


def unshuffled_folds(source: Source, splitter: Any) -> Assigned | None:
    """Make the splits of a plain `KFold`, which take no list of rows; None for any other."""
    if type(splitter) is not KFold or splitter.shuffle or splitter.n_splits > source.n_rows:
        return None
    return as_folds(source, Stretches(splitter.n_splits, source.n_rows))


def largest_sizes(splits: Splits) -> tuple[float, float]:
    """Estimate the most training rows and test rows that a split has."""
    whole = splits.whole if isinstance(splits, Some) else splits
    if isinstance(whole, Assigned):
        return whole.largest_train, whole.test_size
    if isinstance(whole, Subsampled):
        return whole.most_rows, 0
    # Where sizes differ much, they grow from the first split to the last.
    some = [splits[int(n)] for n in np.unique(np.linspace(0, len(splits) - 1, 12, dtype=int))]
    return max(len(each.train) for each in some), max(len(each.test) for each in some)


def as_assignment(splits: Splits) -> tuple[Assignment, range]:
    """Make an assignment of these splits, and give the numbers that they have in it."""
    if isinstance(splits, Some) and isinstance(splits.whole, Assigned):
        return splits.whole.assignment, splits.numbers
    numbers = range(len(splits))
    if isinstance(splits, Assigned):
        return splits.assignment, numbers
    if all(map(splits.is_complement, numbers)) and (folds := _given_folds(splits)):
        return folds, numbers
    if 2 * len(splits) * splits.n_rows > _MOST_MARKS:
        raise Decline("the splitter lists too many rows; use folds, or dcv.splits.Bootstrap")
    counts = np.empty((2, len(splits), splits.n_rows), np.uint8)
    for number in numbers:
        split = _plain(splits[number])
        for side, rows in enumerate((split.train, split.test)):
            counted = np.bincount(rows, minlength=splits.n_rows)
            if counted.max() > 255:
                raise Decline("a split holds too many copies of a row")
            counts[side, number] = counted
    return Marked(len(splits), counts), numbers


def _plain(split: Split) -> Split:
    if split.target_order is not None or split.n_seen is not None:
        raise Decline("the splits reorder the target, or continue a fit")
    if not all(rows.dtype.kind == "i" and len(rows) for rows in (split.train, split.test)):
        raise Decline("a split is not two lists of rows")
    if min(split.train.min(), split.test.min()) < 0:
        raise Decline("a split counts rows from the end")
    return split


def _given_folds(splits: Splits) -> GivenFolds | None:
    n_splits = len(splits)
    fold_of_row = np.full(splits.n_rows, n_splits, np.min_scalar_type(n_splits))
    for number in range(n_splits):
        test = _plain(splits[number]).test
        if (fold_of_row[test] < n_splits).any():
            return None
        fold_of_row[test] = number
    return GivenFolds(n_splits, fold_of_row) if fold_of_row.max() < n_splits else None


@dataclass
class Subsampled(Splits):
    """Samples of each split's training rows: those with the lowest hashes. None is tested."""

    source: Source
    assignment: Assignment
    numbers: range
    most_rows: int
    seed: int

    def __post_init__(self) -> None:
        self.n_rows = self.source.n_rows

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, position: int) -> Split:
        assignment, kept = self.assignment, np.zeros(0, np.intp)
        for part in self.source.partitions(assignment.roles):
            (counts,), _ = assignment.sides(assignment.keys(part), self.numbers[position:][:1])
            kept = np.concatenate([kept, np.repeat(part.rows, counts)])
            if len(kept) > self.most_rows:
                hashes = scramble(kept, self.seed, "subsample")
                kept = kept[hashes.argpartition(self.most_rows)[: self.most_rows]]
        return Split(np.sort(kept), kept[:0])

    def mean_sizes(self) -> tuple[float, float]:
        return self.most_rows, 0
