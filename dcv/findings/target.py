"""A target of one column, as numbers."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dcv.findings.sample import is_in_memory


class Target(NamedTuple):
    values: np.ndarray  # for classes, their places in `classes`
    classes: np.ndarray | None


def read_target(y: Any, classifies: bool) -> Target | None:
    if not is_in_memory(y):
        return None
    values = np.asarray(y)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        return None
    if classifies:
        return Target(*pd.factorize(values))
    return Target(values, None) if values.dtype.kind in "biuf" else None


def unlikeness(target: Target, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For pairs of values: whether the classes differ, or the square of the difference."""
    return left != right if target.classes is not None else np.square(left - right)


def chance_unlikeness(target: Target, values: np.ndarray) -> float:
    """The mean unlikeness of two of these values drawn at random."""
    if target.classes is None:
        return float(2 * values.var())
    return float(1 - np.square(np.bincount(values) / len(values)).sum())


def levelled(target: Target, rows: np.ndarray) -> np.ndarray:
    """These rows' classes, or the ranks of their values, so that no outlier decides."""
    values = target.values[rows]
    return values if target.classes is not None else np.sort(values).searchsorted(values) * 1.0


def class_shares(target: Target, weights: np.ndarray | None = None) -> tuple[np.ndarray, Any]:
    """The share of each class, and that of the label 1 if it is one of two; else None."""
    assert target.classes is not None
    totals, labels = np.bincount(target.values, weights), target.classes.tolist()
    shares = totals / totals.sum()
    return shares, float(shares[labels.index(1)]) if len(labels) == 2 and 1 in labels else None
