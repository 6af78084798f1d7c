"""How much memory a trial has where it will run, and the errors for work that needs more."""

import ctypes
import math
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import psutil
from dask.utils import format_bytes

from dcv.partitions.source import Source
from dcv.scheduler.placement import Placement

_USABLE_SHARE = 0.8  # Dask pauses a worker beyond it
_NEAR_SHARE = 0.7
_INTERPRETER_BYTES = 300 * 2**20
_COPIES_IN_A_READ = 5  # the file's bytes, Arrow's table, the frame, and what allocators keep
_COPIES_IN_A_FIT = 3  # the rows, their checked copy, and what a step makes of them
_BYTES_TO_LIST_A_ROW = 40


@dataclass(frozen=True)
class Capacity:
    n_slots: int
    room: float  # bytes for each

    @classmethod
    def of(cls, placement: Placement) -> "Capacity":
        if placement.cluster is not None:
            return cls._of_cluster(placement.cluster)
        n_slots = max(1, placement.n_local_workers)
        return cls(n_slots, _USABLE_SHARE * _available() / n_slots)

    @classmethod
    def _of_cluster(cls, client: Any) -> "Capacity":
        from distributed import Client

        with ExitStack() as stack:
            if not isinstance(client, Client):
                client = stack.enter_context(Client(client, set_as_default=False))
            workers = client.scheduler_info(n_workers=-1)["workers"]
            unlimited = [address for address, info in workers.items() if not info["memory_limit"]]
            free = client.run(_available, workers=unlimited) if unlimited else {}
        hosts = [info["host"] for info in workers.values()]
        rooms = []
        for address, info in workers.items():
            limit = info["memory_limit"] or free[address] / hosts.count(info["host"])
            taken = _INTERPRETER_BYTES + info["metrics"].get("managed_bytes", 0)
            rooms.append(max(_USABLE_SHARE * limit - taken, 0) / info["nthreads"])
        # An adaptive cluster that has no worker now is likeliest to get some like this machine.
        n_slots = sum(info["nthreads"] for info in workers.values())
        return cls(n_slots, min(rooms)) if rooms else cls.of(Placement())

    def require_partitions(self, source: Source, is_streamed: bool = False) -> None:
        largest = source.n_bytes.max()
        self.require(
            (_COPIES_IN_A_READ + is_streamed * (1 + _COPIES_IN_A_FIT)) * largest,
            f"Working on a partition of {format_bytes(int(largest))}",
            "Use smaller partitions, or larger workers.",
        )

    def require(self, needed: float, what: str, choices: str) -> None:
        if needed > self.room:
            raise MemoryError(
                f"{what} takes about {format_bytes(int(needed))}, but a worker has "
                f"{format_bytes(int(self.room))} for each task. {choices}"
            )


def bytes_to_gather(source: Source, n_train: float, n_test: float) -> float:
    rows = (_COPIES_IN_A_FIT * n_train + 2 * n_test) * source.n_bytes.sum() / source.n_rows
    listed = source.n_rows if n_test else n_train
    return rows + _BYTES_TO_LIST_A_ROW * listed + _COPIES_IN_A_READ * source.n_bytes.max()


def is_near_limit() -> bool:
    """Whether this is a worker that Dask may soon pause. An idle one would stay paused."""
    with suppress(KeyError, ValueError):
        worker = sys.modules["distributed.worker"].get_worker()
        from dcv.scheduler.dask_private import memory_limit

        return psutil.Process().memory_info().rss > _NEAR_SHARE * (memory_limit(worker) or math.inf)
    return False


def give_back_memory() -> None:
    """Allocators keep what was freed, and Dask counts that against a worker's limit."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _available() -> int:
    from distributed.system import MEMORY_LIMIT  # it knows the limit of a container

    return min(psutil.virtual_memory().available, MEMORY_LIMIT)
