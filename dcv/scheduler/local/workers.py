"""The caller's handle on the local cluster: started once, reused, and ended with the caller."""

import atexit
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil

from dcv.core.errors import ClusterError
from dcv.core.interrupts import interrupts_raised_again
from dcv.scheduler.local.payload_cache import CallerEnvironment
from dcv.scheduler.processes import family_of, is_running, kill_family, start_child, working_folder

_START_SECONDS = 120
# Workers fill the cores, so each keeps to one thread unless a task is given more.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1"
)


class LocalWorkers:
    """Starts the host of a local cluster, and shares one client of it among calls."""

    def __init__(self, n_workers: int, dashboard: bool) -> None:
        os.makedirs(tempfile.gettempdir(), exist_ok=True)  # Python remembers one that is deleted
        self.folder = tempfile.mkdtemp(prefix="dcv-")
        self.dashboard: str | None = None
        self._n_workers = n_workers
        self._n_users = 0
        self._client: Any = None
        self._lock = threading.RLock()
        self._owner = os.getpid()
        self._host, self._connection = start_child("dcv.scheduler.local.host", _environment())
        # Workers that have imported these before they join are quick on their first task.
        loaded = [name for name in list(sys.modules) if name.count(".") == 1 and "._" not in name]
        modules = [name for name in loaded if name.startswith("sklearn.")]
        self._connection.send((self.folder, n_workers, dashboard, modules))
        atexit.register(self.close)

    @property
    def is_alive(self) -> bool:
        is_connected = self._client is None or self._client.status == "running"
        is_ours = self._owner == os.getpid() and self._host.poll() is None
        return is_ours and is_connected and is_running(self._host.pid)

    @property
    def is_up(self) -> bool:
        return self._client is not None or self._connection.poll()

    @property
    def is_connected(self) -> bool:
        return self._client is not None

    def connect(self) -> None:
        with self._lock:
            if self._client is None:
                self._connect()

    def join(self, n_workers: int) -> Any:
        """Wait for this many workers, and give the client. Follow it with `leave`."""
        with self._lock:
            self.connect()
            if n_workers > self._n_workers:
                self._n_workers = n_workers
                self._connection.send(n_workers)
                self._client.wait_for_workers(n_workers, timeout=_START_SECONDS)
            self._n_users += 1
            return self._client

    def _connect(self) -> None:
        try:
            # A package that is interrupted half imported stays broken.
            with interrupts_raised_again(at_once=False):
                from distributed import Client, Security

                from dcv.scheduler.dask_private import send_at_once

            if not self._connection.poll(_START_SECONDS):
                raise TimeoutError(f"no answer in {_START_SECONDS} seconds")
            address, credentials, self.dashboard = self._connection.recv()
            self._client = Client(
                address,
                security=Security(**credentials),
                set_as_default=False,
                direct_to_workers=True,
                name="dcv",
            )
            send_at_once(self._client)
        except BaseException as error:
            self.close()
            if not isinstance(error, EOFError | OSError):
                raise
            raise ClusterError(f"The local workers did not start: {error!r}.") from error

    def leave(self, busy_workers: Sequence[Any]) -> None:
        """End a use of the workers. The last user kills the busy ones, as Dask cannot stop them."""
        with self._lock:
            self._n_users -= 1
            if self._n_users or not busy_workers:
                return
            for process in family_of(self._host.pid):
                with suppress(psutil.Error):
                    if process.pid in busy_workers:
                        process.kill()

    def caller_environment(self) -> CallerEnvironment:
        return CallerEnvironment(list(sys.path), working_folder(), _environment())

    def close(self) -> None:
        if self._owner != os.getpid():
            return
        atexit.unregister(self.close)
        if self._client is not None:
            with suppress(Exception):
                self._client.close(timeout=1)
        kill_family(self._host.pid)
        self._host.wait()
        self._connection.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def _environment() -> dict[str, str]:
    # This one, which Dask's nannies set, makes numpy's temporaries several times slower.
    kept = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
    return kept | _ONE_THREAD


_current: LocalWorkers | None = None
_starting = threading.Lock()


def running_workers() -> LocalWorkers | None:
    cluster = _current
    return cluster if cluster is not None and cluster.is_alive else None


def start_workers(n_workers: int, dashboard: bool) -> LocalWorkers:
    """Start the local workers unless they are running. It is `join` that waits for them."""
    global _current
    with _starting:
        if _current is None or not _current.is_alive:
            if _current is not None:
                _current.close()
            _current = LocalWorkers(n_workers, dashboard)
        return _current
