"""Which workers a cluster has now, and how many tasks each can run at once."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from distributed import Client

from dcv.core.errors import ClusterError
from dcv.scheduler.dask.demand import SECONDS_FOR_A_SLOT, Demand
from dcv.scheduler.dask_private import call_on_loop, describe_workers, is_of_fixed_size

_REFRESH_SECONDS = 0.5
_WORKERS_DESCRIBED_A_SECOND = 200
_PATIENCE_SECONDS = 2.0
_log = logging.getLogger("dcv")


class Slot(NamedTuple):
    worker: str
    number: int


class WorkerPool:
    def __init__(
        self,
        client: Client,
        resources: Mapping[str, float] | None,
        most_slots: int | None,
        on_change: Callable[[], None],
    ) -> None:
        self.workers: dict[str, dict[str, Any]] = {}
        self._client = client
        self._resources = resources or {}
        self._most_slots = most_slots
        self._on_change = on_change
        self._slots: list[Slot] = []
        self._asked = self._told = self._last_had_workers = time.monotonic()
        self._shunned: dict[str, float] = {}
        self._demand = Demand(client)
        self._has_said_so = False
        self.check_scheduler()
        client.sync(self.refresh)

    async def refresh(self) -> None:
        with suppress(OSError, AttributeError, asyncio.CancelledError):  # see `check_scheduler`
            self.workers = await describe_workers(self._client)
        # Every worker's first slot comes before any worker's second.
        usable = [w for w in self.workers if self._shunned.get(w, 0) < time.monotonic()]
        slots = [Slot(w, n) for w in usable or self.workers for n in range(self.capacity(w))]
        slots = sorted(slots, key=lambda slot: slot.number)[: self._most_slots]
        if slots != self._slots:
            self._slots = slots
            self._on_change()

    def shun(self, worker: str) -> None:
        """Dask took a task from it, so it is busy with someone else's. Leave it be for a while."""
        self._shunned[worker] = time.monotonic() + _PATIENCE_SECONDS
        self._slots = [slot for slot in self._slots if slot.worker != worker] or self._slots

    def capacity(self, worker: str) -> int:
        info = self.workers.get(worker, {"nthreads": 0, "status": "closed", "resources": {}})
        if str(info.get("status", "")).startswith("clos"):
            return 0
        fits = (info["resources"].get(name, 0) // need for name, need in self._resources.items())
        return int(min([info["nthreads"], *fits]))

    def check_scheduler(self) -> None:
        if self._client.status != "running":
            raise ClusterError(
                "The connection to the Dask scheduler is lost or closed. With "
                "dcv.options(store=...), the same call on a new client goes on from here."
            )

    def slots(self) -> list[Slot]:
        self.check_scheduler()
        now = time.monotonic()
        pause = max(_REFRESH_SECONDS, len(self.workers) / _WORKERS_DESCRIBED_A_SECOND)
        if now - self._asked > (pause if self._slots else pause / 10):
            self._asked = now
            call_on_loop(self._client, self.refresh)
        if self._slots:
            self._last_had_workers, self._has_said_so = now, False
        else:
            self._wait_for_workers(now)
        return self._slots

    def ask_for_workers(self, work_left: Callable[[], tuple[float, int]]) -> None:
        if time.monotonic() - self._told < _REFRESH_SECONDS or is_of_fixed_size(self._client):
            return
        self._told = time.monotonic()
        seconds, n_pieces = work_left()
        n_slots = max(1, int(min(n_pieces, seconds / SECONDS_FOR_A_SLOT)))
        # Dask counts threads, and a slot that holds resources may stand for several.
        threads = sum(info["nthreads"] for w, info in self.workers.items() if self.capacity(w))
        each = threads / len(self._slots) if self._slots else 1
        self._demand.ask_for(int(n_slots * each), n_present=threads)

    def _wait_for_workers(self, now: float) -> None:
        if now - self._last_had_workers > _PATIENCE_SECONDS and not self._has_said_so:
            self._has_said_so = True
            wanted = f" with the resources {dict(self._resources)}" if self._resources else ""
            _log.warning("dcv: the cluster has no workers%s; waiting for one to join.", wanted)

    def close(self) -> None:
        self._demand.close()
