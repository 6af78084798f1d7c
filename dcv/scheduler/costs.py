"""What trials have been seen to cost, and so what the rest are expected to."""

import math
from collections import defaultdict

from dcv.worker.batch import BlockResult, TrialBlock


class Costs:
    """Seconds for each split. The latest measurement counts, as the first includes warming up."""

    def __init__(self) -> None:
        self.mean = 0.0  # of one unit, with its part of the shared steps; 0 until one is measured
        self.of_shared_steps: dict[int, float] = defaultdict(float)  # for each group
        self._of_unit: dict[tuple[int, int], float] = {}
        self._sum_over_units = self._all_shared_seconds = 0.0
        self._n_measured = 0

    def learn(self, block: TrialBlock, group: int, result: BlockResult) -> None:
        for unit, (seconds, n_splits) in result.costs.items():
            self._sum_over_units += seconds / n_splits - self._of_unit.get((block.plan, unit), 0)
            self._of_unit[block.plan, unit] = seconds / n_splits
            self._n_measured += n_splits
        # A block that found its first steps already fitted says nothing about them.
        shared = result.shared_seconds / len(block.splits)
        self.of_shared_steps[group] = max(shared, self.of_shared_steps[group])
        self._all_shared_seconds += result.shared_seconds
        own = self._sum_over_units / len(self._of_unit)
        self.mean = own + self._all_shared_seconds / self._n_measured

    def is_measured(self, block: TrialBlock) -> bool:
        """Whether the block's first unit has run before."""
        return (block.plan, block.units[0]) in self._of_unit

    def of_units(self, block: TrialBlock) -> list[float]:
        """Give each unit's own seconds. One that has not run is taken for an average one."""
        usual = self._sum_over_units / len(self._of_unit) if self._of_unit else math.inf
        return [self._of_unit.get((block.plan, unit), usual) for unit in block.units]
