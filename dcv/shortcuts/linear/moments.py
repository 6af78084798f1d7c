"""Weighted sums of products: all that a linear model needs to know of its training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

_ROWS_FOR_AN_ORIGIN = 32


def sample_for_origin(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, len(rows) // _ROWS_FOR_AN_ORIGIN)]


def origin_among(sample: np.ndarray) -> np.ndarray:
    """A middle value of each column. Being one of its values, it turns a constant into zeros."""
    return np.sort(sample, axis=0)[len(sample) // 2]


def as_lines(X: np.ndarray, Y: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """For each row: 1, then its features and its targets less the origin."""
    end = 1 + X.shape[1]
    lines = np.empty((len(X), end + Y.shape[1]))
    lines[:, 0] = 1
    np.subtract(X, origin[: end - 1], out=lines[:, 1:end])
    np.subtract(Y, origin[end - 1 :], out=lines[:, end:])
    return lines


@dataclass(frozen=True)
class Moments:
    """Of several sets of rows, along the first axis. Those with one origin add and subtract."""

    origin: np.ndarray  # (sets or 1, columns): the features, then the targets
    sums: np.ndarray  # (sets, 1 + columns, 1 + columns), of products within `as_lines`
    count: np.ndarray  # (sets,) rows, whatever their weights
    # (sets, columns): every square that went in or came out. Rounding is in proportion to it.
    bulk: np.ndarray

    @classmethod
    def of_sums(cls, origin: np.ndarray, sums: np.ndarray, count: np.ndarray) -> "Moments":
        return cls(origin[None], sums, count, sums.diagonal(0, 1, 2)[:, 1:])

    @classmethod
    def of_rows(
        cls, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None, origin: np.ndarray
    ) -> "Moments":
        lines = as_lines(X, Y, origin)
        if weights is not None:
            lines *= np.sqrt(weights)[:, None]
        return cls.of_sums(origin, (lines.T @ lines)[None], np.array([len(lines)]))

    @classmethod
    def stacked(cls, parts: Sequence["Moments"]) -> "Moments":
        """Single sets, one after another."""
        if len(parts) == 1:
            return parts[0]
        fields = [(part.origin, part.sums, part.count, part.bulk) for part in parts]
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    def __add__(self, other: "Moments") -> "Moments":
        sums, count = self.sums + other.sums, self.count + other.count
        return Moments(self.origin, sums, count, self.bulk + other.bulk)

    def __sub__(self, other: "Moments") -> "Moments":
        return self + replace(other, sums=-other.sums, count=-other.count)

    def mixed(self, counts: np.ndarray) -> "Moments":
        """Sets that each hold these sets so many times: `counts` is (new sets, sets)."""
        counts = counts.astype(float)
        sums = np.tensordot(counts, self.sums, 1)
        return Moments(self.origin, sums, counts @ self.count, counts @ self.bulk)

    def moved(self, origin: np.ndarray) -> "Moments":
        """Around the one origin of other moments, so that the two can be added."""
        shift = np.eye(self.sums.shape[1])
        shift[1:, 0] = self.origin[0] - origin[0]
        sums = shift @ self.sums @ shift.T
        return Moments(origin, sums, self.count, self.bulk + self.weight * shift[1:, 0] ** 2)

    @property
    def weight(self) -> np.ndarray:
        """(sets, 1)"""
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
        """Sums of products around other values, for as many leading columns as there are values."""
        end = centre.shape[1]
        offset = self.mean[:, :end] - centre
        return self.scatter[:, :end, :end] + (self.weight * offset)[:, :, None] * offset[:, None]

    def have_cancelled(self) -> np.ndarray:
        """For each set, whether summing its own rows around their own origin would gain digits."""
        return ~(self.bulk <= 100 * self.squares).all(axis=1)
