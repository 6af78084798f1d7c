"""The Dask task of a detached study. It gives up its thread, and keeps a driver process running.

The driver has a process of its own because the user's modules stay installed in it for hours, and
because fits on the worker would hold it up.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Reschedule, Worker, get_worker, secede

from dcv.scheduler.dask.versions import make_check
from dcv.scheduler.dask_private import cancellation_check
from dcv.scheduler.processes import private_folder, start_child

_POLL_SECONDS = 0.1
_MOST_STARTS = 12


def make_task() -> Callable[[dict[str, Any]], None]:
    """Give the task's function, which is pickled by value since the scheduler may lack dcv."""
    check_versions = make_check()

    def drive_study(header: dict[str, Any]) -> None:
        try:  # first, for the reason that `make_opener` gives
            import dcv.scheduler.dask.task  # noqa: F401
        finally:
            check_versions()
        from dcv.detached import task

        task.keep_driver_running(header)

    return drive_study


def keep_driver_running(header: dict[str, Any]) -> None:
    worker = get_worker()
    is_cancelled = cancellation_check(worker)
    secede()
    for _ in range(_MOST_STARTS):
        status = _run_driver(worker, header, lambda: is_cancelled() or _is_closing(worker))
        if _is_closing(worker):
            raise Reschedule
        if status == 0 or is_cancelled():
            return
        if status == 1:  # an exception, which would only come again
            break
    raise RuntimeError(f"its process ended with status {status}. See the log of {worker.address}.")


def _run_driver(worker: Worker, header: dict[str, Any], must_stop: Callable[[], bool]) -> int:
    parent = private_folder(worker.local_directory)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        process, connection = start_child("dcv.detached.driver", os.environ)
        with connection:
            try:
                connection.send((worker.scheduler.address, worker.security, header, folder))
                while process.returncode is None and not must_stop():
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_SECONDS)
            finally:
                process.kill()
        return process.wait()


def _is_closing(worker: Worker) -> bool:
    return worker.status.name in ("closing", "closed", "failed")
