"""The winner's score, freed of the luck that made it the winner."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dcv.stats.bootstrap import percentile_interval
from dcv.stats.jackknife import rows_per_block
from dcv.stats.scores import as_gains

# From (samples, units) counts to (candidates, samples) scores.
CountScorer = Callable[[np.ndarray], np.ndarray]

_FEW_UNITS = 6  # their draws mostly repeat, and each is scored once


class CorrectedScore(NamedTuple):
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
) -> CorrectedScore:
    """Resample the units, pick the best candidate on those drawn, and score it on the rest.

    Units are the rows, groups or splits that held-out scores were computed on. The estimate is the
    mean over the draws, with percentiles as its interval. This is the BBC-CV of Tsamardinos,
    Greasidou and Borboudakis (2018), "Bootstrapping the out-of-sample predictions for efficient
    and accurate cross-validation".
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
            blocks.append(_winners_scores(score, counts, greater_is_better)[which])
    return _corrected(np.concatenate(blocks), levels)


def out_of_bag_corrected(
    scores: np.ndarray, left_out: float, levels: ArrayLike = 0.95, *, greater_is_better: bool = True
) -> CorrectedScore:
    """The same from (candidates, replicates) out-of-bag scores, with no need for their rows.

    A candidate's mean stands for all rows, and a replicate's score for the share `left_out` of
    them. What remains is its score on the rows drawn, and that picks the replicate's winner.
    Noise from the refits is mistaken for luck, so this is too harsh on unstable models; but a
    choice is never rated below a blind one.
    """
    on_drawn = scores.mean(axis=1, keepdims=True) - left_out * scores
    winners = as_gains(on_drawn, greater_is_better).argmax(axis=0)
    found = _corrected(scores[winners, np.arange(len(winners))], levels)
    at_least = max if greater_is_better else min
    return found._replace(estimate=at_least(found.estimate, float(scores.mean())))


def _corrected(scores: np.ndarray, levels: ArrayLike) -> CorrectedScore:
    scores = scores[~np.isnan(scores)]
    if not len(scores):
        raise ValueError("No resample could be scored both on its units and on those left out.")
    low, high, *_ = percentile_interval(scores, levels)
    return CorrectedScore(float(scores.mean()), low, high)


def mean_scorer(values: ArrayLike, weights: ArrayLike | None = None) -> CountScorer:
    """A scorer for a metric that is a weighted mean of (candidates, units) values."""
    values = np.asarray(values, float)
    unit_weights = np.asarray(1 if weights is None else weights, float)

    def score(counts: np.ndarray) -> np.ndarray:
        weighted = counts * unit_weights
        with np.errstate(invalid="ignore"):
            means = (weighted @ values.T).T  # candidates lie side by side, to be chosen among
            means /= weighted.sum(axis=1)
        return means

    return score


def _winners_scores(score: CountScorer, counts: np.ndarray, greater_is_better: bool) -> np.ndarray:
    """NaN for a draw that cannot be scored on both sides."""
    gains = as_gains(score(counts), greater_is_better)
    missing = np.isnan(gains)
    gains[missing] = -np.inf
    winners = gains.argmax(axis=0), np.arange(len(counts))
    return np.where(missing[winners], np.nan, score((counts == 0).astype(counts.dtype))[winners])
