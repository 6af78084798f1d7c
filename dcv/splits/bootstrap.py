"""Resampling with replacement: the splitter, and the recipe that draws any replicate alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from hashlib import blake2b
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state, check_scalar

from dcv.core.sklearn_private import num_samples
from dcv.data.labels import class_codes, label_codes
from dcv.splits.recipes import Layout, Split, SplitBlock, Splits

_LARGE_STRATUM = 1000  # from this mean size, a call for each stratum beats one call for all


class Bootstrap(BaseCrossValidator):
    """Train on a resample drawn with replacement; test on the rows that it left out.

    Given `groups`, it draws whole groups. With very few rows or groups a draw can leave
    nothing out, and its test set is then empty.

    Parameters
    ----------
    n_replicates : int
        The number of resamples.
    stratify : bool
        Keep the size of each class of `y`. With `groups`, keep the number of groups of each
        class, which needs every group to hold one class.
    random_state : int, RandomState or None
        With an integer, replicate i is the same whatever `n_replicates` is.

    Examples
    --------
    >>> train, test = next(Bootstrap(100).split(range(20)))
    >>> len(train), set(test) == set(range(20)) - set(train)
    (20, True)
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_replicates: int = 1000, stratify: bool = False, random_state: Any = 0):
        self.n_replicates = check_scalar(n_replicates, "n_replicates", Integral, min_val=1)
        self.stratify = check_scalar(stratify, "stratify", (bool, np.bool_))
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_replicates

    def draws(self, X: Any, y: Any = None, groups: Any = None) -> "Draws":
        """Make the recipe for every replicate of these rows."""
        n_rows, seed = num_samples(X), self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return Draws(n_rows, int(seed), class_codes(y, n_rows) if self.stratify else None, groups)

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each replicate's sorted training rows, copies included, and test rows."""
        draws = self.draws(X, y, groups)
        rows = np.arange(draws.n_rows)
        for replicate in range(self.n_replicates):
            (counts,) = draws.counts([replicate])
            yield np.repeat(rows, counts), rows[counts == 0]


