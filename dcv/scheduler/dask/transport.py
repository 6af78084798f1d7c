"""Gets one object to each worker of a cluster once, and takes it away again."""

import operator
import os
import pickle
import uuid
from collections.abc import Container
from contextlib import suppress
from typing import Any

import dask.config
from distributed import Client, Future

from dcv.core.errors import ClusterError
from dcv.scheduler.dask.payload import Packed
from dcv.scheduler.dask.versions import make_opener
from dcv.scheduler.local.payload_cache import run_from_files
from dcv.scheduler.local.workers import LocalWorkers

_SMALL_PLAN_BYTES = 2**15  # it goes straight to each worker, which saves a task and a transfer


def task_key(name: str) -> str:
    # The dashboard names a task by the words of its key that come before the first digit.
    return f"{name}-0{uuid.uuid4().hex}"


class FileTransport:
    """For local workers, which map one file."""

    task = staticmethod(run_from_files)

    def __init__(self, local: LocalWorkers, packed: Packed, is_job: bool) -> None:
        self.code = packed.code
        self._path = os.path.join(local.folder, task_key("data" if is_job else "plan"))
        try:
            places = packed.write(self._path)
        except OSError as error:
            self.close()
            raise ClusterError(
                f"The data cannot be written for the local workers: {error}. "
                "Set TMPDIR to a folder with more room."
            ) from error
        self._label = pickle.dumps((self._path, places, local.surroundings() if is_job else None))

    def on(self, worker: str) -> bytes:
        return self._label

    def drop_broken(self, workers: Container[str]) -> None:
        pass

    def close(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path)


class TaskTransport:
    """For any cluster. Unlike scattered data, a task's result comes back when its holder dies."""

    task: Any = operator.call

    def __init__(self, client: Client, packed: Packed, is_job: bool) -> None:
        self.code = packed.code
        self._client = client
        self._packed = packed
        self._is_job = is_job
        self._name = "data" if is_job else "plan"
        self._is_small_plan = not is_job and sum(map(len, packed.frames)) < _SMALL_PLAN_BYTES
        self._source: Future | None = None
        self._opener = make_opener()
        self._on_worker: dict[str, Future] = {}

    def on(self, worker: str) -> Future:
        """A copy for each worker, which Dask's memory manager has no reason to drop."""
        if worker not in self._on_worker:
            self._on_worker[worker] = self._client.submit(
                self._opener,
                self._is_job,
                self._packed.frames if self._is_small_plan else self._source or self._upload(),
                key=task_key(f"open-{self._name}"),
                workers=[worker],
                allow_other_workers=True,
            )
        return self._on_worker[worker]

    def _upload(self) -> Future:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            frames = [bytes(frame) for frame in self._packed.frames]
            self._source = self._client.submit(list, frames, key=task_key(f"send-{self._name}"))
        return self._source

    def drop_broken(self, workers: Container[str]) -> None:
        """Forget the copies of workers that are gone, and send again what Dask has given up on."""
        for worker, future in list(self._on_worker.items()):
            if worker not in workers or _is_broken(future):
                self._on_worker.pop(worker).release()
        if self._source is not None and _is_broken(self._source):
            self._source = None
            self._on_worker.clear()

    def close(self) -> None:
        for future in filter(None, (*self._on_worker.values(), self._source)):
            future.release()
        self._on_worker.clear()


def _is_broken(future: Future) -> bool:
    return future.status in ("error", "cancelled")
