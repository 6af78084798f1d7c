"""Shortcuts that answer every size of a boosted or bagged ensemble from one fit of the largest.

With the same seed, a smaller ensemble is the beginning of a larger one.
"""

import copy
import functools
import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import accumulate, repeat
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.extmath import softmax
from sklearn.utils.validation import validate_data

from dcv.core.anatomy import fingerprint, is_estimator
from dcv.core.sklearn_private import binning_with, histogram_trees, without_repeated_checks
from dcv.shortcuts.limits import Limits, is_same_fit, note_unreached, tree_limits, tree_reach
from dcv.shortcuts.memo import Made, apart_from_warnings, remembered
from dcv.shortcuts.protocol import (
    Answer,
    Decline,
    Fold,
    Params,
    Respond,
    Shortcut,
    both_kinds,
    names,
    reports_progress,
)

Stages = Iterator[Mapping[str, np.ndarray]]  # for each size, the responses by method

_SPARSE = ["csr", "csc"]
BINNED_ONCE = "rows binned once"


class SizesShortcut(Shortcut):
    """Base of shortcuts that fit the largest member, and read the others off its stages."""

    size: ClassVar[str] = "n_estimators"
    varies = sizes = frozenset({size})
    fit_params = frozenset({"sample_weight"})

    def size_of(self, params: Params) -> Any:
        return params[self.size]

    def objection(self, kind: type, params: Params) -> str | None:
        size = self.size_of(params)
        if not isinstance(size, Integral) or int(size) < 1:
            return f"{self.size} is not a positive integer"
        return reports_progress(params)

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        return self.fit_some(dict(enumerate(members)), fold)

    def fit_some(self, members: Mapping[int, Params], fold: Fold) -> Respond:
        """Answer these members, by their numbers, from one model."""
        of_size: dict[int, list[int]] = defaultdict(list)
        for member, params in members.items():
            of_size[int(self.size_of(params))].append(member)
        sizes = sorted(of_size)
        largest = of_size[sizes[-1]][0]
        model = self._earlier_or_new_fit(fold, largest, members[largest])

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            for size, responses in zip(sizes, self.stages(model, X, methods, sizes), strict=True):
                blocks = {method: responses[method][None] for method in methods}
                for member in of_size[size]:
                    yield Answer([member], blocks, getattr(model, "classes_", None))

        return respond

    def _earlier_or_new_fit(self, fold: Fold, member: int, params: Params) -> Any:
        """Take an earlier family's model if it is long enough and its limits made no difference."""
        wanted, size = self.limits(params), self.size_of(params)
        if not wanted:
            return self.fit_largest(fold, member, params)
        others = {name: value for name, value in self.fixed(params).items() if name not in wanted}
        earlier: dict[Any, Any] = remembered(fold, SizesShortcut, others, dict)
        for given, n_rounds, made in earlier.values():
            trees = self.reach(made.result)
            if n_rounds >= size and all(is_same_fit(given, each, wanted) for each in trees):
                note_unreached(fold, given, wanted)
                return made.again(fold)
        # The first limit ascends, so only the latest model for each value of the rest serves again.
        rest = (*wanted.values(),)[1:]
        earlier.pop(rest, None)
        made = Made.by(lambda: self.fit_largest(fold, member, params), fold)
        earlier[rest] = wanted, size, made
        return made.result

    def fit_largest(self, fold: Fold, member: int, params: Params) -> Any:
        # Each tree would check again the parameters that the planner has checked.
        if any(map(is_estimator, params.values())):
            return fold.fit(member)
        with config_context(skip_parameter_validation=True):
            return fold.fit(member)

    def reach(self, model: Any) -> Iterator[Limits]:
        """Yield how far each tree went toward the `limits`, if the shortcut names any."""
        raise NotImplementedError

    @abstractmethod
    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> Stages:
        """Yield the responses at each of the ascending `sizes`. Never write to `X`."""


def _at_sizes(stages: Iterable[Any], sizes: Sequence[int]) -> Iterator[Any]:
    """Yield the stages at these ascending sizes. An ensemble that ended early repeats its last."""
    wanted, n_given = set(sizes), 0
    for size, stage in enumerate(stages, 1):
        if size in wanted:
            n_given += 1
            yield stage
    yield from repeat(stage, len(sizes) - n_given)


