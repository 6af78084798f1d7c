"""Metrics of predicted labels, from three tallies for each class."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dcv.metrics.block import Block, once_per_counts, once_per_rows
from dcv.metrics.classes import class_weights, true_codes
from dcv.metrics.sums import nan_unless, row_weights, tally


class Tallies(NamedTuple):
    """Weights of shape (k or 1, s or 1, classes). They add up over parts of the rows."""

    correct: np.ndarray
    predicted: np.ndarray
    actual: np.ndarray


Fraction = Callable[..., tuple[np.ndarray, np.ndarray]]  # tallies -> numerator, denominator


@once_per_rows
def _predicted_codes(block: Block) -> np.ndarray:
    return block.targets.encode(block.response("predict"))


@once_per_rows
def hits(block: Block) -> np.ndarray:
    codes = _predicted_codes(block)
    return nan_unless(codes >= 0, codes == true_codes(block))


@once_per_rows
def _outcome_bins(block: Block) -> np.ndarray:
    """Two bins for each predicted class, wrong and right, after two for foreign labels."""
    codes = _predicted_codes(block)
    return 2 * codes + 2 + (codes == true_codes(block))


def _tally_outcomes(block: Block, weights: np.ndarray | None) -> np.ndarray:
    return tally(_outcome_bins(block), 2 * len(block.targets.labels) + 2, weights)


@once_per_counts
def _outcomes(block: Block) -> np.ndarray:
    return _tally_outcomes(block, row_weights(block))


def _occurrences(block: Block) -> np.ndarray:
    """Outcomes without sample weights: a label occurs even if its rows weigh nothing."""
    if block.targets.weights is None:
        return _outcomes(block)
    return _tally_outcomes(block, block.counts)


@once_per_counts
def _tallies_and_presence(block: Block) -> tuple[Tallies, np.ndarray]:
    """The tallies, NaN in a cell with a foreign label, and which classes occur in each cell."""
    outcomes, occurrences = _outcomes(block), _occurrences(block)
    correct = nan_unless(occurrences[..., :1] == 0, outcomes[..., 3::2])
    tallies = Tallies(correct, correct + outcomes[..., 2::2], class_weights(block))
    actual = tallies.actual
    if block.targets.weights is not None:
        actual = tally(true_codes(block), actual.shape[-1], block.counts)
    return tallies, actual + occurrences[..., 2::2] > 0


def precision(tallies: Tallies) -> tuple[np.ndarray, np.ndarray]:
    return tallies.correct, tallies.predicted


def recall(tallies: Tallies) -> tuple[np.ndarray, np.ndarray]:
    return tallies.correct, tallies.actual


def f_score(tallies: Tallies, beta: float = 1) -> tuple[np.ndarray, np.ndarray]:
    return (1 + beta**2) * tallies.correct, beta**2 * tallies.actual + tallies.predicted


def jaccard(tallies: Tallies) -> tuple[np.ndarray, np.ndarray]:
    return tallies.correct, tallies.actual + tallies.predicted - tallies.correct


def averaged(
    fraction: Fraction,
    block: Block,
    average: str = "binary",
    pos_label: Any = 1,
    zero_division: Any = "warn",
    **options: float,
) -> np.ndarray:
    """A fraction of tallies, for one class or over all that occur."""
    tallies, present = _tallies_and_presence(block)
    if average == "micro":
        tallies = Tallies(*(part.sum(axis=-1, keepdims=True) for part in tallies))
    numerator, denominator = fraction(tallies, **options)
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
    return _average(scores, present, tallies.actual if average == "weighted" else 1)


def _average(scores: np.ndarray, present: np.ndarray, weights: np.ndarray | int) -> np.ndarray:
    return np.where(present, scores * weights, 0).sum(axis=-1) / (present * weights).sum(axis=-1)


def balanced_accuracy(block: Block, adjusted: bool = False) -> np.ndarray:
    tallies, present = _tallies_and_presence(block)
    n_classes = present.sum(axis=-1)
    score = _average(tallies.correct / tallies.actual, present, 1)
    if adjusted:
        score = (score - 1 / n_classes) / (1 - 1 / n_classes)
    return nan_unless(n_classes > 1, score)


def matthews(block: Block) -> np.ndarray:
    (correct, predicted, actual), present = _tallies_and_presence(block)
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
