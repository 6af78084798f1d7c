"""P-values corrected for testing many pairs.

Holm (1979), "A simple sequentially rejective multiple test procedure".
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

# Any probes give the exact answer. These leave few statistics to be held in memory.
_SPREAD_PROBES = np.geomspace(0.1, 1e4, 4000)
_JUST_ABOVE = 1 + np.geomspace(1e-6, 1e-3, 4)


def holm(p_values: ArrayLike, n_tests: int | None = None) -> np.ndarray:
    """Multiply the i-th smallest p-value by the tests that remain, and keep them in order.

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
    """Holm's exact p-values for some members of a family that is too large to hold.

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
    """The sorted values that lie strictly inside any of the ranges."""
    starts = ordered.searchsorted(lows, "right")
    sizes = ordered.searchsorted(highs) - starts
    return ordered[np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())]
