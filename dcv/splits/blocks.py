"""Resamples of a series that keep neighbouring rows together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from dcv.splits.bootstrap import streams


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
                f"series' {self.n_rows}; got {self.length!r}."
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
