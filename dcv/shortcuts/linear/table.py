"""A table in memory, and the moments of any of its rows."""

from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from dcv.shortcuts.linear.moments import Moments, as_lines, origin_among, sample_for_origin
from dcv.shortcuts.protocol import BLOCK_BYTES, Decline
from dcv.splits.derived import Within
from dcv.splits.recipes import SplitBlock

# Beyond either, a product for each replicate beats keeping every row's products.
_MOST_COLUMNS_IN_PAIRS = 40
_MOST_BYTES_IN_PAIRS = 8 * BLOCK_BYTES


def runs_of_rows(n_rows: int, n_columns: int, at_least: int = 1024) -> list[slice]:
    """Runs that stay in the processor's cache, yet are long enough for a fast matrix product."""
    step = max(BLOCK_BYTES // 256 // n_columns, at_least)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


class Table:
    def __init__(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None = None, origin: Any = None
    ) -> None:
        self.X, self.Y, self.weights = X, Y, weights
        if origin is None:
            origin = origin_among(np.hstack([sample_for_origin(X), sample_for_origin(Y)]))
        self.origin = origin
        self._pools: dict[int, tuple[Moments, np.ndarray]] = {}

    @cached_property
    def total(self) -> Moments:
        parts = (
            Moments.of_rows(self.X[run], self.Y[run], self._weights_of(run), self.origin)
            for run in runs_of_rows(len(self.X), len(self.origin))
        )
        return reduce(add, parts)

    def require_finite(self) -> None:
        if not np.isfinite(self.total.bulk).all():
            raise Decline("the features are not all finite")

    def _weights_of(self, rows: np.ndarray | slice) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]

    def afresh(
        self,
        rows: np.ndarray,
        labelled_as: np.ndarray,
        weights: np.ndarray | None,
        origin: np.ndarray | None = None,
    ) -> Moments:
        """Of these rows, by default around an origin of their own.

        Each column of `labelled_as` names rows to take targets from, and adds those targets.
        """

        def taken(some: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
            X = self.X.take(rows[some], axis=0)
            return X, self.Y.take(labelled_as[some], axis=0).reshape(len(X), -1)

        if origin is None:
            origin = origin_among(np.hstack(taken(sample_for_origin(np.arange(len(rows))))))
        parts = (
            Moments.of_rows(*taken(run), None if weights is None else weights[run], origin)
            for run in runs_of_rows(len(rows), len(origin))
        )
        return reduce(add, parts)

    def of_rows(self, rows: np.ndarray) -> Moments:
        return self.afresh(rows, rows, self._weights_of(rows), self.origin)

    def without_each(self, rows: np.ndarray) -> Moments:
        lines = as_lines(self.X[rows], self.Y[rows], self.origin)
        weighted = lines if self.weights is None else lines * self.weights[rows, None]
        sums = weighted[:, :, None] * lines[:, None]
        return self.total - Moments.of_sums(self.origin, sums, np.ones(len(rows), int))

    def complements(self, block: SplitBlock) -> Moments:
        """Of training rows that are all the rows in play but the test rows."""
        pool = self._pool(block.splits.rows) if isinstance(block.splits, Within) else self.total
        tests = [block.test.of_split(position)[0] for position in range(len(block))]
        return pool - Moments.stacked([self.of_rows(rows) for rows in tests])

    def _pool(self, rows: np.ndarray) -> Moments:
        # The entry holds the rows, so that their id is not given to others.
        entry = self._pools.get(id(rows)) or (self.of_rows(rows), rows)
        self._pools = {id(rows): entry}
        return entry[0]

    def resampled(self, counts: np.ndarray) -> Moments:
        """Of each line of `counts`, which says how often it holds each row."""
        n_rows, size = len(self.X), 1 + len(self.origin)
        if size <= _MOST_COLUMNS_IN_PAIRS and 4 * n_rows * size**2 <= _MOST_BYTES_IN_PAIRS:
            products, places = self._pairs
            sums = (counts.astype(float) @ products.T)[:, places]
        else:
            sums = np.concatenate([self._counted(line).sums for line in counts])
        count = sums[:, 0, 0] if self.weights is None else counts.sum(axis=1)
        return Moments.of_sums(self.origin, sums, count)

    def _counted(self, counts: np.ndarray) -> Moments:
        rows = np.flatnonzero(counts) if counts.any() else np.zeros(1, int)
        weights = counts[rows] if self.weights is None else counts[rows] * self.weights[rows]
        return self.afresh(rows, rows, weights, self.origin)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The product of each pair of columns, (pairs, rows), and the number of each pair."""
        columns = np.ascontiguousarray(as_lines(self.X, self.Y, self.origin).T)
        weighted = columns if self.weights is None else columns * self.weights
        first, second = np.triu_indices(len(columns))
        products = np.empty((len(first), len(self.X)))
        for product, i, j in zip(products, first, second, strict=True):
            np.multiply(weighted[i], columns[j], out=product)
        places = np.empty((len(columns), len(columns)), np.intp)
        places[first, second] = places[second, first] = np.arange(len(first))
        return products, places
