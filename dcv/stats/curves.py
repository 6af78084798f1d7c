"""Curves of held-out predictions, each with a pointwise band.

A curve reads the rows only through their sums in a few hundred bins. So the rows are sorted once,
and the cost of a resample does not grow with their number.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dcv.stats.bootstrap import jackknife_parts
from dcv.stats.intervals import Interval, bounded_interval, tail_share, wilson_interval
from dcv.stats.variance import effective_number, unit_deviations

N_RESAMPLES = 1000
_BINS_OF_A_CLASS, _N_QUANTILES = 512, 10
_GRID = np.arange(101) / 100
_SHARE, _AMOUNT = (0.0, 1.0), (-np.inf, np.inf)


class Curve(NamedTuple):
    """How to read a curve from sums, of shape (samples, amounts, bins)."""

    bins: np.ndarray  # of each row
    amounts: Sequence[np.ndarray]  # what each row adds to its bin
    y: Callable[[np.ndarray], np.ndarray]
    # These two take the (amounts, bins) sums of all rows, in which a typical row counts once.
    columns: Callable[[np.ndarray], dict[str, np.ndarray]]  # x, and any that go with it
    # The least band at a level. No resample shows what a few more rows of another kind would do.
    least_band: Callable[[np.ndarray, float], Interval] | None
    bounds: tuple[float, float]
    rises: bool = False  # then what bounds one point from below bounds the later ones too


class Sampling(NamedTuple):
    """What the error of a curve depends on, beside its rows' values."""

    rows: np.ndarray  # their numbers, which repeat where a row was tested again
    units: np.ndarray
    weights: np.ndarray | None
    inflation: float  # of the variance that the units show
    seed: int


def banded(
    curve: Curve, sampling: Sampling, level: float, more_error: np.ndarray | float = 0.0
) -> dict[str, np.ndarray]:
    """Give the columns x, y, low and high, and any others of the curve's."""
    rows, units, weights, inflation, seed = sampling
    weights = np.ones(len(rows)) if weights is None else weights
    weights = weights * effective_number(np.bincount(rows, weights)) / weights.sum()
    parts, n_bins = jackknife_parts(len(rows), units, seed=seed), int(curve.bins.max()) + 1
    by_part = sp.vstack(
        [
            sp.csr_array((weights * amount, (curve.bins, parts)), (n_bins, parts.max() + 1))
            for amount in curve.amounts
        ]
    )

    def score(counts: np.ndarray) -> np.ndarray:
        sums = (by_part @ counts.T.astype(float)).T
        return curve.y(sums.reshape(len(counts), -1, n_bins)).T

    with np.errstate(all="ignore"):
        whole = np.asarray(by_part.sum(axis=1)).reshape(-1, n_bins)
        (y,), each = curve.y(whole[None]), np.arange(by_part.shape[1])
        variance = np.square(unit_deviations(score, each, N_RESAMPLES, seed)).sum(axis=1)
        error = np.sqrt(inflation * variance + np.square(more_error))
        df = max(1, min(effective_number(np.bincount(units, weights)), len(each)) - 1)
        band = bounded_interval(y, error, np.full(len(y), df), curve.bounds, level)
        if curve.least_band is not None:
            band = band.covering(curve.least_band(whole, level))
        columns = curve.columns(whole)
    low, high = band.clipped(*curve.bounds)
    if curve.rises:
        low, high = np.maximum.accumulate(low), np.maximum.accumulate(high)
    return {"x": columns.pop("x"), "y": y, "low": low, "high": high, **columns}


