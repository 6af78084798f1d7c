"""Runs batches as tasks on a Dask cluster."""

import logging
import math
import pickle
import queue
import re
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, Future, KilledWorker

from dcv.core.errors import ClusterError
from dcv.core.interrupts import interrupts_raised_again
from dcv.core.options import Options
from dcv.core.outcomes import Status
from dcv.scheduler.dask.obstacles import check_workers_have_modules, packed_for_workers
from dcv.scheduler.dask.payload import load_reply
from dcv.scheduler.dask.pool import Slot, WorkerPool
from dcv.scheduler.dask.replies import Raised
from dcv.scheduler.dask.task import MOVED, Order
from dcv.scheduler.dask.transport import FileTransport, TaskTransport, task_key
from dcv.scheduler.dask.versions import versions_here
from dcv.scheduler.dask_private import call_on_loop
from dcv.scheduler.local.workers import LocalWorkers
from dcv.scheduler.loop import BatchResult
from dcv.scheduler.queue import Assignment
from dcv.worker.batch import Batch
from dcv.worker.plan import Plan
from dcv.worker.request import Job

_MOST_LOSSES = 12
_WAIT_SECONDS = 0.1
# A scheduler manages a few hundred tasks a second, so batches are longer where slots are many.
_TASKS_A_SECOND = 50
_BATCH_SECONDS, _LONGEST_BATCH_SECONDS = 0.5, 30.0
_OUR_RESULT_IS_GONE = re.compile(r"Couldn't gather .*'fit-[a-z]+-0[0-9a-f]{32}'")

# Dask warns when a result is released or lost on its way. Neither is news, and both are handled.
logging.getLogger("distributed.client").addFilter(
    lambda record: not _OUR_RESULT_IS_GONE.match(record.getMessage())
)


