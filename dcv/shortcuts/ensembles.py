"""Shortcuts that answer every size of a boosted or bagged ensemble from one fit of the largest.

With the same seed, a smaller ensemble is the beginning of a larger one.
"""

import copy
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, repeat
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.utils.extmath import softmax
from sklearn.utils.validation import validate_data

from dcv.shortcuts.protocol import Answer, Decline, Fold, Params, Respond, Shortcut

_Stages = Iterator[Mapping[str, np.ndarray]]  # for each size, the responses by method

_XGBOOST_DEFAULT_ROUNDS = 100
_SPARSE = ["csr", "csc"]


def both_kinds(*stems: str) -> tuple[str, ...]:
    """List the import paths of the classifier and the regressor for each stem."""
    return tuple(f"{stem}{kind}" for stem in stems for kind in ("Classifier", "Regressor"))


def names(text: str) -> frozenset[str]:
    """Split text into a set of parameter names."""
    return frozenset(text.split())


class _SizesShortcut(Shortcut):
    """Base of shortcuts that fit the largest member, and read the others off its stages."""

    size: ClassVar[str] = "n_estimators"
    varies = frozenset({size})
    fit_params = frozenset({"sample_weight"})

    def size_of(self, params: Params) -> Any:
        return params[self.size]

    def objection(self, kind: type, params: Params) -> str | None:
        size, verbose = self.size_of(params), params.get("verbose", 0)
        if not isinstance(size, Integral) or int(size) < 1:
            return f"{self.size} is not a positive integer"
        if not isinstance(verbose, Integral | np.bool_) or int(verbose) > 0:
            return "each fit reports its progress"
        return None

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        of_size: dict[int, list[int]] = defaultdict(list)
        for member, params in enumerate(members):
            of_size[int(self.size_of(params))].append(member)
        sizes = sorted(of_size)
        model = self.fit_largest(fold, of_size[sizes[-1]][0])

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            for size, responses in zip(sizes, self.stages(model, X, methods, sizes), strict=True):
                blocks = {method: responses[method][None] for method in methods}
                for member in of_size[size]:
                    yield Answer([member], blocks, getattr(model, "classes_", None))

        return respond

    def fit_largest(self, fold: Fold, member: int) -> Any:
        return fold.fit(member)

    @abstractmethod
    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> _Stages:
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


class GradientBoostingRounds(_SizesShortcut):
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

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> _Stages:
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
    varies = frozenset({size})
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


class AdaBoostRounds(_SizesShortcut):
    """Shortcut for every number of rounds of AdaBoost.

    scikit-learn's staged methods are not used. They add the weights in another order than `predict`
    does, which can move a tie, and the regressor's predict every round anew at each stage.
    """

    name = "AdaBoost rounds"
    estimators = both_kinds("sklearn.ensemble.AdaBoost")
    knows = names("estimator learning_rate loss random_state")

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> _Stages:
        # A copy, since the weak learners may write to it.
        X = validate_data(
            model, X, reset=False, accept_sparse=_SPARSE, allow_nd=True, dtype=None, copy=True
        )
        return (_adaboost_votes if is_classifier(model) else _adaboost_medians)(model, X, sizes)


def _adaboost_votes(model: Any, X: Any, sizes: Sequence[int]) -> _Stages:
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


def _adaboost_medians(model: Any, X: Any, sizes: Sequence[int]) -> _Stages:
    """Yield a regressor's predictions at each size: its learners' weighted median."""
    predictions = np.array([learner.predict(X) for learner in model.estimators_]).T
    rows = np.arange(len(predictions))
    for size in sizes:
        order = predictions[:, :size].argsort(axis=1)
        below = model.estimator_weights_[order].cumsum(axis=1)
        middle = (below >= 0.5 * below[:, -1:]).argmax(axis=1)
        yield {"predict": predictions[rows, order[rows, middle]]}


class BaggingSizes(_SizesShortcut):
    """Shortcut for every size of a bagging ensemble, whose models draw their seeds in turn."""

    name = "bagging sizes"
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

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> _Stages:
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