@dataclass(frozen=True, eq=False)
class Draws:
    """Every resample of `n_rows` rows. `strata` and `groups` hold a label for each row.

    A *unit* is what is drawn: a group if there are groups, else a row.
    """

    n_rows: int
    seed: int = 0
    strata: Any = None
    groups: Any = None

    def __post_init__(self) -> None:
        for name in ("strata", "groups"):
            if (labels := getattr(self, name)) is not None:
                object.__setattr__(self, name, label_codes(labels, self.n_rows, name))
        if self.n_rows < 2:
            raise ValueError(f"A bootstrap needs at least 2 rows; got {self.n_rows}.")
        if self._layout[0].max() < 2:
            unit = "row" if self.groups is None else "group"
            where = "" if self.strata is None else " in each class"
            raise ValueError(f"There is only one {unit}{where}, so every resample is the same.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def counts(self, replicates: Sequence[int]) -> np.ndarray:
        """Count how often each row is drawn, as (replicates, rows)."""
        sizes, unit_of_row = self._layout
        counts = np.empty((len(replicates), self.n_rows), np.int32)
        for row, stream in zip(counts, streams(self.seed, replicates), strict=True):
            drawn = _stratified_counts(stream, sizes)
            row[:] = drawn if unit_of_row is None else drawn.take(unit_of_row)
        return counts

    def rows(self, replicates: Sequence[int]) -> Iterator[np.ndarray]:
        """Yield each replicate's rows. Copies of a group lie whole, one after another."""
        if self._layout[1] is None:
            return (_uniform_picks(each, self.n_rows) for each in streams(self.seed, replicates))
        return (self._whole_copies(self.counts([each])[0]) for each in replicates)

    def picks(self, replicates: Sequence[int]) -> np.ndarray:
        """Give the rows of many replicates at once, if there are neither strata nor groups."""
        n = self.n_rows
        raw = np.empty((len(replicates), (n + 1) // 2), np.uint64)
        for line, stream in zip(raw, streams(self.seed, replicates), strict=True):
            line[:] = stream.bit_generator.random_raw(len(line))
        picks = _equal_shares(raw, n).astype(np.intp)
        for place in np.flatnonzero(picks.max(axis=1) >= n).tolist():
            (picks[place],) = self.rows([replicates[place]])
        return picks

    def _whole_copies(self, counts: np.ndarray) -> np.ndarray:
        rows = np.repeat(np.arange(self.n_rows), counts)
        if self.groups is None:
            return rows
        copy = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
        return rows[np.lexsort((copy, self.groups[rows]))]

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The units in each stratum, and each row's unit when they are numbered by stratum."""
        if self.strata is None:
            n_units = self.n_rows if self.groups is None else int(self.groups.max()) + 1
            return np.array([n_units]), self.groups
        units = np.arange(self.n_rows) if self.groups is None else self.groups
        stratum_of_unit = np.empty(int(units.max()) + 1, self.strata.dtype)
        stratum_of_unit[units] = self.strata
        if (stratum_of_unit[units] != self.strata).any():
            raise ValueError(
                "Some groups hold more than one class, so whole groups cannot be drawn class by "
                "class. Use stratify=False."
            )
        place = np.argsort(np.argsort(stratum_of_unit, kind="stable"))
        return np.bincount(stratum_of_unit), place[units]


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
class BootstrapFolds(Splits):
    """The folds that go with a bootstrap. Their trials may take the shortcuts that it takes."""

    folds: Splits
    n_rows: int

    def __len__(self) -> int:
        return len(self.folds)

    def __getitem__(self, number: int) -> Split:
        return self.folds[number]

    def is_complement(self, number: int) -> bool:
        return self.folds.is_complement(number)


def streams(seed: int, replicates: Sequence[int]) -> Iterator[np.random.Generator]:
    """Yield one generator again and again, seeded by the seed and each replicate alone."""
    # Hashing into the state is five times cheaper than building a generator.
    stream = np.random.Generator(np.random.SFC64(0))
    state: Any = stream.bit_generator.state
    for replicate in replicates:
        digest = blake2b(b"%d %d" % (seed, replicate), digest_size=32).digest()
        state["state"]["state"] = np.frombuffer(digest, "<u8")
        stream.bit_generator.state = state
        yield stream


def _stratified_counts(stream: np.random.Generator, sizes: np.ndarray) -> np.ndarray:
    if len(sizes) == 1:
        return _uniform_counts(stream, int(sizes[0]))
    ends = sizes.cumsum()
    if ends[-1] >= _LARGE_STRATUM * len(sizes):
        return np.concatenate([_uniform_counts(stream, size) for size in sizes.tolist()])
    offsets = (stream.random(ends[-1]) * sizes.repeat(sizes)).astype(np.intp)
    return np.bincount(offsets + (ends - sizes).repeat(sizes), minlength=ends[-1])


def _equal_shares(raw: np.ndarray, n: int) -> np.ndarray:
    # Equal shares of the 32-bit range, and a redraw of what falls beyond them, are exactly
    # uniform; this is faster than `integers` because numpy vectorises division by a scalar.
    return raw.view(np.uint32)[..., :n] // ((2**32 - 1) // n)


def _uniform_picks(stream: np.random.Generator, n: int) -> np.ndarray:
    picks = _equal_shares(stream.bit_generator.random_raw((n + 1) // 2), n)
    if picks[picks.argmax()] >= n:
        beyond = np.flatnonzero(picks >= n)
        picks[beyond] = stream.integers(n, size=len(beyond))
    return picks.astype(np.intp)


def _uniform_counts(stream: np.random.Generator, n: int) -> np.ndarray:
    if n < _LARGE_STRATUM:
        return np.bincount(_uniform_picks(stream, n), minlength=n)
    # Counts of a byte stay in the processor's cache, and one above 255 has no chance.
    counts = np.zeros(n, np.uint8)
    np.add.at(counts, _uniform_picks(stream, n), np.uint8(1))
    return counts
