"""The trials still to run, and which of them a free core should take next."""

import heapq
import itertools
import math
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dcv.core.outcomes import Status
from dcv.scheduler.costs import Costs
from dcv.worker.batch import BlockResult, TrialBlock
from dcv.worker.plan import Plan

_NOT_BEGUN, _NOT_MEASURED = math.inf, 1e12
_SMALLEST_THEFT_SECONDS = 0.25
_MOST_DEALT = 128  # trials for one slot


@dataclass(frozen=True)
class QueuedBlock:
    """Trials that wait, or run, together."""

    block: TrialBlock
    group: int
    losses: int = 0  # how often a worker has died while it held them

    def with_(self, **changes: object) -> "QueuedBlock":
        return replace(self, block=replace(self.block, **changes))  # type: ignore[arg-type]


@dataclass(eq=False)
class Assignment:
    """One task's worth of entries."""

    slot: Any
    entries: list[QueuedBlock] = field(default_factory=list)
    seconds: float = 0.0  # expected; infinite before anything has been measured
    patience: float = math.inf  # after these seconds, what has not begun comes back
    issued: float = field(default_factory=time.monotonic)


class WorkQueue:
    """Hands out the costliest trials first, in batches of a given expected duration.

    A slot that takes part of a group on one split claims the rest, since its worker then holds
    the fitted first steps. An idle slot takes from a claim only when that beats waiting.
    """

    def __init__(self, plans: Sequence[Plan], statuses: Sequence[np.ndarray]) -> None:
        self.costs = Costs()
        self.n_left = 0  # units times splits
        self._plans = plans
        self._heap: list[tuple[float, tuple[int, ...], QueuedBlock]] = []
        self._claims: dict[Hashable, tuple[QueuedBlock, float]] = {}
        self._tie_breaks = itertools.count()
        groups = itertools.count()
        for number, (plan, status) in enumerate(zip(plans, statuses, strict=True)):
            is_fresh = not status.any()
            for units in plan.groups:
                entry = QueuedBlock(
                    TrialBlock(number, tuple(units), range(status.shape[1])), next(groups)
                )
                rest = [entry] if is_fresh else self._unfinished(entry, status[self._rows(entry)])
                for each in rest:
                    self._add(each)

    def seconds_left(self, guess: float = 0.0) -> float:
        """On one core. `guess` is the cost of a trial while none has been measured."""
        return self.n_left * (self.costs.mean if self.costs.are_known else guess)

    def take(
        self, slot: Hashable, seconds: float, only_claimed: bool = False, in_order: bool = False
    ) -> Assignment | None:
        """`in_order` ends one group before the next, which is as good for a single slot."""
        assignment = Assignment(slot)
        while assignment.seconds < seconds:
            has_work = slot in self._claims or (self._heap and not only_claimed)
            if not has_work and (assignment.entries or only_claimed or not self._steal(slot)):
                break
            room = seconds - assignment.seconds
            if slot in self._claims:
                has_room = self._from_claim(assignment, room)
            else:
                has_room = self._from_heap(assignment, room, in_order)
            if not has_room:
                break
        self.n_left -= sum(map(_size, assignment.entries))
        return assignment if assignment.entries else None

    def deal(self, slots: Sequence[Hashable], are_short: bool) -> list[Assignment]:
        """Before any cost is known, the same trials for each slot, on splits of its own.

        A small job then takes one loop trip. In a long one, most of them come back untouched.
        Where splits are too few for that, one slot might be left with all the slow fits, so
        those are dealt only if they are expected to be short.
        """
        assignments = [Assignment(slot, seconds=math.inf) for slot in slots]
        # There and back, since splits often grow from first to last.
        turns, room = itertools.cycle([*assignments, *assignments[::-1]]), _MOST_DEALT * len(slots)
        while self._heap and slots:
            entry = self._heap[0][2]
            block = entry.block
            at_once = self._plans[block.plan].units[block.units[0]].splits_at_once
            n_blocks = min(math.ceil(len(block.splits) / at_once), room // len(block.units))
            if n_blocks < (1 if are_short and len(block.units) == 1 else len(slots)):
                break
            heapq.heappop(self._heap)
            room -= n_blocks * len(block.units)
            splits = block.splits[: n_blocks * at_once]
            step = at_once * math.ceil(n_blocks / (8 * len(slots)))
            starts = range(0, len(splits), step)
            for assignment, (*run,) in itertools.groupby(starts, lambda _: next(turns)):
                assignment.entries.append(entry.with_(splits=splits[run[0] : run[-1] + step]))
                self.n_left -= _size(assignment.entries[-1])
            if rest := block.splits[len(splits) :]:
                self._push(entry.with_(splits=rest))
        return [assignment for assignment in assignments if assignment.entries]

    def settle(self, assignment: Assignment, results: Sequence[BlockResult]) -> None:
        """Learn from what a task did, and put what it left at the front."""
        for entry, result in itertools.zip_longest(assignment.entries, results):
            if result is None:
                self._add(entry)
                continue
            self.costs.learn(entry.block, entry.group, result)
            if not result.outcomes.finished.all():
                for rest in self._unfinished(entry, result.outcomes.status):
                    self._give_back(assignment.slot, rest)

    def settle_lost(self, assignment: Assignment) -> None:
        for entry in assignment.entries:
            self._add(replace(entry, losses=entry.losses + 1))

    def release(self, slot: Hashable) -> None:
        if slot in self._claims:
            self._push(self._claims.pop(slot)[0])

    def _from_heap(self, assignment: Assignment, seconds: float, in_order: bool) -> bool:
        entry = self._costliest()
        block = entry.block
        at_once = self._plans[block.plan].units[block.units[0]].splits_at_once
        each = self._cost_of_split(entry)
        is_too_much = each * at_once > seconds
        if is_too_much and assignment.entries:
            return False
        heapq.heappop(self._heap)
        n_splits = at_once
        if not is_too_much and self.costs.is_measured(block.plan, block.units[0]):
            n_splits *= int(seconds / max(each * at_once, 1e-6))
        taken = entry.with_(splits=block.splits[:n_splits])
        if len(block.splits) > n_splits:
            self._push(
                entry.with_(splits=block.splits[n_splits:]), _NOT_BEGUN if in_order else None
            )
        if is_too_much and len(block.units) > 1:
            self._claims[assignment.slot] = (taken, time.monotonic())
        else:
            assignment.entries.append(taken)
            assignment.seconds += each * len(taken.block.splits)
        return True

    def _from_claim(self, assignment: Assignment, seconds: float) -> bool:
        entry, since = self._claims.pop(assignment.slot)
        units = entry.block.units
        running = np.cumsum(self.costs.of_units(entry.block.plan, units[:256]))
        count = max(1, int(running.searchsorted(seconds)))
        assignment.entries.append(entry.with_(units=units[:count]))
        assignment.seconds += float(running[count - 1])
        if count < len(units):
            self._claims[assignment.slot] = (entry.with_(units=units[count:]), since)
        return count == len(units)

    def _steal(self, thief: Hashable) -> bool:
        def gain(slot: Hashable) -> float:
            entry, since = self._claims[slot]
            if not self.costs.are_known:
                return time.monotonic() - since - _SMALLEST_THEFT_SECONDS
            own = self.costs.of_units(entry.block.plan, entry.block.units)
            return sum(own) - self.costs.of_shared_steps(entry.group)

        victim = max(self._claims, key=gain, default=None)
        if victim is None or gain(victim) < _SMALLEST_THEFT_SECONDS:
            return False
        entry, since = self._claims.pop(victim)
        half = len(entry.block.units) // 2
        if half:
            self._claims[victim] = (entry.with_(units=entry.block.units[:half]), since)
        self._claims[thief] = (entry.with_(units=entry.block.units[half:]), since)
        return True

    def _give_back(self, slot: Hashable, entry: QueuedBlock) -> None:
        block = entry.block
        claimed, since = self._claims.get(slot, (entry.with_(units=()), time.monotonic()))
        same_rows = (claimed.group, claimed.block.splits) == (entry.group, block.splits)
        if same_rows and len(block.splits) == 1:
            self._claims[slot] = (entry.with_(units=block.units + claimed.block.units), since)
            self.n_left += _size(entry)
        else:
            self._add(entry)

    def _costliest(self) -> QueuedBlock:
        # A entry's priority falls once it is measured; that is noticed when it comes to the top.
        while True:
            stored, tie_break, entry = self._heap[0]
            if stored != -_NOT_MEASURED or (priority := self._priority(entry)) == _NOT_MEASURED:
                return entry
            heapq.heapreplace(self._heap, (-priority, tie_break, entry))

    def _priority(self, entry: QueuedBlock) -> float:
        is_measured = self.costs.is_measured(entry.block.plan, entry.block.units[0])
        return self._cost_of_split(entry) if is_measured else _NOT_MEASURED

    def _cost_of_split(self, entry: QueuedBlock) -> float:
        own = self.costs.of_units(entry.block.plan, entry.block.units)
        return sum(own) + self.costs.of_shared_steps(entry.group)

    def _add(self, entry: QueuedBlock) -> None:
        self.n_left += _size(entry)
        self._push(entry, _NOT_BEGUN)

    def _push(self, entry: QueuedBlock, priority: float | None = None) -> None:
        priority = self._priority(entry) if priority is None else priority
        order = (entry.group, entry.block.splits.start, next(self._tie_breaks))
        heapq.heappush(self._heap, (-priority, order, entry))

    def _rows(self, entry: QueuedBlock) -> list[int]:
        return entry.block.candidates(self._plans[entry.block.plan])

    def _unfinished(self, entry: QueuedBlock, status: np.ndarray) -> Iterator[QueuedBlock]:
        """What is left of a entry: a new one for each run of splits that lack the same trials."""
        units = self._plans[entry.block.plan].units
        status = np.minimum(status, Status.OK)
        changes = np.flatnonzero((status[:, 1:] != status[:, :-1]).any(axis=0)) + 1
        for start, stop in itertools.pairwise([0, *changes.tolist(), status.shape[1]]):
            state = dict(zip(self._rows(entry), status[:, start].tolist(), strict=True))
            left = []
            for unit in entry.block.units:
                members = units[unit].candidates
                if all(state[member] == Status.PENDING for member in members):
                    left.append(unit)
                else:
                    left += [member for member in members if state[member] != Status.OK]
            if left:
                yield entry.with_(units=tuple(left), splits=entry.block.splits[start:stop])


def _size(entry: QueuedBlock) -> int:
    return len(entry.block.units) * len(entry.block.splits)
