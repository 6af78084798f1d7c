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
    """The rows of one class and those of the rest, each from the highest score down.

    `scores` is (lines, rows), for the same rows. Every array here has a line for each of those.
    """

    def __init__(self, scores: np.ndarray, is_positive: np.ndarray, stable: bool) -> None:
        keys, positives, negatives = -scores, is_positive.nonzero()[0], (~is_positive).nonzero()[0]
        self.positives = positives.take(keys.take(positives, axis=1).argsort(stable=stable))
        self.negatives = negatives.take(keys.take(negatives, axis=1).argsort(stable=stable))
        self._positive_keys, negative_keys = (
            _pick(keys, self.positives),
            _pick(keys, self.negatives),
        )
        # For each positive row, how many negative rows score higher, and at least as high.
        self.negatives_above = _places(negative_keys, self._positive_keys, "left")
        self.negatives_through = _places(negative_keys, self._positive_keys, "right")
        self.has_ties = bool((self.negatives_above != self.negatives_through).any())

    @cached_property
    def positives_through(self) -> np.ndarray:
        return _places(self._positive_keys, self._positive_keys, "right")


def _places(ordered: np.ndarray, keys: np.ndarray, side: Any) -> np.ndarray:
    return np.array([line.searchsorted(own, side) for line, own in zip(ordered, keys, strict=True)])


Area = Callable[[Ranking, np.ndarray], np.ndarray]  # weights (s, m) -> (s,)


def _pick(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Take these positions from each line. One line of either may serve all lines of the other."""
    if len(positions) == 1:
        return values.take(positions[0], axis=1, mode="clip")
    return values.take(positions + values.shape[1] * np.arange(len(values))[:, None], mode="clip")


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
def _rankings(block: Block, method: str, code: int) -> tuple[list[list[Ranking]], np.ndarray]:
    """Rank each candidate's scores on each of `_runs`, and say in which cells they are finite."""
    if len(block.targets.labels) == 2:
        scores = binary_scores(block, method, code)
    else:
        scores = scores_by_class(block, method)[..., code]
    is_positive = true_codes(block) == code
    # The order among ties shows only in sums of fractional weights.
    stable = block.targets.weights is not None
    runs = _runs(block, scores.shape[1])
    rankings = [
        [Ranking(own, of_splits(is_positive, run)[0, 0], stable) for own in of_splits(scores, run)]
        for run in runs
    ]
    return rankings, np.isfinite(scores).all(axis=-1)


def _runs(block: Block, n_lines: int) -> list[slice]:
    """Cut the splits into runs that are scored together, which takes the same rows."""
    if len(block.rows) > 1:
        return [slice(split, split + 1) for split in range(len(block.rows))]
    return runs_of_splits(n_lines, block.rows.shape[1])


def _one_against_rest(area: Area, block: Block, method: str, code: int) -> np.ndarray:
    """Compute the area for one class against the others, of shape (k, s or 1)."""
    rankings, is_finite = _rankings(block, method, code)
    weights = row_weights(block)
    if weights is None:
        weights = np.ones((1, block.rows.shape[1]), np.int64)
    areas = np.empty((len(is_finite), max(is_finite.shape[1], len(block.rows), len(weights))))
    for number, run in enumerate(_runs(block, areas.shape[1])):
        for candidate, ranking in enumerate(rankings[number % len(rankings)]):
            areas[candidate, run] = area(ranking, of_splits(weights[None], run)[0])
    return nan_unless(is_finite, areas)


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