def with_likeliest(probabilities: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Return the responses of `predict_proba`, and of `predict` as the likeliest class."""
    return {"predict_proba": probabilities, "predict": classes[probabilities.argmax(axis=-1)]}


def _fit_without_repeated_checks(fold: Fold, member: int, errors: str) -> Any:
    """Fit boosted trees without each tree's checks, if that keeps two rounds' `errors`."""

    def fitted(model: Any, is_checked: bool) -> Any:
        X = fold.X.copy() if issparse(fold.X) else fold.X  # it may sort the indices
        checks = nullcontext() if is_checked else without_repeated_checks(model)
        # The planner has checked the parameters, but not those of an estimator among them.
        is_valid = getattr(model, "estimator", None) is None
        with config_context(skip_parameter_validation=is_valid or None), checks:
            return model.fit(X, fold.y, **fold.fit_params)

    model = fold.build(member)
    if (key := (without_repeated_checks, fold.kind)) not in fold.lasting:
        short = functools.partial(clone, clone(model).set_params(n_estimators=2))
        with apart_from_warnings(fold):
            both = [getattr(fitted(short(), is_checked), errors) for is_checked in (True, False)]
        fold.lasting[key] = np.array_equal(*both)
    return fitted(model, is_checked=not fold.lasting[key])


_BOOSTING_PARAMETERS = names(
    """learning_rate loss max_depth max_features max_leaf_nodes min_samples_leaf n_iter_no_change
    random_state tol validation_fraction verbose warm_start"""
)


def _probabilities_of(log_odds: np.ndarray) -> np.ndarray:
    """Turn log odds into probabilities: one column for two classes, else one for each."""
    if log_odds.ndim > 1:
        return softmax(log_odds)
    positive = expit(log_odds)
    return np.column_stack([1 - positive, positive])


class GradientBoostingRounds(SizesShortcut):
    """Shortcut for every number of rounds of gradient boosting.

    Early stopping looks only backwards and splits off the same rows, so it keeps the prefix too.
    """

    name = "gradient boosting rounds"
    estimators = both_kinds("sklearn.ensemble.GradientBoosting")
    knows = _BOOSTING_PARAMETERS | names(
        """alpha ccp_alpha criterion init min_impurity_decrease min_samples_split
        min_weight_fraction_leaf subsample"""
    )
    # Compares a binary decision with zero. Histogram boosting breaks the tie the other way.
    is_positive: ClassVar[np.ufunc] = np.greater_equal
    uses_memo = True

    def limits(self, params: Params) -> dict[str, float]:
        return {} if params["ccp_alpha"] else tree_limits(params)  # pruning hides the reach

    def reach(self, model: Any) -> Iterator[Limits]:
        leaf = model.min_samples_leaf if isinstance(model.min_samples_leaf, Integral) else 1
        depth = model.max_depth or math.inf
        return (tree_reach(tree.tree_, depth, int(leaf)) for tree in model.estimators_.flat)

    def fit_largest(self, fold: Fold, member: int, params: Params) -> Any:
        if params["init"] is not None:
            return fold.fit(member)
        return _fit_without_repeated_checks(fold, member, "train_score_")

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> Stages:
        if getattr(model, "init", None) is not None:
            X = copy.deepcopy(X)  # the user's initial model may write to it
        if not is_classifier(model):
            yield from ({"predict": stage} for stage in _at_sizes(model.staged_predict(X), sizes))
            return
        for stage in _at_sizes(model.staged_decision_function(X), sizes):
            decision = stage.ravel() if stage.size == len(stage) else stage
            chosen = self.is_positive(decision, 0) if decision.ndim == 1 else decision.argmax(1)
            responses = {"decision_function": decision, "predict": model.classes_.take(chosen)}
            if "predict_proba" in methods:
                log_odds = 2 * decision if model.loss == "exponential" else decision
                responses["predict_proba"] = _probabilities_of(log_odds)
            yield responses


class HistogramBoostingRounds(GradientBoostingRounds):
    """Shortcut for every `max_iter` of histogram gradient boosting."""

    name = "histogram boosting rounds"
    estimators = both_kinds("sklearn.ensemble.HistGradientBoosting")
    size = "max_iter"
    varies = sizes = frozenset({size})
    knows = _BOOSTING_PARAMETERS | names(
        """categorical_features class_weight early_stopping interaction_cst l2_regularization
        max_bins monotonic_cst quantile scoring"""
    )
    is_positive = np.greater

    def objection(self, kind: type, params: Params) -> str | None:
        if not isinstance(params["loss"], str):
            return "the loss is not one of the named ones"
        if callable(params["scoring"]):
            return "the early stopping scorer may look at max_iter"
        return super().objection(kind, params)

    def limits(self, params: Params) -> dict[str, float]:
        return {name: params[name] or math.inf for name in ("max_depth", "max_leaf_nodes")}

    def reach(self, model: Any) -> Iterator[Limits]:
        for tree in histogram_trees(model):
            yield {"max_depth": tree.get_max_depth(), "max_leaf_nodes": tree.get_n_leaf_nodes()}

    def fit_largest(self, fold: Fold, member: int, params: Params) -> Any:
        def remember(inputs: Any, bin_rows: Any) -> Any:
            return remembered(fold, BINNED_ONCE, fingerprint(inputs), bin_rows, BINNED_ONCE)

        model = fold.build(member)
        with binning_with(model, remember):
            return model.fit(fold.X, fold.y, **fold.fit_params)


class AdaBoostRounds(SizesShortcut):
    """Shortcut for every number of rounds of AdaBoost.

    scikit-learn's staged methods are not used. They add the weights in another order than `predict`
    does, which can move a tie, and the regressor's predict every round anew at each stage.
    """

    name = "AdaBoost rounds"
    estimators = both_kinds("sklearn.ensemble.AdaBoost")
    knows = names("estimator learning_rate loss random_state")

    def fit_largest(self, fold: Fold, member: int, params: Params) -> Any:
        learner = params["estimator"]
        is_tree = type(learner) in (DecisionTreeClassifier, DecisionTreeRegressor)
        # Poisson trees check each round's targets, and the others only what all rounds share.
        is_tree = is_tree and learner.criterion != "poisson"
        if issparse(fold.X) or not (learner is None or is_tree):
            return super().fit_largest(fold, member, params)
        return _fit_without_repeated_checks(fold, member, "estimator_errors_")

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> Stages:
        # A copy, since the weak learners may write to it.
        X = validate_data(
            model, X, reset=False, accept_sparse=_SPARSE, allow_nd=True, dtype=None, copy=True
        )
        return (_adaboost_votes if is_classifier(model) else _adaboost_medians)(model, X, sizes)


def _adaboost_votes(model: Any, X: Any, sizes: Sequence[int]) -> Stages:
    """Yield a classifier's responses at each size, from its learners' weighted votes."""
    classes, weights = model.classes_, model.estimator_weights_
    n_others = len(classes) - 1
    if not n_others:
        raise Decline("there is only one class")
    votes = (
        np.where(learner.predict(X)[:, None] == classes, weight, -1 / n_others * weight)
        for learner, weight in zip(model.estimators_, weights, strict=False)
    )
    for size, total in zip(sizes, _at_sizes(accumulate(votes), sizes), strict=True):
        decision = total / weights[:size].sum()
        log_odds = decision / n_others
        if n_others == 1:
            decision = decision[:, 1] - decision[:, 0]
            log_odds = np.column_stack([-decision, decision]) / 2
        yield {
            "decision_function": decision,
            "predict": classes.take(decision > 0 if n_others == 1 else decision.argmax(axis=1)),
            "predict_proba": softmax(log_odds),
        }


def _adaboost_medians(model: Any, X: Any, sizes: Sequence[int]) -> Stages:
    """Yield a regressor's predictions at each size: its learners' weighted median."""
    predictions = np.array([learner.predict(X) for learner in model.estimators_]).T
    rows = np.arange(len(predictions))
    for size in sizes:
        order = predictions[:, :size].argsort(axis=1)
        below = model.estimator_weights_[order].cumsum(axis=1)
        middle = (below >= 0.5 * below[:, -1:]).argmax(axis=1)
        yield {"predict": predictions[rows, order[rows, middle]]}


class BaggingSizes(SizesShortcut):
    """Shortcut for every size of a bagging ensemble, whose models draw their seeds in turn."""

    name = "bagging sizes"
    averages = True
    estimators = both_kinds("sklearn.ensemble.Bagging")
    knows = names(
        """bootstrap bootstrap_features estimator max_features max_samples n_jobs oob_score
        random_state verbose warm_start"""
    )

    def objection(self, kind: type, params: Params) -> str | None:
        if params["oob_score"]:
            return "each size has its own out-of-bag score, which may warn"
        if effective_n_jobs(params["n_jobs"]) > 1:
            return "with several jobs the order of the sum, and so ties, depend on the size"
        return super().objection(kind, params)

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> Stages:
        X = validate_data(
            model, X, reset=False, accept_sparse=_SPARSE, dtype=None, ensure_all_finite=False
        )
        if is_classifier(model):
            methods = list({"predict_proba" if m == "predict" else m for m in methods})
        totals = [
            _at_sizes(accumulate(_bagged_responses(model, X, method)), sizes) for method in methods
        ]
        for size, *sums in zip(sizes, *totals, strict=True):
            means = {method: total / size for method, total in zip(methods, sums, strict=True)}
            if "predict_proba" in means:
                means.update(with_likeliest(means["predict_proba"], model.classes_))
            yield means


def _bagged_responses(model: Any, X: Any, method: str) -> Iterator[np.ndarray]:
    """Yield each bagged model's response, with probabilities over all the classes."""
    for part, features in zip(model.estimators_, model.estimators_features_, strict=True):
        if method != "predict_proba":
            yield getattr(part, method)(X[:, features])
            continue
        shares = np.zeros((X.shape[0], model.n_classes_))
        if hasattr(part, method):
            shares[:, part.classes_] = part.predict_proba(X[:, features])
        else:
            shares[np.arange(len(shares)), part.predict(X[:, features])] = 1
        yield shares


SHORTCUTS = [
    GradientBoostingRounds(),
    HistogramBoostingRounds(),
    AdaBoostRounds(),
    BaggingSizes(),
]
