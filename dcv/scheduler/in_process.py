"""Runs batches in the caller's process, on the thread that drives it."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from dcv.core.interrupts import interrupts_raised_again
from dcv.scheduler.loop import BatchResult
from dcv.scheduler.queue import Assignment
from dcv.scheduler.threads import keep_freed_memory, share_of_threads
from dcv.worker.batch import Batch, run_batch
from dcv.worker.plan import Plan
from dcv.worker.request import Job

_LONGEST_BATCH_SECONDS = 0.05
_PAUSE_SECONDS = 0.003


class InProcess:
    batch_seconds = shortest_batch_seconds = 0.005  # at first, so that others may still join in
    has_latency = has_fixed_slots = False

    def __init__(
        self,
        job: Job,
        plans: Sequence[Plan],
        native_threads: Callable[[Assignment], int | None] = lambda assignment: None,
    ) -> None:
        keep_freed_memory()
        self._job = job
        self._plans = plans
        self._native_threads = native_threads
        self._assignment: Assignment | None = None

    def slots(self) -> Sequence[int]:
        return (id(self),)

    def expect(self, work_left: Callable[[], tuple[float, int]]) -> None:
        pass

    def submit(self, assignment: Assignment, n_idle_slots: int) -> None:
        self._assignment = assignment

    def collect(self) -> Sequence[BatchResult]:
        assignment, self._assignment = self._assignment, None
        if assignment is None:  # another slot has claimed what is left, and may yet part with some
            time.sleep(_PAUSE_SECONDS)
            return ()
        self.batch_seconds = min(2 * self.batch_seconds, _LONGEST_BATCH_SECONDS)
        batch = Batch([entry.block for entry in assignment.entries], assignment.patience)
        count = self._native_threads(assignment)
        limit = share_of_threads(count) if count else nullcontext()
        # Some estimators catch an interrupt, and would be scored half trained.
        with interrupts_raised_again(at_once=True), limit:
            return [BatchResult(assignment, run_batch(self._job, self._plans, batch))]

    def wake(self) -> None:
        pass
