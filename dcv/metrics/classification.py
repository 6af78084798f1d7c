"""Block metrics of predicted labels and of probabilities."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sklearn

from dcv.metrics.block import NUMERIC_KINDS, Block, once_per_counts, once_per_rows, require
from dcv.metrics.sums import mean_of, nan_unless, row_weights, weighted_counts

# Later releases keep the precision of the probabilities.
_LOG_IS_DOUBLE = sklearn.__version__.startswith("1.8.")


@once_per_rows
def true_codes(block: Block) -> np.ndarray:
    """Get the index of each row's true class, of shape (1, s or 1, m)."""
    return block.targets.codes.take(block.rows)[None]


@once_per_counts
def class_weights(block: Block) -> np.ndarray:
    """Sum the weight of each true class, to shape (1, s or 1, classes)."""
    return weighted_counts(true_codes(block), len(block.targets.labels), row_weights(block))


def has_every_class(block: Block) -> np.ndarray:
    return class_weights(block).min(axis=-1) > 0


def positive_code(block: Block, pos_label: Any) -> int:
    return len(block.targets.labels) - 1 if pos_label is None else block.targets.code_of(pos_label)


def _class_response(block: Block, method: str, n_columns: int | None) -> np.ndarray:
    require(method == "predict" or block.classes == block.targets.labels)
    values = block.response(method, n_columns)
    require(values.dtype.kind in NUMERIC_KINDS)
    return values if values.dtype in (np.float64, np.float32) else values.astype(float)


def scores_by_class(block: Block, method: str) -> np.ndarray:
    """Get a response that has a column for each label."""
    require(len(block.targets.labels) > 1)
    return _class_response(block, method, len(block.targets.labels))


def binary_scores(block: Block, method: str, positive: int) -> np.ndarray:
    """Get the scores that a scorer hands its metric when there are two classes."""
    if method == "predict_proba":
        return scores_by_class(block, method)[..., positive]
    values = _class_response(block, method, None)
    return -values if method == "decision_function" and positive == 0 else values


def sums_to_one(probabilities: np.ndarray, tolerance: float) -> np.ndarray:
    return np.abs(probabilities.sum(axis=-1) - 1) < tolerance


class ClassCounts(NamedTuple):
    """For each class, the weight of the rows that are correct, predicted as it, and truly it.

    Each is of shape (k or 1, s or 1, classes).
    """

    correct: np.ndarray
    predicted: np.ndarray
    actual: np.ndarray


Fraction = Callable[..., tuple[np.ndarray, np.ndarray]]  # class counts -> numerator, denominator


@once_per_rows
def _predicted_codes(block: Block) -> np.ndarray:
    return block.targets.encode(block.response("predict"))


@once_per_rows
def is_correct(block: Block) -> np.ndarray:
    codes = _predicted_codes(block)
    return nan_unless(codes >= 0, codes == true_codes(block))


@once_per_rows
def _outcome_bins(block: Block) -> np.ndarray:
    """Put each row in a bin by its predicted class, and by whether that is right.

    The first two bins are for labels that the target does not have.
    """
    codes = _predicted_codes(block)
    return 2 * codes + 2 + (codes == true_codes(block))


@once_per_counts
def _counts_and_presence(block: Block) -> tuple[ClassCounts, np.ndarray]:
    """Count each class, and tell which occur in each cell. An unknown label makes its cell NaN."""
    bins, n_classes = _outcome_bins(block), len(block.targets.labels)
    outcomes = occurrences = weighted_counts(bins, 2 * n_classes + 2, row_weights(block))
    actual = class_weights(block)
    if block.targets.weights is not None:
        # A label occurs even if its rows weigh nothing.
        occurrences = weighted_counts(bins, 2 * n_classes + 2, block.counts)
        actual = weighted_counts(true_codes(block), n_classes, block.counts)
    correct = nan_unless(occurrences[..., :1] == 0, outcomes[..., 3::2])
    counts = ClassCounts(correct, correct + outcomes[..., 2::2], class_weights(block))
    return counts, actual + occurrences[..., 2::2] > 0


def precision(counts: ClassCounts) -> tuple[np.ndarray, np.ndarray]:
    return counts.correct, counts.predicted


def recall(counts: ClassCounts) -> tuple[np.ndarray, np.ndarray]:
    return counts.correct, counts.actual


def f_score(counts: ClassCounts, beta: float = 1) -> tuple[np.ndarray, np.ndarray]:
    return (1 + beta**2) * counts.correct, beta**2 * counts.actual + counts.predicted


def jaccard(counts: ClassCounts) -> tuple[np.ndarray, np.ndarray]:
    return counts.correct, counts.actual + counts.predicted - counts.correct


