"""Runs batches as tasks on a Dask cluster."""

import asyncio
import concurrent.futures
import importlib.util
import logging
import math
import operator
import os
import pickle
import re
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from distributed import Client, Future, KilledWorker

from dcv.core.anatomy import Anatomy
from dcv.core.errors import ClusterError
from dcv.core.interrupts import interrupts_raised_again
from dcv.core.options import Options
from dcv.core.outcomes import Outcomes, Status
from dcv.core.sklearn_private import callback_sockets, callbacks_of
from dcv.scheduler.dask.module_copies import NotSent
from dcv.scheduler.dask.packing import RUN_HERE, Packer
from dcv.scheduler.dask.payload import Packed, load_reply
from dcv.scheduler.dask.pool import SILENT_SECONDS, Slot, WorkerPool
from dcv.scheduler.dask.task import BatchTask
from dcv.scheduler.dask.transport import ClusterTransport, FileTransport, task_key
from dcv.scheduler.dask.waits import Wait, WaitReporter
from dcv.scheduler.dask_private import executing_for, run_on_loop
from dcv.scheduler.local.payload_cache import run_from_files
from dcv.scheduler.local.workers import LocalWorkers
from dcv.scheduler.loop import BatchResult
from dcv.scheduler.queue import Assignment
from dcv.worker.batch import Batch
from dcv.worker.plan import Plan
from dcv.worker.request import Job

_LOSSES = (KilledWorker, OSError, asyncio.CancelledError, concurrent.futures.CancelledError)
_MOST_LOSSES = 12
_WAIT_SECONDS = 0.1
_LOOK_SECONDS = 1.5  # between questions to a worker about a task that has not begun
_FROZEN_SECONDS = 60
# A scheduler manages a few hundred tasks a second, so batches are longer where slots are many.
_TASKS_A_SECOND = 50
_BATCH_SECONDS, _LONGEST_BATCH_SECONDS = 0.5, 30.0
_OUR_RESULT_IS_GONE = re.compile(r"Couldn't gather .*'[a-z-]+-0[0-9a-f]{32}'")

# Dask warns when a result is released or lost on its way. Neither is news, and both are handled.
logging.getLogger("distributed.client").addFilter(
    lambda record: not _OUR_RESULT_IS_GONE.match(record.getMessage())
)


@dataclass
class _Submitted:
    """A batch on its way. Until `future` is set, its data is being uploaded."""

    payloads: Sequence[FileTransport | ClusterTransport]
    reply: concurrent.futures.Future[Any] = field(init=False)
    future: Future | None = None
    n_times_queued: int = 0  # how often in a row its worker has said that it is not running

    @property
    def is_queued(self) -> bool:
        return self.n_times_queued > 1


