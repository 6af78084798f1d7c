"""The probabilities of a support vector classifier, from folds that dcv chooses.

libsvm fits a sigmoid for each pair of classes on folds of its own, which cut groups and mix
time. This fits the same sigmoids (Platt 1999) on other folds, and puts them in their place.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.svm import SVC

from dcv.core.sklearn_private import kernel_gamma, safe_split
from dcv.splits.safe import Pair


def fit_with_probabilities(model: Any, X: Any, y: Any, weights: Any, folds: Sequence[Pair]) -> None:
    """Fit an `SVC` or `NuSVC` that has `probability=True`."""
    model.set_params(probability=SVC().probability).fit(X, y, sample_weight=weights)
    classes = model.classes_.searchsorted(np.ravel(y))
    # For each pair of classes: held-out decisions in favour of the first, and which rows are of it.
    held_out: dict[tuple[int, int], list[np.ndarray]] = {
        pair: [np.empty((2, 0))] for pair in combinations(range(len(model.classes_)), 2)
    }
    for train, test in folds:
        if len(present := np.unique(classes[train]).tolist()) < 2:
            continue
        # The machines are those of the whole fit, not ones scaled to the fold's rows.
        machine = clone(model).set_params(
            gamma=kernel_gamma(model) or model.gamma,
            class_weight={number: model.class_weight_[number] for number in present},
            decision_function_shape="ovo",
            break_ties=False,
        )
        own = None if weights is None else np.asarray(weights)[train]
        machine.fit(*safe_split(machine, X, classes, train), sample_weight=own)
        decisions = machine.decision_function(safe_split(machine, X, None, test, train)[0])
        decisions = -decisions[None] if len(present) == 2 else decisions.T
        for pair, of_pair in zip(combinations(present, 2), decisions, strict=True):
            is_in_pair = np.isin(classes[test], pair)
            held_out[pair].append(np.stack([of_pair, classes[test] == pair[0]])[:, is_in_pair])
    sigmoids = [_sigmoid(*np.hstack(parts)) for parts in held_out.values()]
    slopes, offsets = np.array(sigmoids).T.copy()
    vars(model).update(probability=True, _effective_probability=True, _probA=slopes, _probB=offsets)


def _sigmoid(decisions: np.ndarray, is_first: np.ndarray) -> tuple[float, float]:
    """Fit A and B of 1 / (1 + exp(A * decision + B)), to Platt's smoothed targets."""
    n_first, n_second = is_first.sum(), len(is_first) - is_first.sum()
    if not (n_first and n_second):
        return -1.0, 0.0
    targets = np.where(is_first, (n_first + 1) / (n_first + 2), 1 / (n_second + 2))
    scale = decisions.std() or 1.0
    terms = np.stack([decisions / scale, np.ones(len(decisions))])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = weights @ terms  # the logarithm of those against the first class
        return (np.logaddexp(0, -odds) + targets * odds).sum(), terms @ (targets - expit(-odds))

    slope, offset = minimize(loss, np.zeros(2), jac=True, method="L-BFGS-B").x
    return slope / scale, offset
