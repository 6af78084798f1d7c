"""Gets a payload to each worker once, and takes it away again."""

import asyncio
import os
import pickle
import uuid
from collections.abc import Container
from typing import Any

from distributed import Client, Future

from dcv.core.errors import ClusterError
from dcv.scheduler.dask.payload import Packed, aligned_frame, delete_file, write_frames
from dcv.scheduler.dask.versions import make_opener
from dcv.scheduler.local.workers import LocalWorkers

_SMALL_BYTES = 2**15  # it goes inside each worker's task, which saves an upload and a transfer
_LARGE_BYTES = 2**25
_FIND_WORKER_SECONDS = 2


def task_key(name: str) -> str:
    # The dashboard names a task by the words of its key that come before the first digit.
    return f"{name}-0{uuid.uuid4().hex}"


class FileTransport:
    """Writes one file, which all local workers map."""

    def __init__(self, local: LocalWorkers, packed: Packed) -> None:
        self.packed = packed
        self._folder = local.folder
        self._environment = local.caller_environment()
        self._write()

    def _write(self) -> None:
        try:
            self._file = write_frames(self.packed.frames, self._folder)
        except OSError as error:
            raise ClusterError(
                f"The data cannot be written for the local workers: {error}. "
                "Set TMPDIR to a folder with more room."
            ) from error
        self._label = pickle.dumps((self._file, self._environment))

    async def on(self, worker: str) -> bytes:
        if not os.path.exists(self._file[0]):
            self._write()
        return self._label

    def keep_only(self, workers: Container[str]) -> None:
        pass

    def close(self) -> None:
        delete_file(self._file[0])


class ClusterTransport:
    """Scatters to one worker, from which the others fetch. It uploads again if all copies die."""

    def __init__(self, client: Client, packed: Packed, name: str) -> None:
        self.packed = packed
        self._client = client
        self._name = name
        self._opener = make_opener(checks_versions=name == "data")
        self._uploading = asyncio.Lock()
        self._frames: list[Future] = []
        self._on_worker: dict[str, Future] = {}

    async def on(self, worker: str) -> Future:
        """Give the worker's own result, which Dask's memory manager has no reason to drop."""
        async with self._uploading:
            if worker not in self._on_worker or not _is_usable(self._on_worker[worker]):
                if self.packed.n_bytes < _SMALL_BYTES:
                    frames: list[Any] = self.packed.frames
                elif self._frames and all(map(_is_usable, self._frames)):
                    frames = self._frames
                else:  # an upload that was cut short would leave data that no future releases
                    frames = self._frames = await asyncio.shield(self._upload(worker))
                key = task_key(f"open-{self._name}")
                future = self._client.submit(self._opener, frames, key=key, workers=[worker])
                self._on_worker[worker] = future
            return self._on_worker[worker]

    async def _upload(self, worker: str) -> list[Future]:
        frames = {task_key(f"send-{self._name}"): frame for frame in self.packed.frames}
        # Dask receives a large buffer in shards, and copies them unless it is alone in its message.
        messages = [[key] for key in frames if len(frames[key]) > _LARGE_BYTES]
        messages.append([key for key in frames if len(frames[key]) <= _LARGE_BYTES])
        futures: dict[str, Future] = {}
        for keys in messages:
            message = {key: await asyncio.to_thread(aligned_frame, frames[key]) for key in keys}
            futures |= await self._client.scatter(
                message, [worker], timeout=_FIND_WORKER_SECONDS, asynchronous=True
            )
        return [futures[key] for key in frames]

    def keep_only(self, workers: Container[str]) -> None:
        """Release the copies of all other workers, or Dask would wait for those to come back."""
        for worker in list(self._on_worker):
            if worker not in workers:
                self._on_worker.pop(worker).release()

    def close(self) -> None:
        self.keep_only(())
        for future in self._frames:
            future.release()


def _is_usable(future: Future) -> bool:
    return future.status in ("pending", "finished")
