"""The score of predictions paired at random with targets, which .632+ measures overfit against.

Each is the mean over all pairs of one row's target and any row's prediction, as defined by
Efron and Tibshirani (1997), "Improvements on cross-validation: the .632+ bootstrap method".
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

NO_INFORMATION_AUC = 0.5
_N_PERMUTATIONS = 50


def no_information_error_rate(
    y: ArrayLike, predictions: ArrayLike, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Compute `sum(p (1 - q))` over the classes, for label shares p and prediction shares q."""
    classes, codes = np.unique(y, return_inverse=True)
    totals = np.bincount(codes, weights=sample_weight)
    predictions = np.asarray(predictions)
    predicted = np.minimum(classes.searchsorted(predictions), len(classes) - 1)
    chance_right = np.where(classes[predicted] == predictions, totals[predicted] / totals.sum(), 0)
    return 1 - _row_mean(chance_right, sample_weight)


def no_information_squared_error(
    y: ArrayLike, predictions: ArrayLike, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Compute `var(y) + var(f) + (mean y - mean f)²`, for predictions f."""
    y = np.asarray(y, float)
    centre = _row_mean(y, sample_weight)
    variance = _row_mean((y - centre) ** 2, sample_weight)
    return variance + _row_mean((np.asarray(predictions, float) - centre) ** 2, sample_weight)


def no_information_by_permutation(
    score: Callable[[np.ndarray], ArrayLike], n_rows: int, *, seed: int = 0
) -> np.ndarray:
    """Average `score(order)`, which scores the predictions in a random order against `y`."""
    random = np.random.default_rng(seed)
    scores = [np.asarray(score(random.permutation(n_rows))) for _ in range(_N_PERMUTATIONS)]
    return np.mean(scores, axis=0)


def _row_mean(values: np.ndarray, weights: ArrayLike | None) -> np.ndarray:
    return np.average(values, axis=-1, weights=None if weights is None else np.asarray(weights))
