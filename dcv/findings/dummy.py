"""The score of the best constant prediction, without fitting anything."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import entr

from dcv.findings.sample import some_rows
from dcv.findings.target import Target, class_shares

_MOST_ROWS = 2**16

_FIXED = {
    **dict.fromkeys(("r2_score", "explained_variance_score", "d2_absolute_error_score"), 0.0),
    **dict.fromkeys(("d2_brier_score", "d2_log_loss_score"), 0.0),
    **dict.fromkeys(("matthews_corrcoef", "cohen_kappa_score"), 0.0),
    "roc_auc_score": 0.5,
}
_OF_SHARES: dict[str, Callable[[np.ndarray], float]] = {
    "accuracy_score": lambda shares: shares.max(),
    "balanced_accuracy_score": lambda shares: 1 / len(shares),
    "log_loss": lambda shares: entr(shares).sum(),
    "brier_score_loss": lambda shares: (1 - shares @ shares) / (2 if len(shares) == 2 else 1),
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
    if target.classes is None:
        return _of_values(function, target.values, weights)
    shares, positive = class_shares(target, weights)
    if function in _OF_SHARES:
        return float(_OF_SHARES[function](shares))
    if positive is None:
        return None
    return {"average_precision_score": positive, "f1_score": 2 * positive / (1 + positive)}.get(
        function
    )


def _of_values(function: str, y: np.ndarray, weights: np.ndarray | None) -> float | None:
    rows = some_rows(len(y), _MOST_ROWS) if len(y) > _MOST_ROWS else slice(None)
    y, weights = y[rows].astype(float), None if weights is None else weights[rows]
    if function == "mean_absolute_error":
        median = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
        return float(np.average(np.abs(y - median), weights=weights))
    power = {"mean_squared_error": 1, "root_mean_squared_error": 0.5}.get(function)
    variance = np.average(np.square(y - np.average(y, weights=weights)), weights=weights)
    return None if power is None else float(variance**power)
