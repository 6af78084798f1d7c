"""The score of the best constant prediction, without fitting anything."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import entr

from dcv.findings.sample import some_rows
from dcv.findings.target import Target

_MOST_ROWS = 2**16

_FIXED = {
    **dict.fromkeys(("r2_score", "explained_variance_score", "d2_absolute_error_score"), 0.0),
    **dict.fromkeys(("d2_brier_score", "d2_log_loss_score"), 0.0),
    **dict.fromkeys(("matthews_corrcoef", "cohen_kappa_score"), 0.0),
    "roc_auc_score": 0.5,
}
# From the shares of the classes, and that of the positive one.
_OF_CLASSES: dict[str, Callable[[np.ndarray, float], float]] = {
    "accuracy_score": lambda shares, _: shares.max(),
    "balanced_accuracy_score": lambda shares, _: 1 / len(shares),
    "log_loss": lambda shares, _: entr(shares).sum(),
    "brier_score_loss": lambda shares, _: (1 - shares @ shares) / (2 if len(shares) == 2 else 1),
    "average_precision_score": lambda _, positive: positive,
    "f1_score": lambda _, positive: 2 * positive / (1 + positive),
}
_HARMLESS = {"average": "binary", "pos_label": 1}


def dummy_score(
    function: str, keywords: Mapping[str, Any], target: Target | None, weights: np.ndarray | None
) -> float | None:
    """The value of the function of this name in `sklearn.metrics`; None if it is not known."""
    if function in _FIXED:
        return _FIXED[function]
    if target is None or not keywords.items() <= _HARMLESS.items():
        return None
    y = target.values
    if len(y) > _MOST_ROWS:
        rows = some_rows(len(y), _MOST_ROWS)
        y, weights = y[rows], None if weights is None else weights[rows]
    if target.classes is None:
        return _of_values(function, y.astype(float), weights)
    if function not in _OF_CLASSES:
        return None
    totals = np.bincount(y, weights, len(target.classes))
    shares, labels = totals / totals.sum(), target.classes.tolist()
    positive = shares[labels.index(1)] if len(labels) == 2 and 1 in labels else np.nan
    score = float(_OF_CLASSES[function](shares, positive))
    return None if np.isnan(score) else score


def _of_values(function: str, y: np.ndarray, weights: np.ndarray | None) -> float | None:
    if function == "mean_absolute_error":
        median = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
        return float(np.average(np.abs(y - median), weights=weights))
    power = {"mean_squared_error": 1, "root_mean_squared_error": 0.5}.get(function)
    variance = np.average(np.square(y - np.average(y, weights=weights)), weights=weights)
    return None if power is None else float(variance**power)
