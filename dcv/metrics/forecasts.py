"""The mean absolute scaled error: errors as multiples of those of repeating the last value.

Hyndman and Koehler (2006), "Another look at measures of forecast accuracy".
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dcv.metrics.block import NUMERIC_KINDS, Block, once_per_rows, require


def mase(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Average the absolute errors, each over its scale. `y_true` holds the values and scales."""
    y, predicted = np.asarray(y_true, float), np.asarray(y_pred, float).ravel()
    if y.shape != (len(predicted), 2):
        raise ValueError(
            "mase needs the training targets. Pass scoring='mase' to the study itself."
        )
    if not (y[:, 1] > 0).all():
        raise ValueError("mase has no scale: the training targets never change.")
    return float(np.average(np.abs(y[:, 0] - predicted) / y[:, 1], weights=sample_weight))


@once_per_rows
def scaled_errors(block: Block) -> np.ndarray:
    predicted, y = block.response("predict"), block.targets.values
    require(predicted.dtype.kind in NUMERIC_KINDS and y.shape[1:] == (2,))
    return np.abs(y[block.rows, 0] - predicted) / y[block.rows, 1]


def naive_errors(
    y: np.ndarray, time: np.ndarray | None, groups: np.ndarray | None, parts: Iterable[Any]
) -> np.ndarray:
    """Compute the mean absolute step from one value of a series to the next, in each part."""
    series = np.zeros(len(y), int) if groups is None else groups
    order = np.lexsort([series] if time is None else [time, series])
    if time is not None and _have_ties(time[order], series[order]):
        # Several series share their times, so each must be one run of the rows.
        order, series = np.arange(len(y)), np.cumsum(np.r_[False, time[1:] <= time[:-1]])
        if series[-1] >= 2 * np.unique(time, return_counts=True)[1].max():
            raise ValueError(
                "mase needs to know each row's series, and several rows share a time. Sort the "
                "rows by series and then by time, or use mae."
            )
    found = []
    for part in parts:
        is_in = np.zeros(len(y), bool)
        is_in[part] = True
        rows = order[is_in[order]]
        steps = np.abs(np.diff(y[rows].astype(float)))[series[rows[1:]] == series[rows[:-1]]]
        found.append(steps.mean() if len(steps) else np.nan)
    return np.array(found)


def _have_ties(time: np.ndarray, series: np.ndarray) -> bool:
    return bool(((time[1:] == time[:-1]) & (series[1:] == series[:-1])).any())
