"""Splits that are worked out for each partition: every row has a key, which decides its sides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from dcv.data.time import timestamps
from dcv.partitions.source import Partition
from dcv.splits.hashing import hash_labels, scramble

Sides = tuple[np.ndarray, np.ndarray]


def poisson_counts(units: np.ndarray, seed: int, replicates: range) -> np.ndarray:
    """Draw (replicates, units) counts with mean 1. A hash serves four, with 16 bits each."""
    counts = np.empty((len(replicates), len(units)), np.uint8)
    for line, replicate in zip(counts, replicates, strict=True):
        if replicate % 4 == 0 or replicate == replicates.start:
            quarters = scramble(units, seed, "poisson", replicate // 4).view(np.uint16)
        _poisson_quantiles().take(quarters[replicate % 4 :: 4], out=line, mode="clip")
    return counts


@cache
def _poisson_quantiles() -> np.ndarray:
    chances = np.exp(-1) / np.cumprod([1, *range(1, 12)])
    return chances.cumsum().searchsorted((np.arange(2**16) + 0.5) / 2**16).astype(np.uint8)


class Assignment(ABC):
    """A rule that puts the rows of any partition on the sides of each split."""

    n_splits: int
    roles: tuple[str, ...] = ()  # the columns that keys are made from
    # If set, keys are below this, and sums over the rows of each key serve all the splits.
    n_keys: int | None = None

    @abstractmethod
    def keys(self, part: Partition) -> np.ndarray: ...

    @abstractmethod
    def sides(self, keys: np.ndarray, numbers: range) -> Sides:
        """Count how often each split trains on each row, and tests it: both (splits, rows)."""


class Everything(Assignment):
    """One split, which trains and tests on all rows."""

    n_splits = n_keys = 1

    def keys(self, part: Partition) -> np.ndarray:
        return np.zeros(len(part.rows), np.uint8)

    def sides(self, keys: np.ndarray, numbers: range) -> Sides:
        return (np.ones((1, len(keys)), bool),) * 2


class Folds(Assignment):
    """Folds that test each row once. A row's key is the fold that tests it."""

    def __init__(self, n_splits: int) -> None:
        self.n_splits = self.n_keys = n_splits

    def sides(self, keys: np.ndarray, numbers: range) -> Sides:
        is_tested = keys == np.array(numbers, keys.dtype)[:, None]
        return ~is_tested, is_tested


class Stretches(Folds):
    """The folds of `KFold` without shuffling."""

    def __init__(self, n_splits: int, n_rows: int) -> None:
        super().__init__(n_splits)
        self._ends = np.cumsum(n_rows // n_splits + (np.arange(n_splits) < n_rows % n_splits))

    def keys(self, part: Partition) -> np.ndarray:
        return self._ends.searchsorted(part.rows, "right")


class GivenFolds(Folds):
    """Folds that a splitter drew in the caller."""

    def __init__(self, n_splits: int, fold_of_row: np.ndarray) -> None:
        super().__init__(n_splits)
        self._fold_of_row = fold_of_row

    def keys(self, part: Partition) -> np.ndarray:
        return self._fold_of_row[part.rows]


class DealtRows(Folds):
    """Shuffled folds. Each run of rows is dealt round the folds, from one that a hash picks.

    With classes the rows are numbered class by class, so every fold gets its share of each.
    """

    def __init__(self, n_splits: int, seed: int, classes: Any = None, counts: Any = None) -> None:
        super().__init__(n_splits)
        self._seed, self._classes = seed, classes
        if classes is not None:
            self.roles = ("y",)
            totals = counts.sum(axis=0)
            self._firsts = counts.cumsum(axis=0) - counts + totals.cumsum() - totals

    def keys(self, part: Partition) -> np.ndarray:
        places = part.rows
        if self._classes is not None:
            codes = pd.Index(self._classes).get_indexer(np.asarray(part.columns["y"]).ravel())
            ranks = pd.Series(codes).groupby(codes).cumcount().to_numpy()
            places = self._firsts[part.number, codes] + ranks
        runs = places // self.n_splits
        turns = (scramble(runs, self._seed, "folds") >> np.uint64(32)).astype(np.int64)
        return (places + turns) % self.n_splits


class DealtGroups(Folds):
    """Folds of whole groups, picked by a hash. Few groups are dealt round, class by class."""

    roles = ("groups",)

    def __init__(self, n_splits: int, seed: int, known: pd.Series | None) -> None:
        super().__init__(n_splits)
        self._seed, self._known = seed, None
        if known is not None:
            self._known = known.index.to_numpy()
            classes = pd.factorize(known, sort=True)[0]
            order = np.lexsort((scramble(self._known, seed, "folds"), classes))
            self._folds = order.argsort() % n_splits

    def keys(self, part: Partition) -> np.ndarray:
        hashes = hash_labels(part.columns["groups"])
        if self._known is not None:
            return self._folds[self._known.searchsorted(hashes)]
        return (scramble(hashes, self._seed, "folds") % np.uint64(self.n_splits)).astype(np.intp)


def stamps_of(part: Partition) -> np.ndarray:
    """Give a partition's times, in a form that can be compared with those of others."""
    time = pd.Index(part.columns["time"])
    if time.dtype.kind in "iuf":
        return time.to_numpy()
    if getattr(time, "tz", None) is not None:
        time = time.tz_convert(None)
    return timestamps(part.rows, time)


class Windows(Assignment):
    """Expanding windows: each tests from one of these times to the next."""

    roles = ("time",)

    def __init__(self, beginnings: np.ndarray) -> None:
        self.n_splits, self.n_keys = len(beginnings), len(beginnings) + 1
        self._beginnings = beginnings

    def keys(self, part: Partition) -> np.ndarray:
        return self._beginnings.searchsorted(stamps_of(part), "right")

    def sides(self, keys: np.ndarray, numbers: range) -> Sides:
        tested = np.array(numbers)[:, None] + 1
        return keys < tested, keys == tested


@dataclass
class Poisson(Assignment):
    """Resamples that draw each row or group a Poisson number of times, and test the rest."""

    n_splits: int
    seed: int
    roles: tuple[str, ...] = ()

    def keys(self, part: Partition) -> np.ndarray:
        return hash_labels(part.columns["groups"]) if self.roles else part.rows

    def sides(self, keys: np.ndarray, numbers: range) -> Sides:
        counts = poisson_counts(keys, self.seed, numbers)
        return counts, counts == 0


class OnTrainingRows(Assignment):
    """Tests the rows that another assignment trains on, and trains on nothing."""

    def __init__(self, other: Assignment) -> None:
        self._other, self.n_splits, self.roles = other, other.n_splits, other.roles

    def keys(self, part: Partition) -> np.ndarray:
        return self._other.keys(part)

    def sides(self, keys: np.ndarray, numbers: range) -> Sides:
        counts, _ = self._other.sides(keys, numbers)
        return np.broadcast_to(False, counts.shape), counts


@dataclass
class Marked(Assignment):
    """Splits that were drawn on the caller, as a count for each side, split and row."""

    n_splits: int
    counts: np.ndarray

    def keys(self, part: Partition) -> np.ndarray:
        return part.rows

    def sides(self, keys: np.ndarray, numbers: range) -> Sides:
        train, test = self.counts[:, numbers.start : numbers.stop].take(keys, axis=2)
        return train, test
