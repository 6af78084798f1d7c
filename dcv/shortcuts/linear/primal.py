"""From moments to coefficients, with the scaler folded in. It never sees a row."""

import numpy as np

from dcv.shortcuts.linear.inverses import EPSILON, dots, times
from dcv.shortcuts.linear.model import Model
from dcv.shortcuts.linear.moments import Moments
from dcv.shortcuts.linear.system import Lines, System, error_far_from_zero


class Primal:
    """Every member of `model` fitted on every set of `moments`.

    `unweighted` is what the scaler sees of the same rows.
    """

    def __init__(self, model: Model, n_features: int, moments: Moments, unweighted: Moments):
        x, y = slice(n_features), slice(n_features, None)
        weight, count, mean = moments.weight, moments.count[:, None], moments.mean
        if model.fit_intercept:
            centre, products = mean, moments.scatter
            # The separate fit centres on a rounded mean, and the square of its error remains.
            bulk = moments.bulk + EPSILON * count * weight * mean**2
        else:
            centre = np.zeros_like(mean)
            if model.with_mean:
                centre[:, x] = unweighted.mean[:, x]
            products = moments.around(centre)
            bulk = moments.bulk + weight * np.maximum(mean**2, centre**2)
        gram, right, x_bulk = products[:, x, x], products[:, y, x], bulk[:, x]
        self._scale = None
        if model.with_std:
            scale = self._scale = _inverse_deviations(unweighted)[:, x]
            gram = gram * scale[:, None] * scale[:, :, None]
            right, x_bulk = right * scale[:, None], x_bulk * scale**2
        self.x_centre, self.y_centre = centre[:, x], centre[:, y]
        self.system = system = System(model, gram, right, x_bulk)
        solution = system.solution
        self._slopes = solution if self._scale is None else solution * self._scale[:, None, None]
        self._intercepts = centre[:, None, y] - dots(self._slopes, centre[:, None, None, x])

        weight, count = weight[:, None], count[:, None]
        self.size = system.size + np.sqrt(bulk[:, None, y])
        total = products.diagonal(0, 1, 2)[:, None, y]
        left = total - dots(solution, 2 * right[:, None] - times(solution, gram))
        left = np.maximum(left - 4 * EPSILON * self.size**2, 0)
        self._residual = system.held_out(np.sqrt(left / weight), np.sqrt(total / weight), count)
        terms = dots(np.abs(self._slopes), np.abs(mean[:, None, None, x])) + abs(mean[:, None, y])
        self._error = error_far_from_zero(terms, count) + EPSILON * self.size / np.sqrt(weight)
        # With more columns than rows the separate fit goes through the kernel, and rounds more.
        self._error += (count < n_features) * EPSILON * system.condition * self._residual

    def lines(self, predicted: Moments, n_scored: np.ndarray | int) -> Lines:
        """The fits, with their errors on any `n_scored` of the rows summed in `predicted`."""
        rows = predicted.around(self.x_centre) / np.reshape(n_scored, (-1, 1, 1))
        if self._scale is not None:
            rows *= self._scale[:, None] * self._scale[:, :, None]
        error = self._error + self.system.error(rows, self.size)
        return Lines(self._slopes, self._intercepts, error, self._residual)


def _inverse_deviations(moments: Moments) -> np.ndarray:
    """What `StandardScaler` multiplies by. NaN where rounding could decide what is constant."""
    variance = moments.squares / moments.weight
    is_clear = moments.squares > 1e-6 * moments.bulk
    is_clear &= variance > (10 * EPSILON * moments.weight * moments.mean) ** 2 + 1e-250
    return np.where(is_clear, variance, np.where(moments.bulk == 0, 1, np.nan)) ** -0.5
