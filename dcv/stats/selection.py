"""Rules that choose among candidates, and the winner's score freed of the luck of that choice."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri, stdtrit

from dcv.stats.bootstrap import percentile_interval, rows_per_block
from dcv.stats.scores import as_gains, best_candidate, complete, present_mean, rounding_noise
from dcv.stats.variance import CountScorer

FIRST_ROUND = 3  # the splits scored before any candidate is judged
_RACE_LEVEL, _BORROWED_DF = 0.95, 2
_LUCKY_ERRORS = 2

_FEW_UNITS = 6  # their draws mostly repeat, and each is scored once


def simplest_within_one_error(
    scores: ArrayLike,
    complexity: ArrayLike,
    n_folds: int | None = None,
    *,
    greater_is_better: bool = True,
) -> int:
    """Find the least complex candidate whose mean is within `s / sqrt(n_folds)` of the best.

    `s` is the deviation of the best candidate's split scores, and `n_folds` the folds of one
    repeat: by default, all the splits. `complexity` holds a number for each candidate, or a row
    of them compared from left to right. The better score breaks a tie.
    Breiman, Friedman, Olshen and Stone (1984), "Classification and Regression Trees".
    """
    gains = as_gains(scores, greater_is_better)
    n_candidates, n_splits = gains.shape
    if n_splits < 2:
        raise ValueError("The one-standard-error rule needs at least 2 splits.")
    best, means = best_candidate(gains), present_mean(gains)
    error = gains[best].std(ddof=1) / np.sqrt(n_folds or n_splits)
    close = np.flatnonzero(complete(gains) & (means >= means[best] - error))
    keys = np.asarray(complexity, float).reshape(n_candidates, -1)[close]
    return int(close[np.lexsort((-means[close], *keys.T[::-1]))[0]])


def race_survivors(scores: ArrayLike, *, negligible: float = 0.0) -> np.ndarray:
    """Mark the candidates to keep, from (candidates, splits) scores where greater is better.

    A candidate goes when it lacks a score, or when its mean gap to the leader after b splits
    exceeds the one-sided `t sqrt(variance / b)`. This follows Kuhn (2014), "Futility analysis in
    the cross-validation of machine learning models", but does not pool the variance, which one wild
    candidate would inflate for all. Each has that of its own paired gaps, steadied by the median
    over candidates. The runner-up judges too, in case the leader is the wild one.

    A candidate also goes when, by the same bound, it can beat the leader by no more than
    `negligible` deviations of the leader's scores. Otherwise near twins would race to the end.
    The rule saves time; it is not a test.
    """
    gains = np.asarray(scores, float)
    keep = complete(gains)
    if gains.shape[1] < FIRST_ROUND or keep.sum() < 2:
        return keep
    gains = gains[keep]
    leader, second = np.argsort(-gains.mean(axis=1), kind="stable")[:2]
    slack = negligible * gains[leader].std(ddof=1)
    beaten = _beaten(gains, leader, slack) | _beaten(gains, second, 0.0)
    beaten[leader] = False
    keep[keep] = ~beaten
    return keep


def _beaten(gains: np.ndarray, rival: int, slack: float) -> np.ndarray:
    """Mark the candidates that trail this rival by more than noise, counting `slack` too."""
    n_candidates, n_splits = gains.shape
    gaps, df = gains[rival] - gains, n_splits - 1
    own = gaps.var(axis=1, ddof=1)
    # A median of sample variances runs low, by the median of their chi-squared distribution.
    typical = np.median(np.delete(own, rival)) * df / chdtri(df, 0.5)
    borrowed = _BORROWED_DF if n_candidates > 3 else 0  # a median of two is not robust
    variance = (df * own + borrowed * typical) / (df + borrowed)
    margin = -stdtrit(df + borrowed, 1 - _RACE_LEVEL) * np.sqrt(variance / n_splits)
    return gaps.mean(axis=1) + slack > np.maximum(margin, rounding_noise(gains[rival]))


def may_overtake(
    gaps: np.ndarray, errors: np.ndarray, leader_error: float, share: float, negligible: float
) -> np.ndarray:
    """Mark the candidates that may yet end clearly ahead of the leader, or have no known error.

    They trail by `gaps` on this `share` of the splits. The other splits can move a gap by
    `error sqrt(1 - share)`, and the leader's final score has `sqrt(share)` of its present error.
    A candidate stays if two such moves would put it ahead by `negligible` times that.
    """
    reach = _LUCKY_ERRORS * errors * np.sqrt(1 - share)
    return ~(gaps + negligible * leader_error * np.sqrt(share) > reach)


class CorrectedScore(NamedTuple):
    """An estimate of the winner's score that allows for its selection, with an interval."""

    estimate: float
    low: np.ndarray
    high: np.ndarray


