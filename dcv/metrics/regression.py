"""Block metrics of regression. A prediction that is not finite spoils only its own cell."""

import numpy as np

from dcv.metrics.block import NUMERIC_KINDS, Block, Kernel, once_per_counts, once_per_rows, require
from dcv.metrics.sums import (
    RowValues,
    mean_of,
    nan_unless,
    of_splits,
    row_weights,
    runs_of_splits,
    sum_dtype,
    total,
    total_of,
    total_weight,
)

_EPSILON = float(np.finfo(np.float64).eps)

# A pass for each of this many targets costs as much as one call of a scorer.
_TARGETS_PER_CALL = 6


@once_per_rows
def _as_given(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Get the truth and the predictions in their own types."""
    predicted = block.response("predict")
    require(block.targets.values.ndim == 1)
    require(block.targets.is_numeric and predicted.dtype.kind in NUMERIC_KINDS)
    return block.targets.values.take(block.rows)[None], predicted


@once_per_rows
def _as_floats(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Get both in scikit-learn's precision: that of the widest float among them."""
    truth, predicted = _as_given(block)
    dtypes = block.targets.float_dtypes
    if predicted.dtype.kind == "f":
        dtypes += (predicted.dtype,)
    dtype = np.result_type(*dtypes or (np.float64,))
    require(dtype in (np.float64, np.float32))
    return truth.astype(dtype, copy=False), predicted.astype(dtype, copy=False)


def _truth(block: Block) -> np.ndarray:
    return _as_floats(block)[0]


def _residuals(block: Block) -> np.ndarray:
    truth, predicted = _as_floats(block)
    return truth - predicted


@once_per_rows
def absolute_errors(block: Block) -> np.ndarray:
    errors = _residuals(block)
    return np.abs(errors, out=errors)


@once_per_rows
def squared_errors(block: Block) -> np.ndarray:
    return np.square(absolute_errors(block))


@once_per_rows
def squared_log_errors(block: Block) -> np.ndarray:
    truth, predicted = _as_floats(block)
    return np.square(np.log1p(truth) - np.log1p(predicted))


@once_per_rows
def relative_errors(block: Block) -> np.ndarray:
    return absolute_errors(block) / np.maximum(np.abs(_truth(block)), _EPSILON)


def root_mean_squared_error(block: Block) -> np.ndarray:
    return np.sqrt(mean_of(block, squared_errors))


def root_mean_squared_log_error(block: Block) -> np.ndarray:
    return np.sqrt(mean_of(block, squared_log_errors))


def _sum_of_squares(block: Block, row_values: RowValues) -> np.ndarray:
    """Sum the squares around each cell's own mean."""
    return total(block, row_values(block), centres=mean_of(block, row_values))


@once_per_counts
def _total_sum_of_squares(block: Block) -> np.ndarray:
    """Sum the truth's squares; NaN if it is so nearly constant that rounding would decide."""
    squares = _sum_of_squares(block, _truth)
    noise = np.finfo(squares.dtype).eps * mean_of(block, _truth) * total_of(block, _truth)
    return nan_unless((squares > noise) & (squares < np.inf), squares)


def r2(block: Block) -> np.ndarray:
    return 1 - total_of(block, squared_errors) / _total_sum_of_squares(block)


def explained_variance(block: Block) -> np.ndarray:
    weight = total_weight(block)
    return 1 - (_sum_of_squares(block, _residuals) / weight) / (
        _total_sum_of_squares(block) / weight
    )


@once_per_rows
def _uncast_errors(block: Block) -> np.ndarray:
    """Get absolute errors in numpy's precision, as the maximum and the median take them."""
    truth, predicted = _as_given(block)
    require(np.result_type(truth, predicted) in (np.float64, np.float32, np.int64, np.int32))
    return np.abs(truth - predicted)


def max_error(block: Block) -> np.ndarray:
    require(block.targets.weights is None)
    errors = _uncast_errors(block)
    if (counts := block.counts) is None:
        return errors.max(axis=-1)
    runs = runs_of_splits(max(len(counts), errors.shape[1]), errors[:, 0].size)
    present = (of_splits(errors, run) * (of_splits(counts[None], run) > 0) for run in runs)
    return np.hstack([each.max(axis=-1) for each in present])


@once_per_rows
def _sorted_errors(block: Block) -> np.ndarray:
    return np.sort(_uncast_errors(block))


@once_per_rows
def _order_of_errors(block: Block) -> np.ndarray:
    return _uncast_errors(block).argsort()


def _middle_positions(block: Block) -> np.ndarray:
    """Find where in the sorted errors half the weight is reached, and where it is passed."""
    weights = row_weights(block)
    if weights is None:
        length = block.rows.shape[1]
        return np.array([[[(length - 1) // 2, length // 2]]])
    order = _order_of_errors(block)
    positions = np.empty((len(order), max(order.shape[1], len(weights)), 2), np.intp)
    for splits in runs_of_splits(positions.shape[1], order.shape[2]):
        lines = of_splits(weights[None], splits)[0]
        for candidate, own in enumerate(of_splits(order, splits)):
            # One order for all lines allows the far quicker `take`.
            ordered = lines.take(own[0], 1) if len(own) == 1 else np.take_along_axis(lines, own, 1)
            running = ordered.cumsum(axis=-1, dtype=sum_dtype(weights))
            whole = running[:, -1:]
            low, high = (whole + 1) // 2, whole // 2
            if block.targets.weights is not None:
                doubt = 1e-9 * whole / 2 + 4 * _EPSILON
                low, high = whole / 2 - doubt, whole / 2 + doubt
            positions[candidate, splits, 0] = (running >= low).argmax(axis=-1)
            positions[candidate, splits, 1] = (running > high).argmax(axis=-1)
    return positions


def median_absolute_error(block: Block) -> np.ndarray:
    errors = _sorted_errors(block)
    middle = np.take_along_axis(errors, _middle_positions(block), axis=-1)
    valid = np.isfinite(errors[..., -1])
    if block.targets.weights is not None:
        # Where weights split evenly, scikit-learn's rounding picks between the two sides.
        require(errors.dtype != np.float32)
        valid = valid & (middle[..., 0] == middle[..., 1])
    return nan_unless(valid, middle.mean(axis=-1))


def over_targets(kernel: Kernel, block: Block) -> np.ndarray:
    """Compute a metric for each column of the target, and take the mean."""
    if block.targets.values.ndim == 1:
        return kernel(block)
    return np.stack([kernel(each) for each in _columns(block)], axis=-1).mean(axis=-1)


@once_per_counts
def _columns(block: Block) -> list[Block]:
    """Split a block of several targets into a block for each."""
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
