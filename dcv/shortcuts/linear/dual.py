"""Ridge through the kernel of the training rows, for more columns than rows."""

import numpy as np

from dcv.shortcuts.linear.inverses import EPSILON, dots, times
from dcv.shortcuts.linear.model import Model
from dcv.shortcuts.linear.system import Lines, System, error_far_from_zero


class Dual:
    def __init__(self, model: Model, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None):
        count = np.array(len(X))
        weights = np.ones(len(X)) if weights is None else weights
        shares, roots = weights / weights.sum(), np.sqrt(weights)[:, None]
        self._x_centre = shares @ X * model.fit_intercept
        self._y_centre = shares @ Y * model.fit_intercept
        self._basis = X - self._x_centre
        self._basis *= roots
        right = ((Y - self._y_centre) * roots).T[None]
        kernel = (self._basis @ self._basis.T)[None]
        self._system = system = System(model, kernel, right, kernel.diagonal(0, 1, 2))

        solution, weight = system.solution, weights.sum()
        residual = system.alphas * np.sqrt(dots(solution, solution) / weight)
        spread = np.sqrt(dots(right, right) / weight)[:, None]
        self._residual = system.held_out(residual, spread, count)
        slope_norms = np.sqrt(np.abs(dots(times(solution, kernel), solution)))
        terms = slope_norms * np.linalg.norm(self._x_centre) + np.abs(self._y_centre) + spread
        self._error = error_far_from_zero(terms, count)

    def lines(self, X: np.ndarray) -> tuple[np.ndarray, Lines]:
        """The kernel of these rows with the training rows, and the fits as functions of that."""
        system, centred = self._system, X - self._x_centre
        kernel = centred @ self._basis.T
        error = self._error + system.error((kernel.T @ kernel / len(X))[None], system.size)
        error += EPSILON * system.size * np.linalg.norm(centred) / np.sqrt(len(X))
        intercepts = np.broadcast_to(self._y_centre, error.shape)
        return kernel, Lines(system.solution, intercepts, error, self._residual)