def _score_bins(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bin the rows from the highest score down, and give each bin's lowest score.

    A class of up to 512 rows has a bin for each, and a larger one for each 512th.
    """
    edges = []
    for own in (np.sort(scores[is_positive]), np.sort(scores[~is_positive])):
        own = own[:: -(-len(own) // _BINS_OF_A_CLASS) or 1]
        edges += [own, np.nextafter(own, np.inf)]
    lowest = np.unique(np.concatenate(edges))
    found = lowest.searchsorted(scores, "right") - 1
    is_used = np.bincount(found, minlength=len(lowest)) > 0
    return is_used.sum() - is_used.cumsum()[found], lowest[is_used][::-1]


def _flagged(sums: np.ndarray) -> np.ndarray:
    """Accumulate over the bins, so that entry i holds the sums of the first i."""
    return np.concatenate([np.zeros((*sums.shape[:-1], 1)), sums.cumsum(axis=-1)], axis=-1)


def _reached(x: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Find the share of the second class that is flagged along with each share of the first."""
    flagged = _flagged(sums)
    shares = flagged / flagged[..., -1:]
    return np.array([np.interp(x, *own) for own in shares])


def _reach_band(x: np.ndarray, sums: np.ndarray, level: float) -> Interval:
    """Bound `_reached` by the binomial error of either share alone."""
    n_first, n_second = sums.sum(axis=1)
    fewer, more = wilson_interval(x, n_first, level)
    y, low, high = (_reached(each, sums[None])[0] for each in (x, fewer, more))
    # Nothing is known of the scores beyond the first class's highest.
    band = Interval(low * np.minimum(fewer * n_first, 1), high)
    return band.covering(wilson_interval(y, n_second, level))


def roc(is_positive: np.ndarray, scores: np.ndarray) -> Curve:
    """The true positive rate at each false positive rate."""
    bins, lowest = _score_bins(is_positive, scores)

    def columns(sums: np.ndarray) -> dict[str, np.ndarray]:
        flagged = _flagged(sums[0])
        return {"x": _GRID, "threshold": np.interp(_GRID * flagged[-1], flagged[1:], lowest)}

    def least_band(sums: np.ndarray, level: float) -> Interval:
        band = _reach_band(_GRID, sums, level)
        return Interval(*(np.where(_GRID % 1, end, _GRID) for end in band))

    def y(sums: np.ndarray) -> np.ndarray:
        return _reached(_GRID, sums) * (_GRID > 0)

    return Curve(bins, [~is_positive, is_positive], y, columns, least_band, _SHARE, rises=True)


def pr(is_positive: np.ndarray, scores: np.ndarray) -> Curve:
    """The precision at each recall."""
    (bins, lowest), recall = _score_bins(is_positive, scores), _GRID[1:]

    def precision(sums: np.ndarray, passed_over: np.ndarray) -> np.ndarray:
        positives, negatives = np.moveaxis(sums.sum(axis=-1, keepdims=True), -2, 0)
        return recall * positives / (recall * positives + (1 - passed_over) * negatives)

    # From the lowest score up, the positives that are missed play the part of false positives.
    def y(sums: np.ndarray) -> np.ndarray:
        return precision(sums, _reached(1 - recall + 1e-12, sums[..., ::-1]))

    def least_band(sums: np.ndarray, level: float) -> Interval:
        ends = _reach_band(1 - recall, sums[..., ::-1], level)
        return Interval(*(precision(sums, end) for end in ends))

    def columns(sums: np.ndarray) -> dict[str, np.ndarray]:
        found = sums[0].cumsum()
        places = found.searchsorted(recall * found[-1] * (1 - 1e-12))
        return {"x": recall, "threshold": lowest[places]}

    return Curve(bins, [is_positive, ~is_positive], y, columns, least_band, _SHARE)


def decision(is_positive: np.ndarray, probabilities: np.ndarray) -> Curve:
    """The net benefit of treating the rows at or above each threshold (Vickers and Elkin, 2006)."""
    thresholds = _GRID[1:-1]
    odds = thresholds / (1 - thresholds)

    def y(sums: np.ndarray) -> np.ndarray:
        flagged = _flagged(sums)
        # The bins run from the top down, and the lowest ones may be empty.
        places = np.minimum(np.arange(len(thresholds), 0, -1), sums.shape[-1])
        gain = flagged[:, 0, places] - odds * flagged[:, 1, places]
        return gain / flagged[:, :, -1].sum(axis=1, keepdims=True)

    def columns(sums: np.ndarray) -> dict[str, np.ndarray]:
        share = sums[0].sum() / sums.sum()
        return {"x": thresholds, "treat_all": share - odds * (1 - share)}

    def least_band(sums: np.ndarray, level: float) -> Interval:
        (found,), unseen = y(sums[None]), -np.log(tail_share(level)) / sums.sum()
        return Interval(found - unseen * odds, found + unseen)

    bins = len(thresholds) - thresholds.searchsorted(probabilities, "right")
    return Curve(bins, [is_positive, ~is_positive], y, columns, least_band, _AMOUNT)


def quantile_edges(values: np.ndarray) -> np.ndarray:
    """Find the edges between tenths of the values. A bin holds its upper edge; none is empty."""
    edges = np.quantile(values, np.arange(1, _N_QUANTILES) / _N_QUANTILES)
    return edges[np.unique(edges.searchsorted(values))[:-1]]


def _mean_by_bin(sums: np.ndarray) -> np.ndarray:
    return sums[..., 1, :] / sums[..., 0, :]


def calibration(is_positive: np.ndarray, probabilities: np.ndarray) -> Curve:
    """The share of positives in each tenth of the probabilities, against their mean."""
    return Curve(
        quantile_edges(probabilities).searchsorted(probabilities),
        [np.ones(len(is_positive)), is_positive, probabilities],
        _mean_by_bin,
        lambda sums: {"x": sums[2] / sums[0]},
        lambda sums, level: wilson_interval(_mean_by_bin(sums), sums[0], level),
        _SHARE,
    )


def shifted(curve: Curve, shift: np.ndarray) -> Curve:
    """Move each point of a calibration curve."""

    def y(sums: np.ndarray) -> np.ndarray:
        return np.clip(curve.y(sums) + shift, *curve.bounds)

    def least_band(sums: np.ndarray, level: float) -> Interval:
        return wilson_interval(y(sums), sums[0], level)

    return curve._replace(y=y, least_band=least_band)


def residuals(actual: np.ndarray, predictions: np.ndarray) -> Curve:
    """The mean of actual minus predicted in each tenth of the predictions, against their mean."""
    errors = actual - predictions
    return Curve(
        quantile_edges(predictions).searchsorted(predictions),
        [np.ones(len(errors)), errors, predictions, errors**2],
        _mean_by_bin,
        lambda sums: {"x": sums[2] / sums[0], "rmse": np.sqrt(sums[3] / sums[0])},
        None,
        _AMOUNT,
    )


def calibration_gaps(
    edges: np.ndarray, is_positive: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Find by how much the share of positives exceeds the mean probability in each bin."""
    bins, n_bins = edges.searchsorted(probabilities), len(edges) + 1
    gaps = np.bincount(bins, weights * (is_positive - probabilities), n_bins)
    with np.errstate(invalid="ignore"):
        return gaps / np.bincount(bins, weights, n_bins)
