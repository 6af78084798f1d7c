"""The one run loop: hand batches to free slots, and take in their outcomes as they come."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple, Protocol

from dcv.core.interrupts import interrupts_raised_again
from dcv.core.outcomes import Outcomes
from dcv.scheduler.queue import Assignment, WorkQueue
from dcv.worker.batch import BlockResult, TrialBlock
from dcv.worker.plan import Plan

CALLER = "this process"  # the slot of the caller's own thread
_CALLERS_BATCH_SECONDS = 0.05  # about the most finished work that Ctrl-C can lose there
_SILENT_SECONDS = 60.0
_log = logging.getLogger("dcv")

RunBatch = Callable[[Assignment], Sequence[BlockResult]]
OnBlock = Callable[[TrialBlock, Outcomes], None]


class BatchResult(NamedTuple):
    assignment: Assignment
    results: Sequence[BlockResult] = ()
    lost_its_worker: bool = False


class Executor(Protocol):
    """Workers that run batches. A slot runs one at a time."""

    batch_seconds: float

    def slots(self) -> Sequence[Hashable]: ...

    def expect(self, work_left: Callable[[], tuple[float, int]]) -> None:
        """Ask for more slots, if it can. The work is in seconds on one core, and in blocks."""

    def submit(self, assignment: Assignment, n_idle_slots: int) -> None: ...

    def collect(self) -> Sequence[BatchResult]:
        """Give what has come back, after a short wait at most."""

    def wake(self) -> None:
        """End the wait in `collect`."""


class Deadline(Protocol):
    """Ends a loop before its plans are finished. It is asked with the loop's lock held."""

    def is_due(self) -> bool:
        """Whether to begin nothing more."""

    def is_past(self) -> bool:
        """Whether to give up what is running, too."""

    def seconds_left(self) -> float: ...


