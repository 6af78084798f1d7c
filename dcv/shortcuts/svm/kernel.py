"""A kernel matrix under which libsvm takes just the steps that it takes on the rows themselves.

libsvm trains on kernel values rounded to float32, apart from the diagonal. A matrix product
differs from its own sums in the last digits of a float64, which rarely shows after that rounding.
Where it might, and on the diagonal, the value is worked out again in libsvm's way.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot

from dcv.shortcuts.protocol import Decline

_EPS = np.finfo(np.float64).eps
_ENTRIES_IN_CACHE = 2**15
# What it costs to work out one entry again, in the unit of `cost_in_libsvm`.
_COST_OF_REDOING = 3000


def cost_in_libsvm(n_columns: int) -> float:
    """Of one entry, in rough nanoseconds."""
    return 6 + n_columns / 16


@dataclass(frozen=True)
class Kernel:
    name: str
    gamma: float
    degree: int
    coef0: float

    def of_training_rows(self, X: np.ndarray) -> np.ndarray:
        matrix = X @ X.T
        places = [np.arange(len(X)) * (len(X) + 1)]
        for start, values, error in self._blocks(matrix, X, X):
            low, high = (values - error).astype(np.float32), (values + error).astype(np.float32)
            places.append(start * len(X) + np.flatnonzero(low != high))
        affordable = matrix.size * cost_in_libsvm(X.shape[1]) / _COST_OF_REDOING
        if sum(map(len, places)) > len(X) + affordable + 100:
            raise Decline("too many kernel values hang on rounding")
        squares = [ddot(row, row) for row in X]
        for place in np.concatenate(places).tolist():
            i, j = divmod(place, len(X))
            matrix[i, j] = self._apply(ddot(X[i], X[j]), squares[i] + squares[j], math)
        return matrix

    def between(self, queries: np.ndarray, X: np.ndarray) -> tuple[np.ndarray, float]:
        """The matrix, and how far at most an entry is from libsvm's."""
        matrix = queries @ X.T
        return matrix, np.max([error.max() for _, _, error in self._blocks(matrix, queries, X)])

    def _blocks(
        self, dots: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Turn `dots` into kernel values in place. Gives each block's start, values and error."""
        of_left, of_right = (np.einsum("ij,ij->i", rows, rows) for rows in (left, right))
        rounding = 2 * (left.shape[1] + 4) * _EPS
        # Without signs, a sum of products is at least as large as its parts, even near zero.
        is_signed = min(left.min(), right.min()) < 0
        at_once = max(1, _ENTRIES_IN_CACHE // len(right))
        for start in range(0, len(left), at_once):
            block = dots[start : start + at_once]
            squares = of_left[start : start + at_once, None] + of_right
            values = self._apply(block, squares, np)
            if self.name == "rbf":
                error = values * (squares * (self.gamma * rounding) + 4 * _EPS)
            else:
                moved = block + rounding * (squares / 2 if is_signed else block)
                error = np.abs(self._apply(moved, squares, np) - values) + 4 * _EPS * np.abs(values)
            block[:] = values
            yield start, block, error

    def _apply(self, dot: Any, squares: Any, library: Any) -> Any:
        if self.name == "linear":
            return dot
        if self.name == "rbf":
            return library.exp(-self.gamma * (squares - 2 * dot))
        base = self.gamma * dot + self.coef0
        if self.name == "sigmoid":
            return library.tanh(base)
        power = base**0
        for bit in reversed(f"{self.degree:b}"):  # by squaring, as libsvm does
            power, base = power * base if bit == "1" else power, base * base
        return power
