"""Weighted sums over a block's rows.

Each runs along the last axis and avoids BLAS, so that a cell's last bit depends neither on
its neighbours nor on the number of threads.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from dcv.metrics.block import Block, once_per_counts, once_per_rows, require

RowValues = Callable[..., np.ndarray]  # (block, *options) -> (k, s or 1, m)

_CACHE_SIZED = 2**16  # elements of a temporary product
_LONG_ROW = 1000  # from here on, a call for each cell costs less than indexing all cells


@once_per_rows
def _sample_weights(block: Block) -> np.ndarray | None:
    weights = block.targets.weights
    return None if weights is None else weights.take(block.sample_rows)


@once_per_counts
def row_weights(block: Block) -> np.ndarray | None:
    """Multiply counts by sample weights, to shape (s or 1, m); None if all rows count once."""
    weights = _sample_weights(block)
    if weights is None:
        return block.counts
    return weights if block.counts is None else weights * block.counts


@once_per_counts
def total_weight(block: Block) -> np.ndarray | int:
    """Sum the weights of each split's rows."""
    weights = row_weights(block)
    if weights is None:
        return block.rows.shape[1]
    if weights.dtype == bool and weights.shape[1] >= _LONG_ROW:
        return np.array([np.count_nonzero(split) for split in weights])
    return weights.sum(axis=-1, dtype=sum_dtype(weights))


def sum_dtype(weights: np.ndarray) -> type:
    return np.float64 if weights.dtype.kind == "f" else np.int64


def running_total(weights: np.ndarray) -> np.ndarray:
    """Accumulate (s, m) weights, so that entry i is the weight of the first i rows."""
    running = np.zeros((len(weights), weights.shape[1] + 1), sum_dtype(weights))
    np.add.accumulate(weights, axis=1, dtype=running.dtype, out=running[:, 1:])
    return running


def runs_of_splits(n_splits: int, split_size: int) -> list[slice]:
    """Cut splits into runs whose temporary arrays stay in the processor's cache."""
    step = max(1, _CACHE_SIZED // split_size)
    return [slice(start, start + step) for start in range(0, n_splits, step)]


def of_splits(values: np.ndarray, splits: slice) -> np.ndarray:
    """Slice the second axis, unless all splits share its one entry."""
    return values if values.shape[1] == 1 else values[:, splits]


def total(block: Block, values: np.ndarray, centres: np.ndarray | None = None) -> np.ndarray:
    """Sum (k, s or 1, m) to (k, s or 1): the values, or their squared distances from `centres`."""
    weights = row_weights(block)
    if weights is None:
        return (values if centres is None else np.square(values - centres[..., None])).sum(axis=-1)
    # In single precision the result shows the order of the sum, which is not scikit-learn's here.
    require(values.dtype == np.float64)
    sums = np.empty((len(values), max(values.shape[1], len(weights))))
    for splits in runs_of_splits(sums.shape[1], values[:, 0].size):
        terms = of_splits(values, splits)
        if centres is not None:
            terms = np.square(terms - centres[:, splits, None])
        sums[:, splits] = (terms * of_splits(weights[None], splits)).sum(axis=-1)
    return sums


@once_per_counts
def total_of(block: Block, row_values: RowValues, *options: object) -> np.ndarray:
    """Sum, with weights, the values that `row_values` gives for the block."""
    return total(block, row_values(block, *options))


def mean_of(block: Block, row_values: RowValues, *options: object) -> np.ndarray:
    """Average, with weights, the values that `row_values` gives for the block."""
    return total_of(block, row_values, *options) / total_weight(block)


def weighted_counts(bins: np.ndarray, n_bins: int, weights: np.ndarray | None) -> np.ndarray:
    """Sum the weight in each bin: (k, s or 1, m) to (k, s or 1, n_bins)."""
    if weights is not None:
        bins, weights = np.broadcast_arrays(bins, weights)
    cells = bins.shape[:2]
    if bins.shape[2] >= _LONG_ROW or cells == (1, 1):
        sums = np.empty((*cells, n_bins))
        for cell in product(*map(range, cells)):
            sums[cell] = np.bincount(bins[cell], None if weights is None else weights[cell], n_bins)
        return sums
    size = cells[0] * cells[1] * n_bins
    flat_bins = (bins + np.arange(0, size, n_bins).reshape(*cells, 1)).ravel()
    flat_sums = np.bincount(flat_bins, None if weights is None else weights.ravel(), size)
    return flat_sums.reshape(*cells, n_bins).astype(float, copy=False)


def nan_unless(valid: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(valid, values, np.nan)
