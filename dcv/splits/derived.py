"""Splits made from other splits: of some rows, at growing sizes, or under a shuffled target."""

from dataclasses import dataclass, field

import numpy as np

from dcv.splits.drawn import widened
from dcv.splits.recipes import Split, SplitBlock, Splits


@dataclass
class Within(Splits):
    """Splits of some of the rows, numbered as rows of the whole table."""

    inner: Splits
    rows: np.ndarray
    n_rows: int

    def __len__(self) -> int:
        return len(self.inner)

    def __getitem__(self, number: int) -> Split:
        split = self.inner[number]
        return Split(self.rows[split.train], self.rows[split.test])

    def mean_sizes(self) -> tuple[float, float]:
        return self.inner.mean_sizes()


@dataclass
class Some(Splits):
    """A run of another recipe's splits."""

    whole: Splits
    numbers: range
    n_rows: int = field(init=False)

    def __post_init__(self) -> None:
        self.n_rows = self.whole.n_rows

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, number: int) -> Split:
        return self.whole[self.numbers[number]]

    def is_complement(self, number: int) -> bool:
        return self.whole.is_complement(self.numbers[number])

    def block(self, numbers: range) -> SplitBlock:
        return self.whole.block(self.numbers[numbers.start : numbers.stop])


@dataclass
class Growing(Splits):
    """Each fold at each training size, as a learning curve has them."""

    folds: Splits
    sizes: tuple[int, ...]
    incremental: bool
    n_rows: int

    def __len__(self) -> int:
        return len(self.folds) * len(self.sizes)

    def __getitem__(self, number: int) -> Split:
        fold, step = divmod(number, len(self.sizes))
        split = self.folds[fold]
        n_seen = (0, *self.sizes)[step] if self.incremental else None
        return Split(split.train[: self.sizes[step]], split.test, n_seen=n_seen)

    def mean_sizes(self) -> tuple[float, float]:
        return float(np.mean(self.sizes)), self.folds.mean_sizes()[1]


class Permuted(Splits):
    """Folds under each of several orders of the target. Orders may share one set of folds."""

    def __init__(self, orders: list[np.ndarray | None], folds: list[Splits]) -> None:
        self.n_rows = folds[0].n_rows
        smallest = np.min_scalar_type(self.n_rows)
        self.orders = [None if order is None else order.astype(smallest) for order in orders]
        self.folds = folds
        self.starts = np.cumsum([0, *map(len, folds)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def locate(self, number: int) -> tuple[int, int]:
        """Find which order of the target a split has, and which of its folds it is."""
        order = int(self.starts.searchsorted(number, side="right")) - 1
        return order, number - int(self.starts[order])

    def __getitem__(self, number: int) -> Split:
        return self.block(range(number, number + 1)).each[0]

    def block(self, numbers: range) -> SplitBlock:
        """Make a block whose splits of one fold, or under one order, share their arrays."""
        drawn: dict[tuple[int, int], Split] = {}
        orders: dict[int, np.ndarray | None] = {}
        block = SplitBlock(self, numbers)
        block.each = []
        for which, fold in map(self.locate, numbers):
            folds, order = self.folds[which], self.orders[which]
            if (id(folds), fold) not in drawn:
                drawn[id(folds), fold] = folds[fold]
            if which not in orders:
                orders[which] = None if order is None else widened(order)
            split = drawn[id(folds), fold]
            block.each.append(Split(split.train, split.test, orders[which]))
        return block

    def mean_sizes(self) -> tuple[float, float]:
        return self.folds[0].mean_sizes()

    def is_complement(self, number: int) -> bool:
        which, fold = self.locate(number)
        return self.folds[which].is_complement(fold)
