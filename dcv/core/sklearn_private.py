"""Every private name of scikit-learn that dcv uses. Tests fail here first when one moves."""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.base import _fit_context as fit_context
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.metrics._scorer import _BaseScorer, _MultimetricScorer, _PassthroughScorer, _Scorer
from sklearn.model_selection._search_successive_halving import (
    BaseSuccessiveHalving,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
)
from sklearn.model_selection._split import _yields_constant_splits as yields_constant_splits
from sklearn.model_selection._validation import _check_groups_routing_disabled as check_groups
from sklearn.model_selection._validation import _enforce_prediction_order as align_to_classes
from sklearn.model_selection._validation import _score as checked_score
from sklearn.model_selection._validation import _shuffle as shuffle_within_groups
from sklearn.model_selection._validation import _translate_train_sizes as absolute_train_sizes
from sklearn.model_selection._validation import _warn_or_raise_about_fit_failures
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import validate_parameter_constraints, validate_params
from sklearn.utils._plotting import _validate_score_name as score_label
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import _safe_split as safe_split
from sklearn.utils.validation import _check_method_params as rows_of_params
from sklearn.utils.validation import _check_response_method as check_response_method
from sklearn.utils.validation import _check_sample_weight
from sklearn.utils.validation import _num_samples as num_samples


@dataclass(frozen=True)
class ScorerParts:
    """What `make_scorer` was given."""

    function: Callable[..., Any]
    sign: int
    keywords: Mapping[str, Any]
    methods: tuple[str, ...]  # the model's first of these gives the response
    pos_label: Any
    knows_classes: bool = False


class ScorerOfClasses(_Scorer):
    """Tells a metric of probabilities the model's classes, which the scored rows may not show."""

    def _score(self, method_caller: Any, estimator: Any, X: Any, y_true: Any, **kwargs: Any) -> Any:
        classes = getattr(estimator, "classes_", None)
        is_one_column = np.shape(y_true)[1:] in ((), (1,))
        if not is_one_column and isinstance(classes, np.ndarray):
            method_caller = _whole_response
        if not is_one_column and self._score_func in (log_loss, brier_score_loss):
            by_label = partial(_mean_over_labels, self._score_func)
            scorer = _Scorer(by_label, self._sign, self._kwargs, self._response_method)
            return scorer._score(method_caller, estimator, X, y_true, **kwargs)
        if is_one_column and isinstance(classes, np.ndarray) and len(classes) > 1:
            kwargs["labels"] = classes
            if len(classes) == 2 and "pos_label" in inspect.signature(self._score_func).parameters:
                kwargs["pos_label"] = classes[1]
        return super()._score(method_caller, estimator, X, y_true, **kwargs)


def _whole_response(model: Any, method: str, X: Any, **_: Any) -> Any:
    """Give a column for each label. scikit-learn would take two labels for two classes."""
    return getattr(model, method)(X)


def _mean_over_labels(loss: Any, y_true: Any, y_proba: Any, sample_weight: Any = None) -> float:
    """Score each of several labels as two classes. scikit-learn would take them for one target."""
    y = y_true.toarray() if issparse(y_true) else np.asarray(y_true)
    weights = None if sample_weight is None else np.repeat(sample_weight, y.shape[1])
    return loss(y.ravel(), np.ravel(y_proba), sample_weight=weights, labels=[0, 1])


def knowing_classes(scorer: Any) -> ScorerOfClasses:
    return ScorerOfClasses(
        scorer._score_func, scorer._sign, scorer._kwargs, scorer._response_method
    )


def scorer_parts(scorer: Any) -> ScorerParts | None:
    """Take a `make_scorer` scorer apart; None for any other callable."""
    if type(scorer) not in (_Scorer, ScorerOfClasses):
        return None
    methods = scorer._response_method
    return ScorerParts(
        scorer._score_func,
        scorer._sign,
        scorer._kwargs,
        (methods,) if isinstance(methods, str) else tuple(methods),
        scorer._get_pos_label(),
        type(scorer) is ScorerOfClasses,
    )


def calls_own_score(scorer: Any) -> bool:
    """Whether this is the scorer of `scoring=None`."""
    return type(scorer) is _PassthroughScorer


def named_scorers(scorer: Any) -> dict[str, Any] | None:
    """Give the members of a multi-metric scorer; None for a single one."""
    return scorer._scorers if isinstance(scorer, _MultimetricScorer) else None


