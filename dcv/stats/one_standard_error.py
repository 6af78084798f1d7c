"""Choosing the simplest of the candidates that score about as well as the best."""

import numpy as np
from numpy.typing import ArrayLike

from dcv.stats.scores import as_gains, best_candidate, complete, present_mean


def simplest_within_one_error(
    scores: ArrayLike,
    complexity: ArrayLike,
    n_folds: int | None = None,
    *,
    greater_is_better: bool = True,
) -> int:
    """The least complex candidate whose mean is within `s / sqrt(n_folds)` of the best mean.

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
