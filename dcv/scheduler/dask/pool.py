"""Which workers a cluster has now, and how many tasks each can run at once."""

import concurrent.futures
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from distributed import Client

from dcv.core.errors import ClusterError
from dcv.scheduler.dask.demand import SECONDS_FOR_A_SLOT, Demand
from dcv.scheduler.dask.waits import Wait
from dcv.scheduler.dask_private import describe_workers, is_of_fixed_size, run_on_loop

_REFRESH_SECONDS = 0.5
_WORKERS_DESCRIBED_A_SECOND = 200
_SLOW_ANSWER_SECONDS, _NO_ANSWER_SECONDS = 5, 600
_ALL_PAUSED_SECONDS = 30
_AVOID_SECONDS = 10
SILENT_SECONDS = 15
# By default Dask pauses a worker at this share of its limit, of which the libraries take some.
_USABLE_MEMORY, _LIBRARY_BYTES = 0.8, 200e6
_RESOURCE_STEP = 2**-30


class Slot(NamedTuple):
    worker: str
    number: int


class WorkerPool:
    """Follows a cluster's workers. It never blocks on the scheduler."""

    def __init__(
        self,
        client: Client,
        resources: Mapping[str, float] | None,
        most_slots: int | None,
        on_change: Callable[[], None],
    ) -> None:
        self.workers: dict[str, dict[str, Any]] = {}
        self.n_bytes = 0  # what each worker has to hold
        self._client = client
        self._wanted = dict(resources or {})
        # Workers add and subtract these as floats. With 0.1, they would not get all of it back.
        self.resources = {k: n - n % _RESOURCE_STEP or n for k, n in self._wanted.items()}
        self._most_slots = most_slots
        self._on_change = on_change
        self._slots: list[Slot] = []
        self._asked = self._answered = self._told = time.monotonic()
        self._heartbeats: dict[str, tuple[float, float]] = {}  # the last, and when it was seen
        self._avoided_until: dict[Slot, float] = {}
        self._demand = Demand(client)
        self.check_scheduler()
        self._refreshing = run_on_loop(client, self.refresh())
        concurrent.futures.wait([self._refreshing], _SLOW_ANSWER_SECONDS)

    async def refresh(self) -> None:
        with suppress(OSError, AttributeError):  # see `check_scheduler`
            workers = await describe_workers(self._client)
            now, before = time.monotonic(), self._heartbeats
            beats = {worker: (info["last_seen"], now) for worker, info in workers.items()}
            beats |= {w: before[w] for w in beats if w in before and before[w][0] == beats[w][0]}
            self._heartbeats, self._answered, self.workers = beats, now, workers
        self.update_slots()

    def update_slots(self) -> None:
        now = time.monotonic()
        slots = [Slot(w, n) for w in self.workers for n in range(self.capacity(w))]
        slots = [slot for slot in slots if not self.is_paused(slot.worker)]
        preferred = [
            slot
            for slot in slots
            if self._avoided_until.get(slot, 0) < now and self.silence(slot.worker) < SILENT_SECONDS
        ]
        # Every worker's first slot comes before any worker's second.
        slots = sorted(preferred or slots, key=lambda slot: slot.number)[: self._most_slots]
        if slots != self._slots:
            self._slots = slots
            self._on_change()

    def avoid(self, slot: Slot) -> None:
        """Give no work for a while to a slot that is taken up by something else."""
        self._avoided_until[slot] = time.monotonic() + _AVOID_SECONDS
        self.update_slots()

    def capacity(self, worker: str) -> int:
        """Count the tasks that a worker has the threads, the resources and the memory for."""
        info = self.workers.get(worker)
        if info is None or info["status"].startswith("clos") or _room(info) < self.n_bytes:
            return 0
        return self._n_with_resources(info)

    def _n_with_resources(self, info: dict[str, Any]) -> int:
        fits = (info["resources"].get(name, 0) // need for name, need in self.resources.items())
        return int(min([info["nthreads"], *fits]))

    def is_paused(self, worker: str) -> bool:
        return self.workers.get(worker, {}).get("status") == "paused"

    def silence(self, worker: str) -> float:
        """Give the seconds for which the scheduler has not heard from a worker."""
        return self._answered - self._heartbeats.get(worker, (0, self._answered))[1]

    def check_scheduler(self) -> None:
        if self._client.status != "running":
            raise ClusterError(
                "The connection to the Dask scheduler is lost or closed. With "
                "dcv.options(store=...), the same call on a new client goes on from here."
            )

    def slots(self) -> list[Slot]:
        self.check_scheduler()
        pause = max(_REFRESH_SECONDS, len(self.workers) / _WORKERS_DESCRIBED_A_SECOND)
        is_due = time.monotonic() - self._asked > (pause if self._slots else pause / 10)
        if is_due and self._refreshing.done():
            self._asked = time.monotonic()
            self._refreshing = run_on_loop(self._client, self.refresh())
        return self._slots

    def wait(self) -> Wait | None:
        """Say why the cluster can take no work, if it cannot. Raise if the data can never fit."""
        if not self._refreshing.done() and time.monotonic() - self._asked > _SLOW_ANSWER_SECONDS:
            reason = "the Dask scheduler does not answer. It may be frozen or overloaded."
            return Wait(reason, _SLOW_ANSWER_SECONDS, _NO_ANSWER_SECONDS)
        if self._slots:
            return None
        workers = self.workers
        if paused := [workers[w] for w in workers if self.is_paused(w) and self.capacity(w)]:
            # A task that is still running may yet free the memory.
            is_busy = any(info["metrics"]["task_counts"].get("executing") for info in paused)
            return Wait(
                "Dask has paused all the workers, as their memory is nearly full. "
                "Restart them, or give them more memory.",
                say_after=10 if is_busy else 2,
                fail_after=math.inf if is_busy else _ALL_PAUSED_SECONDS,
            )
        largest = max(filter(self._n_with_resources, workers.values()), key=_room, default=None)
        if largest is not None and _room(largest) < self.n_bytes:
            raise ClusterError(
                f"The data and the models take {self.n_bytes / 1e6:,.0f} MB on each worker, but "
                f"the largest has room for {_room(largest) / 1e6:,.0f} MB under its memory limit "
                f"of {largest['memory_limit'] / 1e6:,.0f} MB. Use larger workers, or pass the data "
                "as a Dask collection or a Parquet path, which is read in partitions."
            )
        wanted = f" with the resources {self._wanted}" if self._wanted else ""
        return Wait(f"the cluster has no workers{wanted}; waiting for one to join.", say_after=2)

    def ask_for_workers(self, work_left: Callable[[], tuple[float, int]]) -> None:
        if time.monotonic() - self._told < _REFRESH_SECONDS or is_of_fixed_size(self._client):
            return
        self._told = time.monotonic()
        seconds, n_blocks = work_left()
        n_slots = max(1, int(min(n_blocks, seconds / SECONDS_FOR_A_SLOT)))
        # Dask counts threads, and a slot that holds resources may stand for several.
        capacities = [(self.capacity(w), info["nthreads"]) for w, info in self.workers.items()]
        threads = sum(n_threads for capacity, n_threads in capacities if capacity)
        each = threads / sum(capacity for capacity, _ in capacities) if threads else 1
        self._demand.ask_for(int(n_slots * each), n_present=threads)

    def close(self) -> None:
        self._refreshing.cancel()
        self._demand.close()


def _room(info: dict[str, Any]) -> float:
    """Give the bytes of data that a worker can hold without being paused."""
    limit = info["memory_limit"] or math.inf
    return max(_USABLE_MEMORY * limit - _LIBRARY_BYTES, limit / 10)
