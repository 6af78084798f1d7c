"""Percentile, basic and BCa intervals with their Monte Carlo errors, and the jackknife for BCa.

The methods are those of Efron and Tibshirani (1993), "An Introduction to the Bootstrap",
and the numbers are those of `scipy.stats.bootstrap`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from dcv.stats.intervals import for_levels, tail_share
from dcv.stats.scores import moments, present_mean

_BLOCK_CELLS = 2**21
_USUAL_ACCELERATION = 0.05
_MOST_EXACT_PARTS, _GROUPED_PARTS = 1000, 200


class BootstrapInterval(NamedTuple):
    """The ends of intervals that were read from replicates, and their Monte Carlo errors."""

    low: np.ndarray
    high: np.ndarray
    low_error: np.ndarray  # how far the end point would typically move with another seed
    high_error: np.ndarray
    fell_back: np.ndarray  # for each candidate: BCa was undefined, so these are percentiles


def percentile_interval(replicates: ArrayLike, levels: ArrayLike = 0.95) -> BootstrapInterval:
    """Take the central quantiles of the replicates. Of split scores, they show spread only."""
    ordered, tail = _SortedReplicates(replicates), np.atleast_1d(tail_share(levels))
    low, high = (ordered.end_point(share, share * (1 - share)) for share in (tail, 1 - tail))
    return _interval(low, high, np.zeros(ordered.n.shape[:-1], bool), levels)


def basic_interval(
    estimate: ArrayLike, replicates: ArrayLike, levels: ArrayLike = 0.95
) -> BootstrapInterval:
    """Reflect the percentile interval about the estimate."""
    low, high, low_error, high_error, fell_back = percentile_interval(replicates, levels)
    twice = 2 * for_levels(estimate, levels)
    return BootstrapInterval(twice - high, twice - low, high_error, low_error, fell_back)


def bca_interval(
    estimate: ArrayLike, replicates: ArrayLike, skew: ArrayLike, levels: ArrayLike = 0.95
) -> BootstrapInterval:
    """Move the percentiles for the replicates' bias and their `acceleration` (Efron, 1987).

    Where the replicates are constant, or all on one side of the estimate, the bias is undefined:
    the answer is then the percentile interval, and `fell_back` says so.
    """
    ordered, z_tail = _SortedReplicates(replicates), np.atleast_1d(ndtri(tail_share(levels)))
    below = ordered.share_below(np.asarray(estimate, float)[..., None])
    defined = (below > 0) & (below < 1) & (ordered.quantile(0.0) < ordered.quantile(1.0))
    below = np.where(defined, below, 0.5)
    bias, skew = ndtri(below), np.where(defined, np.asarray(skew)[..., None], 0)

    def end_point(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Past its pole the correction would wrap round to the other tail.
        stretch = 1 / np.maximum(1 - skew * (bias + z), 1e-9)
        moved = bias + (bias + z) * stretch
        share = ndtr(moved)
        # The delta method: the bias is read from the same replicates, so its noise counts too.
        slope = defined * (1 + stretch**2) * np.exp((bias**2 - moved**2) / 2)
        variance = share * (1 - share) + slope**2 * below * (1 - below)
        variance -= 2 * slope * (np.minimum(share, below) - share * below)
        return ordered.end_point(share, np.maximum(variance, 0))

    return _interval(end_point(z_tail), end_point(-z_tail), ~defined[..., 0], levels)


class _SortedReplicates:
    """Replicates sorted once, the missing ones last."""

    def __init__(self, replicates: ArrayLike):
        self.values = np.sort(np.asarray(replicates, float), axis=-1)
        if not self.values.shape[-1]:
            raise ValueError("An interval needs at least one replicate.")
        self.n = np.maximum((~np.isnan(self.values)).sum(axis=-1, keepdims=True), 1)

    def share_below(self, value: np.ndarray) -> np.ndarray:
        """Find the share of replicates below a value. A tie, to rounding, counts a half."""
        slack = 1e-14 * np.where(np.isfinite(value), np.abs(value), 0)
        under = (self.values < value - slack).sum(axis=-1, keepdims=True)
        at_most = (self.values <= value + slack).sum(axis=-1, keepdims=True)
        return (under + at_most) / (2 * self.n)

    def quantile(self, share: ArrayLike) -> np.ndarray:
        place = np.clip(share, 0, 1) * (self.n - 1)
        under, over = (
            np.take_along_axis(self.values, rounded(place).astype(np.intp), axis=-1)
            for rounded in (np.floor, np.ceil)
        )
        with np.errstate(invalid="ignore"):
            between = under + (over - under) * (place % 1)
        return np.where(np.isinf(under) | (under == over), under, between)

    def end_point(self, share: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find a quantile, and half the span of those one standard error either side of it.

        `variance` is that of the share for a single replicate.
        """
        error = np.sqrt(variance / self.n)
        with np.errstate(invalid="ignore"):
            span = self.quantile(share + error) - self.quantile(share - error)
        return self.quantile(share), span / 2


