"""Weighted sums over a block's rows.

Each runs along the last axis and avoids BLAS, so that a cell's last bit depends neither on
its neighbours nor on the number of threads.
"""

from collections.abc import Callable

import numpy as np

from dcv.metrics.block import Block, once_per_counts, once_per_rows
from dcv.metrics.targets import require

RowValues = Callable[..., np.ndarray]  # (block, *options) -> (k, s or 1, m)

_CACHE_SIZED = 2**16  # elements of a temporary product
_LONG_ROW = 1000  # from here on, a call for each cell costs less than indexing all cells


@once_per_rows
def _sample_weights(block: Block) -> np.ndarray | None:
    weights = block.targets.weights
    return None if weights is None else weights.take(block.sample_rows)


@once_per_counts
def row_weights(block: Block) -> np.ndarray | None:
    """Counts times sample weights, of shape (s or 1, m); None if all rows count once."""
    weights = _sample_weights(block)
    if weights is None:
        return block.counts
    return weights if block.counts is None else weights * block.counts


@once_per_counts
def total_weight(block: Block) -> np.ndarray | int:
    weights = row_weights(block)
    if weights is None:
        return block.rows.shape[1]
    if weights.dtype == bool and weights.shape[1] >= _LONG_ROW:
        return np.array([np.count_nonzero(split) for split in weights])
    return weights.sum(axis=-1, dtype=sum_dtype(weights))


def sum_dtype(weights: np.ndarray) -> type:
    return np.float64 if weights.dtype.kind == "f" else np.int64


def total(block: Block, values: np.ndarray) -> np.ndarray:
    """Reduce (k, s or 1, m) to (k, s or 1)."""
    weights = row_weights(block)
    if weights is None:
        return values.sum(axis=-1)
    # In single precision the result shows the order of the sum, which is not scikit-learn's here.
    require(values.dtype == np.float64)
    step = max(1, _CACHE_SIZED // (len(values) * values.shape[2]))
    n_splits = max(values.shape[1], len(weights))
    if n_splits <= step:
        return (values * weights).sum(axis=-1)
    values, weights = np.broadcast_arrays(values, weights)
    parts = [slice(start, start + step) for start in range(0, n_splits, step)]
    return np.hstack([(values[:, part] * weights[:, part]).sum(axis=-1) for part in parts])


@once_per_counts
def total_of(block: Block, row_values: RowValues, *options: object) -> np.ndarray:
    return total(block, row_values(block, *options))


def mean_of(block: Block, row_values: RowValues, *options: object) -> np.ndarray:
    return total_of(block, row_values, *options) / total_weight(block)


def tally(bins: np.ndarray, n_bins: int, weights: np.ndarray | None) -> np.ndarray:
    """The weight in each bin: (k, s or 1, m) to (k, s or 1, n_bins)."""
    if weights is not None:
        bins, weights = np.broadcast_arrays(bins, weights)
    cells = bins.shape[:2]
    if bins.shape[2] >= _LONG_ROW or cells == (1, 1):
        sums = np.empty((*cells, n_bins))
        for candidate in range(cells[0]):
            for split in range(cells[1]):
                cell_weights = None if weights is None else weights[candidate, split]
                sums[candidate, split] = np.bincount(bins[candidate, split], cell_weights, n_bins)
        return sums
    size = cells[0] * cells[1] * n_bins
    flat_bins = (bins + np.arange(0, size, n_bins).reshape(*cells, 1)).ravel()
    flat_sums = np.bincount(flat_bins, None if weights is None else weights.ravel(), size)
    return flat_sums.reshape(*cells, n_bins).astype(float, copy=False)


def nan_unless(valid: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(valid, values, np.nan)
