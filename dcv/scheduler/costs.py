"""What trials have been seen to cost, and so what the rest are expected to."""

import math
from collections.abc import Sequence

from dcv.worker.batch import BlockResult, TrialBlock


class Costs:
    """Seconds for each split. The latest measurement counts, as the first includes warming up."""

    def __init__(self) -> None:
        self._of_unit: dict[tuple[int, int], float] = {}
        self._of_shared_steps: dict[int, float] = {}
        self._sum_over_units = 0.0
        self._all_shared_seconds = 0.0
        self._n_measured = 0

    def learn(self, block: TrialBlock, group: int, result: BlockResult) -> None:
        for unit, (seconds, n_splits) in result.costs.items():
            self._sum_over_units += seconds / n_splits - self._of_unit.get((block.plan, unit), 0)
            self._of_unit[block.plan, unit] = seconds / n_splits
            self._n_measured += n_splits
        # A block that found its first steps already fitted says nothing about them.
        shared = result.shared_seconds / len(block.splits)
        self._of_shared_steps[group] = max(shared, self._of_shared_steps.get(group, 0))
        self._all_shared_seconds += result.shared_seconds

    @property
    def are_known(self) -> bool:
        return bool(self._of_unit)

    def is_measured(self, plan: int, unit: int) -> bool:
        return (plan, unit) in self._of_unit

    def of_units(self, plan: int, units: Sequence[int]) -> list[float]:
        usual = self._sum_over_units / len(self._of_unit) if self._of_unit else math.inf
        return [self._of_unit.get((plan, unit), usual) for unit in units]

    def of_shared_steps(self, group: int) -> float:
        return self._of_shared_steps.get(group, 0.0)

    @property
    def mean(self) -> float:
        """Of one unit on one split, with its part of the shared steps."""
        own = self._sum_over_units / len(self._of_unit)
        return own + self._all_shared_seconds / self._n_measured
