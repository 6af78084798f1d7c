"""Paired comparisons of candidates that were scored on the same splits or replicates."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import ndtr, ndtri, stdtr

from dcv.stats.bootstrap import percentile_interval
from dcv.stats.intervals import Interval, t_interval
from dcv.stats.scores import best_candidate, complete, moments, rounding_noise
from dcv.stats.variance import SplitDesign, error_of_splits

# With more candidates only the leader's pairs are listed, though the correction covers them all.
_MOST_FOR_ALL_PAIRS = 20

Rope = float | tuple[float, float]

_BLOCK_PAIRS = 2**18
_MOST_FOR_EXACT_HOLM = 1000  # candidates; their pairs grow with the square

# Any probes give the exact answer. These leave few statistics to be held in memory.
_SPREAD_PROBES = np.geomspace(0.1, 40, 4000)
_JUST_ABOVE = 1 + np.geomspace(1e-6, 1e-3, 4)


class Comparison(NamedTuple):
    """The tests of pairs of candidates, with an entry for each pair.

    The last three are None without a region of practical equivalence.
    """

    a: np.ndarray
    b: np.ndarray
    difference: np.ndarray  # a minus b
    low: np.ndarray
    high: np.ndarray
    t: np.ndarray
    p: np.ndarray  # two-sided
    p_adjusted: np.ndarray
    p_worse: np.ndarray | None = None  # that a is worse than b by more than the region
    p_equal: np.ndarray | None = None
    p_better: np.ndarray | None = None

    def with_equivalence(
        self, below: np.ndarray, above: np.ndarray, greater_is_better: bool
    ) -> "Comparison":
        """Add the probabilities that the difference lies below, inside and above the region."""
        worse, better = (below, above) if greater_is_better else (above, below)
        equal = np.maximum(1 - below - above, 0)
        return self._replace(p_worse=worse, p_equal=equal, p_better=better)


def _listed_pairs(
    n_candidates: int, baseline: int | None, leader: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Pair the others with the baseline; else the leader with the others; else all with all."""
    fixed = leader if baseline is None else baseline
    if fixed is None:
        a, b = np.triu_indices(n_candidates, 1)
        return a, b
    others = np.delete(np.arange(n_candidates), fixed)
    repeated = np.full_like(others, fixed)
    return (repeated, others) if baseline is None else (others, repeated)


def _rope_bounds(rope: Rope) -> tuple[float, float]:
    """Read a region of practical equivalence that is given as a half-width or as two ends."""
    given = np.asarray(rope, float)
    ends = given * [-1, 1] if given.ndim == 0 else given
    if ends.shape != (2,) or not ends[0] <= ends[1]:
        raise ValueError(f"rope must be a half-width of 0 or more, or (low, high); got {rope!r}.")
    return float(ends[0]), float(ends[1])


class PairedRows(NamedTuple):
    """What the same held-out units say of each candidate's error; see `error_of_splits`."""

    deviations: np.ndarray
    df: float
    suffice: np.ndarray


