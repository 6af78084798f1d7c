"""What a study tells a metric beside the targets of the rows that it scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dcv.core.sklearn_private import scorer_parts
from dcv.metrics.forecasts import mase
from dcv.metrics.queries import ndcg, separate_copies


def reads_queries(scorer: Any) -> bool:
    return getattr(scorer_parts(scorer), "function", None) is ndcg


def reads_scales(scorer: Any) -> bool:
    return getattr(scorer_parts(scorer), "function", None) is mase


@dataclass(frozen=True, eq=False)
class Context:
    """How one scorer is used in a study. Queries and scales reach it as a second column of y."""

    queries: np.ndarray | None = None  # of each row
    scales: np.ndarray | None = None  # of each split; the last serves all further splits
    is_pooled: bool = False  # a split has too few rows for it, so only all together are scored
    # For a model's own `score`: number each row's unit, and subsets of those are scored too.
    units: np.ndarray | None = None
    in_time: bool = False  # then the units count the rows in order of time

    def targets(self, y: Any, rows: np.ndarray, split: int) -> Any:
        """Give the targets of some rows of a split, as the metric takes them."""
        if self.queries is not None:
            return np.column_stack([y, separate_copies(self.queries[rows], rows)])
        if self.scales is not None:
            return np.column_stack([y, np.full(len(rows), self.scales.take(split, mode="clip"))])
        return y

    @property
    def needs_scorer(self) -> bool:
        """Whether each trial must be scored apart, and not in a block."""
        return self.units is not None or (self.scales is not None and len(self.scales) > 1)
