"""How much memory a trial has where it will run, and the errors for work that needs more."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import psutil
from dask.utils import format_bytes

from dcv.partitions.source import Source
from dcv.partitions.splits import largest_sizes
from dcv.scheduler.placement import Placement
from dcv.worker.request import Fitting, Request

_USABLE_SHARE = 0.8  # Dask pauses a worker beyond it
_INTERPRETER_BYTES = 300 * 2**20
_COPIES_IN_A_READ = 5  # the file's bytes, Arrow's table, the frame, and what allocators keep
_COPIES_IN_A_FIT = 3  # the rows, their checked copy, and what a step makes of them
_BYTES_TO_LIST_A_ROW = 40


@dataclass(frozen=True)
class Capacity:
    """How many tasks run at once, and how much memory each may use."""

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

    def holds_table(self, source: Source) -> bool:
        """Whether a task has room for all of X beside a fit."""
        return _bytes_to_gather(source, source.n_rows, 0) + 2 * source.n_bytes.sum() < self.room

    def require_gathered(
        self, source: Source, request: Request, row: int, fitting: Fitting, reason: str | None
    ) -> None:
        """Raise unless a task can gather a candidate's training rows. `reason` is why it must."""
        candidate, (n_train, n_test) = request.candidates[row], largest_sizes(request.splits)
        choices = "Use larger workers or fewer threads in each"
        if fitting.refits and fitting.max_train_rows is None:
            n_train, choices = max(n_train, source.n_rows), f"{choices}, or refit=False"
        size = format_bytes(int(source.n_bytes.sum() * n_train / source.n_rows))
        self.require(
            _bytes_to_gather(source, n_train, n_test),
            f"{candidate.name or type(candidate.estimator).__name__} needs its training rows "
            f"together{f' ({reason})' if reason else ''}. Fitting {n_train:,.0f} rows ({size})",
            f"{choices}; or, in dcv.evaluate and dcv.search, pass epochs= with a model whose steps "
            "all have partial_fit, or max_train_rows= to train on a sample.",
        )

    def require(self, needed: float, what: str, choices: str) -> None:
        if needed > self.room:
            raise MemoryError(
                f"{what} takes about {format_bytes(int(needed))}, but a worker has "
                f"{format_bytes(int(self.room))} for each task. {choices}"
            )


def _bytes_to_gather(source: Source, n_train: float, n_test: float) -> float:
    rows = (_COPIES_IN_A_FIT * n_train + 2 * n_test) * source.n_bytes.sum() / source.n_rows
    listed = source.n_rows if n_test else n_train
    return rows + _BYTES_TO_LIST_A_ROW * listed + _COPIES_IN_A_READ * source.n_bytes.max()


def _available() -> int:
    from distributed.system import MEMORY_LIMIT  # it knows the limit of a container

    return min(psutil.virtual_memory().available, MEMORY_LIMIT)
