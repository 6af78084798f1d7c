"""Errors that come in runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dcv.findings.finding import Finding
from dcv.stats.autocorrelation import autocorrelation

_STRONG = 0.5
_MOST_LOSSES = 2**16


def row_losses(y: np.ndarray, responses: Mapping[str, Any], classes: Any) -> np.ndarray:
    """How wrong each row is, from whichever response there is. Any metric will rise with it."""
    y, method = y[:_MOST_LOSSES], "predict" if "predict" in responses else next(iter(responses))
    response = np.asarray(responses[method][:_MOST_LOSSES])
    if method == "predict":
        is_number = classes is None and y.dtype.kind in "iuf"
        response = response.reshape(y.shape)
        losses = np.abs(np.subtract(response, y, dtype=float)) if is_number else response != y
        return losses.reshape(len(y), -1).mean(axis=1)
    if response.ndim == 1:
        response = np.column_stack([-response, response])
    if method == "decision_function":
        return (np.asarray(classes)[response.argmax(axis=1)] != y) * 1.0
    return 1 - (response * (y[:, None] == np.asarray(classes))).sum(axis=1)


def autocorrelated_losses(losses: np.ndarray) -> Finding | None:
    memory = float(autocorrelation(losses))
    # Two rare errors that happen to be neighbours prove nothing.
    n_telling = int(np.count_nonzero(losses != np.median(losses)))
    if memory < max(_STRONG, 3 / np.sqrt(max(n_telling, 1))):
        return None
    text = f"Each row's loss resembles the one before it (autocorrelation {memory:.2f})."
    return Finding("autocorrelated_losses", text)
