"""Gets one object to each worker of a cluster once, and takes it away again."""

import os
import pickle
import uuid
from collections.abc import Container
from contextlib import suppress
from typing import Any

import dask.config
from distributed import Client, Future

from dcv.core.errors import ClusterError
from dcv.scheduler.embedded import Embedded
from dcv.scheduler.parcel import Packed
from dcv.scheduler.versions import make_opener


def task_key(name: str) -> str:
    # The dashboard names a task by the words of its key that come before the first digit.
    return f"{name}-0{uuid.uuid4().hex}"


class Shipment:
    def __init__(
        self, client: Client, embedded: Embedded | None, packed: Packed, is_job: bool
    ) -> None:
        self.code = packed.code
        self._client = client
        self._packed = packed
        self._is_job = is_job
        self._name = "data" if is_job else "plan"
        self._source: Any = None
        self._path: str | None = None
        self._surroundings = pickle.dumps(embedded.surroundings() if embedded and is_job else None)
        self._opener = make_opener()
        self._on_worker: dict[str, Future] = {}
        if embedded is not None:
            self._path = os.path.join(embedded.folder, task_key(self._name))
            try:
                self._source = packed.write(self._path)
            except OSError as error:
                self.close()
                raise ClusterError(
                    f"The data cannot be written for the local workers: {error}. "
                    "Set TMPDIR to a folder with more room."
                ) from error

    def on(self, worker: str) -> Future:
        """A copy for each worker, which Dask's memory manager has no reason to drop."""
        if worker not in self._on_worker:
            self._on_worker[worker] = self._client.submit(
                self._opener,
                self._is_job,
                self._source or self._upload(),
                self._surroundings,
                key=task_key(f"open-{self._name}"),
                workers=[worker],
                allow_other_workers=True,
            )
        return self._on_worker[worker]

    def _upload(self) -> Future:
        # Unlike scattered data, a task's result comes back when its last holder dies.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            frames = [bytes(frame) for frame in self._packed.frames]
            self._source = self._client.submit(list, frames, key=task_key(f"send-{self._name}"))
        return self._source

    def drop_broken(self, workers: Container[str]) -> None:
        """Forget the copies of workers that are gone, and send again what Dask has given up on."""
        for worker, future in list(self._on_worker.items()):
            if worker not in workers or _is_broken(future):
                self._on_worker.pop(worker).release()
        if isinstance(self._source, Future) and _is_broken(self._source):
            self._source = None
            self._on_worker.clear()

    def close(self) -> None:
        for future in (*self._on_worker.values(), self._source):
            if isinstance(future, Future):
                future.release()
        self._on_worker.clear()
        if self._path is not None:
            with suppress(FileNotFoundError):
                os.unlink(self._path)


def _is_broken(future: Future) -> bool:
    return future.status in ("error", "cancelled")
