"""The probabilities of a support vector classifier, from folds that dcv chooses.

libsvm fits a sigmoid for each pair of classes on folds of its own, which cut groups and mix
time. This fits the same sigmoids (Platt 1999) on other folds, and puts them in their place.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from dcv.core.sklearn_private import kernel_gamma, safe_split
from dcv.splits.safe import Pair


def fit_with_probabilities(model: Any, X: Any, y: Any, weights: Any, folds: Sequence[Pair]) -> None:
    """Fit an `SVC` or `NuSVC` that has `probability=True`."""
    model.set_params(probability=SVC().probability).fit(X, y, sample_weight=weights)
    classes = model.classes_.searchsorted(np.ravel(y))
    sigmoids = []
    for first, second in combinations(range(len(model.classes_)), 2):
        # Each pair's machine is that of the whole fit, not one scaled to the pair's rows.
        machine = clone(model).set_params(
            gamma=kernel_gamma(model) or model.gamma,
            class_weight={1: model.class_weight_[first], 0: model.class_weight_[second]},
        )
        is_first, decisions, tested = (classes == first).astype(int), [], []
        for fold in folds:
            train, test = (rows[np.isin(classes[rows], [first, second])] for rows in fold)
            if len(test) and len(np.unique(is_first[train])) == 2:
                own = None if weights is None else np.asarray(weights)[train]
                machine.fit(*safe_split(machine, X, is_first, train), sample_weight=own)
                X_test = safe_split(machine, X, None, test, train)[0]
                decisions += machine.decision_function(X_test).tolist()
                tested += is_first[test].tolist()
        sigmoids.append(_sigmoid(np.array(decisions), np.array(tested, bool)))
    slopes, offsets = np.array(sigmoids).T.copy()
    vars(model).update(probability=True, _effective_probability=True, _probA=slopes, _probB=offsets)


def _sigmoid(decisions: np.ndarray, is_first: np.ndarray) -> tuple[float, float]:
    """Fit A and B of 1 / (1 + exp(A * decision + B)), to Platt's smoothed targets."""
    n_first, n_second = is_first.sum(), (~is_first).sum()
    if not (n_first and n_second):
        return -1.0, 0.0
    targets = np.where(is_first, (n_first + 1) / (n_first + 2), 1 / (n_second + 2))
    scale = decisions.std() or 1.0
    fit = LogisticRegression(C=1e9, tol=1e-8).fit(
        np.tile(decisions / scale, 2)[:, None],
        np.repeat([1, 0], len(targets)),
        sample_weight=np.r_[targets, 1 - targets],
    )
    return -fit.coef_.item() / scale, -fit.intercept_.item()
