"""Summaries of scores that allow for missing ones, and the choice of a leader."""

import numpy as np
from numpy.typing import ArrayLike


def present_mean(values: ArrayLike) -> np.ndarray:
    """Average the values that are not NaN. Give NaN, without a warning, if there are none."""
    values = np.asarray(values, float)
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.sum(values, axis=-1, where=present) / present.sum(axis=-1)


def present_median(values: np.ndarray) -> np.ndarray:
    """Take the median of the values that are not NaN.

    numpy's `nanmedian` would warn, and loop over the candidates.
    """
    ordered, n = np.sort(values), (~np.isnan(values)).sum(axis=-1, keepdims=True)
    middle = np.take_along_axis(ordered, np.concatenate([(n - 1) // 2, n // 2], axis=-1), axis=-1)
    with np.errstate(invalid="ignore"):
        return middle.mean(axis=-1)


def moments(values: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the number, mean and sample deviation (by n - 1) of the values that are not NaN."""
    values = np.asarray(values, float)
    present = ~np.isnan(values)
    n, mean = present.sum(axis=-1), present_mean(values)
    with np.errstate(invalid="ignore", over="ignore"):
        squares = np.sum((values - mean[..., None]) ** 2, axis=-1, where=present)
    return n, mean, np.sqrt(squares / np.where(n > 1, n - 1, np.nan))


def as_gains(scores: ArrayLike, greater_is_better: bool, ideal: float | None = None) -> np.ndarray:
    """Sign the scores so that greater is better. With an ideal value, nearer to that is."""
    if ideal is not None:
        return -np.abs(np.asarray(scores, float) - ideal)
    return np.asarray(scores, float) * (1 if greater_is_better else -1)


def complete(scores: np.ndarray) -> np.ndarray:
    """Tell which candidates have a finite score on every split."""
    return np.asarray(np.isfinite(scores).all(axis=-1))


def best_candidate(scores: ArrayLike, greater_is_better: bool = True) -> int:
    """Find the first candidate with the best mean among those scored on every split."""
    gains = as_gains(scores, greater_is_better)
    eligible = np.flatnonzero(complete(gains))
    if not len(eligible):
        raise ValueError("No candidate has a score on every split.")
    return int(eligible[gains[eligible].mean(axis=-1).argmax()])


def rounding_noise(scores: np.ndarray) -> np.ndarray:
    """Estimate, for each candidate, the difference that floating point alone could make."""
    return 1e-13 * np.max(np.abs(scores), axis=-1, where=np.isfinite(scores), initial=0)


def autocorrelation(losses: ArrayLike) -> np.ndarray:
    """Compute the lag-1 autocorrelation of losses in time order; 0 if constant or too few.

    Products of deviations of neighbours are summed, over the sum of all squared deviations.
    Box and Jenkins (1970), "Time Series Analysis: Forecasting and Control".
    """
    losses = np.asarray(losses, float)
    losses = np.where(np.isfinite(losses), losses, np.nan)
    centred = np.nan_to_num(losses - present_mean(losses)[..., None])
    varies = np.abs(centred).max(axis=-1, initial=0) > rounding_noise(losses)
    products = np.vecdot(centred[..., 1:], centred[..., :-1])
    return products / np.where(varies, np.vecdot(centred, centred), np.inf)