def compare_splits(
    scores: ArrayLike,
    design: SplitDesign,
    levels: ArrayLike = 0.95,
    *,
    rows: PairedRows | None = None,
    greater_is_better: bool = True,
    baseline: int | None = None,
    leader: int | None = None,
    rope: Rope | None = None,
    resolution: float = 0.0,
) -> Comparison:
    """Test differences of (candidates, splits) scores by t, with `error_of_splits`.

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
    n_candidates = len(scores)
    if scores.shape[1] < 2:
        raise ValueError("A corrected t test needs at least 2 splits.")
    if baseline is not None or n_candidates <= _MOST_FOR_ALL_PAIRS:
        leader = None
    elif leader is None:
        leader = best_candidate(scores, greater_is_better)
    a, b = _listed_pairs(n_candidates, baseline, leader)

    tests = _PairedTests(scores, design, rows, resolution)
    if baseline is None and leader is None:
        everyone = np.arange(n_candidates)
        difference, error, df, t = (table[a, b] for table in tests.between(everyone, everyone))
    else:
        sides = (a[:1], b) if baseline is None else (a, b[:1])
        difference, error, df, t = (table.ravel() for table in tests.between(*sides))
    p, n_tested = _p_value(t, df), int(tests.tested.sum())
    adjusted = holm(p, None if leader is None else math.comb(n_tested, 2))
    if leader is not None and n_tested <= _MOST_FOR_EXACT_HOLM and (tested := ~np.isnan(t)).any():
        adjusted[tested] = holm_within(_as_z(p[tested]), tests.all_pairs, lambda z: 2 * ndtr(-z))
    comparison = Comparison(
        a, b, difference, *t_interval(difference, error, df, levels), t, p, adjusted
    )
    return _with_t_equivalence(comparison, error, df, rope, greater_is_better)


def compare_deviations(
    estimates: np.ndarray,
    deviations: np.ndarray,
    df: float,
    levels: ArrayLike = 0.95,
    *,
    greater_is_better: bool = True,
    baseline: int | None = None,
    leader: int = 0,
    rope: Rope | None = None,
) -> Comparison:
    """Test differences by t, from deviations over the same units (see `stats.variance`).

    Pairs are listed and counted as by `compare_replicates`.
    """
    lists_all = baseline is not None or len(estimates) <= _MOST_FOR_ALL_PAIRS
    a, b = _listed_pairs(len(estimates), baseline, None if lists_all else leader)
    difference = estimates[a] - estimates[b]
    error = np.linalg.norm(deviations[a] - deviations[b], axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where((difference == 0) & (error == 0), 0, difference / error)
    p = _p_value(t, dfs := np.full(len(t), df))
    adjusted = holm(p, None if lists_all else math.comb(int(np.isfinite(estimates).sum()), 2))
    comparison = Comparison(
        a, b, difference, *t_interval(difference, error, dfs, levels), t, p, adjusted
    )
    return _with_t_equivalence(comparison, error, dfs, rope, greater_is_better)


def _with_t_equivalence(
    comparison: Comparison,
    error: np.ndarray,
    df: np.ndarray,
    rope: Rope | None,
    greater_is_better: bool,
) -> Comparison:
    if rope is None:
        return comparison
    difference = comparison.difference
    lowest, highest = _rope_bounds(rope)
    with np.errstate(divide="ignore", invalid="ignore"):
        below, above = (
            np.where((beyond == 0) & (error == 0), 0, stdtr(df, beyond / error))
            for beyond in (lowest - difference, difference - highest)
        )
    return comparison.with_equivalence(below, above, greater_is_better)


class _PairedTests:
    """t tests between any two candidates."""

    def __init__(
        self, scores: np.ndarray, design: SplitDesign, rows: PairedRows | None, resolution: float
    ):
        self.tested = complete(scores)
        scores = np.where(self.tested[:, None], scores, np.nan)
        self.n_splits, self.design, self.rows = scores.shape[1], design, rows
        self.means = scores.mean(axis=1)
        self.centred = scores - self.means[:, None]
        self.noise = rounding_noise(scores)
        self.least_deviation = resolution / np.sqrt(self.n_splits)

    def between(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
        """Tabulate the difference, its error, df and t, for each of `a` with each of `b`."""
        difference = self.means[a, None] - self.means[b]
        difference[np.abs(difference) <= np.maximum(self.noise[a, None], self.noise[b])] = 0
        # A matrix product would be faster, but loses all precision on near-equal candidates.
        deviation = cdist(self.centred[a], self.centred[b]) / np.sqrt(self.n_splits - 1)
        deviation = np.maximum(deviation, self.least_deviation)
        by_rows: tuple = ()
        if (rows := self.rows) is not None:
            row_error = cdist(rows.deviations[a], rows.deviations[b])
            by_rows = row_error, rows.df, rows.suffice[a, None] & rows.suffice[b]
        error, df = error_of_splits(deviation, self.n_splits, self.design, *by_rows)
        with np.errstate(divide="ignore"):
            t = np.divide(difference, error, out=np.zeros_like(error), where=difference != 0)
        return difference, error, df, t

    def all_pairs(self) -> Iterator[np.ndarray]:
        """Yield the normal deviate that has each pair's p-value, in blocks."""
        tested = np.flatnonzero(self.tested)
        start = 0
        while start < len(tested) - 1:
            later = tested[start + 1 :]
            block = tested[start : start + 1 + _BLOCK_PAIRS // len(later)]
            df, t = (table[block[:, None] < later] for table in self.between(block, later)[2:])
            yield _as_z(_p_value(t, df))
            start += len(block)


def _p_value(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    return 2 * stdtr(df, -np.abs(t))


def _as_z(p: np.ndarray) -> np.ndarray:
    return -ndtri(p / 2)


def compare_replicates(
    replicates: ArrayLike,
    levels: ArrayLike = 0.95,
    *,
    estimates: ArrayLike | None = None,
    greater_is_better: bool = True,
    baseline: int | None = None,
    leader: int | None = None,
    rope: Rope | None = None,
    n_rows: float | None = None,
) -> Comparison:
    """Test the paired differences of (candidates, replicates) scores by their percentiles.

    A pair uses the replicates that both candidates have. `difference` is that of the `estimates`,
    or else the mean; `t` divides it by the deviation of the differences. `p` is twice the smaller
    share on one side of zero, counting one more replicate on that side (Davison and Hinkley, 1997,
    "Bootstrap Methods and their Application"). When no replicate reaches zero, the normal tail of
    `t` may lower it: otherwise the number of replicates would cap how many pairs can differ.

    Percentiles are too narrow on few rows. So if `n_rows` were resampled, the answer is also no
    surer than Student's with the replicates' deviation, which for a mean is the paired t test.

    Pairs are listed as by `compare_splits`. Unlisted pairs count in Holm's correction but are
    not computed, which errs on the safe side.
    """
    scores = np.asarray(replicates, float)
    scored = np.isfinite(scores)
    n_tests = None
    if baseline is not None or len(scores) <= _MOST_FOR_ALL_PAIRS:
        leader = None
    else:
        n_tests = math.comb(int(scored.any(axis=1).sum()), 2)
        if leader is None:
            basis = scores[:, scored.any(axis=0)] if estimates is None else np.c_[estimates]
            leader = best_candidate(basis, greater_is_better)
    a, b = _listed_pairs(len(scores), baseline, leader)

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
    if n_rows is not None:
        df = max(n_rows - 1, 1)
        widening = np.sqrt(1 + 1 / df)
        p = np.where(n > 1, np.maximum(p, 2 * stdtr(df, -np.abs(t) / widening)), p)
        student = t_interval(difference, deviation * widening, np.full(len(p), df), levels)
        low, high = Interval(low, high).covering(student)
    comparison = Comparison(a, b, difference, low, high, t, p, holm(p, n_tests))
    if rope is None:
        return comparison
    lowest, highest = _rope_bounds(rope)
    below, above = (paired < lowest).sum(axis=1) / n, (paired > highest).sum(axis=1) / n
    return comparison.with_equivalence(below, above, greater_is_better)


def holm(p_values: ArrayLike, n_tests: int | None = None) -> np.ndarray:
    """Correct p-values for testing many pairs.

    Holm (1979), "A simple sequentially rejective multiple test procedure".

    Multiply the i-th smallest p-value by the tests that remain, and keep them in order.

    NaNs are not tests. If the family has `n_tests` members, more than are given, the others are
    taken to have larger p-values, which errs on the safe side.
    """
    p = np.asarray(p_values, float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    remaining = max(n_tests or 0, len(order)) - np.arange(len(order))
    adjusted = np.full(p.shape, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * remaining), 1)
    return adjusted


def holm_within(
    wanted: np.ndarray,
    family: Callable[[], Iterator[np.ndarray]],
    p_value: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Compute Holm's exact p-values for some members of a family too large to hold.

    `family()` yields the statistics in blocks, `wanted` among them; `p_value` falls as they rise.
    The answer for t is the greatest `p_value(x) * (members up to x)` over x from t upwards.
    One pass finds that product at a set of probes. A second looks between those probes where it
    could be greater still.
    """
    near = np.outer(wanted, _JUST_ABOVE).ravel()
    probes = np.unique(np.concatenate([wanted, near, _SPREAD_PROBES, [np.inf]]))
    up_to = np.zeros(len(probes), np.int64)
    for block in family():
        up_to += np.sort(block).searchsorted(probes, "right")
    p = p_value(probes)
    product = np.minimum(up_to * p, 1)

    # What lies between two probes matters only if it can raise the nearest wanted one below.
    places = probes.searchsorted(wanted)
    to_beat = np.full(len(probes), np.inf)
    to_beat[places] = _greatest_onwards(product)[places]
    to_beat = np.minimum.accumulate(to_beat)
    gaps = np.flatnonzero(np.minimum(up_to[1:] * p[:-1], 1) > to_beat[:-1])
    if len(gaps):
        inside = [_between(np.sort(block), probes[gaps], probes[gaps + 1]) for block in family()]
        found = np.sort(np.concatenate(inside))
        gap = probes.searchsorted(found) - 1
        rank = np.arange(1, len(found) + 1) - found.searchsorted(probes[gap])
        np.maximum.at(product, gap, (up_to[gap] + rank) * p_value(found))
    return np.minimum(_greatest_onwards(product)[places], 1)


def _greatest_onwards(values: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(values[::-1])[::-1]


def _between(ordered: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """Pick the sorted values that lie strictly inside any of the ranges."""
    starts = ordered.searchsorted(lows, "right")
    sizes = ordered.searchsorted(highs) - starts
    return ordered[np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())]
