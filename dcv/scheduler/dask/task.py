"""The Dask task: one batch, run on the worker that it was meant for."""

import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from distributed import get_worker

from dcv.core.errors import ClusterError
from dcv.scheduler.dask.payload import Payload
from dcv.scheduler.dask.replies import make_warnings_portable, reply_with
from dcv.scheduler.dask.sandbox import Limits, Sandbox
from dcv.scheduler.dask.versions import Versions, make_check
from dcv.scheduler.dask_private import cancellation_check, memory_limit
from dcv.scheduler.threads import keep_freed_memory, native_threads
from dcv.worker.batch import Batch, forget_splits, run_batch


@dataclass(frozen=True)
class Order:
    batch: Batch
    worker: str
    n_threads: int
    is_isolated: bool
    timeout: float | None
    versions: Versions  # to check first: Dask may have had another worker open the parcel


# Dask gave the task to another worker. It may be what killed the first, so it did not run.
MOVED = b"moved"


class JobPayload(Payload):
    """Calling it runs a task, so that Dask's scheduler need not import dcv to hold one."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        keep_freed_memory()
        self._sandboxes = threading.local()

    def __del__(self) -> None:
        if self.is_open:
            forget_splits(self.open())
            self.open().let_go()

    def __call__(self, plans: Payload, pickled_order: bytes) -> bytes:
        order = pickle.loads(pickled_order)
        if get_worker().address != order.worker:
            return MOVED
        make_check(order.versions)()
        return reply_with(partial(self._run, plans, order), lambda: self.code + plans.code)

    def _run(self, plans: Payload, order: Order) -> Any:
        worker = get_worker()
        try:
            opened = self.open(), plans.open()
        except Exception as error:
            raise ClusterError(
                f"The worker at {worker.address} cannot load the work: {type(error).__name__}: "
                f"{error}. Install on the workers what the models and scorers import."
            ) from error
        run_block = None
        if order.is_isolated:
            if not hasattr(self._sandboxes, "mine"):
                self._sandboxes.mine = Sandbox()
            limits = Limits(order.timeout, memory_limit(worker), cancellation_check(worker))
            run_block = partial(self._sandboxes.mine.run, self, plans, limits)
        with _threads(order.n_threads):
            results = run_batch(*opened, order.batch, run_block)
        for result in results:
            make_warnings_portable(result.outcomes, self.code + plans.code)
        return results


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Let a local worker use the cores that the others leave idle."""
    if count == 1:
        yield
        return
    os.environ["LOKY_MAX_CPU_COUNT"] = str(count)
    try:
        with native_threads(count):
            yield
    finally:
        os.environ["LOKY_MAX_CPU_COUNT"] = "1"
