"""Samples of the rows to score on, with nothing to fit: resamples, and the jackknife's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dcv.splits.blocks import BlockDraws
from dcv.splits.bootstrap import Draws
from dcv.splits.recipes import Layout, Split, SplitBlock, Splits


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

    draws: Draws | BlockDraws | PartsLeftOut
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
    n_rows: int, n_replicates: int, seed: int, groups: np.ndarray | None, block: int | None
) -> tuple[Samples, np.ndarray | None]:
    """Make resamples of rows, groups or blocks, and the units that a jackknife leaves out."""
    if block is None:
        return Samples(Draws(n_rows, seed, groups=groups), n_replicates), groups
    if groups is not None:
        raise ValueError("Pass groups or block, not both: a resample draws one kind of unit.")
    return Samples(BlockDraws(n_rows, block, seed), n_replicates), np.arange(n_rows) // block
