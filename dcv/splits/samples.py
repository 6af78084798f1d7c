"""Samples of the rows to score on, with nothing to fit: resamples, and the jackknife's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from dcv.core.seeds import derive_seed
from dcv.splits.bootstrap import Draws, streams
from dcv.splits.recipes import Layout, Split, SplitBlock, Splits


@dataclass(frozen=True)
class BlockDraws:
    """Every circular block resample (Politis and Romano, 1992) of a series of `n_rows` rows.

    A resample joins runs of `length` rows that start anywhere and wrap around the end, so
    that every row is drawn equally often. The last run is cut to give `n_rows` rows.
    """

    n_rows: int
    length: int
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.length, Integral) or not 1 <= self.length < self.n_rows:
            raise ValueError(
                f"The block length must be a whole number of rows, at least 1 and below the "
                f"series' {self.n_rows}, or 'auto'; got {self.length!r}."
            )

    def counts(self, replicates: Sequence[int]) -> np.ndarray:
        """Count how often each row is drawn, as (replicates, rows)."""
        counts = np.empty((len(replicates), self.n_rows), np.int32)
        for row, stream in zip(counts, streams(self.seed, replicates), strict=True):
            row[:] = np.bincount(self._draw(stream), minlength=self.n_rows)
        return counts

    def rows(self, replicates: Sequence[int]) -> Iterator[np.ndarray]:
        """Yield each replicate's rows in the order drawn, for statistics that depend on it."""
        return map(self._draw, streams(self.seed, replicates))

    def _draw(self, stream: np.random.Generator) -> np.ndarray:
        starts = stream.integers(self.n_rows, size=(-(-self.n_rows // self.length), 1))
        rows = (starts + np.arange(self.length)).ravel()[: self.n_rows]
        rows[rows >= self.n_rows] -= self.n_rows
        return rows


@dataclass(frozen=True)
class SeparateDraws:
    """Every resample of independent samples, whose rows are numbered one sample after another."""

    sizes: tuple[int, ...]
    seed: int = 0

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    def picks(self, replicates: Sequence[int]) -> np.ndarray:
        """Give the rows of many replicates, as (replicates, rows)."""
        starts = np.cumsum([0, *self.sizes])
        each = (Draws(n, derive_seed(self.seed, "sample", at)) for at, n in enumerate(self.sizes))
        return np.hstack([draws.picks(replicates) + starts[at] for at, draws in enumerate(each)])

    def rows(self, replicates: Sequence[int]) -> Iterator[np.ndarray]:
        return (self.picks([replicate])[0] for replicate in replicates)

    def counts(self, replicates: Sequence[int]) -> np.ndarray:
        return np.stack([np.bincount(rows, None, self.n_rows) for rows in self.rows(replicates)])


@dataclass(frozen=True, eq=False)
class PartsLeftOut:
    """Sample i holds once each row that is not in part i."""

    part_of_row: np.ndarray

    @property
    def n_rows(self) -> int:
        return len(self.part_of_row)

    def counts(self, parts: Sequence[int]) -> np.ndarray:
        return self.part_of_row != np.asarray(parts)[:, None]

    def rows(self, parts: Sequence[int]) -> Iterator[np.ndarray]:
        return (np.flatnonzero(self.part_of_row != part) for part in parts)


@dataclass
class Samples(Splits):
    """Each split tests on one sample, and trains on nothing."""

    draws: Draws | BlockDraws | SeparateDraws | PartsLeftOut
    n_samples: int

    def __post_init__(self) -> None:
        self.n_rows = self.draws.n_rows

    @classmethod
    def whole(cls, n_rows: int) -> "Samples":
        return cls(PartsLeftOut(np.ones(n_rows, np.int8)), 1)

    @classmethod
    def jackknife(cls, part_of_row: np.ndarray) -> "Samples":
        return cls(PartsLeftOut(part_of_row), int(part_of_row.max()) + 1)

    def __len__(self) -> int:
        return self.n_samples

    def __getitem__(self, number: int) -> Split:
        (rows,) = self.draws.rows([number])
        return Split(rows[:0], rows)

    def test_rows(self, numbers: range) -> Iterator[np.ndarray]:
        return self.draws.rows(numbers)

    def block(self, numbers: range) -> SplitBlock:
        block = SplitBlock(self, numbers)
        block.test = Layout(np.arange(self.n_rows)[None], self.counts(numbers))
        block.target_orders = None
        return block

    def counts(self, numbers: range) -> np.ndarray:
        """Count each sample's rows, as (samples, rows) of bytes: 256 copies have no chance."""
        counts = np.empty((len(numbers), self.n_rows), np.uint8)
        step = max(1, 2**17 // self.n_rows)
        for start in range(0, len(numbers), step):
            counts[start : start + step] = self.draws.counts(numbers[start : start + step])
        return counts

    def all_counts(self, at_once: int) -> Iterator[np.ndarray]:
        for start in range(0, len(self), at_once):
            yield self.counts(range(len(self))[start : start + at_once])


def resamples(
    n_rows: int,
    n_replicates: int,
    seed: int,
    groups: np.ndarray | None,
    block: int | None,
    strata: np.ndarray | None = None,
) -> tuple[Samples, np.ndarray | None]:
    """Make resamples of rows, groups or blocks, and the units that a jackknife leaves out."""
    if block is None:
        return Samples(Draws(n_rows, seed, strata, groups), n_replicates), groups
    if groups is not None:
        raise ValueError("Pass groups or block, not both: a resample draws one kind of unit.")
    if strata is not None:
        raise ValueError("Pass stratify or block, not both: a run of rows holds several classes.")
    return Samples(BlockDraws(n_rows, block, seed), n_replicates), np.arange(n_rows) // block
