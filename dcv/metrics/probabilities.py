"""Log loss and the Brier score over a block."""

from typing import Any

import numpy as np
import sklearn

from dcv.metrics.block import Block, once_per_rows
from dcv.metrics.classes import (
    has_every_class,
    positive_code,
    scores_by_class,
    sums_to_one,
    true_codes,
)
from dcv.metrics.sums import mean_of, nan_unless
from dcv.metrics.targets import require

# Later releases keep the precision of the probabilities.
_LOG_IS_DOUBLE = sklearn.__version__.startswith("1.8.")


@once_per_rows
def _probabilities(block: Block, positive: int) -> np.ndarray:
    """A column for each class; NaN in rows that are not a distribution."""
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
    return _squared_distances(block, block.targets.labels[-1])


def brier(block: Block, pos_label: Any = None) -> np.ndarray:
    score, labels = mean_of(block, _squared_distances, pos_label), block.targets.labels
    knows_positive = labels in ([0, 1], [-1, 1]) or (len(labels) == 2 and pos_label is not None)
    return score if knows_positive else nan_unless(has_every_class(block), score)
