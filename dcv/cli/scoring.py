"""The metrics of a study, and what they and the models say about its task."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor

from dcv.cli.dataset import Dataset
from dcv.cli.models import imported
from dcv.cli.spec import Spec
from dcv.metrics import resolve_metrics

_REGRESSION_METRIC = re.compile(r"^(r2|r?ms?[al]?p?e)$|error|deviance|variance")
_FOR_MANY_CLASSES = {
    "roc_auc": "roc_auc_ovr",
    **{name: f"{name}_macro" for name in ("f1", "precision", "recall", "jaccard")},
}


def read_metrics(names: Iterable[str]) -> dict[str, Any]:
    scoring = {name: imported(name) if ":" in name else name.lower() for name in names}
    if scoring:
        resolve_metrics(scoring)
    return scoring


def implied_task(spec: Spec, own: Iterable[Any]) -> str | None:
    """The task that the models and metrics imply, for a target of whole numbers."""
    uses = {(model.use or name).lower() for name, model in spec.models.items()}
    metrics = [name.lower() for name in spec.metrics if ":" not in name]
    if "logistic" in uses or any(map(is_classifier, own)) or spec.data.positive is not None:
        return "classification"
    if any(map(is_regressor, own)) or (metrics and all(map(_REGRESSION_METRIC.search, metrics))):
        return "regression"
    return None


def checked_scoring(scoring: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    """Try each named metric on a dummy model, so that one that cannot work costs no fits."""
    y = dataset.targets
    X = np.zeros((len(y), 1))
    model = (DummyClassifier() if dataset.classifies else DummyRegressor()).fit(X, y)
    for name in (name for name in scoring.values() if isinstance(name, str)):
        if not dataset.classifies and not _REGRESSION_METRIC.search(name):
            raise ValueError(
                f"{name} scores classes, but this is regression. Try mae, or see --task."
            )
        if name in _FOR_MANY_CLASSES and y.nunique() > 2:
            raise ValueError(
                f"{name} needs two classes, not {y.nunique()}. Use {_FOR_MANY_CLASSES[name]}."
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                resolve_metrics(name)[0].scorer(model, X, y)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} does not suit this target: {error}") from None
    default = "accuracy" if dataset.classifies else "r2"
    return scoring or {default: default}
