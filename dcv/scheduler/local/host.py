"""The process behind the local cluster. It starts a scheduler and workers, and outlives them.

It has no threads and never fits, so forking is safe. The libraries are then imported once for all
workers, and a worker that dies is replaced in milliseconds. Without `fork`, each imports its own.
"""

import asyncio
import importlib
import logging
import multiprocessing
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import dask.config
import numpy as np
from distributed import Scheduler, SchedulerPlugin, Security, Worker
from tornado.ioloop import PeriodicCallback

from dcv.scheduler.dask_private import send_at_once
from dcv.scheduler.local import payload_cache
from dcv.scheduler.processes import (
    connection_to_parent,
    die_with_parent,
    end_imports,
    is_running,
    kill_family,
    parent_id,
    private_folder,
)

_LOOPBACK: dict[str, Any] = {
    "host": "127.0.0.1",
    "protocol": "tls://",
    "dashboard_address": "127.0.0.1:0",
}
_SETTINGS = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.work-stealing": False,
    # A healthy fit may hold the GIL, and so miss its heartbeats, for any length of time.
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.use-file-locking": False,  # the folder is this cluster's alone
}
_CREDENTIALS = ("tls_ca_file", "tls_client_cert", "tls_client_key", "require_encryption")
_DROP_MILLISECONDS = 250
_CAN_FORK = hasattr(os, "fork")
_processes: Any = multiprocessing.get_context("fork" if _CAN_FORK else "spawn")


def _configure(folder: str) -> None:
    dask.config.set({**_SETTINGS, "temporary-directory": folder})
    for name in ("distributed", "bokeh", "tornado", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


def _run(folder: str, serve: Callable[..., Any], *args: Any) -> None:
    die_with_parent()
    end_imports()
    _configure(folder)
    multiprocessing.set_start_method("spawn", force=True)
    asyncio.run(serve(*args))


def _start(folder: str, serve: Callable[..., Any], *args: Any) -> BaseProcess:
    process = _processes.Process(target=_run, args=(folder, serve, *args))
    process.start()
    return process


def _import(modules: Sequence[str]) -> None:
    for module in ("dcv.scheduler.dask.task", *modules):
        with suppress(ImportError):
            importlib.import_module(module)
    end_imports()


class _SendAtOnce(SchedulerPlugin):
    def update_graph(self, scheduler: Scheduler, **graph: Any) -> None:
        send_at_once(scheduler)


async def _schedule(dashboard: bool, n_workers: int, host: Connection) -> None:
    security = Security.temporary()  # here, while the host imports
    async with Scheduler(security=security, dashboard=dashboard, port=0, **_LOOPBACK) as scheduler:
        scheduler.add_plugin(_SendAtOnce())
        host.send((scheduler.address, security))
        while len(scheduler.workers) < n_workers:
            await asyncio.sleep(0.005)
        host.send(f"http://127.0.0.1:{scheduler.http_server.port}/status" if dashboard else None)
        await scheduler.finished()


async def _work(address: str, security: Security, folder: str, modules: Sequence[str]) -> None:
    _import(modules)
    # A fork would repeat its siblings' draws, and `seed` would mark the generator as seeded.
    np.random.set_state(np.random.RandomState().get_state())
    async with Worker(
        address,
        security=security,
        nthreads=1,
        name=os.getpid(),
        memory_limit=0,
        local_directory=private_folder(folder),
        dashboard=False,
        **_LOOPBACK,
    ) as worker:
        send_at_once(worker)
        PeriodicCallback(payload_cache.drop_deleted, _DROP_MILLISECONDS).start()
        await worker.finished()


def _supervise(
    caller: Connection, folder: str, n_workers: int, dashboard: bool, modules: Any
) -> None:
    from_scheduler, to_host = _processes.Pipe(duplex=False)
    scheduler = _start(folder, _schedule, dashboard, n_workers, to_host)
    to_host.close()
    if _CAN_FORK:
        _import(modules)
    end_imports()
    address, security = from_scheduler.recv()
    workers: list[BaseProcess] = []
    # A child that the caller forked may keep its end of the connection open.
    while scheduler.is_alive() and is_running(parent_id()):
        workers = [worker for worker in workers if worker.is_alive()]
        workers += [
            _start(folder, _work, address, security, folder, modules)
            for _ in range(n_workers - len(workers))
        ]
        ready = wait(
            [caller, from_scheduler, *(worker.sentinel for worker in workers)], timeout=0.5
        )
        if from_scheduler in ready:
            credentials = {name: getattr(security, name) for name in _CREDENTIALS}
            caller.send((address, credentials, from_scheduler.recv()))
        if caller in ready:
            n_workers = caller.recv()


def main() -> None:
    caller = connection_to_parent()
    folder, *settings = caller.recv()
    os.chdir("/")  # the caller's folder may be deleted; a worker is told the one for each call
    try:
        with suppress(EOFError, ConnectionError):
            _supervise(caller, folder, *settings)
    except Exception:
        logging.getLogger("dcv").exception("dcv: the local workers' host failed")
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        kill_family(os.getpid())
