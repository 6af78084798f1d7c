"""Intervals with a closed form: corrected t for split scores, Wilson for a proportion."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtrit

from dcv.stats.scores import moments

_STEPS = np.linspace(-1, 1, 9)  # F1 may peak between the ends
_EXTREME = 1e-9


class Interval(NamedTuple):
    """The lower and upper ends of one interval, or of an array of them."""

    low: np.ndarray
    high: np.ndarray

    def covering(self, other: "Interval") -> "Interval":
        """Return the narrowest interval that contains both."""
        return Interval(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def clipped(self, lowest: float, highest: float) -> "Interval":
        """Return the part within a metric's range."""
        return Interval(np.clip(self.low, lowest, highest), np.clip(self.high, lowest, highest))


def tail_share(levels: ArrayLike) -> np.ndarray:
    """Check the levels, and return the probability that an interval leaves on each side."""
    checked = np.asarray(levels, float)
    if checked.ndim > 1 or not ((checked > 0) & (checked < 1)).all():
        raise ValueError(f"A level must lie between 0 and 1, such as 0.95; got {levels!r}.")
    return (1 - checked) / 2


def for_levels(values: ArrayLike, levels: ArrayLike) -> np.ndarray:
    """Shape a value for each candidate so that it broadcasts against the levels."""
    values = np.asarray(values, float)
    return values[..., None] if np.ndim(levels) else values


def corrected_error(deviation: ArrayLike, n_splits: ArrayLike, test_to_train: float) -> np.ndarray:
    """Compute `s sqrt(1/J + rho)`, the error of a mean over J splits that share training rows.

    `test_to_train`, rho, is the mean test size over the mean training size.
    Nadeau and Bengio (2003), "Inference for the generalization error".
    """
    return np.asarray(deviation) * np.sqrt(1 / np.maximum(n_splits, 1) + test_to_train)


def t_interval(centre: ArrayLike, error: ArrayLike, df: ArrayLike, levels: ArrayLike) -> Interval:
    """Compute `centre ± t(df) error`."""
    # The inverse of Student's t is slow, and candidates mostly share their degrees of freedom.
    distinct, which = np.unique(df, return_inverse=True)
    critical = -stdtrit(for_levels(distinct, levels), tail_share(levels))
    margin = critical[which.reshape(np.shape(df))] * for_levels(error, levels)
    return Interval(for_levels(centre, levels) - margin, for_levels(centre, levels) + margin)


def corrected_t_interval(
    scores: ArrayLike, test_to_train: float, levels: ArrayLike = 0.95
) -> Interval:
    """Compute Nadeau and Bengio's interval for a mean of J scores: t(J - 1) corrected errors.

    It is NaN with fewer than two scores.
    """
    n, mean, deviation = moments(scores)
    return t_interval(mean, corrected_error(deviation, n, test_to_train), n - 1, levels)


def wilson_interval(proportion: ArrayLike, n_rows: ArrayLike, levels: ArrayLike = 0.95) -> Interval:
    """Find the proportions that a score test would not reject. It has width even at 0 and 1.

    Wilson (1927), "Probable inference, the law of succession, and statistical inference".
    """
    p, n = for_levels(proportion, levels), for_levels(n_rows, levels)
    pull = ndtri(tail_share(levels)) ** 2 / n
    centre = (p + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * p * (1 - p) + pull**2 / 4) / (1 + pull)
    # Rounding must not leave a proportion of exactly 0 or 1 outside its own interval.
    return Interval(centre - margin, centre + margin).covering(Interval(p, p)).clipped(0, 1)


def rows_behind_auc(auc: ArrayLike, n_rarer: float) -> np.ndarray:
    """Count the rows for a Wilson interval round an AUC: the rarer class's, up to fourfold.

    This and `rows_behind_f1` are dcv's own heuristics, chosen by simulation. Split scores can
    agree by luck, or because all are perfect, and then their spread says too little.
    """
    return n_rarer / np.clip(2 * (1 - np.asarray(auc, float)), 0.25, 1)


def rows_behind_f1(f1: ArrayLike, n_positive: float) -> np.ndarray:
    """Count the rows for a Wilson interval round an F1: the positive ones, down to a fifth.

    A weak model's F1 moves with the class shares of the data, which all its folds have in common.
    """
    return n_positive * np.maximum(np.square(f1), 0.2)


def f1_drift(
    positive: float, predicted: ArrayLike, hits: ArrayLike, n_train: float, levels: ArrayLike
) -> Interval:
    """Bound how far the error of the class share could move F1, as (candidates, levels).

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
