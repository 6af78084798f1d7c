"""What a splitter yields, kept as compactly as it allows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import LeaveOneOut

from dcv.core.sklearn_private import num_samples
from dcv.data.rows import LazyRows
from dcv.splits.recipes import Layout, Split, SplitBlock, Splits


class Listed(Splits):
    """Splits that someone else drew. Training rows are left out where the test rows imply them."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]], n_rows: int) -> None:
        self.n_rows = n_rows
        self._pairs = [self._shrink(_as_index(train), _as_index(test)) for train, test in pairs]

    def _shrink(self, train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        if not (self._are_rows(train) and self._are_rows(test)):
            return train, test  # whoever indexes with them says what is wrong
        smallest = np.min_scalar_type(self.n_rows)
        if len(train) + len(test) == self.n_rows and np.array_equal(train, self._others(test)):
            return None, test.astype(smallest)
        return train.astype(smallest), test.astype(smallest)

    def _are_rows(self, index: np.ndarray) -> bool:
        is_integer = index.ndim == 1 and index.dtype.kind in "iu" and len(index) > 0
        return is_integer and index.min() >= 0 and index.max() < self.n_rows

    def _others(self, rows: np.ndarray) -> np.ndarray:
        left = np.ones(self.n_rows, bool)
        left[rows] = False
        return left.nonzero()[0]

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, number: int) -> Split:
        train, test = self._pairs[number]
        test = widened(test)
        return Split(self._others(test) if train is None else widened(train), test)

    def is_complement(self, number: int) -> bool:
        return self._pairs[number][0] is None

    def mean_sizes(self) -> tuple[float, float]:
        tests = [len(test) for _, test in self._pairs]
        trains = [self.n_rows - len(b) if a is None else len(a) for a, b in self._pairs]
        return float(np.mean(trains)), float(np.mean(tests))


def _as_index(rows: Any) -> np.ndarray:
    index = np.asarray(rows)
    return index.nonzero()[0] if index.dtype == bool and index.ndim == 1 else index


def widened(rows: np.ndarray) -> np.ndarray:
    return rows.astype(np.intp) if rows.dtype.kind == "u" else rows


@dataclass
class EachRowOut(Splits):
    """Leave-one-out splits, which are never listed."""

    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, number: int) -> Split:
        return Split(np.delete(np.arange(self.n_rows), number), np.array([number]))

    def is_complement(self, number: int) -> bool:
        return True

    def mean_sizes(self) -> tuple[float, float]:
        return self.n_rows - 1, 1

    def block(self, numbers: range) -> SplitBlock:
        block = SplitBlock(self, numbers)
        block.test = Layout(np.arange(numbers.start, numbers.stop)[:, None])
        block.target_orders = None
        return block


def draw_splits(splitter: Any, X: Any, y: Any, **metadata: Any) -> Splits:
    """Make the recipe for what `splitter.split` yields. It is called at most once."""
    n_rows = num_samples(X)
    if type(splitter) is LeaveOneOut and n_rows > 1 and metadata.get("groups") is None:
        return EachRowOut(n_rows)
    if (
        isinstance(X, LazyRows)
        and metadata.get("groups") is None
        and (own := X.own_splits(splitter))
    ):
        return own
    return Listed(splitter.split(X, y, **metadata), n_rows)
