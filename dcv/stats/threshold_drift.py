"""How far a classifier's F1 would move with the class shares of another data set."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from dcv.stats.intervals import Interval, tail_share

_STEPS = np.linspace(-1, 1, 9)  # F1 may peak between the ends
_EXTREME = 1e-9


def f1_drift(
    positive: float, predicted: ArrayLike, hits: ArrayLike, n_train: float, levels: ArrayLike
) -> Interval:
    """The greatest fall and rise of F1, as (candidates, levels), from the error of the class share.

    The first three are shares of the held-out rows: positive, predicted so, and both. All folds
    have one class share, so their spread cannot show its error. That error shifts every
    probability, and the less skill a model has, the more rows it takes across the threshold.
    Rows are taken to have a normal score z, and a chance `positive + slope * z` of being positive.
    """
    predicted, hits = (np.asarray(each, float)[:, None, None] for each in (predicted, hits))
    error = -ndtri(np.atleast_1d(tail_share(levels)))[:, None]
    error = error * np.sqrt(positive * (1 - positive) / n_train)
    cut = ndtri(np.clip(predicted, _EXTREME, 1 - _EXTREME))
    slope = np.maximum((hits - positive * predicted) / _density(cut), _EXTREME)

    def f1(cut: np.ndarray) -> np.ndarray:
        share = ndtr(cut)
        found = np.minimum(positive * share + slope * _density(cut), np.minimum(share, positive))
        return 2 * found / (positive + share)

    # A constant prediction changes only when the other class becomes the commoner.
    is_stuck = np.isin(predicted, (0, 1)) & (abs(positive - 0.5) > error)
    change = f1(cut + np.where(is_stuck, 0, error / slope) * _STEPS) - f1(cut)
    return Interval(change.min(axis=-1), change.max(axis=-1))


def _density(z: np.ndarray) -> np.ndarray:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
