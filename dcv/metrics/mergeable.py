"""Metrics as a few numbers for each part of the rows, which merge into those of the whole."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics

from dcv.core.sklearn_private import ScorerParts, scorer_parts
from dcv.metrics import regression
from dcv.metrics.block import Block
from dcv.metrics.block_metric import BlockMetric
from dcv.metrics.catalogue import block_metric
from dcv.metrics.classes import true_codes
from dcv.metrics.sums import row_weights, tally
from dcv.metrics.targets import Declined, require

_MOST_CLASSES_IN_PAIRS = 64
_OF_SPREAD = (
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


class Form(ABC):
    """Summaries lie along a last axis of `width` numbers. Zeros stand for no rows."""

    width: int

    def summarise(self, block: Block) -> np.ndarray:
        """For each candidate of a block of one split; NaN if the metric has no value."""
        with suppress(Declined), np.errstate(all="ignore"):
            return self._summarise(block)
        return np.full(self.width, np.nan)

    @abstractmethod
    def _summarise(self, block: Block) -> np.ndarray: ...

    def merge(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left + right

    @abstractmethod
    def score(self, summary: np.ndarray) -> float:
        """What the scorer gives on all the rows behind one summary."""


def _columns(*values: Any) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*values), axis=-1)


def _totals(block: Block, values: np.ndarray) -> tuple[Any, np.ndarray]:
    """The weight of the rows, and the weighted sum of each line of values."""
    weights = row_weights(block)
    if weights is None:
        return values.shape[-1], values.sum(axis=-1, dtype=float)
    return weights.sum(), values @ weights[0]


@dataclass(frozen=True)
class Mean(Form):
    metric: BlockMetric
    width = 2

    def _summarise(self, block: Block) -> np.ndarray:
        values = self.metric.row_scores(block)
        assert values is not None
        return _columns(*_totals(block, values[:, 0]))

    def score(self, summary: np.ndarray) -> float:
        return summary[1] / summary[0]


@dataclass(frozen=True)
class RootedLogError(Form):
    sign: int
    width = 2

    def _summarise(self, block: Block) -> np.ndarray:
        return _columns(*_totals(block, regression.squared_log_errors(block)[:, 0]))

    def score(self, summary: np.ndarray) -> float:
        return self.sign * np.sqrt(summary[1] / summary[0])


@dataclass(frozen=True)
class Largest(Form):
    sign: int
    width = 2

    def _summarise(self, block: Block) -> np.ndarray:
        return _columns(1, regression.max_error(block)[:, 0])

    def merge(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.maximum(left, right)

    def score(self, summary: np.ndarray) -> float:
        return self.sign * summary[1]


@dataclass(frozen=True)
class Spread(Form):
    """The weight; the means of truth and residuals; their sums of squares around those."""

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
        """By the pairwise update of Chan, Golub and LeVeque."""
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
class Confusion(Form):
    """The number of rows, then their weight, for each pair of a true and a predicted class."""

    parts: ScorerParts
    classes: np.ndarray

    @property
    def width(self) -> int:  # type: ignore[override]
        return 2 * len(self.classes) ** 2

    def _summarise(self, block: Block) -> np.ndarray:
        predicted = block.targets.encode(block.response("predict"))
        require(predicted.min() >= 0)
        pairs = true_codes(block) * len(self.classes) + predicted
        tallies = [tally(pairs, self.width // 2, weights) for weights in (None, row_weights(block))]
        return np.concatenate(tallies, axis=-1)[:, 0]

    def score(self, summary: np.ndarray) -> float:
        counts, weights = np.split(summary, 2)
        pairs = np.flatnonzero(counts)
        truth, predicted = (self.classes[codes] for codes in np.divmod(pairs, len(self.classes)))
        function, keywords = self.parts.function, self.parts.keywords
        return self.parts.sign * function(
            truth, predicted, sample_weight=weights[pairs], **keywords
        )


def mergeable_form(scorer: Any, classes: np.ndarray | None) -> Form | None:
    """For a target of one column. None for a metric that needs its rows together, as ranks do."""
    parts, metric = scorer_parts(scorer), block_metric(scorer)
    if parts is None:
        return None
    if metric is not None and metric.row_kernel is not None and parts.function not in _OF_SPREAD:
        return Mean(metric)
    if any(parts.function is function for function in _OF_CONFUSION):
        if classes is None or len(classes) > _MOST_CLASSES_IN_PAIRS:
            return None
        return Confusion(parts, classes) if parts.methods == ("predict",) else None
    if metric is None:
        return None
    if parts.function in _OF_SPREAD:
        return Spread(parts)
    if parts.function is metrics.max_error:
        return Largest(parts.sign)
    is_rooted = parts.function is metrics.root_mean_squared_log_error
    return RootedLogError(parts.sign) if is_rooted else None
