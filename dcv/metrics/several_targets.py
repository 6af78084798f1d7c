"""A regression metric of a table of targets: its mean over the columns."""

import numpy as np

from dcv.metrics.block import Block, once_per_counts, once_per_rows
from dcv.metrics.block_metric import Kernel
from dcv.metrics.targets import require

# A pass for each of this many targets costs as much as one call of a scorer.
_TARGETS_PER_CALL = 6


def over_targets(kernel: Kernel, block: Block) -> np.ndarray:
    if block.targets.values.ndim == 1:
        return kernel(block)
    return np.stack([kernel(each) for each in _columns(block)], axis=-1).mean(axis=-1)


@once_per_counts
def _columns(block: Block) -> list[Block]:
    columns, counts = _uncounted_columns(block), block.counts
    return columns if counts is None else [each.resampled(counts) for each in columns]


@once_per_rows
def _uncounted_columns(block: Block) -> list[Block]:
    n_targets = block.targets.values.shape[1]
    is_flat = n_targets == 1 and np.ndim(block.responses.get("predict", ())) == 3
    predicted = block.response("predict", None if is_flat else n_targets)
    # In single precision the result shows the order of the sum, which a table changes.
    require(predicted.dtype == np.float64)
    require(n_targets <= _TARGETS_PER_CALL * len(predicted) * block.n_splits)
    lines = predicted[None] if is_flat else np.ascontiguousarray(np.moveaxis(predicted, -1, 0))
    return [
        Block(column, block.rows, {"predict": line}, sample_rows=block.sample_rows)
        for column, line in zip(block.targets.columns, lines, strict=True)
    ]