class OnCluster:
    """Binds each task to one worker, which has the data and perhaps its fitted first steps.

    Dask never moves such a task. One that its worker does not start is taken back here.
    """

    batch_seconds = _BATCH_SECONDS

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
        self._timeout = options.timeout
        self._local = local
        self._has_news = threading.Event()
        self._submitted: dict[Assignment, _Submitted] = {}
        self._payloads: list[FileTransport | ClusterTransport] = []  # the job's, then the plans'
        self._abandoned: set[str] = set()  # workers that may still run what was taken back
        self._lost: set[str] = set()  # workers that died or froze while they held a batch
        self._has_seen_a_crash = options.detached is not None and options.detached.is_sandboxed
        self._waits = WaitReporter()
        # Not a method: a cycle would keep the plans, and so the data, until the next collection.
        self.wake = self._has_news.set
        self._pool = WorkerPool(client, None if local else options.resources, most_slots, self.wake)
        self._slots: Sequence[Slot] = ()

    def begin(self, plans: Sequence[Plan], must_go: bool) -> None:
        """Pack a set of plans. Unless they `must_go`, raise rather than warn of a difference."""
        _check_callbacks_reach_workers(self.client, plans)
        self._plans = plans
        if not self._payloads:
            self._packer = Packer(self._job, self._local is not None, must_go)
            self._payloads = [self._transport(self._packer.job, "data")]
        self._pack_plans()

    def _pack_plans(self) -> None:
        job, *old = self._payloads
        self._payloads = [job, self._transport(self._packer.pack(self._plans), "plan")]
        for transport in old:
            if not any(transport in each.payloads for each in self._submitted.values()):
                transport.close()
        self._pool.n_bytes = sum(transport.packed.n_bytes_opened for transport in self._payloads)
        self._pool.update_slots()

    def _transport(self, packed: Packed, name: str) -> FileTransport | ClusterTransport:
        if self._local is not None:
            return FileTransport(self._local, packed)
        return ClusterTransport(self.client, packed, name)

    def slots(self) -> Sequence[Slot]:
        before, self._slots = self._slots, self._pool.slots()
        if self._slots is not before:
            spaced = len(self._slots) / _TASKS_A_SECOND
            self.batch_seconds = min(max(_BATCH_SECONDS, spaced), _LONGEST_BATCH_SECONDS)
            for transport in self._payloads:
                transport.keep_only(self._pool.workers)
        return self._slots

    def expect(self, work_left: Callable[[], tuple[float, int]]) -> None:
        if self._local is None:
            self._pool.ask_for_workers(work_left)

    def submit(self, assignment: Assignment, n_idle_slots: int) -> None:
        worker = assignment.slot.worker
        losses = max(entry.losses for entry in assignment.entries)
        if losses >= _MOST_LOSSES:
            raise ClusterError(
                f"Workers died {losses} times while they held the same trials, although those ran "
                f"in a process of their own. Each has to hold {self._pool.n_bytes / 1e6:,.0f} MB "
                "of data and models. Look at the workers' logs and their memory."
            )
        blocks = [entry.block for entry in assignment.entries]
        capacity = max(1, self._pool.capacity(worker))
        # Threads would take turns at these. For long work, a process each is worth its start.
        takes_turns = capacity > 1 and any(self._plans[b.plan].is_unsafe_in_threads for b in blocks)
        wants_process = takes_turns and _BATCH_SECONDS / 2 < assignment.seconds < math.inf
        task = BatchTask(
            Batch(blocks, assignment.patience, capacity),
            n_threads=1 + n_idle_slots if self._local else 1,
            is_sandboxed=bool(self._timeout or losses or wants_process or self._has_seen_a_crash),
            timeout=self._timeout,
        )
        key = task_key(self._plans[blocks[0].plan].task_name(blocks[0].units[0]))
        submitted = _Submitted(self._payloads)
        submitted.reply = run_on_loop(self.client, self._run(submitted, task, key, worker))
        self._submitted[assignment] = submitted
        submitted.reply.add_done_callback(lambda reply: self.wake())

    async def _run(self, submitted: _Submitted, task: BatchTask, key: str, worker: str) -> Any:
        """Give the task's reply, or the error that came in its place. Runs on the client's loop."""
        try:
            future = submitted.future = self.client.submit(
                run_from_files if self._local else operator.call,
                *[await transport.on(worker) for transport in submitted.payloads],
                pickle.dumps(task),
                key=key,
                workers=[worker],
                resources=self._pool.resources or None,
                retries=0,
            )
            watcher = asyncio.create_task(self._watch(submitted, future))
            try:
                # A client fetches many results in one call, so cancelling this one would end all.
                [reply] = await asyncio.shield(asyncio.gather(future, return_exceptions=True))
            finally:
                watcher.cancel()
                future.release()
        except Exception as error:
            reply = error
        if isinstance(reply, BaseException):
            await self._pool.refresh()  # perhaps the worker is gone
        return reply

    async def _watch(self, submitted: _Submitted, future: Future) -> None:
        """Count how often in a row a task is found queued, until it is seen to run."""
        # Each question keeps a running fit's data alive until the worker collects garbage.
        key, running = str(future.key), set[str]()
        while key not in running:
            await asyncio.sleep(_LOOK_SECONDS)
            with suppress(Exception):  # the task or its worker is gone, which is noticed elsewhere
                running = {key} if future.done() else await executing_for(self.client, key)
                submitted.n_times_queued = 0 if running else submitted.n_times_queued + 1

    def collect(self) -> Sequence[BatchResult]:
        self._has_news.wait(_WAIT_SECONDS)
        self._has_news.clear()
        self._pool.check_scheduler()
        with interrupts_raised_again(at_once=False):
            done = [each for each, submitted in self._submitted.items() if submitted.reply.done()]
            results = [self._read(assignment) for assignment in done] + self._take_back_stuck()
        self._lost.update(each.assignment.slot.worker for each in results if each.lost_its_worker)
        self._waits.report(None if results else self._pool.wait() or self._wait())
        return results

    def trouble(self) -> tuple[str, int]:
        """Say what the batches have been waiting for, and count the workers that were lost."""
        return self._waits.lasting(), len(self._lost)

    def _read(self, assignment: Assignment) -> BatchResult:
        submitted = self._forget(assignment)
        worker, reply = assignment.slot.worker, submitted.reply.result()
        if isinstance(reply, ClusterError):
            raise reply
        if isinstance(reply, BaseException):
            if isinstance(reply, _LOSSES) or not self._pool.capacity(worker):
                return BatchResult(assignment, lost_its_worker=True)
            raise ClusterError(f"The worker at {worker} cannot run dcv: {reply}.") from reply
        try:
            results = load_reply(reply, submitted.payloads[1].packed.code)
        except NotSent as missing:
            if missing.args and submitted.payloads is self._payloads:
                self._packer.add(missing.args)
                self._pack_plans()
            return BatchResult(assignment)
        for result in results:
            _check_workers_have_modules(result.outcomes, worker)
            self._has_seen_a_crash |= bool((result.outcomes.status == Status.CRASHED).any())
        return BatchResult(assignment, results)

    def _forget(self, assignment: Assignment) -> _Submitted:
        submitted = self._submitted.pop(assignment)
        submitted.reply.cancel()
        plans = submitted.payloads[1]
        in_use = [self._payloads, *(other.payloads for other in self._submitted.values())]
        if not any(plans in payloads for payloads in in_use):
            plans.close()
        return submitted

    def _take_back_stuck(self) -> list[BatchResult]:
        """Take back the batches of workers that are gone or paused, or that keep them waiting."""
        pool, results = self._pool, []
        busy = {each.slot for each, submitted in self._submitted.items() if submitted.future}
        moving = {each.slot for each, other in self._submitted.items() if not other.is_queued}
        n_idle = sum(s not in busy and pool.silence(s.worker) < SILENT_SECONDS for s in self._slots)
        for assignment in list(self._submitted):
            slot, worker = assignment.slot, assignment.slot.worker
            # A fit that holds the GIL is silent too. Its second try, in a sandbox, will not be.
            is_frozen = n_idle > 0 and pool.silence(worker) > _FROZEN_SECONDS
            is_lost = is_frozen or worker not in pool.workers
            if is_lost or (slot not in moving and (n_idle > 0 or pool.is_paused(worker))):
                self._forget(assignment)
                if is_frozen:
                    self._abandoned.add(worker)
                pool.avoid(slot)
                results.append(BatchResult(assignment, lost_its_worker=is_lost))
        return results

    def _wait(self) -> Wait | None:
        """Say what the batches wait for, unless one of them is known to be running."""
        workers = {assignment.slot.worker for assignment in self._submitted}
        if silent := sorted(w for w in workers if self._pool.silence(w) > SILENT_SECONDS):
            reason = "does not answer. It is frozen or cut off, or its fit holds the GIL."
            return Wait(f"the worker at {silent[0]} {reason}", say_after=0)
        waiting = self._submitted.values()
        if waiting and not any(each.future for each in waiting):
            return Wait(f"waiting for {self._pool.n_bytes / 1e6:,.1f} MB to reach the cluster.")
        if waiting and all(each.is_queued or not each.future for each in waiting):
            reason = "waiting for workers, which are busy with other tasks or fetching the data."
            return Wait(reason, say_after=2)
        return None

    def close(self) -> None:
        """Leave nothing on the cluster, and nothing running on local workers."""
        busy = self._abandoned | {assignment.slot.worker for assignment in self._submitted}
        for assignment in list(self._submitted):
            self._forget(assignment)
        for transport in self._payloads:
            transport.close()
        self._payloads = []
        self._pool.close()
        if self._local is not None:
            known = self._pool.workers
            self._local.leave([known[worker]["name"] for worker in busy if worker in known])


