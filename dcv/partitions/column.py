"""A column of a partitioned table, as the engine and scikit-learn's splitters see it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dcv.core.outcomes import ShortcutUse
from dcv.data.rows import LazyRows
from dcv.partitions.planning import plan_units
from dcv.partitions.source import Source
from dcv.partitions.splits import unshuffled_folds
from dcv.results.record import GATHERED


@dataclass(frozen=True, eq=False)
class Column(LazyRows):
    """X, y or another role of a source. It has a shape, and is read when rows are taken."""

    source: Source
    role: str
    fit_method = ShortcutUse(GATHERED)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.source.n_rows, *self.source.empty[self.role].shape[1:])

    @property
    def dtype(self) -> np.dtype | None:
        return None if self.role == "X" else np.asarray(self.source.empty[self.role]).dtype

    @property
    def name(self) -> Any:
        return getattr(self.source.empty[self.role], "name", None)

    def __len__(self) -> int:
        return self.source.n_rows

    def take(self, rows: Any) -> Any:
        rows = np.asarray(rows)
        return self.source.take(self.role, rows.nonzero()[0] if rows.dtype == bool else rows)

    def own_splits(self, splitter: Any) -> Any:
        return unshuffled_folds(self.source, splitter)

    def plan_units(self, planner: Any) -> list[int]:
        return plan_units(planner, self.source)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):  # a field of records, as fixed predictions are
            return self.source.whole(self.role)[key]
        if isinstance(key, tuple) and any(axis is not ... for axis in key[1:]):
            raise TypeError("A partitioned table is cut by rows only, so it cannot be a kernel.")
        return self.take(key[0] if isinstance(key, tuple) else key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.role == "X":
            raise TypeError(
                "The features of a partitioned table are not read whole. Use a splitter that "
                "looks only at y and groups, or pass its splits as pairs of row numbers."
            )
        return np.array(self.source.whole(self.role), dtype, copy=copy)
