"""Weighted sums of products: all that a linear model needs to know of its training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from dcv.shortcuts.protocol import BLOCK_BYTES
from dcv.splits.derived import Within
from dcv.splits.recipes import SplitBlock

_ROWS_FOR_AN_ORIGIN = 32

# Beyond either, a product for each replicate beats keeping every row's products.
_MOST_COLUMNS_IN_PAIRS = 40
_MOST_BYTES_IN_PAIRS = 8 * BLOCK_BYTES


def _origin(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Pick a middle value of each column. Being one of its values, it turns a constant to zeros."""
    return np.sort(np.hstack([X, Y]), axis=0)[len(X) // 2]


def _sample(n_rows: int) -> slice:
    """Choose the evenly spaced rows from which an origin is picked."""
    return slice(None, None, max(1, n_rows // _ROWS_FOR_AN_ORIGIN))


def _augmented(X: np.ndarray, Y: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Build the matrix whose products are summed: ones, then X and Y less the origin."""
    end = 1 + X.shape[1]
    augmented = np.empty((len(X), end + Y.shape[1]))
    augmented[:, 0] = 1
    np.subtract(X, origin[: end - 1], out=augmented[:, 1:end])
    np.subtract(Y, origin[end - 1 :], out=augmented[:, end:])
    return augmented


@dataclass(frozen=True)
class Moments:
    """Weighted sums of products for each of several sets of rows, along the first axis.

    Moments around the same origin can be added and subtracted.
    """

    origin: np.ndarray  # (sets or 1, columns): the features, then the targets
    sums: np.ndarray  # (sets, 1 + columns, 1 + columns), of products within `_augmented`
    count: np.ndarray  # (sets,) rows, whatever their weights
    # (sets, columns): every square that went in or came out. Rounding is in proportion to it.
    magnitude: np.ndarray

    @classmethod
    def of_sums(cls, origin: np.ndarray, sums: np.ndarray, count: np.ndarray) -> "Moments":
        """Wrap sums that were added up around one origin, with nothing subtracted."""
        return cls(origin[None], sums, count, sums.diagonal(0, 1, 2)[:, 1:])

    @classmethod
    def of_rows(
        cls, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None, origin: np.ndarray
    ) -> "Moments":
        """Sum these rows as one set."""
        augmented = _augmented(X, Y, origin)
        if weights is not None:
            augmented *= np.sqrt(weights)[:, None]
        return cls.of_sums(origin, (augmented.T @ augmented)[None], np.array([len(augmented)]))

    @classmethod
    def stacked(cls, parts: Sequence["Moments"]) -> "Moments":
        """Concatenate moments of one set each."""
        if len(parts) == 1:
            return parts[0]
        fields = [(part.origin, part.sums, part.count, part.magnitude) for part in parts]
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    def __add__(self, other: "Moments") -> "Moments":
        sums, count = self.sums + other.sums, self.count + other.count
        return Moments(self.origin, sums, count, self.magnitude + other.magnitude)

    def __sub__(self, other: "Moments") -> "Moments":
        return self + replace(other, sums=-other.sums, count=-other.count)

    def mixed(self, counts: np.ndarray) -> "Moments":
        """Add the sets up into new ones. `counts`, (new sets, sets), says how often each."""
        counts = counts.astype(float)
        sums = np.tensordot(counts, self.sums, 1)
        return Moments(self.origin, sums, counts @ self.count, counts @ self.magnitude)

    def moved(self, origin: np.ndarray) -> "Moments":
        """Shift the sums to the origin of other moments, so that the two can be added."""
        shift = np.eye(self.sums.shape[1])
        shift[1:, 0] = self.origin[0] - origin[0]
        sums = shift @ self.sums @ shift.T
        return Moments(origin, sums, self.count, self.magnitude + self.weight * shift[1:, 0] ** 2)

    @property
    def weight(self) -> np.ndarray:
        """The total weight of each set, of shape (sets, 1)."""
        return self.sums[:, 0, :1]

    @cached_property
    def _shift(self) -> np.ndarray:
        return self.sums[:, 0, 1:] / self.weight

    @cached_property
    def mean(self) -> np.ndarray:
        return self.origin + self._shift

    @cached_property
    def squares(self) -> np.ndarray:
        """The diagonal of `scatter`."""
        return self.sums.diagonal(0, 1, 2)[:, 1:] - self.sums[:, 0, 1:] * self._shift

    @cached_property
    def scatter(self) -> np.ndarray:
        """Sums of products around the mean."""
        return self.sums[:, 1:, 1:] - self.sums[:, 1:, :1] * self._shift[:, None]

    def around(self, centre: np.ndarray) -> np.ndarray:
        """Return sums of products around `centre`, for as many leading columns as it has."""
        end = centre.shape[1]
        offset = self.mean[:, :end] - centre
        return self.scatter[:, :end, :end] + (self.weight * offset)[:, :, None] * offset[:, None]

    def have_cancelled(self) -> np.ndarray:
        """Tell which sets would gain digits if their own rows were summed anew."""
        return ~(self.magnitude <= 100 * self.squares).all(axis=1)


def runs_of_rows(n_rows: int, n_columns: int, at_least: int = 1024) -> list[slice]:
    """Cut rows into runs that fit the processor's cache, yet suit a fast matrix product."""
    step = max(BLOCK_BYTES // 256 // n_columns, at_least)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


class DenseRows:
    """Features, targets and weights in memory, which give the moments of any of their rows."""

    def __init__(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None = None, origin: Any = None
    ) -> None:
        self.X, self.Y, self.weights = X, Y, weights
        self.origin = _origin(X[_sample(len(X))], Y[_sample(len(X))]) if origin is None else origin
        self._latest_subset: dict[int, tuple[Moments, np.ndarray]] = {}

    @cached_property
    def total(self) -> Moments:
        """The moments of all rows."""
        parts = (
            Moments.of_rows(self.X[run], self.Y[run], self._weights_of(run), self.origin)
            for run in runs_of_rows(len(self.X), len(self.origin))
        )
        return reduce(add, parts)

    def _weights_of(self, rows: np.ndarray | slice) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]

    def sum_rows(
        self, rows: np.ndarray, target_rows: np.ndarray, weights: Any, origin: Any = None
    ) -> Moments:
        """Sum the moments of these rows, by default around an origin of their own.

        Each column of `target_rows` names rows to take targets from, and adds those targets.
        """

        def taken(some: slice) -> tuple[np.ndarray, np.ndarray]:
            X = self.X.take(rows[some], axis=0)
            return X, self.Y.take(target_rows[some], axis=0).reshape(len(X), -1)

        if origin is None:
            origin = _origin(*taken(_sample(len(rows))))
        parts = (
            Moments.of_rows(*taken(run), None if weights is None else weights[run], origin)
            for run in runs_of_rows(len(rows), len(origin))
        )
        return reduce(add, parts)

    def of_rows(self, rows: np.ndarray) -> Moments:
        """Sum these rows around the table's origin."""
        return self.sum_rows(rows, rows, self._weights_of(rows), self.origin)

    def without_each(self, rows: np.ndarray) -> Moments:
        """Subtract each of these rows in turn from the total."""
        augmented = _augmented(self.X[rows], self.Y[rows], self.origin)
        weighted = augmented if self.weights is None else augmented * self.weights[rows, None]
        sums = weighted[:, :, None] * augmented[:, None]
        return self.total - Moments.of_sums(self.origin, sums, np.ones(len(rows), int))

    def complements(self, block: SplitBlock) -> Moments:
        """Get each split's training moments by subtracting its test rows from those in play."""
        in_play = (
            self._of_subset(block.splits.rows) if isinstance(block.splits, Within) else self.total
        )
        tests = [block.test.of_split(position)[0] for position in range(len(block))]
        return in_play - Moments.stacked([self.of_rows(rows) for rows in tests])

    def _of_subset(self, rows: np.ndarray) -> Moments:
        """Sum the rows that nested splits divide. The latest answer is kept."""
        # The entry holds the rows, so that their id is not given to others.
        entry = self._latest_subset.get(id(rows)) or (self.of_rows(rows), rows)
        self._latest_subset = {id(rows): entry}
        return entry[0]

    def resampled(self, counts: np.ndarray) -> Moments:
        """Sum each resample. `counts`, (resamples, rows), says how often it holds each row."""
        n_rows, size = len(self.X), 1 + len(self.origin)
        if size <= _MOST_COLUMNS_IN_PAIRS and 4 * n_rows * size**2 <= _MOST_BYTES_IN_PAIRS:
            products, places = self._products
            sums = (counts.astype(float) @ products.T)[:, places]
        else:
            sums = np.concatenate([self._of_counts(own).sums for own in counts])
        count = sums[:, 0, 0] if self.weights is None else counts.sum(axis=1)
        return Moments.of_sums(self.origin, sums, count)

    def _of_counts(self, counts: np.ndarray) -> Moments:
        rows = np.flatnonzero(counts) if counts.any() else np.zeros(1, int)
        weights = counts[rows] if self.weights is None else counts[rows] * self.weights[rows]
        return self.sum_rows(rows, rows, weights, self.origin)

    @cached_property
    def _products(self) -> tuple[np.ndarray, np.ndarray]:
        """The product of each pair of columns, (pairs, rows), and the number of each pair."""
        columns = np.ascontiguousarray(_augmented(self.X, self.Y, self.origin).T)
        weighted = columns if self.weights is None else columns * self.weights
        first, second = np.triu_indices(len(columns))
        products = np.empty((len(first), len(self.X)))
        for product, i, j in zip(products, first, second, strict=True):
            np.multiply(weighted[i], columns[j], out=product)
        places = np.empty((len(columns), len(columns)), np.intp)
        places[first, second] = places[second, first] = np.arange(len(first))
        return products, places