def noting_errors(scorer: Any, errors: list[Exception]) -> Any:
    """Wrap a scorer so that what it raises is listed, even where scikit-learn then catches it."""
    members = named_scorers(scorer)
    if members is None and not isinstance(scorer, _BaseScorer):
        return _NotingErrors(scorer, errors)
    noting = copy.copy(scorer)
    if members is None:
        noting._score = _NotingErrors(scorer._score, errors)
    else:
        noting._scorers = {name: noting_errors(each, errors) for name, each in members.items()}
    return noting


@dataclass(repr=False)
class _NotingErrors:
    __wrapped__: Any
    errors: list[Exception]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.__wrapped__(*args, **kwargs)
        except Exception as error:
            self.errors.append(error)
            raise

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def takes_sample_weight(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in inspect.signature(scorer).parameters


def report_fit_failures(tracebacks: list[str | None], error_score: Any) -> None:
    """Warn once about the fits that failed, or raise if all did."""
    _warn_or_raise_about_fit_failures([{"fit_error": text} for text in tracebacks], error_score)


def validated_like(original: Callable[..., Any]) -> Callable[[Any], Any]:
    """Make a decorator that checks arguments as scikit-learn's function `original` does."""
    constraints = original._skl_parameter_constraints  # type: ignore[attr-defined]
    return validate_params(constraints, prefer_skip_nested_validation=False)


def are_valid_params(estimator_class: type, params: Mapping[str, Any]) -> bool:
    """Whether `params` meet the constraints that the class declares, if it declares any."""
    constraints = getattr(estimator_class, "_parameter_constraints", {})
    try:
        validate_parameter_constraints(constraints, params, caller_name=estimator_class.__name__)
    except ValueError:
        return False
    return True


def callbacks_of(estimator: Any) -> list[Any]:
    return getattr(estimator, "_skl_callbacks", [])


def callback_sockets(callback: Any) -> list[str] | None:
    """List the files by which copies of a callback report to the original, if they can."""
    if hasattr(callback, "_listener_handle"):
        return [callback._listener_handle.address]
    handles = getattr(callback, "_listener_handles", None)
    return None if handles is None else [handle.address for handle in handles.values()]


def cloned_settings(estimator: Any) -> dict[str, Any]:
    """Give what `clone` carries over besides the parameters."""
    names = ("_sklearn_output_config", "_metadata_request", "_skl_callbacks")
    return {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}


@contextmanager
def counting_with(vectorizer: Any, count: Callable[[Any, bool], Any]) -> Iterator[None]:
    """Have a text vectorizer get its vocabulary and raw counts from `count(texts, is_fitted)`."""
    vectorizer._count_vocab = lambda texts, fixed_vocab: count(texts, fixed_vocab)
    try:
        yield
    finally:
        del vectorizer._count_vocab


def search_method(neighbours: Any) -> str:
    """Name how a fitted model finds neighbours: "brute", "kd_tree" or "ball_tree"."""
    return neighbours._fit_method


def kernel_gamma(machine: Any) -> float:
    """Give the number that a fitted support vector machine made of its `gamma`."""
    return float(machine._gamma)


def set_kernel_gamma(machine: Any, gamma: float) -> None:
    machine._gamma = gamma


def fit_by_epochs(
    network: Any, sizes: Collection[int], *rows: Any, **fit_params: Any
) -> tuple[dict[int, dict[str, Any]], float, float]:
    """Fit a network without its warning about `max_iter`, and give the weights it would end with.

    Those are after so many epochs, after its last, and after the first at which it stalled. Also
    gives that epoch, and the one at which it stopped by itself; infinity for one that never came.
    """
    weights, stalls, end_epoch = {}, [], network._update_no_improvement_count

    def keep() -> None:
        stops = network.early_stopping
        best = (network._best_coefs, network._best_intercepts) if stops else None
        coefs, intercepts = copy.deepcopy(best or (network.coefs_, network.intercepts_))
        weights[network.n_iter_] = {"coefs_": coefs, "intercepts_": intercepts}

    def end_and_keep(*arguments: Any) -> None:
        end_epoch(*arguments)
        network.max_iter = 0  # the loop has read it; only the warning reads it again
        if network._no_improvement_count > network.n_iter_no_change:
            stalls.append(network.n_iter_)
        if network.n_iter_ in (*sizes, *stalls[:1]):
            keep()

    network._update_no_improvement_count = end_and_keep
    try:
        network.fit(*rows, **fit_params)
    finally:
        del network._update_no_improvement_count
    keep()
    has_stopped = network._no_improvement_count > network.n_iter_no_change
    return weights, stalls[0] if stalls else math.inf, network.n_iter_ if has_stopped else math.inf


@contextmanager
def binning_with(booster: Any, remember: Callable[[Any, Callable[[], Any]], Any]) -> Iterator[None]:
    """Have histogram boosting bin its training rows by `remember(all that it reads, do it)`."""
    bin_rows = booster._bin_data

    def bin_once(*arguments: Any, is_training_data: bool) -> Any:
        def do_it() -> Any:
            return bin_rows(*arguments, is_training_data=is_training_data), booster._bin_mapper

        if not is_training_data:
            return do_it()[0]
        binned, booster._bin_mapper = remember((arguments, booster._bin_mapper), do_it)
        return binned

    booster._bin_data = bin_once
    try:
        yield
    finally:
        del booster._bin_data


def _with_globals(function: Any, **replacements: Any) -> Any:
    """Copy a function so that it finds these in place of its module's names."""
    function = inspect.unwrap(function)
    names = function.__globals__ | replacements
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


@contextmanager
def without_repeated_checks(booster: Any) -> Iterator[None]:
    """Have gradient boosting or AdaBoost run its own rounds, without checking again in each."""
    rng = np.random.RandomState(0)

    def make_learner(random_state: np.random.RandomState) -> Any:
        if not booster.estimators_:  # the first checks the rows, for all
            return type(booster)._make_estimator(booster, random_state=random_state)
        rng.seed(random_state.randint(np.iinfo(np.int32).max))
        learner = object.__new__(_unchecked_tree(booster.estimator_.__class__))
        vars(learner).update(vars(booster.estimators_[0]), random_state=rng)
        booster.estimators_.append(learner)
        return learner

    name, method = "_make_estimator", make_learner
    if hasattr(booster, "_fit_stage"):
        name, method = "_fit_stage", MethodType(_unchecked_round(), booster)
    setattr(booster, name, method)
    try:
        yield
    finally:
        delattr(booster, name)


@functools.cache
def _unchecked_tree(kind: Any) -> Any:
    from sklearn.tree import BaseDecisionTree

    def some_weight(weights: np.ndarray, *rest: Any, **keywords: Any) -> np.ndarray:
        if not (weights.any() and np.isfinite(weights).all()):
            raise ValueError("The round's weights are all zero, or not finite.")
        return weights

    classifies = issubclass(kind, ClassifierMixin)
    names: dict[str, Any] = {"is_classifier": lambda _: classifies, "check_is_fitted": id}
    names |= {"_check_sample_weight": some_weight, "check_classification_targets": id}
    fit, predict = (_with_globals(f, **names) for f in (BaseDecisionTree._fit, kind.predict))

    class UncheckedTree(kind):
        def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Any:
            return fit(
                self, np.asarray(X, np.float32) if check_input else X, y, sample_weight, False
            )

        def predict(self, X: Any) -> Any:
            return super().predict(X) if issparse(X) else predict(self, np.float32(X), False)

        def _prune_tree(self) -> None:
            if self.ccp_alpha:
                super()._prune_tree()

    return UncheckedTree


@functools.cache
def _unchecked_round() -> Any:
    from sklearn.ensemble import _gb

    def average(values: np.ndarray, weights: np.ndarray) -> Any:
        total = np.add.reduce(weights)
        return np.add.reduce(values * weights) / total if total else np.average(values, 0, weights)

    numpy = SimpleNamespace(**vars(np) | {"average": average})
    return _with_globals(
        _gb.BaseGradientBoosting._fit_stage,
        DecisionTreeRegressor=_unchecked_tree(_gb.DecisionTreeRegressor),
        _update_terminal_regions=_with_globals(_gb._update_terminal_regions, np=numpy),
    )


def fit_by_liblinear(
    model: Any, *rows: Any, **fit_params: Any
) -> Callable[[float, int], tuple[np.ndarray, int]]:
    """Fit a model without its warning about `max_iter`, and give a function that solves it anew.

    That takes `C` and `max_iter`, and gives liblinear's coefficients and its number of iterations.
    """
    from sklearn.svm._base import _fit_liblinear, liblinear

    given: list[Any] = []

    @functools.cache
    def solve(C: float, max_iter: int) -> tuple[np.ndarray, int]:
        coef, n_iter = liblinear.train_wrap(*given[:6], C, given[7], max_iter, *given[9:])
        return coef, max(n_iter)

    def train(*arguments: Any) -> tuple[np.ndarray, np.ndarray]:
        if (arguments[6], arguments[8]) != (model.C, model.max_iter):
            raise TypeError("This release of scikit-learn calls liblinear in another way.")
        given[:] = arguments
        return solve(model.C, model.max_iter)[0], np.array([-1])

    watched = SimpleNamespace(**vars(liblinear) | {"train_wrap": train})
    fit = _with_globals(
        type(model).fit, _fit_liblinear=_with_globals(_fit_liblinear, liblinear=watched)
    )
    fit(model, *rows, **fit_params)
    return solve


def histogram_trees(booster: Any) -> Iterator[Any]:
    """Yield the trees of fitted histogram boosting."""
    return (tree for trees in booster._predictors for tree in trees)


class TreeSettings(NamedTuple):
    """The parameters that shape a tree, as counts."""

    max_features: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    max_depth: int
    max_leaf_nodes: int | None


class TreeBuilder:
    """Calls scikit-learn's compiled tree builder, as a fitted model did for its `first` tree."""

    def __init__(
        self, model: Any, first: Any, X: Any, y: Any, labels: Any, sample_weight: Any = None
    ) -> None:
        from sklearn.ensemble._forest import _parallel_build_trees
        from sklearn.tree import _classes

        self._library, self._weigh = _classes, _parallel_build_trees
        self._model, self._first = model, first
        self._X, self._y = X, np.ascontiguousarray(y, dtype=np.float64)
        self._n_classes = np.atleast_1d(first.tree_.n_classes).copy()
        self._missing = first._compute_missing_values_in_feature_mask(X)
        self._monotonic = None
        if model.monotonic_cst is not None:
            sign = -1 if hasattr(model, "classes_") else 1
            self._monotonic = (sign * np.asarray(model.monotonic_cst)).astype(np.int8)
        self._weights = self._all_weights(labels, sample_weight)
        self.has_positive_weights = self._weights is None or bool((self._weights > 0).all())

    def _all_weights(self, labels: Any, given: Any) -> Any:
        model, of_classes = self._model, getattr(self._model, "class_weight", None)
        if hasattr(model, "_sample_weight"):  # a forest keeps them from 1.9 on
            return model._sample_weight
        given = None if given is None else _check_sample_weight(given, self._X)
        if of_classes == "balanced_subsample":
            of_classes = None if model.bootstrap else "balanced"
        if of_classes is None:
            return given
        return compute_sample_weight(of_classes, labels) * (1 if given is None else given)

    def weights_of_tree(self, seed: int, rng: np.random.RandomState) -> Any:
        """Let the forest's own code draw a tree's rows, and give the weights that it passes on."""
        if not getattr(self._model, "bootstrap", False):
            return self._weights
        rng.seed(seed)
        passed: dict[str, Any] = {}
        self._weigh(
            SimpleNamespace(random_state=rng, _fit=lambda X, y, **rest: passed.update(rest)),
            *(True, self._X, self._y, self._weights, 0, 1),
            class_weight=self._model.class_weight,
            n_samples_bootstrap=self._model._n_samples_bootstrap,
        )
        if not passed["sample_weight"].any():
            raise ValueError("No row that the tree drew has any weight.")
        return passed["sample_weight"]

    def build(self, settings: TreeSettings, seed: int, weights: Any) -> Any:
        """Build a tree whose splitter starts from `seed`."""
        library, first, (n_rows, n_outputs) = self._library, self._first, self._y.shape
        least_weight = settings.min_weight_fraction_leaf
        if least_weight:
            least_weight *= n_rows if weights is None else weights.sum()
        if hasattr(first, "classes_"):
            criterion = library.CRITERIA_CLF[first.criterion](n_outputs, self._n_classes)
        else:
            criterion = library.CRITERIA_REG[first.criterion](n_outputs, n_rows)
        splitters = library.SPARSE_SPLITTERS if issparse(self._X) else library.DENSE_SPLITTERS
        splitter = splitters[first.splitter](
            criterion,
            settings.max_features,
            settings.min_samples_leaf,
            least_weight,
            SimpleNamespace(randint=lambda *bounds: seed),
            self._monotonic,
        )
        sizes = (settings.min_samples_split, settings.min_samples_leaf, least_weight)
        kind, limits = library.DepthFirstTreeBuilder, [settings.max_depth]
        if settings.max_leaf_nodes is not None:
            kind, limits = library.BestFirstTreeBuilder, [*limits, settings.max_leaf_nodes]
        tree = library.Tree(self._X.shape[1], self._n_classes, n_outputs)
        builder = kind(splitter, *sizes, *limits, settings.min_impurity_decrease)
        builder.build(tree, self._X, self._y, weights, self._missing)
        return tree


def pruned_tree(tree: Any, ccp_alpha: float) -> Any:
    """Give a copy of a grown tree, pruned by minimal cost-complexity."""
    from sklearn.tree._tree import _build_pruned_tree_ccp

    pruned = type(tree)(tree.n_features, tree.n_classes, tree.n_outputs)
    _build_pruned_tree_ccp(pruned, tree, ccp_alpha)
    return pruned
