"""The payloads that a local worker has opened. They come as files, so no task has to bring them.

Dask's scheduler imports this module, so it imports nothing heavy itself.
"""

import importlib
import os
import pickle
import sys
from contextlib import suppress
from typing import Any, NamedTuple

_payloads: dict[str, Any] = {}


class CallerEnvironment(NamedTuple):
    """What a local worker takes over for each call, since it may have changed in the caller."""

    path: list[str]
    folder: str | None
    variables: dict[str, str]

    def adopt(self) -> None:
        sys.path[:] = self.path
        with suppress(FileNotFoundError):
            os.chdir(self.folder or "")
        present = dict(os.environ)
        for name in present.keys() - self.variables.keys():
            del os.environ[name]
        os.environ.update(self.variables.items() - present.items())
        importlib.invalidate_caches()


def run_from_files(job: bytes, plans: bytes, task: bytes) -> bytes:
    """Run a task on a local worker. `job` and `plans` say where their files are."""
    from dcv.scheduler.dask.payload import reply_not_sent
    from dcv.scheduler.dask.task import TaskPayload

    drop_deleted()
    payloads = []
    for file, environment in map(pickle.loads, (job, plans)):
        if (payload := _payloads.get(file[0])) is None:
            environment.adopt()
            try:
                payload = _payloads[file[0]] = TaskPayload(file)
            except FileNotFoundError:
                return reply_not_sent()  # the caller writes the file again
        payloads.append(payload)
    return payloads[0](payloads[1], task)


def drop_deleted() -> None:
    """Drop the payloads whose files the caller has deleted."""
    for path in list(_payloads):
        if not os.path.exists(path):
            _payloads.pop(path, None)