class XGBoostRounds(_SizesShortcut):
    """Shortcut for every number of rounds of XGBoost's trees."""

    name = "XGBoost rounds"
    estimators = both_kinds("xgboost.XGB")
    knows = names(
        """alpha base_score booster callbacks colsample_bylevel colsample_bynode colsample_bytree
        device early_stopping_rounds enable_categorical eta eval_metric feature_types
        feature_weights gamma grow_policy huber_slope importance_type interaction_constraints
        learning_rate max_bin max_cat_threshold max_cat_to_onehot max_delta_step max_depth
        max_leaves min_child_weight missing monotone_constraints multi_strategy n_jobs nthread
        num_class num_parallel_tree objective quantile_alpha random_state reg_alpha reg_lambda
        sampling_method scale_pos_weight seed subsample tree_method tweedie_variance_power
        use_label_encoder validate_parameters verbosity"""
    )

    def size_of(self, params: Params) -> Any:
        return _XGBOOST_DEFAULT_ROUNDS if params[self.size] is None else params[self.size]

    def objection(self, kind: type, params: Params) -> str | None:
        if params["booster"] not in (None, "gbtree"):
            return "later rounds of this booster change earlier ones"
        if params["early_stopping_rounds"] is not None or params["callbacks"]:
            return "early stopping or a callback may steer the run"
        if callable(params["objective"]):
            return "the objective is not one of the named ones"
        if params["device"] not in (None, "cpu"):
            return "it is proven on the CPU only"
        return super().objection(kind, params)

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> _Stages:
        # The margin is carried up to each size's last round. That round goes through the
        # model's own methods, which know how the objective turns a margin into a response.
        margin, done = None, 0
        for size in sizes:
            if size - 1 > done:
                rounds = (done, size - 1)
                margin = model.predict(
                    X, output_margin=True, base_margin=margin, iteration_range=rounds
                )
                done = size - 1
            yield {
                method: getattr(model, method)(X, base_margin=margin, iteration_range=(done, size))
                for method in methods
            }


_LIGHTGBM_REGRESSIONS = names(
    """regression regression_l1 regression_l2 l1 l2 mae mse rmse huber fair quantile mape poisson
    gamma tweedie"""
)
_LIGHTGBM_OBJECTIVES = {
    "LGBMClassifier": (None, "binary", "multiclass", "softmax"),
    "LGBMRegressor": (None, *_LIGHTGBM_REGRESSIONS),
}


class LightGBMRounds(_SizesShortcut):
    """Shortcut for every number of rounds of LightGBM."""

    name = "LightGBM rounds"
    estimators = both_kinds("lightgbm.LGBM")
    knows = names(
        """alpha bagging_fraction bagging_freq boosting_type class_weight colsample_bytree
        deterministic extra_trees feature_fraction force_col_wise force_row_wise importance_type
        is_unbalance lambda_l1 lambda_l2 learning_rate max_bin max_depth metric min_child_samples
        min_child_weight min_data_in_leaf min_split_gain n_jobs num_leaves num_threads objective
        random_state reg_alpha reg_lambda scale_pos_weight seed subsample subsample_for_bin
        subsample_freq tweedie_variance_power verbose verbosity"""
    )

    def objection(self, kind: type, params: Params) -> str | None:
        if params["boosting_type"] not in ("gbdt", "goss"):
            return "later rounds of this boosting type change the weight of earlier ones"
        if params["objective"] not in _LIGHTGBM_OBJECTIVES[kind.__name__]:
            return "it does not know the objective"
        return super().objection(kind, params)

    def fit_largest(self, fold: Fold, member: int) -> Any:
        # After each round, how many were kept. One that finds no split is dropped, yet the next,
        # with other rows or columns, may find one.
        n_kept: list[int] = []
        callbacks = [lambda progress: n_kept.append(progress.model.current_iteration())]
        model = fold.build(member).fit(fold.X, fold.y, callbacks=callbacks, **fold.fit_params)
        if is_classifier(model) and len(model.classes_) < 2:
            raise Decline("there is only one class")
        model.n_rounds_kept_ = n_kept
        return model

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> _Stages:
        # Adding on to the last size's sum would round otherwise, which can make or break a tie.
        for size in sizes:
            n_kept = model.n_rounds_kept_[size - 1]
            yield {m: getattr(model, m)(X, num_iteration=n_kept) for m in methods}


SHORTCUTS = [
    GradientBoostingRounds(),
    HistogramBoostingRounds(),
    AdaBoostRounds(),
    BaggingSizes(),
    XGBoostRounds(),
    LightGBMRounds(),
]
