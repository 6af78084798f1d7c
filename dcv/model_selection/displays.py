"""scikit-learn's plots of curves, with the curves worked out by dcv."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import sklearn.model_selection as sk

from dcv.core.sklearn_private import score_label
from dcv.model_selection.drop_in import documented_like
from dcv.model_selection.validation import learning_curve, validation_curve


def _arguments(display: type, *args: Any, **kwargs: Any) -> dict[str, Any]:
    bound = inspect.signature(display.from_estimator).bind(*args, **kwargs)  # type: ignore[attr-defined]
    bound.apply_defaults()
    given = bound.arguments
    given["params"] = given.pop("fit_params")
    given["score_name"] = score_label(given["score_name"], given["scoring"], given["negate_score"])
    return given


def _call(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    names = inspect.signature(function).parameters
    return function(**{name: value for name, value in given.items() if name in names})


def _plotted(display: Any, given: dict[str, Any]) -> Any:
    return _call(display.plot, {**given, "score_name": None})


def _signed_like(original: Any) -> Callable[[Any], Any]:
    def sign(method: Any) -> Any:
        method.__signature__ = inspect.signature(original.from_estimator.__func__)
        return documented_like(original.from_estimator)(method)

    return sign


@documented_like(sk.LearningCurveDisplay)
class LearningCurveDisplay(sk.LearningCurveDisplay):
    """This is dcv's drop-in, whose curve comes from `dcv.model_selection.learning_curve`."""

    @classmethod
    @_signed_like(sk.LearningCurveDisplay)
    def from_estimator(cls, *args: Any, **kwargs: Any) -> Self:
        """The fits run on dcv's engine, and give the same numbers."""
        given = _arguments(cls, *args, **kwargs)
        names = ("train_sizes", "train_scores", "test_scores")
        given.update(zip(names, _call(learning_curve, given), strict=True))
        return _plotted(_call(cls, given), given)


@documented_like(sk.ValidationCurveDisplay)
class ValidationCurveDisplay(sk.ValidationCurveDisplay):
    """This is dcv's drop-in, whose curve comes from `dcv.model_selection.validation_curve`."""

    @classmethod
    @_signed_like(sk.ValidationCurveDisplay)
    def from_estimator(cls, *args: Any, **kwargs: Any) -> Self:
        """The fits run on dcv's engine, and give the same numbers."""
        given = _arguments(cls, *args, **kwargs)
        given["train_scores"], given["test_scores"] = _call(validation_curve, given)
        given["param_range"] = np.asarray(given["param_range"])
        return _plotted(_call(cls, given), given)
