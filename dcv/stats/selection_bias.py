"""The winner's score, freed of the luck that made it the winner."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dcv.stats.bootstrap import percentile_interval
from dcv.stats.jackknife import rows_per_block
from dcv.stats.scores import as_gains

# From (samples, units) counts to (candidates, samples) scores.
CountScorer = Callable[[np.ndarray], np.ndarray]


class CorrectedScore(NamedTuple):
    estimate: float
    low: np.ndarray
    high: np.ndarray
    n_replicates: int  # the draws that could be scored on both sides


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
    random, size = np.random.default_rng(seed), rows_per_block(n_units)
    blocks = [np.empty(0)]
    for start in range(0, n_replicates, size):
        drawn = random.integers(n_units, size=(min(size, n_replicates - start), n_units))
        counts = np.array([np.bincount(units, minlength=n_units) for units in drawn])
        counts = counts[(counts == 0).any(axis=1)]
        if len(counts):
            blocks.append(_winners_scores(score, counts, greater_is_better))
    scores = np.concatenate(blocks)
    if not len(scores):
        raise ValueError("No resample could be scored both on its units and on those left out.")
    low, high, *_ = percentile_interval(scores, levels)
    return CorrectedScore(float(scores.mean()), low, high, len(scores))


def mean_scorer(values: ArrayLike, weights: ArrayLike | None = None) -> CountScorer:
    """A scorer for a metric that is a weighted mean of (candidates, units) values."""
    values = np.asarray(values, float)
    unit_weights = np.asarray(1 if weights is None else weights, float)

    def score(counts: np.ndarray) -> np.ndarray:
        weighted = counts * unit_weights
        with np.errstate(invalid="ignore"):
            return values @ weighted.T / weighted.sum(axis=1)

    return score


def _winners_scores(score: CountScorer, counts: np.ndarray, greater_is_better: bool) -> np.ndarray:
    gains = as_gains(score(counts), greater_is_better)
    missing = np.isnan(gains)
    gains[missing] = -np.inf
    winners = gains.argmax(axis=0), np.arange(len(counts))
    held_out = score((counts == 0).astype(counts.dtype))[winners]
    return held_out[~missing[winners] & ~np.isnan(held_out)]