def _check_workers_have_modules(outcomes: Outcomes, worker: str) -> None:
    """Raise if a fit failed for a module that only the worker lacks: the model is not at fault."""
    for failure in outcomes.failures:
        found = re.match(r"ModuleNotFoundError: No module named '(\w+)'", failure.message)
        if found and (found[1] in sys.modules or importlib.util.find_spec(found[1])):
            raise ClusterError(
                f"The worker at {worker} lacks the module {found[1]!r}, which a fit imports. "
                f"Install it on the workers, {RUN_HERE}"
            )


def _check_callbacks_reach_workers(client: Client, plans: Sequence[Plan]) -> None:
    """Raise if a callback reports through a socket that some worker cannot see."""

    def is_seen(path: str) -> bool:
        return all(client.run(os.path.exists, path).values())

    requests = [plan.request for plan in plans if plan.request is not None and plan.has_callbacks]
    holders = [(c.estimator, dict(c.params)) for r in requests for c in r.candidates]
    searches = [getattr(request.around_fit, "search", None) for request in requests]
    found = {id(c): c for part in Anatomy().parts([holders, searches]) for c in callbacks_of(part)}
    for callback in found.values():
        sockets = callback_sockets(callback)
        if sockets is None or not all(map(is_seen, sockets)):
            raise ClusterError(
                f"The callback {type(callback).__name__} cannot report back from this cluster's "
                f"workers, so what it records would be lost. Remove the callback, {RUN_HERE}"
            )