def averaged(
    fraction: Fraction,
    block: Block,
    average: str = "binary",
    pos_label: Any = 1,
    zero_division: Any = "warn",
    **options: float,
) -> np.ndarray:
    """Compute precision, recall, an F-score or Jaccard, for one class or as an average."""
    counts, present = _counts_and_presence(block)
    if average == "micro":
        counts = ClassCounts(*(part.sum(axis=-1, keepdims=True) for part in counts))
    numerator, denominator = fraction(counts, **options)
    scores = numerator / denominator
    if zero_division != "warn":
        undefined = (denominator == 0) & (numerator == 0)
        scores = np.where(undefined, zero_division, scores)
    if average == "micro":
        return scores[..., 0]
    if average == "binary":
        positive = block.targets.code_of(pos_label)
        if present.shape[-1] <= 2:
            return scores[..., positive]
        return nan_unless(present.sum(axis=-1) - present[..., positive] < 2, scores[..., positive])
    if zero_division != "warn" and np.isnan(zero_division):
        present = present & ~undefined
    return _average(scores, present, counts.actual if average == "weighted" else 1)


def _average(scores: np.ndarray, present: np.ndarray, weights: np.ndarray | int) -> np.ndarray:
    return np.where(present, scores * weights, 0).sum(axis=-1) / (present * weights).sum(axis=-1)


def balanced_accuracy(block: Block, adjusted: bool = False) -> np.ndarray:
    counts, present = _counts_and_presence(block)
    n_classes = present.sum(axis=-1)
    score = _average(counts.correct / counts.actual, present, 1)
    if adjusted:
        score = (score - 1 / n_classes) / (1 - 1 / n_classes)
    return nan_unless(n_classes > 1, score)


def matthews(block: Block) -> np.ndarray:
    (correct, predicted, actual), present = _counts_and_presence(block)
    weight = predicted.sum(axis=-1)
    covariance = correct.sum(axis=-1) * weight - (actual * predicted).sum(axis=-1)
    of_predicted = weight**2 - np.square(predicted).sum(axis=-1)
    of_actual = weight**2 - np.square(actual).sum(axis=-1)
    variances = of_predicted * of_actual
    valid = present.sum(axis=-1) > 1
    if block.targets.weights is not None:
        # Fractional weights round, and a variance near zero is then mostly rounding.
        valid = valid & (np.minimum(of_predicted, of_actual) > 1e-3 * weight**2)
    return nan_unless(valid, np.where(variances == 0, 0, covariance / np.sqrt(variances)))


@once_per_rows
def _probabilities(block: Block, positive: int) -> np.ndarray:
    """Get a probability for each class; NaN in rows that are not a distribution."""
    given = scores_by_class(block, "predict_proba")
    require(given.dtype == block.responses["predict_proba"].dtype)
    if given.shape[-1] == 2:
        # Of two columns a scorer reads one, and takes the other to be its complement.
        chance = given[..., positive]
        pair = np.empty_like(given)
        pair[..., positive] = chance = nan_unless((chance >= 0) & (chance <= 1), chance)
        pair[..., 1 - positive] = 1 - chance
        return pair
    valid = sums_to_one(given, np.sqrt(np.finfo(given.dtype).eps))
    if not (given.min() >= 0 and given.max() <= 1):
        valid &= ((given >= 0) & (given <= 1)).all(axis=-1)
    return given if valid.all() else nan_unless(valid[..., None], given)


@once_per_rows
def log_losses(block: Block) -> np.ndarray:
    probabilities = _probabilities(block, 1)
    *shape, n_classes = probabilities.shape
    row_starts = np.arange(0, probabilities.size, n_classes).reshape(shape)
    of_truth = probabilities.take(row_starts + true_codes(block))
    epsilon = np.finfo(of_truth.dtype).eps
    clipped = np.minimum(np.maximum(of_truth, epsilon), 1 - epsilon)
    return -np.log(clipped, dtype=np.float64 if _LOG_IS_DOUBLE else None)


def log_loss(block: Block) -> np.ndarray:
    return nan_unless(has_every_class(block), mean_of(block, log_losses))


@once_per_rows
def _squared_distances(block: Block, pos_label: Any) -> np.ndarray:
    n_classes = len(block.targets.labels)
    # scikit-learn will not guess which of two strings is positive.
    require(n_classes > 2 or pos_label is not None or block.targets.is_numeric)
    probabilities = _probabilities(block, positive_code(block, pos_label) if n_classes == 2 else 1)
    is_true_class = true_codes(block)[..., None] == np.arange(n_classes)
    distances = np.square(is_true_class - probabilities).sum(axis=-1)
    return distances / 2 if n_classes == 2 else distances


def brier_losses(block: Block, pos_label: Any = None) -> np.ndarray:
    return _squared_distances(block, pos_label)


def brier_losses_of_classes(block: Block) -> np.ndarray:
    """Compute each row's Brier loss for a scorer that is told the model's classes."""
    return _squared_distances(block, block.targets.labels[-1])


def brier(block: Block, pos_label: Any = None) -> np.ndarray:
    score, labels = mean_of(block, _squared_distances, pos_label), block.targets.labels
    knows_positive = labels in ([0, 1], [-1, 1]) or (len(labels) == 2 and pos_label is not None)
    return score if knows_positive else nan_unless(has_every_class(block), score)
