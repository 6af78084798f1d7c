"""Which pairs of candidates a comparison lists, and the form of its answer."""

from typing import NamedTuple

import numpy as np

MOST_FOR_ALL_PAIRS = 20

Rope = float | tuple[float, float]


class Comparison(NamedTuple):
    """An entry for each pair. The last three are None without a region of practical equivalence."""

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


def listed_pairs(
    n_candidates: int, baseline: int | None, leader: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each other candidate with the baseline; else the leader with each other; else all pairs."""
    fixed = leader if baseline is None else baseline
    if fixed is None:
        a, b = np.triu_indices(n_candidates, 1)
        return a, b
    others = np.delete(np.arange(n_candidates), fixed)
    repeated = np.full_like(others, fixed)
    return (repeated, others) if baseline is None else (others, repeated)


def lists_leader_only(n_candidates: int, baseline: int | None) -> bool:
    """Whether there are too many pairs to list, though the correction must cover them all."""
    return baseline is None and n_candidates > MOST_FOR_ALL_PAIRS


def rope_bounds(rope: Rope) -> tuple[float, float]:
    """The ends of a region of practical equivalence given as a half-width or as two ends."""
    given = np.asarray(rope, float)
    ends = given * [-1, 1] if given.ndim == 0 else given
    if ends.shape != (2,) or not ends[0] <= ends[1]:
        raise ValueError(f"rope must be a half-width of 0 or more, or (low, high); got {rope!r}.")
    return float(ends[0]), float(ends[1])