def selection_corrected(
    score: CountScorer,
    n_units: int,
    levels: ArrayLike = 0.95,
    *,
    greater_is_better: bool = True,
    n_replicates: int = 1000,
    seed: int = 0,
    head_start: ArrayLike = 0.0,
    relative_to: int | None = None,
    ideal: float | None = None,
) -> CorrectedScore:
    """Resample the units, pick the best candidate on those drawn, and score it on the rest.

    Units are the rows, groups or splits that held-out scores were computed on. The estimate is the
    mean over the draws, with percentiles as its interval. This is the BBC-CV of Tsamardinos,
    Greasidou and Borboudakis (2018), "Bootstrapping the out-of-sample predictions for efficient
    and accurate cross-validation".

    `head_start` is added to the candidates' scores when one is picked, for what other units have
    shown. With `relative_to`, the result is the gap to that candidate on the same units. With an
    `ideal`, the best is the nearest to that.
    """
    if n_units < 2:
        raise ValueError("Correcting for selection needs at least 2 rows, groups or splits.")
    random = np.random.default_rng(seed)
    size = n_replicates if n_units <= _FEW_UNITS else rows_per_block(n_units)
    blocks = [np.empty(0)]
    for start in range(0, n_replicates, size):
        drawn = random.integers(n_units, size=(min(size, n_replicates - start), n_units))
        drawn += n_units * np.arange(len(drawn))[:, None]
        counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        counts = counts[(counts == 0).any(axis=1)]
        which: Any = slice(None)
        if n_units <= _FEW_UNITS:
            counts, which = np.unique(counts, axis=0, return_inverse=True)
        if len(counts):
            gains = as_gains(
                score(counts) + np.reshape(head_start, (-1, 1)), greater_is_better, ideal
            )
            left_out = score((counts == 0).astype(counts.dtype))
            left_out = left_out if relative_to is None else left_out - left_out[relative_to]
            blocks.append(_winners_scores(gains, left_out)[which])
    return _corrected(np.concatenate(blocks), levels)


def out_of_bag_corrected(
    scores: np.ndarray,
    left_out: float,
    levels: ArrayLike = 0.95,
    *,
    greater_is_better: bool = True,
    ideal: float | None = None,
) -> CorrectedScore:
    """Correct for selection from (candidates, replicates) out-of-bag scores, without rows.

    A candidate's mean stands for all rows, and a replicate's score for the share `left_out` of
    them. What remains is its score on the rows drawn, and that picks the replicate's winner.
    Noise from the refits is mistaken for luck, so this is too harsh on unstable models; but a
    choice is never rated below a blind one.
    """
    on_drawn = scores.mean(axis=1, keepdims=True) - left_out * scores
    winners = as_gains(on_drawn, greater_is_better, ideal).argmax(axis=0)
    found = _corrected(scores[winners, np.arange(len(winners))], levels)
    both = [found.estimate, float(scores.mean())]
    return found._replace(estimate=both[as_gains(both, greater_is_better, ideal).argmax()])


def _corrected(scores: np.ndarray, levels: ArrayLike) -> CorrectedScore:
    scores = scores[~np.isnan(scores)]
    if not len(scores):
        raise ValueError("No resample could be scored both on its units and on those left out.")
    low, high, *_ = percentile_interval(scores, levels)
    return CorrectedScore(float(scores.mean()), low, high)


def mean_scorer(values: ArrayLike, weights: ArrayLike | None = None) -> CountScorer:
    """Make a scorer for a metric that is a weighted mean of (candidates, units) values."""
    values = np.asarray(values, float)
    unit_weights = np.asarray(1 if weights is None else weights, float)

    def score(counts: np.ndarray) -> np.ndarray:
        weighted = counts * unit_weights
        with np.errstate(invalid="ignore"):
            means = (weighted @ values.T).T  # candidates lie side by side, to be chosen among
            means /= weighted.sum(axis=1)
        return means

    return score


def _winners_scores(gains: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Score each draw's winner on the units left out; NaN if either side has no score."""
    missing = np.isnan(gains)
    gains[missing] = -np.inf
    winners = gains.argmax(axis=0), np.arange(gains.shape[1])
    return np.where(missing[winners], np.nan, left_out[winners])
