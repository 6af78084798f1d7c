"""Specificity and the negative predictive value: recall and precision of the negative class."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import multilabel_confusion_matrix

from dcv.metrics.block import Block, require
from dcv.metrics.classification import ClassCounts, Fraction, averaged


def specificity(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> float:
    """Compute the share of the negative rows that are predicted to be negative."""
    tables = _tables(y_true, y_pred, labels, sample_weight)
    return _mean_share(tables[:, 0], zero_division, "specificity is 0, since no row is negative.")


def npv(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> float:
    """Compute the share of the rows predicted to be negative that are so."""
    tables = _tables(y_true, y_pred, labels, sample_weight)
    return _mean_share(tables[..., 0], zero_division, "npv is 0, since no prediction is negative.")


def _tables(y_true: Any, y_pred: Any, labels: Any, weights: Any) -> np.ndarray:
    """Make a two-by-two table for the greater of two classes, or else for each class or label."""
    tables = multilabel_confusion_matrix(y_true, y_pred, sample_weight=weights)
    if np.shape(y_true)[1:] not in ((), (1,)):
        return tables
    classes = np.union1d(y_true, y_pred if labels is None else np.append(y_pred, labels))
    if len(classes) > 2:
        return tables
    positive = classes[-1:] if len(classes) == 2 or classes[0] != 0 else [1]
    return multilabel_confusion_matrix(y_true, y_pred, sample_weight=weights, labels=positive)


def _mean_share(counts: np.ndarray, zero_division: Any, warning: str) -> float:
    """Average the shares that the first of each two counts has."""
    totals = counts.sum(axis=1)
    if zero_division == "warn" and not totals.all():
        warnings.warn(warning, UndefinedMetricWarning, stacklevel=3)
    shares = np.full(len(totals), 0.0 if zero_division == "warn" else float(zero_division))
    return float(np.divide(counts[:, 0], totals, out=shares, where=totals > 0).mean())


def _of_the_others(values: np.ndarray) -> np.ndarray:
    """Sum over all classes but each in turn. Where those hold nothing, that is exactly 0."""
    return values.sum(axis=-1, keepdims=True) - values


def of_negatives(counts: ClassCounts) -> tuple[np.ndarray, np.ndarray]:
    negatives = _of_the_others(counts.actual)
    return np.maximum(negatives - (counts.predicted - counts.correct), 0), negatives


def of_predicted_negatives(counts: ClassCounts) -> tuple[np.ndarray, np.ndarray]:
    negatives = _of_the_others(counts.predicted)
    return np.maximum(negatives - (counts.actual - counts.correct), 0), negatives


def of_block(fraction: Fraction, block: Block, zero_division: Any = "warn") -> np.ndarray:
    """Compute one of the two fractions in each cell of a block."""
    labels = block.targets.labels
    require(len(labels) > 1 and block.classes in (None, labels))
    average = "binary" if len(labels) == 2 else "macro"
    return averaged(fraction, block, average, labels[-1], zero_division)
