"""Solves ridge and least squares for many splits and penalties, and bounds the rounding error.

The bound covers the rounding of the separate fit as well as ours. It supposes that entry (i, j)
of a Gram matrix is off by `EPSILON * sqrt(magnitude[i] * magnitude[j])`.
Vectors are (splits, alphas, any number, size); matrices are (splits, size, size).
"""

from dataclasses import dataclass, replace

import numpy as np

from dcv.shortcuts.linear.inputs import RidgeFamily
from dcv.shortcuts.linear.moments import DenseRows, Moments

EPSILON = float(np.finfo(float).eps)
# An eigendecomposition, with what follows it, costs about as much as this many inversions.
_INVERSIONS_PER_EIGH = 3

# The error in predictions that is accepted, as a share of a typical residual.
_TOLERANCE = 1e-8
# Not far beyond this, SciPy warns that the matrix is ill-conditioned.
_WORST_CONDITION = 5e13
# The "svd" solver drops singular values under 1e-15, however small the others are.
_LARGEST_INVERSE = 1e18


def times(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Multiply each split's vectors by its matrix."""
    rows = vectors.reshape(len(vectors), -1, vectors.shape[-1])
    return (rows @ matrices).reshape(vectors.shape)


def dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Take dot products along the last axis."""
    return np.einsum("...i,...i->...", left, right)


class _DirectInverses:
    """The inverse of `gram + alpha * I` for each split and alpha, computed one by one."""

    def __init__(self, gram: np.ndarray, alphas: np.ndarray) -> None:
        size = gram.shape[-1]
        diagonal = gram.diagonal(0, 1, 2)[:, None] + alphas[:, None]
        scale = np.where(diagonal > 0, diagonal, np.nan) ** -0.5
        scales = scale[..., None] * scale[..., None, :]
        unit = gram[:, None] * scales
        # The nudge keeps one singular matrix from failing the whole stack.
        unit.reshape(*diagonal.shape[:2], -1)[..., :: size + 1] = 1 + 4 * EPSILON
        self._inverses = np.linalg.inv(unit)
        self._inverses *= scales
        self.trace = np.abs(self._inverses.diagonal(0, 2, 3)).sum(axis=-1)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self._inverses

    def noise_gain(self, rows: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the mean square that `noise` on the right-hand side adds to predictions.

        `rows` holds the mean products of the rows predicted; `noise` holds variances.
        """
        return dots(dots(times(self._inverses, rows), self._inverses), noise[:, None])


class _EigenInverses:
    """The inverse of `gram + alpha * I` for each split and alpha, from one eigendecomposition."""

    def __init__(self, gram: np.ndarray, alphas: np.ndarray) -> None:
        is_finite = np.isfinite(gram).all(axis=(1, 2), keepdims=True)
        values, self._vectors = np.linalg.eigh(np.where(is_finite, gram, 0))
        self._transposed = self._vectors.swapaxes(1, 2)
        self._factors = 1 / (values[:, None] + alphas[:, None])
        self.trace = np.abs(self._factors).sum(axis=-1)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        return times(times(vectors, self._vectors) * self._factors[:, :, None], self._transposed)

    def noise_gain(self, rows: np.ndarray, noise: np.ndarray) -> np.ndarray:
        pairs = self._transposed @ rows @ self._vectors
        pairs *= (self._transposed * noise[:, None]) @ self._vectors
        return dots(self._factors @ pairs, self._factors)


def cost_of_inverting(size: float, n_alphas: int) -> float:
    """Estimate the cost of inverting for all alphas, in floating-point operations."""
    return 6 * size**3 * min(n_alphas, _INVERSIONS_PER_EIGH)


@dataclass(frozen=True)
class Coefficients:
    """Fitted linear models and their rounding errors, as (splits, members, targets)."""

    slopes: np.ndarray  # with a last axis over features
    intercepts: np.ndarray
    error: np.ndarray  # how far a response may be from that of the separate fit, or NaN
    residual: np.ndarray  # how far a held-out target typically is from the response

    @property
    def proven(self) -> np.ndarray:
        """Whether each fit, as (splits, members), is surely that of scikit-learn."""
        return (self.error < _TOLERANCE * self.residual).all(axis=-1)

    def scored_on(self, n_rows: np.ndarray | int) -> "Coefficients":
        """Shrink the typical residual, since a few test rows may all lie close by luck."""
        luck = 100 ** (1 / np.reshape(n_rows, (-1, 1, 1)))
        return replace(self, residual=self.residual / luck)


class _NormalEquations:
    """The solutions of `(gram + alpha * I) @ x = right` for each split, alpha and target."""

    def __init__(
        self, model: RidgeFamily, gram: np.ndarray, right: np.ndarray, magnitude: np.ndarray
    ) -> None:
        self.model = model
        self.alphas = np.array(model.alphas)[:, None]
        kind = _DirectInverses if len(self.alphas) < _INVERSIONS_PER_EIGH else _EigenInverses
        self._inverse: _DirectInverses | _EigenInverses = kind(gram, self.alphas[:, 0])
        self._gram = gram
        self.solution, self._last_step = self.solve(right)
        # An SVD rounds every column as coarsely as the largest.
        largest = np.broadcast_to(magnitude.max(axis=1, keepdims=True), magnitude.shape)
        self.noise = largest if model.uses_svd else magnitude
        self.size = np.sqrt(dots(self.solution**2, magnitude[:, None, None]))
        self._trace = self._inverse.trace[..., None]
        self.condition = (magnitude.sum(axis=1)[:, None, None] + self.alphas) * self._trace

    def solve(self, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solve for other right-hand sides. Return the solutions and their last correction."""
        right = right[:, None].repeat(len(self.alphas), axis=1)
        solution = self._inverse.apply(right)
        # Refining wins back the digits that a decomposition loses on columns of unlike scales.
        for _ in range(2):
            applied = times(solution, self._gram) + self.alphas[..., None] * solution
            step = self._inverse.apply(right - applied)
            solution += step
        return solution, step

    def is_regular(self, worsening: np.ndarray | float = 1.0) -> np.ndarray:
        """Tell whether a separate fit would keep every direction, and not warn.

        `worsening` multiplies the condition number.
        """
        condition = self.condition * worsening
        return (
            (condition < _WORST_CONDITION)
            & (condition * self.model.cutoff**2 < 0.9)
            & (self._trace * worsening < _LARGEST_INVERSE)
        )

    def error(self, rows: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Bound the rounding error of predictions; NaN where the system is not regular.

        `rows` holds the mean products of the rows predicted. Rounding scales with `size`.
        """
        # Their own rounding could otherwise make a direction look unused, or negative.
        rows = rows * (1 + 4 * rows.shape[-1] * EPSILON * np.eye(rows.shape[-1]))
        rounding = (
            EPSILON * size * np.sqrt(np.abs(self._inverse.noise_gain(rows, self.noise)))[..., None]
        )
        unrefined = np.sqrt(np.abs(dots(times(self._last_step, rows), self._last_step)))
        return np.where(self.is_regular(), rounding + unrefined, np.nan)

    def held_out_residual(
        self, residual: np.ndarray, spread: np.ndarray, count: np.ndarray
    ) -> np.ndarray:
        """Estimate the typical held-out residual by generalised cross-validation."""
        n_fitted = self.solution.shape[-1] - self.alphas * self._trace + self.model.fit_intercept
        return np.minimum(residual / np.maximum(1 - n_fitted / count, 1e-8), spread)


def _cancellation_error(terms: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Bound what is lost in means of `count` rows, and in an intercept that cancels `terms`."""
    # The other errors are worst cases. This one does occur, so it gets a margin of its own.
    return EPSILON * terms * (100 + np.sqrt(count) / 4)


class PrimalSolver:
    """Fits of every member on every set of `moments`, with the scaler folded in.

    `unweighted` is what the scaler sees of the same rows.
    """

    def __init__(self, model: RidgeFamily, n_features: int, moments: Moments, unweighted: Moments):
        x, y = slice(n_features), slice(n_features, None)
        weight, count, mean = moments.weight, moments.count[:, None], moments.mean
        if model.fit_intercept:
            centre, products = mean, moments.scatter
            # The separate fit centres on a rounded mean, and the square of its error remains.
            magnitude = moments.magnitude + EPSILON * count * weight * mean**2
        else:
            centre = np.zeros_like(mean)
            if model.with_mean:
                centre[:, x] = unweighted.mean[:, x]
            products = moments.around(centre)
            magnitude = moments.magnitude + weight * np.maximum(mean**2, centre**2)
        gram, right, x_magnitude = products[:, x, x], products[:, y, x], magnitude[:, x]
        self._scale = None
        if model.with_std:
            scale = self._scale = _inverse_deviations(unweighted)[:, x]
            gram = gram * scale[:, None] * scale[:, :, None]
            right, x_magnitude = right * scale[:, None], x_magnitude * scale**2
        self.x_centre, self.y_centre = centre[:, x], centre[:, y]
        self.system = system = _NormalEquations(model, gram, right, x_magnitude)
        solution = system.solution
        self._slopes = solution if self._scale is None else solution * self._scale[:, None, None]
        self._intercepts = centre[:, None, y] - dots(self._slopes, centre[:, None, None, x])

        weight, count = weight[:, None], count[:, None]
        self.size = system.size + np.sqrt(magnitude[:, None, y])
        total = products.diagonal(0, 1, 2)[:, None, y]
        left = total - dots(solution, 2 * right[:, None] - times(solution, gram))
        left = np.maximum(left - 4 * EPSILON * self.size**2, 0)
        self._residual = system.held_out_residual(
            np.sqrt(left / weight), np.sqrt(total / weight), count
        )
        terms = dots(np.abs(self._slopes), np.abs(mean[:, None, None, x])) + abs(mean[:, None, y])
        self._error = _cancellation_error(terms, count) + EPSILON * self.size / np.sqrt(weight)
        # With more columns than rows the separate fit goes through the kernel, and rounds more.
        self._error += (count < n_features) * EPSILON * system.condition * self._residual

    def coefficients(self, predicted: Moments, n_scored: np.ndarray | int) -> Coefficients:
        """Return the fits, with their errors on any `n_scored` of the rows in `predicted`."""
        rows = predicted.around(self.x_centre) / np.reshape(n_scored, (-1, 1, 1))
        if self._scale is not None:
            rows *= self._scale[:, None] * self._scale[:, :, None]
        error = self._error + self.system.error(rows, self.size)
        return Coefficients(self._slopes, self._intercepts, error, self._residual)

    def for_rows(self, X: np.ndarray) -> tuple[np.ndarray, Coefficients]:
        """Return the rows, and the fits with their errors on them, as `DualSolver` does."""
        return X, self.coefficients(DenseRows(X, np.empty((len(X), 0))).total, len(X))


def _inverse_deviations(moments: Moments) -> np.ndarray:
    """Return what `StandardScaler` multiplies by; NaN if rounding decides what is constant."""
    variance = moments.squares / moments.weight
    is_clear = moments.squares > 1e-6 * moments.magnitude
    is_clear &= variance > (10 * EPSILON * moments.weight * moments.mean) ** 2 + 1e-250
    return np.where(is_clear, variance, np.where(moments.magnitude == 0, 1, np.nan)) ** -0.5


class DualSolver:
    """Fits of every member through the kernel of the rows, for more columns than rows."""

    def __init__(
        self, model: RidgeFamily, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None
    ):
        count = np.array(len(X))
        weights = np.ones(len(X)) if weights is None else weights
        shares, roots = weights / weights.sum(), np.sqrt(weights)[:, None]
        self._x_centre = shares @ X * model.fit_intercept
        self._y_centre = shares @ Y * model.fit_intercept
        self._basis = X - self._x_centre
        self._basis *= roots
        right = ((Y - self._y_centre) * roots).T[None]
        kernel = (self._basis @ self._basis.T)[None]
        self._system = system = _NormalEquations(model, kernel, right, kernel.diagonal(0, 1, 2))

        solution, weight = system.solution, weights.sum()
        residual = system.alphas * np.sqrt(dots(solution, solution) / weight)
        spread = np.sqrt(dots(right, right) / weight)[:, None]
        self._residual = system.held_out_residual(residual, spread, count)
        slope_norms = np.sqrt(np.abs(dots(times(solution, kernel), solution)))
        terms = slope_norms * np.linalg.norm(self._x_centre) + np.abs(self._y_centre) + spread
        self._error = _cancellation_error(terms, count)

    def for_rows(self, X: np.ndarray) -> tuple[np.ndarray, Coefficients]:
        """Return these rows' kernel with the training rows, and the fits as functions of it."""
        system, centred = self._system, X - self._x_centre
        kernel = centred @ self._basis.T
        error = self._error + system.error((kernel.T @ kernel / len(X))[None], system.size)
        error += EPSILON * system.size * np.linalg.norm(centred) / np.sqrt(len(X))
        intercepts = np.broadcast_to(self._y_centre, error.shape)
        return kernel, Coefficients(system.solution, intercepts, error, self._residual)
