"""Which candidates are still worth scoring on more splits."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri, stdtrit

from dcv.stats.intervals import tail_share
from dcv.stats.scores import as_gains, complete, rounding_noise

FIRST_ROUND = 3  # the splits scored before any candidate is judged
_BORROWED_DF = 2


def race_survivors(
    scores: ArrayLike,
    level: float = 0.95,
    *,
    greater_is_better: bool = True,
    negligible: float = 0.0,
) -> np.ndarray:
    """A mask of the candidates to keep, from the (candidates, splits) scores so far.

    A candidate goes when it lacks a score, or when its mean gap to the leader after b splits
    exceeds the one-sided `t sqrt(variance / b)`. This follows Kuhn (2014), "Futility analysis in
    the cross-validation of machine learning models", but does not pool the variance, which one wild
    candidate would inflate for all. Each has that of its own paired gaps, steadied by the median
    over candidates. The runner-up judges too, in case the leader is the wild one.

    A candidate also goes when, by the same bound, it can beat the leader by no more than
    `negligible` deviations of the leader's scores. Otherwise near twins would race to the end.
    The rule saves time; it is not a test.
    """
    gains = as_gains(scores, greater_is_better)
    keep, tail = complete(gains), 2 * tail_share(level)
    if gains.shape[1] < FIRST_ROUND or keep.sum() < 2:
        return keep
    gains = gains[keep]
    leader, second = np.argsort(-gains.mean(axis=1), kind="stable")[:2]
    slack = negligible * gains[leader].std(ddof=1)
    beaten = _beaten(gains, leader, tail, slack) | _beaten(gains, second, tail, 0.0)
    beaten[leader] = False
    keep[keep] = ~beaten
    return keep


def _beaten(gains: np.ndarray, judge: int, tail: np.ndarray, slack: float) -> np.ndarray:
    n_candidates, n_splits = gains.shape
    gaps, df = gains[judge] - gains, n_splits - 1
    own = gaps.var(axis=1, ddof=1)
    # A median of sample variances runs low, by the median of their chi-squared distribution.
    typical = np.median(np.delete(own, judge)) * df / chdtri(df, 0.5)
    borrowed = _BORROWED_DF if n_candidates > 3 else 0  # a median of two is not robust
    variance = (df * own + borrowed * typical) / (df + borrowed)
    margin = -stdtrit(df + borrowed, tail) * np.sqrt(variance / n_splits)
    return gaps.mean(axis=1) + slack > np.maximum(margin, rounding_noise(gains[judge]))
