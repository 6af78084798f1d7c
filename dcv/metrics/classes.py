"""The true classes of a block's rows, and the models' scores for each class."""

from typing import Any

import numpy as np

from dcv.metrics.block import Block, once_per_counts, once_per_rows
from dcv.metrics.sums import row_weights, tally
from dcv.metrics.targets import NUMERIC_KINDS, require


@once_per_rows
def true_codes(block: Block) -> np.ndarray:
    """Shape (1, s or 1, m)."""
    return block.targets.codes.take(block.rows)[None]


@once_per_counts
def class_weights(block: Block) -> np.ndarray:
    """The weight of each true class, of shape (1, s or 1, classes)."""
    return tally(true_codes(block), len(block.targets.labels), row_weights(block))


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
    """A column for each label."""
    require(len(block.targets.labels) > 1)
    return _class_response(block, method, len(block.targets.labels))


def binary_scores(block: Block, method: str, positive: int) -> np.ndarray:
    """What a scorer hands its metric when there are two classes."""
    if method == "predict_proba":
        return scores_by_class(block, method)[..., positive]
    values = _class_response(block, method, None)
    return -values if method == "decision_function" and positive == 0 else values


def sums_to_one(probabilities: np.ndarray, tolerance: float) -> np.ndarray:
    return np.abs(probabilities.sum(axis=-1) - 1) < tolerance
