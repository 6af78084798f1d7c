"""Every private name of scikit-learn that dcv uses. Tests fail here first when one moves."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import _fit_context as fit_context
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
from sklearn.utils.metaestimators import _safe_split as safe_split
from sklearn.utils.validation import _check_method_params as rows_of_params
from sklearn.utils.validation import _check_response_method as check_response_method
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
        if is_one_column and isinstance(classes, np.ndarray) and len(classes) > 1:
            kwargs["labels"] = classes
            if len(classes) == 2 and "pos_label" in inspect.signature(self._score_func).parameters:
                kwargs["pos_label"] = classes[1]
        return super()._score(method_caller, estimator, X, y_true, **kwargs)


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
