"""A scorer's counterpart for blocks."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcv.metrics.block import Block
from dcv.metrics.sums import row_weights, total_weight
from dcv.metrics.targets import Declined, require

Kernel = Callable[[Block], np.ndarray]


@dataclass(frozen=True)
class BlockMetric:
    """Gives the scorer's value in each cell of a block, or NaN for "ask the scorer".

    A cell is NaN wherever scikit-learn would warn or raise, or rounding would decide its answer.
    """

    kernels: Mapping[str, Kernel]  # by response method, in the scorer's order of preference
    row_kernel: Kernel | None
    sign: int
    pos_label: Any

    def __call__(self, block: Block) -> np.ndarray:
        """The signed scores, of shape (k, s)."""
        method = self._method(block)
        scores = np.empty(_cells(block, method, block.n_splits))
        with np.errstate(all="ignore"):
            self._fill(scores, self.kernels.get(method), block)
            if row_weights(block) is not None:
                weight = total_weight(block)
                np.copyto(scores, np.nan, where=~(np.isfinite(weight) & (weight > 0)))
        return scores

    def row_scores(self, block: Block) -> np.ndarray | None:
        """The signed values, of shape (k, s or 1, m), whose mean is the score; None if it is not.

        Counts and weights play no part, and a row has a value even if its split lacks a class.
        """
        if self.row_kernel is None:
            return None
        cells = _cells(block, self._method(block), len(block.rows))
        scores = np.empty((*cells, block.rows.shape[1]))
        with np.errstate(all="ignore"):
            self._fill(scores, self.row_kernel, block)
        return scores

    def _method(self, block: Block) -> str:
        """The response to read; failing that, any that tells the block's shape."""
        for method in self.kernels:
            if method in block.responses:
                return method
        return next(iter(block.responses))

    def _fill(self, scores: np.ndarray, kernel: Kernel | None, block: Block) -> None:
        with suppress(Declined):
            # A scorer checks its pos_label against the model even if its metric ignores it.
            require(block.classes is None or self.pos_label in (None, *block.classes))
            if kernel is not None:
                np.multiply(kernel(block), self.sign, out=scores)
                scores[np.isinf(scores)] = np.nan
                return
        scores.fill(np.nan)


def _cells(block: Block, method: str, n_splits: int) -> tuple[int, int]:
    shape = block.responses[method].shape
    return shape[0], shape[1] if n_splits == 1 and len(shape) > 2 else n_splits
