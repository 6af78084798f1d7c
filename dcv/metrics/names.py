"""From a user's `scoring` to named metrics."""

import copy
import difflib
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator

from dcv.core.anatomy import USUAL_SCORES, is_estimator, package_of, score_method_of
from dcv.core.sklearn_private import knowing_classes, scorer_parts
from dcv.metrics.calibration import calibration_intercept, calibration_slope
from dcv.metrics.concordance import c_index
from dcv.metrics.forecasts import mase
from dcv.metrics.negatives import npv, specificity
from dcv.metrics.queries import ndcg

_SHORT_NAMES = {
    "mae": "neg_mean_absolute_error",
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "msle": "neg_mean_squared_log_error",
    "mape": "neg_mean_absolute_percentage_error",
    "max_error": "neg_max_error",
    "log_loss": "neg_log_loss",
    "brier": "neg_brier_score",
}
# The metrics that scikit-learn lacks. Stored studies name them so.
_FURTHER: dict[str, Callable[..., float]] = {
    function.__name__: function
    for function in (
        specificity,
        npv,
        calibration_slope,
        calibration_intercept,
        c_index,
        ndcg,
        mase,
    )
}
IDEALS = {"calibration_slope": 1.0, "calibration_intercept": 0.0}  # the nearer, the better
_NEED_SEVERAL_ROWS = """auc f1 fbeta r2 d2_ precision recall jaccard balanced matthews explained
    kappa root_mean max_error median_absolute specificity npv calibration c_index
    likelihood_ratio"""
_UNBOUNDED = (-math.inf, math.inf)
_FUNCTIONS_BY_RANGE = {
    (0.0, 1.0): """accuracy_score average_precision_score balanced_accuracy_score f1_score
        fbeta_score jaccard_score precision_score recall_score roc_auc_score top_k_accuracy_score
        completeness_score fowlkes_mallows_score homogeneity_score normalized_mutual_info_score
        rand_score v_measure_score specificity npv c_index ndcg""",
    (0.0, 2.0): "brier_score_loss",
    (-1.0, 1.0): "adjusted_rand_score cohen_kappa_score matthews_corrcoef",
    (0.0, math.inf): """log_loss max_error mean_absolute_error mean_absolute_percentage_error
        mean_gamma_deviance mean_pinball_loss mean_poisson_deviance mean_squared_error
        mean_squared_log_error median_absolute_error mutual_info_score root_mean_squared_error
        root_mean_squared_log_error mase""",
    (-math.inf, 1.0): """d2_absolute_error_score d2_brier_score d2_log_loss_score
        explained_variance_score r2_score""",
}


def function_named(name: str) -> Callable[..., float] | None:
    """Find a metric function of scikit-learn or dcv by its name."""
    return getattr(metrics, name) if name in metrics.__all__ else _FURTHER.get(name)


def needs_several_rows(function: str) -> bool:
    """Whether the metric function of this name says nothing, or something else, on one row."""
    return any(word in function for word in _NEED_SEVERAL_ROWS.split())


