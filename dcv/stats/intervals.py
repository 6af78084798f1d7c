"""Intervals with a closed form: Student's t, Wilson's, and t for a score that has bounds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

_MOST_STRETCH = 10  # as a logarithm


class Interval(NamedTuple):
    """The lower and upper ends of one interval, or of an array of them."""

    low: np.ndarray
    high: np.ndarray

    def covering(self, other: "Interval") -> "Interval":
        """Widen the interval to contain another, where that one is known."""
        return Interval(
            np.where(other.low < self.low, other.low, self.low),
            np.where(other.high > self.high, other.high, self.high),
        )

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


def t_interval(centre: ArrayLike, error: ArrayLike, df: ArrayLike, levels: ArrayLike) -> Interval:
    """Compute `centre ± t(df) error`."""
    # The inverse of Student's t is slow, and candidates mostly share their degrees of freedom.
    distinct, which = np.unique(df, return_inverse=True)
    critical = -stdtrit(for_levels(distinct, levels), tail_share(levels))
    margin = critical[which.reshape(np.shape(df))] * for_levels(error, levels)
    return Interval(for_levels(centre, levels) - margin, for_levels(centre, levels) + margin)


def bounded_interval(
    centre: ArrayLike,
    error: ArrayLike,
    df: ArrayLike,
    bounds: tuple[float, float],
    levels: ArrayLike,
) -> Interval:
    """Compute a t interval that reaches further on the side away from a bound.

    A score's error shrinks as it nears a bound. Between two bounds this is Wilson's interval on
    the rows that would give that error (Korn and Graubard, 1998, "Confidence intervals for
    proportions with small expected number of positive counts"). With one, it is symmetric in the
    logarithm of the distance.
    """
    plain, (lowest, highest) = t_interval(centre, error, df, levels), bounds
    centre = for_levels(centre, levels)
    margin = plain.high - centre
    with np.errstate(all="ignore"):
        if np.isfinite(bounds).all():
            share, span = (centre - lowest) / (highest - lowest), highest - lowest
            ends = _score_interval(share, (margin / span) ** 2 / (share * (1 - share)))
            low, high = (lowest + span * end for end in ends)
        else:
            bound = lowest if np.isfinite(lowest) else highest
            stretch = np.exp(np.minimum(margin / np.abs(centre - bound), _MOST_STRETCH))
            low, high = (bound + (centre - bound) * stretch**side for side in (-1, 1))
            low, high = np.minimum(low, high), np.maximum(low, high)
    is_inside = (lowest < centre) & (centre < highest) & np.isfinite(low + high) & (margin > 0)
    return Interval(np.where(is_inside, low, plain.low), np.where(is_inside, high, plain.high))


def skewed_interval(
    centre: np.ndarray, error: np.ndarray, steps: np.ndarray, levels: np.ndarray
) -> Interval:
    """Compute a normal interval, moved to the side on which one more row moves the score further.

    `steps` holds those two moves of each score. For a share, the shift is that of Wilson's centre.
    """
    z = -ndtri(tail_share(levels))
    moved = centre[:, None] + z**2 * steps.mean(axis=1, keepdims=True)
    return Interval(moved - z * error[:, None], moved + z * error[:, None])


def wilson_interval(proportion: ArrayLike, n_rows: ArrayLike, levels: ArrayLike = 0.95) -> Interval:
    """Find the proportions that a score test would not reject. It has width even at 0 and 1.

    Wilson (1927), "Probable inference, the law of succession, and statistical inference".
    """
    p, n = for_levels(proportion, levels), for_levels(n_rows, levels)
    return _score_interval(p, ndtri(tail_share(levels)) ** 2 / n)


def _score_interval(p: np.ndarray, pull: np.ndarray) -> Interval:
    centre = (p + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * p * (1 - p) + pull**2 / 4) / (1 + pull)
    # Rounding must not leave a proportion of exactly 0 or 1 outside its own interval.
    return Interval(centre - margin, centre + margin).covering(Interval(p, p)).clipped(0, 1)