class OnCluster:
    """Each task is meant for one worker, which has the data and perhaps its fitted first steps."""

    batch_seconds = _BATCH_SECONDS
    shortest_batch_seconds = 0.1  # a loop trip takes 5 to 20 ms
    has_latency = True

    def __init__(
        self,
        client: Client,
        job: Job,
        options: Options,
        local: LocalWorkers | None = None,
        most_slots: int | None = None,
    ) -> None:
        self.client = client
        self._job = job
        self._options = options
        self._local = local
        self.has_fixed_slots = local is not None
        self._arrivals: queue.SimpleQueue[tuple[Assignment, Any] | None] = queue.SimpleQueue()
        self._futures: dict[Assignment, Future] = {}
        self._transports: list[FileTransport | TaskTransport] = []
        self._has_seen_a_crash = False
        resources = None if local else options.resources
        self._pool = WorkerPool(client, resources, most_slots, self.wake)
        self._resources = resources
        self._slots: Sequence[Slot] = ()
        self._checked: set[str] = set()

    def begin(self, plans: Sequence[Plan], must_go: bool = True) -> None:
        self._plans = plans
        has_users_code = any(plan.has_users_code for plan in plans)
        for transport in self._transports[1:]:
            transport.close()
        del self._transports[1:]
        for thing in (self._job, plans)[len(self._transports) :]:
            packed = packed_for_workers(thing, has_users_code, must_go)
            is_job = thing is self._job
            self._transports.append(
                FileTransport(self._local, packed, is_job)
                if self._local
                else TaskTransport(self.client, packed, is_job)
            )

    @property
    def has_tasks(self) -> bool:
        return bool(self._futures)

    def slots(self) -> Sequence[Slot]:
        before, self._slots = self._slots, self._pool.slots()
        if self._slots is not before:
            spaced = len(self._slots) / _TASKS_A_SECOND
            self.batch_seconds = min(max(_BATCH_SECONDS, spaced), _LONGEST_BATCH_SECONDS)
            self._drop_broken()
        return self._slots

    def expect(self, work_left: Callable[[], tuple[float, int]]) -> None:
        if self._local is None:
            self._pool.ask_for_workers(work_left)

    def _drop_broken(self) -> None:
        for transport in self._transports:
            transport.drop_broken(self._pool.workers)

    def submit(self, assignment: Assignment, n_idle_slots: int) -> None:
        worker = assignment.slot.worker
        losses = max(entry.losses for entry in assignment.entries)
        if losses >= _MOST_LOSSES:
            raise ClusterError(
                f"Workers died {losses} times while they held the same trials, although those ran "
                "in a process of their own. Look at the workers' logs and their memory."
            )
        timeout = self._options.timeout
        blocks = [entry.block for entry in assignment.entries]
        capacity = max(1, self._pool.capacity(worker))
        # Threads would take turns at these. For long work, a process each is worth its start.
        takes_turns = capacity > 1 and any(self._plans[p.plan].is_unsafe_in_threads for p in blocks)
        wants_process = takes_turns and _BATCH_SECONDS / 2 < assignment.seconds < math.inf
        order = Order(
            Batch(blocks, assignment.patience, capacity),
            worker,
            n_threads=1 + n_idle_slots if self._local else 1,
            is_isolated=bool(timeout or losses or wants_process or self._has_seen_a_crash),
            timeout=timeout,
            versions={} if self._local or worker in self._checked else versions_here(),
        )
        future = self.client.submit(
            self._transports[0].task,
            *(transport.on(worker) for transport in self._transports),
            pickle.dumps(order),
            key=task_key(self._task_name(assignment)),
            workers=[worker],
            allow_other_workers=True,
            resources=self._resources,
            retries=0,
        )
        self._futures[assignment] = future
        call_on_loop(self.client, self._await, assignment, future)

    def _task_name(self, assignment: Assignment) -> str:
        block = assignment.entries[0].block
        return self._plans[block.plan].task_name(block.units[0])

    async def _await(self, assignment: Assignment, future: Future) -> None:
        try:
            reply = await future
        except BaseException as error:
            reply = error
        if not isinstance(reply, bytes) or reply == MOVED:
            await self._pool.refresh()  # no trial ran, perhaps because the worker is gone
        self._arrivals.put((assignment, reply))

    def collect(self) -> Sequence[BatchResult]:
        arrivals = []
        with suppress(queue.Empty):
            arrivals.append(self._arrivals.get(timeout=_WAIT_SECONDS))
            while True:
                arrivals.append(self._arrivals.get_nowait())
        self._pool.check_scheduler()
        with interrupts_raised_again(at_once=False):
            returned = [self._read(*one) for one in arrivals if one and one[0] in self._futures]
        # Dask may leave a task waiting for a worker that is gone, even once others have joined.
        workers = self._pool.workers
        gone = [assignment for assignment in self._futures if assignment.slot.worker not in workers]
        return returned + [self._read(assignment, MOVED) for assignment in gone]

    def _read(self, assignment: Assignment, reply: Any) -> BatchResult:
        self._futures.pop(assignment).release()
        worker = assignment.slot.worker
        if isinstance(reply, KilledWorker | CancelledError) or (
            reply == MOVED and worker not in self._pool.workers
        ):
            self._drop_broken()
            return BatchResult(assignment, lost_its_worker=True)
        if isinstance(reply, BaseException):
            raise ClusterError(f"The worker at {worker} cannot run dcv: {reply}.") from reply
        if reply == MOVED:
            if not any(other.slot == assignment.slot for other in self._futures):
                self._pool.shun(worker)
            return BatchResult(assignment)
        self._checked.add(worker)
        reply = load_reply(reply, [code for each in self._transports for code in each.code])
        if isinstance(reply, Raised):
            reply.again()
        for result in reply:
            check_workers_have_modules(result.outcomes, worker)
        self._has_seen_a_crash |= any((w.outcomes.status == Status.CRASHED).any() for w in reply)
        return BatchResult(assignment, reply)

    def wake(self) -> None:
        self._arrivals.put(None)

    def close(self) -> None:
        """Leave nothing on the cluster, and nothing running on local workers."""
        busy = {assignment.slot.worker for assignment in self._futures}
        for future in self._futures.values():
            future.release()
        self._futures.clear()
        for transport in self._transports:
            transport.close()
        self._transports.clear()
        self._pool.close()
        if self._local is not None:
            known = self._pool.workers
            self._local.leave([known[worker]["name"] for worker in busy if worker in known])
