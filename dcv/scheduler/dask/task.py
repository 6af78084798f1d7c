"""The Dask task, which runs one batch on a worker."""

import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from distributed import get_worker

from dcv.core.cores import granting_cores
from dcv.scheduler.dask.payload import Payload, Work, make_warnings_portable, reply_to
from dcv.scheduler.dask.sandbox import Limits, Sandbox
from dcv.scheduler.dask_private import cancellation_check, keep_while_wanted, memory_limit
from dcv.scheduler.threads import keep_freed_memory, native_threads
from dcv.worker.batch import Batch, run_batch

_LARGE_BYTES = 2**25


@dataclass(frozen=True)
class BatchTask:
    """A batch, and how to run it."""

    batch: Batch
    n_threads: int
    is_sandboxed: bool
    timeout: float | None


def opened(frames: Any) -> "TaskPayload":
    """Make a cluster worker's payload from its frames."""
    payload = TaskPayload(frames)
    # Once both were spilled and freed, the frames and the payload would come back as two copies.
    if sum(map(len, payload.frames)) > _LARGE_BYTES:
        keep_while_wanted(payload)
    return payload


class TaskPayload(Payload):
    """A payload that runs a task when called, so that Dask's scheduler need not import dcv."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        keep_freed_memory()
        self._of_thread = threading.local()

    def __call__(self, plans: Payload, pickled_task: bytes) -> bytes:
        run = partial(self._run, plans, pickle.loads(pickled_task))
        return reply_to(self, plans, run, f"The worker at {get_worker().address}")

    def _run(self, plans: Payload, task: BatchTask, work: Work) -> Any:
        run_block = None
        if task.is_sandboxed:
            worker = get_worker()
            if not hasattr(self._of_thread, "sandbox"):
                self._of_thread.sandbox = Sandbox(worker.local_directory, worker.scheduler.address)
            limits = Limits(task.timeout, memory_limit(worker), cancellation_check(worker))
            run_block = partial(self._of_thread.sandbox.run, self, plans, work, limits)
        with _threads(task.n_threads):
            results = run_batch(work.job, work.plans, task.batch, run_block)
        for result in results:
            make_warnings_portable(result.outcomes, work.code)
        return results


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Let a local worker use the cores that the others leave idle."""
    if count == 1:
        yield
        return
    os.environ["LOKY_MAX_CPU_COUNT"] = str(count)
    try:
        with native_threads(count), granting_cores(count):
            yield
    finally:
        os.environ["LOKY_MAX_CPU_COUNT"] = "1"
