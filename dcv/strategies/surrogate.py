"""A Gaussian process of the scores so far, which finds a promising point near the best ones."""

import warnings

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

_MOST_POINTS = 120  # the best so many are modelled, since the cost is cubic
_N_STARTS, _N_STEPS, _STEP_SIZES = 5, 400, (0.05, 0.15, 0.4)
_LEAST_DISTANCE = 0.03  # for each dimension
_GROWTH_TO_REFIT = 1.3  # of the number of points, before the kernel is fitted again


class Surrogate:
    """Chooses, among random steps from the best points, that with the highest upper bound.

    Points lie in the unit cube, and steps are clipped to it. So it also tries the ends of a range,
    where the best value often is and a Parzen estimator seldom goes.
    """

    def __init__(self, n_dimensions: int, seed: int) -> None:
        smooth = Matern(np.ones(n_dimensions), (0.15, 20), nu=2.5)
        self._kernel = ConstantKernel(1, (0.1, 30)) * smooth + WhiteKernel(0.05, (1e-3, 1))
        self._n_when_fitted = 0
        self._rng = np.random.default_rng(seed)

    def step(self, points: np.ndarray, gains: np.ndarray) -> tuple[int, np.ndarray]:
        """Give the number of a good point, and a point that may be better. Failures are -inf."""
        best = np.argsort(-gains, kind="stable")[:_MOST_POINTS]
        process = self._fitted(points[best], gains[best], len(points))
        starts = self._rng.choice(best[:_N_STARTS], _N_STEPS)
        shape = (_N_STEPS, points.shape[1])
        steps = self._rng.normal(size=shape) * self._rng.choice(_STEP_SIZES, (_N_STEPS, 1))
        tried = np.clip(points[starts] + steps, 0, 1)
        mean, spread = process.predict(tried, return_std=True)
        # A point beside a known one is often the very same model.
        is_apart = cdist(tried, points).min(axis=1) > _LEAST_DISTANCE * points.shape[1]
        chosen = np.lexsort([mean + spread, is_apart])[-1]
        return int(starts[chosen]), tried[chosen]

    def _fitted(
        self, points: np.ndarray, gains: np.ndarray, n_seen: int
    ) -> GaussianProcessRegressor:
        # Gaps count by their logarithms, or a few very bad points would hide all other differences.
        gaps = gains[0] - gains
        gaps = np.minimum(gaps, gaps[np.isfinite(gaps)].max())
        heights = -np.log(gaps + (np.median(gaps) or gaps.max() or 1))
        process = GaussianProcessRegressor(self._kernel, normalize_y=True)
        if n_seen < _GROWTH_TO_REFIT * self._n_when_fitted:
            return process.set_params(optimizer=None).fit(points, heights)
        with warnings.catch_warnings(action="ignore"):  # of bounds that were reached
            self._kernel, self._n_when_fitted = process.fit(points, heights).kernel_, n_seen
        return process
