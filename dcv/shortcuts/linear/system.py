"""Solves penalised normal equations, and says how far rounding may move their predictions.

The estimate of the error covers the rounding of the separate fit as well as ours. It supposes
that entry (i, j) of a Gram matrix is off by `EPSILON * sqrt(bulk[i] * bulk[j])`.
"""

from dataclasses import dataclass, replace

import numpy as np

from dcv.shortcuts.linear.inverses import EPSILON, dots, invert, times
from dcv.shortcuts.linear.model import Model

# The error in predictions that is accepted, as a share of a typical residual.
_TOLERANCE = 1e-8
# Not far beyond this, SciPy warns that the matrix is ill-conditioned.
_WORST_CONDITION = 5e13
# The "svd" solver drops singular values under 1e-15, however small the others are.
_LARGEST_INVERSE = 1e18


@dataclass(frozen=True)
class Lines:
    """Linear functions of the features, as (splits, members, targets)."""

    slopes: np.ndarray  # with a last axis over features
    intercepts: np.ndarray
    error: np.ndarray  # how far a response may be from that of the separate fit, or NaN
    residual: np.ndarray  # how far a held-out target typically is from the response

    @property
    def proven(self) -> np.ndarray:
        """(splits, members)"""
        return (self.error < _TOLERANCE * self.residual).all(axis=-1)

    def scored_on(self, n_rows: np.ndarray | int) -> "Lines":
        """Allows for the luck by which a few rows all lie much closer than is typical."""
        luck = 100 ** (1 / np.reshape(n_rows, (-1, 1, 1)))
        return replace(self, residual=self.residual / luck)


class System:
    """(gram + alpha * I) @ solution = right, for each split, alpha and row of `right`."""

    def __init__(self, model: Model, gram: np.ndarray, right: np.ndarray, bulk: np.ndarray) -> None:
        self.model = model
        self.alphas = np.array(model.alphas)[:, None]
        self._inverse = invert(gram, self.alphas[:, 0])
        self._gram = gram
        self.solution, self._last_step = self.solve(right)
        # An SVD rounds every column as coarsely as the largest.
        largest = np.broadcast_to(bulk.max(axis=1, keepdims=True), bulk.shape)
        self.noise = largest if model.uses_svd else bulk
        self.size = np.sqrt(dots(self.solution**2, bulk[:, None, None]))
        self._trace = self._inverse.trace[..., None]
        self.condition = (bulk.sum(axis=1)[:, None, None] + self.alphas) * self._trace

    def solve(self, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The solutions, and their last correction."""
        right = right[:, None].repeat(len(self.alphas), axis=1)
        solution = self._inverse.apply(right)
        # Refining wins back the digits that a decomposition loses on columns of unlike scales.
        for _ in range(2):
            applied = times(solution, self._gram) + self.alphas[..., None] * solution
            step = self._inverse.apply(right - applied)
            solution += step
        return solution, step

    def is_regular(self, worsening: np.ndarray | float = 1.0) -> np.ndarray:
        """Whether the separate fit keeps all directions and is silent, with conditioning worse."""
        condition = self.condition * worsening
        return (
            (condition < _WORST_CONDITION)
            & (condition * self.model.cutoff**2 < 0.9)
            & (self._trace * worsening < _LARGEST_INVERSE)
        )

    def error(self, rows: np.ndarray, size: np.ndarray) -> np.ndarray:
        """On rows with these mean products, where rounding scales with `size`. NaN if irregular."""
        # Their own rounding could otherwise make a direction look unused, or negative.
        rows = rows * (1 + 4 * rows.shape[-1] * EPSILON * np.eye(rows.shape[-1]))
        rounding = EPSILON * size * np.sqrt(np.abs(self._inverse.gain(rows, self.noise)))[..., None]
        unsettled = np.sqrt(np.abs(dots(times(self._last_step, rows), self._last_step)))
        return np.where(self.is_regular(), rounding + unsettled, np.nan)

    def held_out(self, residual: np.ndarray, spread: np.ndarray, count: np.ndarray) -> np.ndarray:
        """The typical held-out residual, from that in training, by generalised cross-validation."""
        n_fitted = self.solution.shape[-1] - self.alphas * self._trace + self.model.fit_intercept
        return np.minimum(residual / np.maximum(1 - n_fitted / count, 1e-8), spread)


def error_far_from_zero(terms: np.ndarray, count: np.ndarray) -> np.ndarray:
    """What is lost in means of `count` rows, and in an intercept that cancels terms this large."""
    # The other errors are worst cases. This one does occur, so it gets a margin of its own.
    return EPSILON * terms * (100 + np.sqrt(count) / 4)