_RANGES = {
    function_named(name): bounds
    for bounds, names in _FUNCTIONS_BY_RANGE.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Metric:
    """A scorer, and how its values are reported."""

    name: str
    scorer: Any  # scikit-learn's: greater is better
    lower_is_better: bool = False  # if so, the reported value is minus the scorer's
    bounds: tuple[float, float] = _UNBOUNDED  # of the reported value
    is_proportion: bool = False


def describe_scorer(name: str, scorer: Any) -> Metric:
    """Describe a metric that is reported just as `scorer` gives it."""
    parts = scorer_parts(scorer)
    if parts is None or not inspect.isfunction(parts.function):
        return Metric(name, scorer)
    if parts.keywords.get("adjusted") or not parts.keywords.get("normalize", True):
        return Metric(name, scorer)
    bounds = _RANGES.get(parts.function, _UNBOUNDED)
    if parts.sign < 0:
        return Metric(name, scorer, bounds=_negated(bounds))
    is_accuracy = parts.function is metrics.accuracy_score
    return Metric(name, scorer, bounds=bounds, is_proportion=is_accuracy)


def resolve_metrics(scoring: Any, estimator: Any = None) -> tuple[Metric, ...]:
    """Find the metrics of a name, a scorer, or a list or dict of them; for None, the default."""
    if scoring is None:
        return (default_metric([estimator]),)
    if isinstance(scoring, Mapping):
        if not all(isinstance(name, str) for name in scoring):
            raise TypeError(f"The keys of scoring must be strings; got {list(scoring)}.")
        found = [replace(_resolve(item), name=name) for name, item in scoring.items()]
    else:
        items = scoring if isinstance(scoring, list | tuple) else [scoring]
        found = [_resolve(item) for item in items]
    if not found:
        raise ValueError("scoring is empty. Name a metric, or pass None for the model's default.")
    for name, count in Counter(metric.name for metric in found).items():
        if count > 1:
            raise ValueError(
                f"scoring has {count} metrics named {name!r}. "
                "Remove the duplicates, or pass a dict that names each."
            )
    return tuple(found)


def default_metric(models: Sequence[Any], grids: Iterable[Mapping[str, Any]] = ()) -> Metric:
    """Find the metric of the models' own `score`, under any of the parameters in `grids`.

    It has a metric's name, intervals and shortcuts only where `score` is known to be that metric.
    Otherwise it is named "score", and calls that method.
    """
    for model in models:
        if model is None:
            raise ValueError("Pass scoring: there is no model to take a default metric from.")
        if not hasattr(model, "score"):
            raise TypeError(f"Pass scoring: {type(model).__name__} has no score method.")
    scorings = [_tuned_scoring(model, grids) for model in models]
    own = Metric("score", metrics.check_scoring(models[0]))
    found = [own if scoring is None else _resolve(scoring) for scoring in scorings]
    names = sorted({metric.name for metric in found})
    n_known = len({metric.name for metric in found if metric is not own})
    n_kinds = len({(is_classifier(model), is_regressor(model)) for model in models})
    if n_known > 1 or (n_kinds > 1 and len(names) > 1):
        raise ValueError(f"Pass scoring: the models' default metrics differ ({', '.join(names)}).")
    # Scorers of one name may still differ in their keywords.
    return found[0] if all(scoring == scorings[0] for scoring in scorings) else own


def _tuned_scoring(model: Any, grids: Any) -> Any:
    """Find what `score` computes; None if a grid may change the `scoring` or the last step."""
    scoring = _scoring_of(model)
    for grid in [grids] if isinstance(grids, Mapping) else grids:
        for key, values in grid.items():
            listed = values if isinstance(values, list | tuple | np.ndarray) else ()
            rivals = [v for v in listed if is_estimator(v) and hasattr(v, "predict")]
            rivals = [v for v in rivals if is_classifier(v) == is_classifier(model)]
            if key.rpartition("__")[2] == "scoring" or any(
                _scoring_of(v) != scoring for v in rivals
            ):
                return None
    return scoring


def _scoring_of(model: Any) -> Any:
    """Find the name or scorer that a model's `score` computes; None if it may do anything."""
    if isinstance(model, FrozenEstimator):
        return _scoring_of(model.estimator)
    score, predict = score_method_of(type(model)), getattr(type(model), "predict", None)
    if score in USUAL_SCORES:
        return USUAL_SCORES[score]
    if package_of(score) == "sksurv" and score.__qualname__.startswith("SurvivalAnalysisMixin"):
        return "c_index" if getattr(model, "_predict_risk_score", True) else None
    if not {package_of(score), package_of(predict)} <= {"sklearn", "imblearn"}:
        return None
    owner = score.__qualname__.partition(".")[0]
    if owner == "Pipeline":
        return _scoring_of(model.steps[-1][1])
    if owner in ("RFE", "RFECV", "SelfTrainingClassifier", "RANSACRegressor"):
        return "r2" if model.estimator is None else _scoring_of(model.estimator)
    if owner not in ("BaseSearchCV", "LogisticRegressionCV"):
        return {"DummyClassifier": "accuracy", "DummyRegressor": "r2"}.get(owner)
    scoring = model.scoring
    if owner == "LogisticRegressionCV" and scoring in (None, "warn"):
        return "accuracy"
    if scoring is None:
        grids = getattr(model, "param_grid", None) or getattr(model, "param_distributions", ())
        return _tuned_scoring(model.estimator, grids)
    if isinstance(scoring, Mapping | list | tuple | set):  # `refit` names the one that counts
        scoring = scoring.get(model.refit) if isinstance(scoring, Mapping) else model.refit
    return scoring if isinstance(scoring, str) or scorer_parts(scoring) else None


def _resolve(item: Any) -> Metric:
    if isinstance(item, str):
        metric = _named(item)
        # A scorer's metadata requests can be set, so no two studies share one.
        return replace(metric, scorer=copy.copy(metric.scorer))
    if not callable(item):
        raise TypeError(
            f"scoring takes a metric's name, a scorer, or a list or dict of them; got {item!r}."
        )
    parts = scorer_parts(item)
    if parts is not None:
        return describe_scorer(("neg_" if parts.sign < 0 else "") + _name_of(parts.function), item)
    name = _name_of(item)
    if _is_metric_function(item):
        raise ValueError(
            f"{name} looks like a metric function, but scoring needs a scorer, called as "
            f"scorer(model, X, y). Wrap it: sklearn.metrics.make_scorer({name})."
        )
    return Metric(name, item)


@cache
def _named(name: str) -> Metric:
    if name in _SHORT_NAMES:
        signed = _named(_SHORT_NAMES[name])
        if name in ("log_loss", "brier"):
            signed = replace(signed, scorer=knowing_classes(signed.scorer))
        return replace(signed, name=name, lower_is_better=True, bounds=_negated(signed.bounds))
    if name in _FURTHER:
        return _further(name)
    known = metrics.get_scorer_names()
    if name in known:
        return describe_scorer(name, metrics.get_scorer(name))
    nearest = difflib.get_close_matches(name.lower(), [*_SHORT_NAMES, *_FURTHER, *known])
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    raise ValueError(
        f"Unknown metric {name!r}.{hint} The names are {', '.join([*_SHORT_NAMES, *_FURTHER])} "
        "and those of sklearn.metrics.get_scorer_names()."
    )


def _further(name: str) -> Metric:
    function, is_loss = _FURTHER[name], name == "mase"
    method = "predict_proba" if name in IDEALS else "predict"
    scorer = metrics.make_scorer(function, response_method=method, greater_is_better=not is_loss)
    if "labels" in inspect.signature(function).parameters:
        scorer = knowing_classes(scorer)
    return Metric(name, scorer, is_loss, _RANGES.get(function, _UNBOUNDED))


def _negated(bounds: tuple[float, float]) -> tuple[float, float]:
    low, high = bounds
    return 0.0 - high, 0.0 - low  # unlike a minus sign, this never gives -0.0


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", type(function).__name__)
    return "score" if name == "<lambda>" else name


def _is_metric_function(function: Any) -> bool:
    try:
        first = next(iter(inspect.signature(function).parameters), None)
    except (TypeError, ValueError):
        return False
    return first in ("y", "y1", "y_true", "labels_true")