def _interval(low: Any, high: Any, fell_back: np.ndarray, levels: ArrayLike) -> BootstrapInterval:
    """Join two end points with their errors. For a single level, drop the axis over levels."""
    wanted = np.s_[...] if np.ndim(levels) else np.s_[..., 0]
    (low, low_error), (high, high_error) = ((a[wanted], b[wanted]) for a, b in (low, high))
    return BootstrapInterval(low, high, low_error, high_error, fell_back)


def rows_per_block(n_columns: int) -> int:
    """Say how many rows of counts to hold at once."""
    return int(np.clip(_BLOCK_CELLS // max(n_columns, 1), 1, 250))


def jackknife_parts(n_rows: int, groups: ArrayLike | None = None, *, seed: int = 0) -> np.ndarray:
    """Assign each row to a numbered part. A jackknife sample leaves one part out.

    A part is one row, or one of the `groups`. With more than 1,000 of those, they are
    dealt at random into 200 parts, which keeps the cost linear in the rows. This is the
    grouped jackknife of Efron and Narasimhan (2020), "The automatic construction of bootstrap
    confidence intervals".
    """
    part = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units = int(part.max()) + 1
    if n_units > _MOST_EXACT_PARTS:
        part = (np.random.default_rng(seed).permutation(n_units) % _GROUPED_PARTS)[part]
    return part


def acceleration(jackknife: ArrayLike) -> np.ndarray:
    """Compute BCa's acceleration, `sum(d³) / (6 sum(d²)^1.5)` (Efron, 1987).

    d is the mean jackknife value minus each.

    Grouped values need no rescaling: a random part's d is the sum of its rows' influences, and
    second and third moments both add up. Constant values give 0.
    """
    values = np.asarray(jackknife, float)
    values = np.where(np.isfinite(values), values, np.nan)
    mean = present_mean(values)
    influence = np.nan_to_num(mean[..., None] - values)
    largest = np.abs(influence).max(axis=-1)
    varies = largest > 1e-14 * np.abs(mean)
    influence /= np.where(varies, largest, 1)[..., None]
    squares = influence**2
    return varies * (squares * influence).sum(-1) / (6 * np.maximum(squares.sum(-1), 1) ** 1.5)


def acceleration_of_replicates(replicates: np.ndarray, counts: Iterable[np.ndarray]) -> np.ndarray:
    """Estimate BCa's acceleration without a jackknife's further fits.

    A unit's influence is the covariance of the replicates with how often they drew it: Efron
    (2014), "Estimation and accuracy after model selection". `counts` yields (replicates, units)
    blocks in order. The noise of the draws cancels in a sum of cubes but not in one of squares,
    so the replicates' variance stands for that. Where noise would prevail, the answer nears 0.
    """
    values = np.where(np.isfinite(replicates), replicates, np.nan)
    n, mean, deviation = (each[..., None] for each in moments(values))
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.nan_to_num((values - mean) / (deviation * n), posinf=0, neginf=0)
    influence, start = 0, 0
    for block in counts:
        influence += terms[..., start : start + len(block)] @ block
        start += len(block)
    noise = 15 * block.shape[1] / (36 * np.maximum(n[..., 0], 1.0) ** 3)  # the answer's variance
    return np.sum(influence**3, axis=-1) / 6 / (1 + noise / _USUAL_ACCELERATION**2)
