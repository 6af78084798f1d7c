"""The one run loop: hand batches to free slots, and take in their outcomes as they come."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from dcv.core.interrupts import interrupts_raised_again
from dcv.core.outcomes import Outcomes
from dcv.scheduler.queue import Assignment, WorkQueue
from dcv.worker.batch import BlockResult, TrialBlock
from dcv.worker.plan import Plan

_SECONDS_TO_SCHEDULE_A_TASK = 0.003
_MOST_OF_A_SHARE = 0.75  # the rest makes up for wrong estimates
_OVERTIME = 1.3
_BLIND_SECONDS = 0.25  # for a batch whose cost nobody knows yet


class BatchResult(NamedTuple):
    assignment: Assignment
    results: Sequence[BlockResult] = ()
    lost_its_worker: bool = False


class Executor(Protocol):
    """Somewhere to run batches. A slot runs one at a time."""

    batch_seconds: float
    shortest_batch_seconds: float
    has_latency: bool  # then a slot is sent its next batch before it ends this one
    has_fixed_slots: bool  # then no work need be held back for slots that may join

    def slots(self) -> Sequence[Hashable]: ...

    def expect(self, work_left: Callable[[], tuple[float, int]]) -> None:
        """A chance to ask for more slots. The work is in seconds on one core, and in blocks."""

    def submit(self, assignment: Assignment, n_idle_slots: int) -> None: ...

    def collect(self) -> Sequence[BatchResult]:
        """What has come back, after a short wait at most."""

    def wake(self) -> None:
        """End the wait in `collect`."""


class RunLoop:
    """Plans that run together. Several threads may drive one loop, each with its own executor."""

    def __init__(
        self,
        plans: Sequence[Plan],
        outcomes: Sequence[Outcomes],
        listeners: Sequence[Callable[[TrialBlock, Outcomes], None]],
        lock: AbstractContextManager[object],
        seconds_before: float = math.inf,
    ) -> None:
        """`seconds_before` is what a trial cost in the loop before this one."""
        self._seconds_before = seconds_before
        self.plans = plans
        self.outcomes = outcomes
        self.queue = WorkQueue(plans, [table.status for table in outcomes])
        self.lock = lock
        self.over = threading.Event()
        self._listeners = listeners
        self.n_returned = 0
        self._running: dict[Executor, dict[Hashable, list[Assignment]]] = {}

    def drive(self, executor: Executor, is_relieved: Callable[[], bool] = lambda: False) -> None:
        """Run until the loop is over; in this process, until nothing is left to begin.

        Once relieved, it takes only what it has claimed.
        """
        with self.lock:
            running = self._running[executor] = defaultdict(list)
        slots: Sequence[Hashable] = ()
        try:
            while not self.over.is_set():
                # Ctrl-C waits for these steps, which would be left half done.
                with self.lock, interrupts_raised_again(at_once=False):
                    before, slots = slots, executor.slots()
                    for slot in set(before).difference(slots) if before is not slots else ():
                        self.queue.release(slot)
                    rests = is_relieved()
                    self._fill(executor, slots, rests)
                    if not self.queue.n_left and not self._assignments():
                        self.stop()
                    is_idle_here = not executor.has_latency and not any(running.values())
                    if self.over.is_set() or (is_idle_here and (rests or not self.queue.n_left)):
                        break
                executor.expect(self._work_left)
                for returned in executor.collect():
                    with self.lock, interrupts_raised_again(at_once=False):
                        running[returned.assignment.slot].remove(returned.assignment)
                        self._take_in(returned)
        finally:
            with self.lock:
                for assignments in self._running.pop(executor).values():
                    for assignment in assignments:
                        self.queue.settle(assignment, ())
                for slot in slots:
                    self.queue.release(slot)
                self._wake_all()

    def stop(self) -> None:
        with self.lock:
            self.over.set()
            self._wake_all()

    def _wake_all(self) -> None:
        for executor in self._running:
            executor.wake()

    def seconds_left(self, may_guess: bool) -> float:
        """Of work that has not begun, on one core. A guess goes by what is still running."""
        with self.lock:
            if not may_guess:
                return self.queue.seconds_left() if self.n_returned > 1 else 0.0
            age = max(
                (time.monotonic() - assignment.issued for assignment in self._assignments()),
                default=0,
            )
            # After quick models, what waits may be as slow as the one that has not come back.
            return max(self.queue.seconds_left(guess=age), age * min(self.queue.n_left, 4))

    def _work_left(self) -> tuple[float, int]:
        with self.lock:
            return self.seconds_left(may_guess=True), self.queue.n_left + len(self._assignments())

    def seconds_to_go(self) -> float | None:
        """By the clock, on the slots now in use."""
        with self.lock:
            assignments = self._assignments()
            if not assignments or not self.queue.costs.are_known:
                return None
            return self._seconds_unfinished() / len({assignment.slot for assignment in assignments})

    def _seconds_unfinished(self) -> float:
        now, ends = (
            time.monotonic(),
            [assignment.issued + assignment.seconds for assignment in self._assignments()],
        )
        return self.queue.seconds_left() + sum(end - now for end in ends if now < end < math.inf)

    def _even_share(self, slots: Sequence[Hashable]) -> float:
        """The seconds after which all would end together. Half a trial more rounds to nearest."""
        if not self.queue.costs.are_known:
            return math.inf
        n_slots = max(
            1, len(slots), len({assignment.slot for assignment in self._assignments()}) + 1
        )
        return self._seconds_unfinished() / n_slots + self.queue.costs.mean / 2

    @property
    def n_running(self) -> int:
        with self.lock:
            return len(self._assignments())

    def runs_alone(self, assignment: Assignment) -> bool:
        """Whether nothing else will run for nearly all the time that this assignment takes."""
        with self.lock:
            others = [other for other in self._assignments() if other is not assignment]
            return not self.queue.n_left and _n_ending(others, assignment.seconds) == len(others)

    def _assignments(self) -> list[Assignment]:
        return [t for running in self._running.values() for ts in running.values() for t in ts]

    def _fill(self, executor: Executor, slots: Sequence[Hashable], only_claimed: bool) -> None:
        queue, running = self.queue, self._running[executor]
        # Batches shrink toward the end, so that all slots finish together.
        share = self._even_share(slots)
        shortest = max(executor.shortest_batch_seconds, _SECONDS_TO_SCHEDULE_A_TASK * len(slots))
        seconds = min(executor.batch_seconds, max(_MOST_OF_A_SHARE * share, min(shortest, share)))
        # Batches in the caller use one of the cores that its local workers would.
        elsewhere = [r for other, r in self._running.items() if not other.has_latency]
        n_lent = sum(any(r.values()) for r in elsewhere) if executor.has_latency else 0
        n_lent = min(n_lent, len(slots) - 1)  # its threads may be taking turns at one core
        free = [slot for slot in slots[: len(slots) - n_lent] if not running[slot]]
        are_short = self._seconds_before < _BLIND_SECONDS / 2
        may_deal = executor.has_fixed_slots or (executor.has_latency and are_short)
        is_start = may_deal and not (self.n_returned or self._assignments())
        issued = queue.deal(free, are_short) if is_start else []
        in_order = not executor.has_latency
        for slot in free if queue.n_left and not issued else ():
            if assignment := queue.take(slot, seconds, only_claimed, in_order):
                issued.append(assignment)
        n_idle = 0
        if issued and not queue.n_left:
            last = [assignments[0] for assignments in running.values() if len(assignments) == 1]
            n_idle = len(free) - len(issued) + _n_ending(last, min(t.seconds for t in issued))

        def submit(assignment: Assignment, n_idle_slots: int) -> None:
            is_blind = assignment.seconds == math.inf
            assignment.patience = _BLIND_SECONDS if is_blind else _OVERTIME * max(seconds, shortest)
            running[assignment.slot].append(assignment)
            executor.submit(assignment, n_idle_slots)

        for assignment in issued:
            submit(assignment, n_idle // len(issued))
        for slot in slots if executor.has_latency else ():
            held = running[slot]
            wants_more = len(held) == 1 and self._has_plenty(held[0], len(slots), executor)
            if wants_more and (assignment := queue.take(slot, seconds)):
                submit(assignment, 0)

    def _has_plenty(self, current: Assignment, n_slots: int, executor: Executor) -> bool:
        is_short = current.seconds < max(2, 1.5 * executor.batch_seconds)
        is_on_time = time.monotonic() - current.issued < 2 * current.seconds
        enough = self.queue.seconds_left() > 2 * n_slots * current.seconds
        return is_short and is_on_time and enough and self.queue.n_left > n_slots

    def _take_in(self, returned: BatchResult) -> None:
        assignment = returned.assignment
        if returned.lost_its_worker:
            self.queue.settle_lost(assignment)
            return
        self.n_returned += 1
        self.queue.settle(assignment, returned.results)
        for entry, result in zip(assignment.entries, returned.results, strict=False):
            block = entry.block
            candidates = block.candidates(self.plans[block.plan])
            self.outcomes[block.plan].paste(result.outcomes, candidates, block.splits.start)
            for listener in self._listeners:
                listener(block, result.outcomes)


def _n_ending(assignments: Sequence[Assignment], seconds: float) -> int:
    """How many of these should end early in a batch that begins now, and takes so long."""
    horizon = time.monotonic() + seconds / 5
    return sum(
        assignment.issued + assignment.seconds < horizon < math.inf for assignment in assignments
    )
