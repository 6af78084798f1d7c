"""What trials have been seen to cost, and so what the rest are expected to."""

import math
from collections.abc import Sequence

from dcv.worker.batch import Piece, Worked


class Costs:
    """Seconds for each split. The latest measurement counts, as the first includes warming up."""

    def __init__(self) -> None:
        self._of_leaf: dict[tuple[int, int], float] = {}
        self._of_shared_steps: dict[int, float] = {}
        self._sum_over_leaves = 0.0
        self._all_shared_seconds = 0.0
        self._n_measured = 0

    def learn(self, piece: Piece, group: int, worked: Worked) -> None:
        for leaf, (seconds, n_splits) in worked.costs.items():
            self._sum_over_leaves += seconds / n_splits - self._of_leaf.get((piece.plan, leaf), 0)
            self._of_leaf[piece.plan, leaf] = seconds / n_splits
            self._n_measured += n_splits
        # A piece that found its first steps already fitted says nothing about them.
        shared = worked.shared_seconds / len(piece.splits)
        self._of_shared_steps[group] = max(shared, self._of_shared_steps.get(group, 0))
        self._all_shared_seconds += worked.shared_seconds

    @property
    def are_known(self) -> bool:
        return bool(self._of_leaf)

    def is_measured(self, plan: int, leaf: int) -> bool:
        return (plan, leaf) in self._of_leaf

    def of_leaves(self, plan: int, leaves: Sequence[int]) -> list[float]:
        usual = self._sum_over_leaves / len(self._of_leaf) if self._of_leaf else math.inf
        return [self._of_leaf.get((plan, leaf), usual) for leaf in leaves]

    def of_shared_steps(self, group: int) -> float:
        return self._of_shared_steps.get(group, 0.0)

    @property
    def mean(self) -> float:
        """Of one leaf on one split, with its part of the shared steps."""
        own = self._sum_over_leaves / len(self._of_leaf)
        return own + self._all_shared_seconds / self._n_measured
