"""Paired comparisons of candidates scored on the same bootstrap replicates."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from dcv.stats.bootstrap import percentile_interval
from dcv.stats.holm import holm
from dcv.stats.pairs import Comparison, Rope, listed_pairs, lists_leader_only, rope_bounds
from dcv.stats.scores import best_candidate, moments, rounding_noise


def compare_replicates(
    replicates: ArrayLike,
    levels: ArrayLike = 0.95,
    *,
    estimates: ArrayLike | None = None,
    greater_is_better: bool = True,
    baseline: int | None = None,
    leader: int | None = None,
    rope: Rope | None = None,
) -> Comparison:
    """Percentiles of the paired differences of (candidates, replicates) scores.

    A pair uses the replicates that both candidates have. `difference` is that of the `estimates`,
    or else the mean; `t` divides it by the deviation of the differences. `p` is twice the smaller
    share on one side of zero, counting one more replicate on that side (Davison and Hinkley, 1997,
    "Bootstrap Methods and their Application"). When no replicate reaches zero, the normal tail of
    `t` may lower it: otherwise the number of replicates would cap how many pairs can differ.

    Pairs are listed as by `compare_splits`. Unlisted pairs count in Holm's correction but are
    not computed, which errs on the safe side.
    """
    scores = np.asarray(replicates, float)
    scored = np.isfinite(scores)
    n_tests = None
    if not lists_leader_only(len(scores), baseline):
        leader = None
    else:
        n_tests = math.comb(int(scored.any(axis=1).sum()), 2)
        if leader is None:
            basis = scores[:, scored.any(axis=0)] if estimates is None else np.c_[estimates]
            leader = best_candidate(basis, greater_is_better)
    a, b = listed_pairs(len(scores), baseline, leader)

    noise = rounding_noise(scores)
    with np.errstate(divide="ignore", invalid="ignore"):
        paired = scores[a] - scores[b]
        paired[np.abs(paired) <= np.maximum(noise[a], noise[b])[:, None]] = 0
        n, difference, deviation = moments(paired)
        if estimates is not None:
            difference = np.asarray(estimates, float)[a] - np.asarray(estimates, float)[b]
        t = np.where(difference == 0, 0, difference / deviation)
    n = np.where(n > 0, n, np.nan)
    crossing = np.minimum((paired <= 0).sum(axis=1), (paired >= 0).sum(axis=1))
    p = np.minimum(2 * (crossing + 1) / (n + 1), 1)
    p = np.where((crossing == 0) & (n > 1), np.fmin(p, 2 * ndtr(-np.abs(t))), p)
    low, high, *_ = percentile_interval(paired, levels)
    comparison = Comparison(a, b, difference, low, high, t, p, holm(p, n_tests))
    if rope is None:
        return comparison
    lowest, highest = rope_bounds(rope)
    below, above = (paired < lowest).sum(axis=1) / n, (paired > highest).sum(axis=1) / n
    return comparison.with_equivalence(below, above, greater_is_better)
