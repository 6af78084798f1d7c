"""Rows that are tested after a copy of them was trained on."""

import numpy as np

from dcv.findings.finding import Finding
from dcv.findings.sample import Sample
from dcv.findings.target import Target
from dcv.splits.recipes import Splits

_FEWEST_COPIES, _LEAST_SHARE = 5, 0.02
_BEYOND_CHANCE = 50  # times the pairs of equal rows that independent columns would give
_LEAST_AGREEMENT = 0.9
_MOST_SPLITS, _ENOUGH_TESTED = 100, 500


def duplicate_rows(sample: Sample, target: Target | None, splits: Splits) -> Finding | None:
    """Rows of a few discrete columns are often equal without being copies, and do no harm."""
    keys = _keys(sample.values)
    ordered = np.sort(keys)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) < _FEWEST_COPIES:
        return None
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(firsts[kinds] != np.arange(len(keys)))
    by_chance = _chance_of_equal_rows(sample.values[firsts]) * len(firsts) ** 2 / 2
    if len(repeats) < _BEYOND_CHANCE * by_chance:
        return None
    if target is not None:
        y = target.values[sample.rows]
        if np.mean(y[repeats] == y[firsts[kinds[repeats]]]) < _LEAST_AGREEMENT:
            return None
    n_copied, n_tested = _straddling(sample.rows, kinds, splits)
    seen = len(keys) / splits.n_rows  # the chance that a row's copy is in the sample too
    if not n_copied or n_copied < _LEAST_SHARE * seen * n_tested:
        return None
    share = f"{'About' if seen == 1 else 'At least'} {n_copied / n_tested:.1%}"
    text = f"{share} of the test rows have a copy among the training rows, which flatters a model."
    return Finding("duplicate_rows", text)


def _keys(values: np.ndarray) -> np.ndarray:
    """A hash of each row."""
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    bits ^= bits >> 32  # whole numbers differ in their high bits only
    factors = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64)
    return bits @ (2 * factors + 1)


def _chance_of_equal_rows(distinct: np.ndarray) -> float:
    chance, n = 1.0, len(distinct)
    for column in distinct.T:
        counts = np.unique(column, return_counts=True)[1]
        chance *= float(counts @ (counts - 1)) / (n * (n - 1)) if n > 1 else 1
    return chance


def _straddling(rows: np.ndarray, kinds: np.ndarray, splits: Splits) -> tuple[int, int]:
    """Over the first splits, the sampled test rows with a copy in training, and all of them."""
    n_copied = n_tested = 0
    for number in range(min(len(splits), _MOST_SPLITS)):
        split = splits[number]
        trained, tested = (kinds[np.isin(rows, side)] for side in (split.train, split.test))
        n_copied += int(np.isin(tested, trained).sum())
        n_tested += len(tested)
        if n_tested >= min(len(rows), _ENOUGH_TESTED):
            break
    return n_copied, n_tested
