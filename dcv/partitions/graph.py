"""The tasks behind Dask collections, run for one partition by whoever needs it."""

import copy
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from dask.core import flatten
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import key_split

from dcv.data.rows import take
from dcv.scheduler.dask.waits import Wait, WaitReporter
from dcv.scheduler.dask_private import future_of
from dcv.scheduler.placement import is_inside_worker
from dcv.scheduler.processes import SCHEDULER_VARIABLE

# Reading each partition by itself may repeat the graph's tasks this many times.
_MOST_REPEATS = 8
_PATIENCE_SECONDS = 5
_NAMED_BY_CONTENT = ("frompandas", "array", "getitem", "empty_like")
_scheduler_ids: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()  # by client


class Graph:
    """Collections that are partitioned alike, each under the name of its role."""

    def __init__(self, collections: Mapping[str, Any], has_just_listed_files: bool) -> None:
        # A Parquet name covers the files' sizes and times, but only as they were when it was made.
        self._trusted = set(_NAMED_BY_CONTENT)
        if has_just_listed_files:
            self._trusted.add("read_parquet")
        self.tasks: dict[Any, Any] = {}
        self.keys: dict[str, list[Any]] = {}
        self._persisted: list[Any] = []  # the cluster keeps their data while these live
        for role, collection in collections.items():
            # A full optimisation would join the partitions of narrow columns, out of step with X.
            lazy = collection.simplify() if hasattr(collection, "simplify") else collection
            self.keys[role] = list(flatten(lazy.__dask_keys__()))
            self.tasks.update(cull(dict(lazy.__dask_graph__()), self.keys[role])[0])
        self.n_partitions = len(self.keys["X"])
        for role, keys in self.keys.items():
            if len(keys) != self.n_partitions:
                raise ValueError(
                    f"X has {self.n_partitions} partitions, but {role} has {len(keys)}. Take both "
                    "from one table, or partition them alike."
                )
        self._refer_to_persisted()
        self._refuse_shuffled()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_persisted": []}

    def _refer_to_persisted(self) -> None:
        future_type = getattr(sys.modules.get("distributed"), "Future", ())
        for key, task in self.tasks.items():
            if isinstance(task, future_type):
                self._persisted.append(task)
                cluster = _register(task.client)
                self.tasks[key] = Task(key, _fetch, DataNode(None, task.key), *cluster)
        # Trials would otherwise hold the threads that are to compute the partitions.
        waits, wait = WaitReporter(), Wait("waiting for the persisted partitions to be computed.")
        for future in self._persisted:
            while not future.done():
                waits.report(wait)
                with suppress(TimeoutError):
                    future.exception(timeout=1)

    def _refuse_shuffled(self) -> None:
        needed = cull(self.tasks, [keys[-1] for keys in self.keys.values()])[1]
        computed = [key for key, dependencies in needed.items() if dependencies]
        is_shuffled = any(word in key_split(k) for k in computed for word in ("shuffle", "p2p"))
        if is_shuffled or len(needed) * self.n_partitions > _MOST_REPEATS * len(self.tasks):
            raise ValueError(
                "A partition of this collection depends on many others, as after a shuffle, a "
                "join or a reduction, so it cannot be read by itself. Call persist() on the "
                "collection, or write it to Parquet first."
            )

    @property
    def holds_its_data(self) -> bool:
        """Whether the rows are in the graph itself, as after `from_pandas`."""
        dependencies = cull(self.tasks, self.keys["X"])[1]
        roots = [self.tasks[key] for key, needs in dependencies.items() if not needs]
        return all(isinstance(root, DataNode | np.ndarray) for root in roots)

    @property
    def token(self) -> str | None:
        """Dask's names, if they are sure to change with the data."""
        is_plain = all(key_split(key) in self._trusted for key in self.tasks)
        names = [(role, keys[0], len(keys)) for role, keys in self.keys.items()]
        return repr(names) if is_plain else None

    def add_values(self, role: str, values: Any, starts: np.ndarray) -> None:
        """Cut a column that is in memory as the partitions are."""
        self.keys[role] = [(f"given-{role}", number) for number in range(self.n_partitions)]
        rows = getattr(values, "iloc", values)
        for key, (start, stop) in zip(self.keys[role], pairwise(starts), strict=True):
            self.tasks[key] = DataNode(key, rows[start:stop])

    def add_derived(self, role: str, function: Callable[..., Any], *parents: str) -> None:
        name = f"derived-{role}-{len(self.tasks)}"
        for number in range(self.n_partitions):
            needs = (TaskRef(self.keys[parent][number]) for parent in parents)
            self.tasks[name, number] = Task((name, number), function, *needs)
        self.keys[role] = [(name, number) for number in range(self.n_partitions)]

    def where(self, is_kept: np.ndarray, starts: np.ndarray) -> "Graph":
        """Give the graph of only the rows that are kept."""
        some = copy.copy(self)
        vars(some).update(vars(self), tasks=dict(self.tasks), keys=dict(self.keys))
        some.add_values("kept", is_kept, starts)
        for role in self.keys:
            some.add_derived(role, _kept_rows, role, "kept")
        del some.keys["kept"]
        return some

    def compute(self, number: int, roles: Iterable[str]) -> dict[str, Any]:
        keys = {role: self.keys[role][number] for role in roles}
        wanted = list(keys.values())
        values = dask.get(cull(self.tasks, wanted)[0], wanted) if wanted else ()
        return dict(zip(keys, values, strict=True))


def _kept_rows(values: Any, is_kept: np.ndarray) -> Any:
    return take(values, is_kept.nonzero()[0])


def _register(client: Any) -> tuple[str, str]:
    """Note a client for fetches in this process. Give its scheduler's id and address."""
    if client not in _scheduler_ids:
        _scheduler_ids[client] = client.scheduler_info()["id"]
    return _scheduler_ids[client], client.scheduler.address


def _client_of(scheduler_id: str, address: str) -> Any:
    """Find a client of a scheduler. The caller's `address` may be a port that only it can use."""
    from distributed import get_client, get_worker

    for client, known in list(_scheduler_ids.items()):
        if known == scheduler_id and client.status == "running":
            return client
    try:
        nearest = get_worker().scheduler.address
    except ValueError:
        nearest = os.environ.get(SCHEDULER_VARIABLE, address)
    client = get_client(nearest)
    if _register(client)[0] != scheduler_id:  # the data is on another cluster than this worker
        client = get_client(address)
    return client


def _fetch(key: Any, scheduler_id: str, address: str) -> Any:
    from distributed import worker_client

    future = future_of(_client_of(scheduler_id, address), key)
    try:
        return future.result(_PATIENCE_SECONDS if is_inside_worker() else None)
    except TimeoutError:
        # It was lost with its worker, and may need this very thread to be computed again.
        with worker_client():
            return future.result()
