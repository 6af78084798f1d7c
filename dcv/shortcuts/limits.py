"""Lets a fit answer every candidate whose limits it did not touch.

A limit, such as on depth, leaves or iterations, changes nothing until it is reached. A fit that
stayed strictly under it took the steps, and drew the numbers, that it would take under another.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from dcv.shortcuts.protocol import (
    Answer,
    Fold,
    Params,
    Respond,
    Shortcut,
    both_kinds,
    names,
    reports_progress,
)

Limits = Mapping[str, float]  # infinite where there is none

_PURE = np.finfo(np.float64).eps  # no tree tries to split a node with at most this impurity


def is_same_fit(given: Limits, reached: Limits, wanted: Limits) -> bool:
    """Whether a fit under the `given` limits is also the fit under the `wanted` ones."""
    return all(
        given[name] == limit or reached[name] < min(given[name], limit)
        for name, limit in wanted.items()
    )


def note_unreached(fold: Fold, given: Limits, wanted: Limits) -> None:
    """Tell the user which limits a fit that is used again never reached."""
    fold.savings.update(f"{name} not reached" for name in wanted if given[name] != wanted[name])


def tree_limits(params: Params) -> dict[str, float]:
    """Give the limits of scikit-learn's trees, which grow in another order if leaves have one.

    A least size counts as its negative, so that every limit is an upper one.
    """
    split, leaves = params["min_samples_split"], params["max_leaf_nodes"]
    limits = {"max_depth": params["max_depth"] or math.inf}
    if isinstance(split, Integral):
        limits = {"min_samples_split": 1 - int(split), **limits}
    return limits if leaves is None else limits | {"max_leaf_nodes": leaves}


def tree_reach(tree: Any, max_depth: float, min_samples_leaf: int) -> Limits:
    """Measure a tree by the nodes that only a limit could keep it from trying to split."""
    sizes, depths = tree.n_node_samples, tree.compute_node_depths() - 1
    is_open = (tree.impurity > _PURE) & (sizes >= 2 * min_samples_leaf)
    sizes, depths = sizes[is_open], depths[is_open]
    return {
        "min_samples_split": -int(sizes[depths < max_depth].min(initial=2**62)),
        "max_depth": int(depths.max(initial=0)),
        "max_leaf_nodes": (tree.node_count + 1) // 2,
    }


def responses_of(model: Any, X: Any, methods: Sequence[str]) -> dict[str, np.ndarray]:
    """Give one model's responses, as those of an `Answer` for one member."""
    return {method: np.asarray(getattr(model, method)(X))[None] for method in methods}


class Iterations(Shortcut):
    """Shortcut that answers every `max_iter` above the iterations that a solver took.

    Members that would be cut short are left to fits of their own, which warn as they should.
    """

    name = "max_iter not reached"
    estimators = (
        *(
            f"sklearn.linear_model.{name}"
            for name in names(
                """ElasticNet GammaRegressor HuberRegressor Lasso LogisticRegression Perceptron
                PoissonRegressor SGDClassifier SGDRegressor TweedieRegressor"""
            )
        ),
        "sklearn.svm.LinearSVC",
        "sklearn.svm.LinearSVR",
        *both_kinds("sklearn.neural_network.MLP"),
    )
    varies = frozenset({"max_iter"})
    knows = names(
        """C activation alpha average batch_size beta_1 beta_2 class_weight copy_X dual
        early_stopping epsilon eta0 fit_intercept hidden_layer_sizes intercept_scaling l1_ratio
        learning_rate learning_rate_init link loss max_fun momentum multi_class n_iter_no_change
        n_jobs nesterovs_momentum penalty positive power power_t precompute random_state selection
        shuffle solver tol validation_fraction verbose warm_start"""
    )
    fit_params = frozenset({"sample_weight"})

    def objection(self, kind: type, params: Params) -> str | None:
        if params["max_iter"] is None or params.get("multi_class") == "crammer_singer":
            return "the solver has a limit of its own"
        return reports_progress(params)

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        limits = [{"max_iter": params["max_iter"]} for params in members]
        largest = max(range(len(members)), key=lambda member: limits[member]["max_iter"])
        model = fold.fit(largest)
        # Solvers differ by one in whether they count the pass that finds them converged.
        reached = {"max_iter": np.max(model.n_iter_) + 1}
        served = [m for m, own in enumerate(limits) if is_same_fit(limits[largest], reached, own)]

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            responses = responses_of(model, X, methods)
            for member in served:
                yield Answer([member], responses, getattr(model, "classes_", None))

        return respond


SHORTCUTS = [Iterations()]
