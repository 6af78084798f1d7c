"""ROC AUC and average precision over a block. One sort serves both, under any weights."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from dcv.metrics.block import Block, once_per_rows, require
from dcv.metrics.classification import (
    binary_scores,
    class_weights,
    positive_code,
    scores_by_class,
    sums_to_one,
    true_codes,
)
from dcv.metrics.sums import nan_unless, of_splits, row_weights, running_total, runs_of_splits

_SUM_TOLERANCE = 0.99e-5  # just inside the one that roc_auc_score allows


class Ranking:
    """The rows of one class and those of the rest, each from the highest score down."""

    def __init__(self, scores: np.ndarray, is_positive: np.ndarray, stable: bool) -> None:
        keys = -scores
        order = keys.argsort(stable=stable)
        ordered_positive = is_positive.take(order)
        self.positives = order.compress(ordered_positive)
        self.negatives = order.compress(~ordered_positive)
        self._positive_keys = keys.take(self.positives)
        negative_keys = keys.take(self.negatives)
        # For each positive row, how many negative rows score higher, and at least as high.
        self.negatives_above = negative_keys.searchsorted(self._positive_keys, "left")
        self.negatives_through = negative_keys.searchsorted(self._positive_keys, "right")
        self.has_ties = bool((self.negatives_above != self.negatives_through).any())

    @cached_property
    def positives_through(self) -> np.ndarray:
        return self._positive_keys.searchsorted(self._positive_keys, "right")


Area = Callable[[Ranking, np.ndarray], np.ndarray]  # weights (s, m) -> (s,)


def _pick(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return values.take(positions, axis=1, mode="clip")


def _area_under_roc(ranking: Ranking, weights: np.ndarray) -> np.ndarray:
    positive = _pick(weights, ranking.positives)
    negatives = running_total(_pick(weights, ranking.negatives))
    ahead = _pick(negatives, ranking.negatives_above)
    if ranking.has_ties:
        ahead += _pick(negatives, ranking.negatives_through)
    misordered = np.multiply(ahead, positive, out=ahead, dtype=ahead.dtype).sum(axis=1)
    pairs = positive.sum(axis=1, dtype=ahead.dtype) * negatives[:, -1] * (1 + ranking.has_ties)
    return np.maximum(pairs - misordered, 0) / pairs


def _area_under_precision(ranking: Ranking, weights: np.ndarray) -> np.ndarray:
    positive = _pick(weights, ranking.positives)
    positives = running_total(positive)
    found = _pick(positives, ranking.positives_through)
    flagged = _pick(running_total(_pick(weights, ranking.negatives)), ranking.negatives_through)
    flagged += found
    flagged[flagged == 0] = 1
    return (found / flagged * positive).sum(axis=1) / positives[:, -1]


@once_per_rows
def _rankings(block: Block, method: str, code: int) -> list[list[Ranking | None]]:
    """Rank each candidate's scores on each distinct set of rows; None if one is not finite."""
    if len(block.targets.labels) == 2:
        scores = binary_scores(block, method, code)
    else:
        scores = scores_by_class(block, method)[..., code]
    is_positive = true_codes(block)[0] == code
    finite = np.isfinite(scores).all(axis=-1)
    # The order among ties shows only in sums of fractional weights.
    stable = block.targets.weights is not None
    n_sets = max(scores.shape[1], len(is_positive))

    def ranking(candidate: int, split: int) -> Ranking | None:
        cell = candidate, split % scores.shape[1]
        positives = is_positive[split % len(is_positive)]
        return Ranking(scores[cell], positives, stable) if finite[cell] else None

    return [[ranking(k, split) for split in range(n_sets)] for k in range(len(scores))]


def _one_against_rest(area: Area, block: Block, method: str, code: int) -> np.ndarray:
    """Compute the area for one class against the others, of shape (k, s or 1)."""
    rankings = _rankings(block, method, code)
    weights = row_weights(block)
    if weights is None:
        weights = np.ones((1, block.rows.shape[1]), np.int64)
    n_rankings = len(rankings[0])
    areas = np.full((len(rankings), max(n_rankings, len(weights))), np.nan)
    if n_rankings == 1:
        runs = runs_of_splits(*weights.shape)
    else:
        runs = [slice(split, split + 1) for split in range(n_rankings)]
    for splits in runs:
        their_weights = of_splits(weights[None], splits)[0]
        for candidate, own in enumerate(rankings):
            if ranking := own[splits.start % n_rankings]:
                areas[candidate, splits] = area(ranking, their_weights)
    return areas


def _over_classes(area: Area, block: Block, method: str, average: str) -> np.ndarray:
    """Average the areas of each class against the others."""
    codes = range(len(block.targets.labels))
    areas = np.stack([_one_against_rest(area, block, method, code) for code in codes], axis=-1)
    if average == "macro":
        return areas.mean(axis=-1)
    require(block.targets.weights is None or np.float32 not in block.targets.float_dtypes)
    weights = class_weights(block)
    return (areas * weights).sum(axis=-1) / weights.sum(axis=-1)


@once_per_rows
def _are_distributions(block: Block, method: str) -> np.ndarray:
    return np.all(sums_to_one(scores_by_class(block, method), _SUM_TOLERANCE), axis=-1)


def roc_auc(
    block: Block, method: str, average: str = "macro", multi_class: str = "raise"
) -> np.ndarray:
    if len(block.targets.labels) == 2:
        return _one_against_rest(_area_under_roc, block, method, 1)
    require(multi_class == "ovr")
    return nan_unless(
        _are_distributions(block, method), _over_classes(_area_under_roc, block, method, average)
    )


def average_precision(
    block: Block, method: str, average: str = "macro", pos_label: Any = 1
) -> np.ndarray:
    require(pos_label is not None)
    if len(block.targets.labels) == 2:
        positive = positive_code(block, pos_label)
        return _one_against_rest(_area_under_precision, block, method, positive)
    require(pos_label == 1)
    return _over_classes(_area_under_precision, block, method, average)
