"""Paired comparisons of candidates scored on the same splits."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import stdtr

from dcv.stats.holm import holm, holm_within
from dcv.stats.intervals import corrected_error, t_interval
from dcv.stats.pairs import Comparison, Rope, listed_pairs, lists_leader_only, rope_bounds
from dcv.stats.scores import best_candidate, complete, rounding_noise

_BLOCK_PAIRS = 2**18
_MOST_FOR_EXACT_HOLM = 1000  # candidates; their pairs grow with the square


def compare_splits(
    scores: ArrayLike,
    test_to_train: float,
    levels: ArrayLike = 0.95,
    *,
    greater_is_better: bool = True,
    baseline: int | None = None,
    leader: int | None = None,
    rope: Rope | None = None,
    resolution: float = 0.0,
) -> Comparison:
    """Nadeau and Bengio's corrected t test on the differences of (candidates, splits) scores.

    Holm's correction covers all pairs, or those with the `baseline`. Above 20 candidates only
    the pairs with the `leader`, by default the best, are listed. A pair is NaN, and no test,
    if either candidate lacks a score. Above 1,000 candidates the unlisted pairs are counted but
    not computed, which errs on the safe side.

    With `rope`, the same t distribution is read as the posterior of the difference, as in
    Benavoli, Corani, Demšar and Zaffalon (2017), "Time for a change".

    Equal scores give p = 1, and a constant difference p = 0. A score that moves in steps, such
    as accuracy, differs by a constant through chance alone. Give its step as `resolution`, and
    the spread is taken to be at least what one step on one split would make.
    """
    scores = np.asarray(scores, float)
    n_candidates, df = len(scores), scores.shape[1] - 1
    if df < 1:
        raise ValueError("A corrected t test needs at least 2 splits.")
    if not lists_leader_only(n_candidates, baseline):
        leader = None
    elif leader is None:
        leader = best_candidate(scores, greater_is_better)
    a, b = listed_pairs(n_candidates, baseline, leader)

    tests = _PairedTests(scores, test_to_train, resolution)
    if baseline is None and leader is None:
        everyone = np.arange(n_candidates)
        difference, error, t = (table[a, b] for table in tests.between(everyone, everyone))
    else:
        sides = (a[:1], b) if baseline is None else (a, b[:1])
        difference, error, t = (table.ravel() for table in tests.between(*sides))
    p, n_tested = tests.p_value(t), int(tests.tested.sum())
    adjusted = holm(p, None if leader is None else math.comb(n_tested, 2))
    if leader is not None and n_tested <= _MOST_FOR_EXACT_HOLM and (tested := ~np.isnan(t)).any():
        adjusted[tested] = holm_within(np.abs(t[tested]), tests.all_pairs, tests.p_value)
    low, high = t_interval(difference, error, df, levels)
    comparison = Comparison(a, b, difference, low, high, t, p, adjusted)
    if rope is None:
        return comparison
    lowest, highest = rope_bounds(rope)
    with np.errstate(divide="ignore", invalid="ignore"):
        below, above = (
            np.where((beyond == 0) & (error == 0), 0, stdtr(df, beyond / error))
            for beyond in (lowest - difference, difference - highest)
        )
    return comparison.with_equivalence(below, above, greater_is_better)


class _PairedTests:
    def __init__(self, scores: np.ndarray, test_to_train: float, resolution: float):
        self.tested = complete(scores)
        scores = np.where(self.tested[:, None], scores, np.nan)
        self.n_splits = scores.shape[1]
        self.means = scores.mean(axis=1)
        self.centred = scores - self.means[:, None]
        self.noise = rounding_noise(scores)
        self.error_per_distance = corrected_error(
            (self.n_splits - 1) ** -0.5, self.n_splits, test_to_train
        )
        self.least_error = corrected_error(
            resolution / np.sqrt(self.n_splits), self.n_splits, test_to_train
        )

    def between(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Tables of the difference, its error and t, for each of `a` with each of `b`."""
        difference = self.means[a, None] - self.means[b]
        difference[np.abs(difference) <= np.maximum(self.noise[a, None], self.noise[b])] = 0
        # A matrix product would be faster, but loses all precision on near-equal candidates.
        error = cdist(self.centred[a], self.centred[b])
        error *= self.error_per_distance
        np.maximum(error, self.least_error, out=error)
        with np.errstate(divide="ignore"):
            t = np.divide(difference, error, out=np.zeros_like(error), where=difference != 0)
        return difference, error, t

    def all_pairs(self) -> Iterator[np.ndarray]:
        """The absolute t of every pair, in blocks."""
        tested = np.flatnonzero(self.tested)
        start = 0
        while start < len(tested) - 1:
            later = tested[start + 1 :]
            block = tested[start : start + 1 + _BLOCK_PAIRS // len(later)]
            t = self.between(block, later)[2]
            yield np.abs(t[block[:, None] < later])
            start += len(block)

    def p_value(self, t: np.ndarray) -> np.ndarray:
        return 2 * stdtr(self.n_splits - 1, -np.abs(t))
