"""Metrics that reduce each part of the rows to a few numbers, which merge into one score."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from dcv.core.sklearn_private import ScorerParts, scorer_parts
from dcv.metrics import regression
from dcv.metrics.block import Block, NeedsScorer, require
from dcv.metrics.catalogue import BlockMetric, block_metric
from dcv.metrics.classification import true_codes
from dcv.metrics.sums import row_weights, weighted_counts

_MOST_CLASSES_IN_PAIRS = 64
_OF_SQUARED_ERRORS = (
    metrics.mean_squared_error,
    metrics.root_mean_squared_error,
    metrics.r2_score,
    metrics.explained_variance_score,
)
_OF_CONFUSION = (
    metrics.accuracy_score,
    metrics.balanced_accuracy_score,
    metrics.cohen_kappa_score,
    metrics.f1_score,
    metrics.fbeta_score,
    metrics.jaccard_score,
    metrics.matthews_corrcoef,
    metrics.precision_score,
    metrics.recall_score,
)


class MergeableMetric(ABC):
    """A metric that can be computed from summaries of parts of the rows.

    A summary is `width` numbers along a last axis. Zeros stand for no rows.
    """

    width: int

    def summarise(self, block: Block) -> np.ndarray:
        """Summarise each candidate of a block of one split; NaN if the metric has no value."""
        with suppress(NeedsScorer), np.errstate(all="ignore"):
            return self._summarise(block)
        return np.full(self.width, np.nan)

    @abstractmethod
    def _summarise(self, block: Block) -> np.ndarray: ...

    def merge(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Combine the summaries of two parts of the rows."""
        return left + right

    @abstractmethod
    def score(self, summary: np.ndarray) -> float:
        """Compute what the scorer would give on all the rows behind one summary."""


def _columns(*values: Any) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*values), axis=-1)


def _totals(block: Block, values: np.ndarray) -> tuple[Any, np.ndarray]:
    """Sum the weights of the rows, and the weighted values of each candidate."""
    weights = row_weights(block)
    if weights is None:
        return values.shape[-1], values.sum(axis=-1, dtype=float)
    return weights.sum(), values @ weights[0]


@dataclass(frozen=True)
class _RowMean(MergeableMetric):
    """A mean of row scores. Its summary is the weight and the weighted sum."""

    metric: BlockMetric
    width = 2

    def _summarise(self, block: Block) -> np.ndarray:
        values = self.metric.row_scores(block)
        assert values is not None
        return _columns(*_totals(block, values[:, 0]))

    def score(self, summary: np.ndarray) -> float:
        return summary[1] / summary[0]


@dataclass(frozen=True)
class _RootLogError(MergeableMetric):
    """The root mean squared log error. Its summary is the weight and the sum of squares."""

    sign: int
    width = 2

    def _summarise(self, block: Block) -> np.ndarray:
        return _columns(*_totals(block, regression.squared_log_errors(block)[:, 0]))

    def score(self, summary: np.ndarray) -> float:
        return self.sign * np.sqrt(summary[1] / summary[0])


@dataclass(frozen=True)
class _MaxError(MergeableMetric):
    """The maximum error. Its summary is a 1, to show that there are rows, and that error."""

    sign: int
    width = 2

    def _summarise(self, block: Block) -> np.ndarray:
        return _columns(1, regression.max_error(block)[:, 0])

    def merge(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.maximum(left, right)

    def score(self, summary: np.ndarray) -> float:
        return self.sign * summary[1]


@dataclass(frozen=True)
class SquaredErrors(MergeableMetric):
    """MSE, RMSE, R² or explained variance.

    Its summary is the weight; the means of truth and residuals; their sums of squares around those.
    """

    parts: ScorerParts
    width = 5

    def _summarise(self, block: Block) -> np.ndarray:
        require(block.targets.is_numeric)
        truth = block.targets.values.take(block.rows).astype(float, copy=False)
        means, squares = [], []
        for values in (truth, truth - block.response("predict")[:, 0]):
            # Counting from one of the values leaves a constant with no spread at all.
            shifted = values - values[:, :1]
            weight, total = _totals(block, shifted)
            shifted -= (shift := total / (weight or 1))[:, None]
            means.append(values[:, 0] + shift)
            squares.append(_totals(block, np.square(shifted, out=shifted))[1])
        return _columns(weight, *means, *squares)

    def merge(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Combine two summaries by the pairwise update of Chan, Golub and LeVeque."""
        weight = left[..., :1] + right[..., :1]
        share = right[..., :1] / np.where(weight == 0, 1, weight)
        step = right[..., 1:3] - left[..., 1:3]
        squares = left[..., 3:] + right[..., 3:] + step**2 * left[..., :1] * share
        return np.concatenate([weight, left[..., 1:3] + step * share, squares], axis=-1)

    def score(self, summary: np.ndarray) -> float:
        weight, _, bias, of_truth, of_residuals = summary
        function, sign = self.parts.function, self.parts.sign
        if function is not metrics.explained_variance_score:
            of_residuals += weight * bias**2
        if function is metrics.mean_squared_error:
            return sign * of_residuals / weight
        if function is metrics.root_mean_squared_error:
            return sign * np.sqrt(of_residuals / weight)
        return sign * (1 - of_residuals / of_truth if of_truth else float(of_residuals == 0))


@dataclass(frozen=True)
class _ConfusionMatrix(MergeableMetric):
    """A metric of predicted labels.

    Its summary is the confusion matrix of the rows' numbers, and then that of their weights.
    """

    parts: ScorerParts
    classes: np.ndarray

    @property
    def width(self) -> int:  # type: ignore[override]
        return 2 * len(self.classes) ** 2

    def _summarise(self, block: Block) -> np.ndarray:
        predicted = block.targets.encode(block.response("predict"))
        require(predicted.min() >= 0)
        pairs = true_codes(block) * len(self.classes) + predicted
        both = [weighted_counts(pairs, self.width // 2, w) for w in (None, row_weights(block))]
        return np.concatenate(both, axis=-1)[:, 0]

    def score(self, summary: np.ndarray) -> float:
        counts, weights = np.split(summary, 2)
        pairs = np.flatnonzero(counts)
        truth, predicted = (self.classes[codes] for codes in np.divmod(pairs, len(self.classes)))
        metric = partial(self.parts.function, **self.parts.keywords)
        return self.parts.sign * metric(truth, predicted, sample_weight=weights[pairs])


def mergeable_metric(scorer: Any, classes: np.ndarray | None) -> MergeableMetric | None:
    """Build the mergeable form of a scorer, for a target of one column.

    Gives None for a metric that needs its rows together, as ranks do.
    """
    parts, metric = scorer_parts(scorer), block_metric(scorer)
    if parts is None:
        return None
    if (
        metric is not None
        and metric.row_kernel is not None
        and parts.function not in _OF_SQUARED_ERRORS
    ):
        return _RowMean(metric)
    if any(parts.function is function for function in _OF_CONFUSION):
        if classes is None or len(classes) > _MOST_CLASSES_IN_PAIRS:
            return None
        return _ConfusionMatrix(parts, classes) if parts.methods == ("predict",) else None
    if metric is None:
        return None
    if parts.function in _OF_SQUARED_ERRORS:
        return SquaredErrors(parts)
    if parts.function is metrics.max_error:
        return _MaxError(parts.sign)
    is_rooted = parts.function is metrics.root_mean_squared_log_error
    return _RootLogError(parts.sign) if is_rooted else None