class RunLoop:
    """Fills the tables of plans that run together.

    One thread may be in `run_here` while another is in `drive`.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        tables: Sequence[Outcomes],
        on_block: OnBlock,
        lock: AbstractContextManager[object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.plans, self.tables, self.lock, self.clock = list(plans), list(tables), lock, clock
        self.queue = WorkQueue(self.plans, [table.status for table in tables], clock)
        self.over = threading.Event()
        self.deadline: Deadline | None = None
        self.was_cut_short = False  # whether workers were left with batches
        self.between_batches: Callable[[], None] = lambda: None  # called without the lock
        self._on_block = [(0, on_block)] * len(plans)  # each with the first of its plans
        self._running: dict[Hashable, list[Assignment]] = defaultdict(list)
        self._wake: Callable[[], None] = lambda: None
        self._quiet_since: float | None = clock()  # None once the wait has been reported

    def add(self, plans: Sequence[Plan], tables: Sequence[Outcomes], on_block: OnBlock) -> None:
        """Queue more plans behind the others. `on_block` numbers them from 0."""
        with self.lock:
            self._on_block += [(len(self.plans), on_block)] * len(plans)
            for plan, table in zip(plans, tables, strict=True):
                self.plans.append(plan)
                self.tables.append(table)
                self.queue.add_plan(len(self.plans) - 1, table.status)
            if self.queue.n_left:
                self.over.clear()

    @property
    def is_busy(self) -> bool:
        """Whether any batch has yet to come back."""
        return any(self._running.values())

    def run_here(self, run: RunBatch, is_relieved: Callable[[], bool] = lambda: False) -> None:
        """Run batches on this thread until none is left. Once relieved, finish only the claim."""
        while not self.over.is_set():
            with self.lock:
                self._heed_deadline()
                if is_relieved() and CALLER not in self.queue.claims:
                    return
                if (assignment := self.queue.take_block(CALLER, _CALLERS_BATCH_SECONDS)) is None:
                    return
                self._running[CALLER].append(assignment)
            self._take_in([BatchResult(assignment, run(assignment))])
            self._wake()
            self.between_batches()

    def drive(self, executor: Executor, n_cores_held: Callable[[], int] = lambda: 0) -> None:
        """Keep the executor busy until the loop is over. After an error, its work is queued again.

        While the caller fits, `n_cores_held()` of the slots stay empty.
        """
        with self.lock:
            self.queue.sort_by_cost()
            self._wake = executor.wake
        try:
            while not self.over.is_set():
                self.turn(executor, n_cores_held())
        finally:
            with self.lock:
                self.was_cut_short = any(held for s, held in self._running.items() if s != CALLER)
                for slot in self._running.keys() - {CALLER}:
                    for assignment in self._running.pop(slot):
                        self.queue.settle(assignment, (), is_lost=False)
                self.queue.keep_claims_of({CALLER})

    def turn(self, executor: Executor, n_cores_held: int = 0) -> bool:
        """Fill the free slots and wait a moment. Say whether anything came back."""
        self._fill(executor, n_cores_held)
        executor.expect(self.work_left)
        self._take_in(arrivals := executor.collect())
        self._report_long_wait()
        self.between_batches()
        return bool(arrivals)

    def _heed_deadline(self) -> None:
        if self.deadline is not None and self.deadline.is_due():
            self.queue.drop_all()
            if not self.is_busy or self.deadline.is_past():
                self.stop()

    def stop(self) -> None:
        self.over.set()
        self._wake()

    def work_left(self) -> tuple[float, int]:
        """Give the seconds on one core that have not begun, and the blocks that have not ended."""
        with self.lock:
            running, n_left, now = self._assignments(), self.queue.n_left, self.clock()
            paces = [(now - a.issued) / sum(e.size for e in a.entries) for a in running]
            pace = max(paces, default=0.0)
            # After quick trials, a few of those that wait may be as slow as one that still runs.
            seconds = max(n_left * (self.queue.costs.mean or pace), min(n_left, 4) * pace)
            return seconds, n_left + len(running)

    def seconds_to_go(self) -> float:
        """Estimate the time to the end on the slots now in use. It is 0 while unknown."""
        with self.lock:
            running = self._assignments()
            n_unfinished = self.queue.n_left + sum(e.size for a in running for e in a.entries)
            return n_unfinished * self.queue.costs.mean / max(1, len({a.slot for a in running}))

    def _assignments(self) -> list[Assignment]:
        return [assignment for held in self._running.values() for assignment in held]

    def _fill(self, executor: Executor, n_cores_held: int) -> None:
        slots, queue, running = executor.slots(), self.queue, self._running
        # Ctrl-C waits for these steps, which would be left half done.
        with self.lock, interrupts_raised_again(at_once=False):
            self._heed_deadline()
            queue.keep_claims_of({*slots, CALLER})
            n_slots, longest = max(1, len(slots)), executor.batch_seconds
            if running[CALLER] or CALLER in queue.claims:
                slots = slots[: max(0, len(slots) - n_cores_held)]

            def take(slot: Hashable) -> Assignment | None:
                # Batches shrink toward the end, so that all slots finish together.
                return queue.take(slot, min(max(self._share(n_slots) / 2, longest / 12), longest))

            free = [slot for slot in slots if not running[slot]]
            issued = list(filter(None, map(take, free)))
            for assignment in issued:
                running[assignment.slot].append(assignment)
            n_idle = 0 if queue.n_left else len(free) - len(issued)
            for slot in slots:
                if self._needs_spare(slot, n_slots, executor) and (spare := take(slot)):
                    issued.append(spare)
                    running[slot].append(spare)
            for assignment in issued:
                executor.submit(assignment, n_idle // len(issued))

    def _share(self, n_slots: int) -> float:
        """Give each slot's seconds of what waits. Those that the caller holds will soon join in."""
        return self.queue.n_left * self.queue.costs.mean / n_slots

    def _needs_spare(self, slot: Hashable, n_slots: int, executor: Executor) -> bool:
        """Whether to send a slot its next batch now, which hides the round trip."""
        if len(self._running[slot]) != 1:
            return False
        current = self._running[slot][0]
        is_short = current.seconds < 4 * executor.batch_seconds
        is_on_time = self.clock() - current.issued < 2 * current.seconds
        is_plenty = self._share(n_slots) > 2 * current.seconds and self.queue.n_left > n_slots
        return is_short and is_on_time and is_plenty

    def _take_in(self, arrivals: Sequence[BatchResult]) -> None:
        with self.lock, interrupts_raised_again(at_once=False):
            for assignment, results, is_lost in arrivals:
                self._running[assignment.slot].remove(assignment)
                self.queue.settle(assignment, results, is_lost)
                for entry, result in zip(assignment.entries, results, strict=False):
                    block, self._quiet_since = entry.block, self.clock()
                    rows = block.candidates(self.plans[block.plan])
                    self.tables[block.plan].paste(result.outcomes, rows, block.splits.start)
                    first, on_block = self._on_block[block.plan]
                    on_block(replace(block, plan=block.plan - first), result.outcomes)
            if not (self.queue.n_left or self.is_busy):
                self.over.set()

    def _report_long_wait(self) -> None:
        """Say once what is awaited, when nothing has finished for longer than expected."""
        with self.lock:
            if self._quiet_since is None:
                return
            waited, running = self.clock() - self._quiet_since, self._assignments()
            if running and waited > max(_SILENT_SECONDS, 3 * self.queue.costs.mean):
                self._quiet_since = None
                oldest = min(running, key=lambda assignment: assignment.issued).slot
                _log.warning(
                    f"dcv: nothing has finished for {waited:.0f} s. Waiting for the batches that "
                    f"run ({len(running)}), the oldest on {getattr(oldest, 'worker', oldest)}. "
                    "If a fit may hang, dcv.options(timeout=...) ends it."
                )
