"""The trials still to run, and which of them a free core should take next."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dcv.core.outcomes import Status
from dcv.worker.batch import BlockResult, TrialBlock
from dcv.worker.plan import Plan

_SECONDS_TO_SHARE_A_CLAIM = 0.04  # the least gain for which first steps are fitted twice
_SECONDS_TO_SHARE_BLINDLY = 0.25  # the wait, while no trial has been timed
_MOST_UNITS_FROM_A_CLAIM = 256  # in one batch, so that cutting it stays cheap


class Costs:
    """The seconds that units have taken for each split, and so what the rest are expected to.

    The latest measurement counts, as the first includes warming up.
    """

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


@dataclass(frozen=True)
class QueuedBlock:
    """Trials of one group that wait, or run, together."""

    block: TrialBlock
    group: int
    losses: int = 0  # how often a worker has died while it held them

    @property
    def size(self) -> int:
        return len(self.block.units) * len(self.block.splits)

    def with_(self, **changes: Any) -> "QueuedBlock":
        return replace(self, block=replace(self.block, **changes))


@dataclass(eq=False)
class Assignment:
    """One batch for one slot."""

    slot: Any
    entries: list[QueuedBlock]
    seconds: float  # expected; infinite before anything has been measured
    patience: float  # after these seconds, what has not begun comes back
    issued: float


class WorkQueue:
    """Hands out trials in batches of a given expected duration.

    They come in the plans' order, group by group and split by split, until `sort_by_cost`.
    A slot that takes part of a group on one split claims the rest, since its worker then holds
    the fitted first steps. An idle slot takes from a claim only when that beats waiting.
    """

    def __init__(
        self, plans: Sequence[Plan], statuses: Sequence[np.ndarray], clock: Callable[[], float]
    ) -> None:
        self.costs = Costs()
        self.n_left = 0  # units times splits
        self.claims: dict[Hashable, QueuedBlock] = {}
        self._plans, self._clock = plans, clock
        self._began = clock()
        self._is_by_cost = False
        self._heap: list[tuple[tuple[float, int, int], int, QueuedBlock]] = []
        self._tie_breaks = itertools.count()
        self._groups = itertools.count()
        self._n_dropped = 0  # of the first plans, nothing more is handed out
        for number, status in enumerate(statuses):
            self.add_plan(number, status)

    def add_plan(self, number: int, status: np.ndarray) -> None:
        """Queue the unfinished trials of one of the plans, which may have grown in number."""
        plan = self._plans[number]
        for units, group in zip(plan.groups, self._groups, strict=False):
            block = TrialBlock(number, tuple(units), range(status.shape[1]))
            for entry in self._unfinished(
                QueuedBlock(block, group), status[block.candidates(plan)]
            ):
                self._add(entry)

    def drop_all(self) -> None:
        """Forget what waits, and whatever the running batches will give back."""
        self._heap, self.claims, self.n_left, self._n_dropped = [], {}, 0, len(self._plans)

    def sort_by_cost(self) -> None:
        """From now on, hand out one split of each unmeasured group first, then the costliest.

        Open-ended plans keep their order, since they may never be finished.
        """
        self._is_by_cost = not any(plan.is_open_ended for plan in self._plans)
        self._began = self._clock()
        self._heap = sorted((self._rank(entry), tie, entry) for _, tie, entry in self._heap)

    def take_block(self, slot: Hashable, seconds: float) -> Assignment | None:
        """Take the next block. A trial of unknown cost goes alone, so that none waits behind it."""
        if (entry := self._next(slot)) is None:
            return None
        part, cost = self._cut(slot, seconds if self.costs.is_measured(entry.block) else 0)
        return Assignment(slot, [part], cost, seconds, self._clock())

    def take(self, slot: Hashable, seconds: float) -> Assignment | None:
        """Take blocks for about so many seconds, with at most one of each unmeasured group."""
        if self._next(slot) is None and not self._share_a_claim(slot):
            return None
        first, expected = self._cut(slot, seconds)
        entries, groups = [first], {first.group}
        while slot not in self.claims and (entry := self._next(slot)):
            is_second_guess = entry.group in groups and not self.costs.is_measured(entry.block)
            if is_second_guess or expected + self._least_cost(entry) > seconds:
                break
            part, cost = self._cut(slot, seconds - expected)
            entries.append(part)
            groups.add(part.group)
            expected += cost
        return Assignment(slot, entries, expected, 1.3 * seconds, self._clock())

    def settle(self, assignment: Assignment, results: Sequence[BlockResult], is_lost: bool) -> None:
        """Learn from what a batch did, and take back what it left."""
        for entry in assignment.entries[len(results) :]:
            self._add(replace(entry, losses=entry.losses + is_lost))
        for entry, result in zip(assignment.entries, results, strict=False):
            self.costs.learn(entry.block, entry.group, result)
            for rest in self._unfinished(entry, result.outcomes.status):
                self._give_back(assignment.slot, rest)

    def keep_claims_of(self, slots: Collection[Hashable]) -> None:
        """Return the claims of all other slots to the queue."""
        for slot in self.claims.keys() - slots:
            self._push(self.claims.pop(slot))

    def _add(self, entry: QueuedBlock) -> None:
        if entry.block.plan >= self._n_dropped:
            self.n_left += entry.size
            self._push(entry)

    def _push(self, entry: QueuedBlock) -> None:
        heapq.heappush(self._heap, (self._rank(entry), next(self._tie_breaks), entry))

    def _rank(self, entry: QueuedBlock) -> tuple[float, int, int]:
        if not self._is_by_cost:
            return 0, entry.group, entry.block.splits.start
        cost = self._least_cost(entry) if self.costs.is_measured(entry.block) else math.inf
        return -cost, entry.block.splits.start, entry.group

    def _next(self, slot: Hashable) -> QueuedBlock | None:
        """Look at the slot's claim, or else at the top of the heap."""
        while self._heap and slot not in self.claims:
            rank, tie, entry = self._heap[0]
            if rank[0] > -math.inf or not self.costs.is_measured(entry.block):
                return entry
            heapq.heapreplace(self._heap, (self._rank(entry), tie, entry))  # measured meanwhile
        return self.claims.get(slot)

    def _cut(self, slot: Hashable, seconds: float) -> tuple[QueuedBlock, float]:
        """Remove about so many seconds from the start of `_next`. Also gives their cost."""
        if slot in self.claims:
            return self._cut_units(slot, self.claims.pop(slot), seconds, 0)
        entry = heapq.heappop(self._heap)[2]
        block, least = entry.block, self._least_cost(entry)
        at_once = self._splits_at_once(block)
        n_steps = max(1, int(seconds / max(least, 1e-6))) if self.costs.is_measured(block) else 1
        part = entry.with_(splits=block.splits[: n_steps * at_once])
        if rest := block.splits[n_steps * at_once :]:
            self._push(entry.with_(splits=rest))
        if least > seconds and len(block.units) > 1:
            return self._cut_units(slot, part, seconds, self.costs.of_shared_steps[entry.group])
        self.n_left -= part.size
        return part, least * math.ceil(len(part.block.splits) / at_once)

    def _cut_units(
        self, slot: Hashable, entry: QueuedBlock, seconds: float, shared_seconds: float
    ) -> tuple[QueuedBlock, float]:
        """Take the first units of a group on one split, and claim the others for the slot."""
        units = entry.block.units
        first = replace(entry.block, units=units[:_MOST_UNITS_FROM_A_CLAIM])
        ends = shared_seconds + np.cumsum(self.costs.of_units(first))
        count = max(1, int(ends.searchsorted(seconds)))
        if count < len(units):
            self.claims[slot] = entry.with_(units=units[count:])
        self.n_left -= count * len(entry.block.splits)
        return entry.with_(units=units[:count]), float(ends[count - 1])

    def _share_a_claim(self, slot: Hashable) -> bool:
        """Give an idle slot half of the longest claim, if that is worth its first steps."""

        def gain(owner: Hashable) -> float:
            if not self.costs.mean:  # nothing has come back, so trials take at least this long
                return self._clock() - self._began
            entry = self.claims[owner]
            return sum(self.costs.of_units(entry.block)) - self.costs.of_shared_steps[entry.group]

        owner = max(self.claims, key=lambda o: (gain(o), self.claims[o].size), default=None)
        least = _SECONDS_TO_SHARE_A_CLAIM if self.costs.mean else _SECONDS_TO_SHARE_BLINDLY
        if owner is None or gain(owner) < least:
            return False
        entry = self.claims.pop(owner)
        if half := len(entry.block.units) // 2:
            self.claims[owner] = entry.with_(units=entry.block.units[:half])
        self.claims[slot] = entry.with_(units=entry.block.units[half:])
        return True

    def _give_back(self, slot: Hashable, entry: QueuedBlock) -> None:
        """Return what is left of a block: to the slot's claim, if it may hold the first steps."""
        block, claimed = entry.block, self.claims.get(slot, entry.with_(units=()))
        is_same_split = (claimed.group, claimed.block.splits) == (entry.group, block.splits)
        if is_same_split and len(block.splits) == 1 and block.plan >= self._n_dropped:
            self.claims[slot] = entry.with_(units=block.units + claimed.block.units)
            self.n_left += entry.size
        else:
            self._add(entry)

    def _splits_at_once(self, block: TrialBlock) -> int:
        return self._plans[block.plan].units[block.units[0]].splits_at_once

    def _least_cost(self, entry: QueuedBlock) -> float:
        """Give the seconds for all of an entry's units on the fewest splits that they can take."""
        shared = self.costs.of_shared_steps[entry.group]
        return (sum(self.costs.of_units(entry.block)) + shared) * self._splits_at_once(entry.block)

    def _unfinished(self, entry: QueuedBlock, status: np.ndarray) -> Iterator[QueuedBlock]:
        """Cut what is left of an entry into runs of splits that lack the same trials."""
        if not status.any():
            yield entry
        elif status.min() < Status.OK:
            plan = self._plans[entry.block.plan]
            status, rows = np.minimum(status, Status.OK), entry.block.candidates(plan)
            changes = np.flatnonzero((status[:, 1:] != status[:, :-1]).any(axis=0)) + 1
            for start, stop in itertools.pairwise([0, *changes.tolist(), status.shape[1]]):
                state = dict(zip(rows, status[:, start].tolist(), strict=True))
                left = []
                for unit in entry.block.units:
                    members = plan.units[unit].candidates
                    if all(state[member] == Status.PENDING for member in members):
                        left.append(unit)
                    else:
                        left += [member for member in members if state[member] != Status.OK]
                if left:
                    yield entry.with_(units=tuple(left), splits=entry.block.splits[start:stop])
