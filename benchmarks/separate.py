"""A cluster of separate processes: that of deploy/start.sh, with TLS, on loopback."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import dask.config
import psutil
from distributed import Client

from dcv.doctor.certificates import make_certificates

START = Path(__file__).resolve().parent.parent / "deploy" / "start.sh"


@contextmanager
def separate_cluster(n_processes, n_threads):
    """Gives a client, which is the current one, and the scheduler's process."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        keys = make_certificates(folder / "keys")
        dask.config.refresh(paths=[str(keys)])
        stack.callback(dask.config.refresh)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        stack.enter_context(mock.patch.dict(os.environ, DASK_CONFIG=str(keys), PATH=path))

        def start(*arguments):
            process = subprocess.Popen([START, *map(str, arguments)], stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process.pid

        file = folder / "scheduler.json"
        ports = ("--port", 0, "--dashboard-address", "127.0.0.1:0")
        scheduler = start("scheduler", "127.0.0.1", *ports, "--scheduler-file", file)
        client = stack.enter_context(Client(scheduler_file=str(file)))
        size = ("--nworkers", n_processes, "--nthreads", n_threads)
        start("worker", client.scheduler.address, "--host", "127.0.0.1", *size)
        client.wait_for_workers(n_processes, timeout=60)
        yield client, psutil.Process(scheduler)
