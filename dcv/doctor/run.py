"""Runs the checks in order, each only if those that it rests on have passed."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import dask.config
import numpy as np
import psutil
from dask.utils import format_bytes, parse_timedelta
from distributed import Client
from distributed.deploy import Cluster

from dcv.core.options import current_options, options
from dcv.doctor.check import Check
from dcv.doctor.connection import check_encryption, unreachable
from dcv.doctor.workers import check_allocator, check_size, check_threads, check_versions
from dcv.scheduler.dask.demand import Demand
from dcv.scheduler.placement import place
from dcv.scheduler.threads import n_cores

_CONNECT_SECONDS = 10
_SEE_LOGS = "Look at the workers' logs, and at whether other work keeps them busy."


def examine(address: str | Client | Cluster | None = None, *, wait: float = 60) -> list[Check]:
    """Check a cluster. Without an address: the one that a study would use, else this machine.

    Parameters
    ----------
    address : str, distributed.Client or cluster, optional
        The cluster to check.
    wait : float
        The most seconds to give a first worker to join, and a small study to finish.

    Returns
    -------
    list of Check
        Each has `ok`, `name`, `detail` and, if it failed, a `fix`.
    """
    cluster = address or place(current_options()).cluster
    if cluster is None:
        memory = format_bytes(psutil.virtual_memory().total)
        machine = Check(True, "machine", f"No cluster is named. {n_cores()} cores, {memory}.")
        return [machine, _check_study(n_jobs=2)]
    # A study that is late ends when its client closes, so the pool is left after that.
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        try:
            client = _connect(cluster, stack)
        except Exception as error:
            return [unreachable(cluster, error, _CONNECT_SECONDS)]
        checks = []
        try:
            for check in _checks(client, pool, wait):
                checks.append(check)
        except Exception as error:
            detail = f"The cluster stopped answering: {type(error).__name__}: {error}"
            checks.append(Check(False, "answers", detail, _SEE_LOGS))
        return checks


def _connect(cluster: Any, stack: ExitStack) -> Client:
    """Connect a new client, even beside the user's, so that it can be closed."""
    security = None
    if isinstance(cluster, Client):
        cluster, security = cluster.scheduler.address, cluster.security
    patience = dask.config.get("distributed.comm.timeouts.connect")
    seconds = min(_CONNECT_SECONDS, parse_timedelta(patience))
    client = Client(cluster, security=security, timeout=seconds, set_as_default=False)
    stack.callback(client.close)
    return client


def _checks(client: Client, pool: ThreadPoolExecutor, wait: float) -> Iterator[Check]:
    address = client.scheduler.address
    yield Check(True, "connection", f"Connected to {address}.")
    yield check_encryption(client, address)
    # Until the client closes, this makes an adaptive cluster start a worker and keep it.
    demand = Demand(client)
    demand.ask_for(1, n_present=0)
    with suppress(TimeoutError):
        client.wait_for_workers(1, timeout=wait)
    if not (workers := client.scheduler_info(n_workers=-1)["workers"]):
        fix = f"Start some with `deploy/start.sh worker {address}`. If they are queued, wait."
        yield Check(False, "workers", f"None joined in {wait:g} seconds.", fix)
        return
    yield from check_size(workers)
    yield (versions := check_versions(client))
    if not versions.ok:
        return
    yield check_threads(client)
    yield check_allocator(client)
    try:
        yield pool.submit(_check_study, client=client).result(wait)
    except TimeoutError:
        yield Check(False, "study", f"It did not finish in {wait:g} seconds.", _SEE_LOGS)


def _check_study(client: Client | None = None, n_jobs: int | None = None) -> Check:
    from sklearn.datasets import make_regression
    from sklearn.linear_model import Ridge

    from dcv.model_selection import cross_val_score

    X, y = make_regression(200, 5, noise=50, random_state=0)

    def scores(**where: Any) -> np.ndarray:
        with options(**where, store=None, timeout=None, progress=False, shortcuts=False):
            return cross_val_score(Ridge(), X, y, cv=20, error_score="raise")

    here, start = scores(client=None, n_jobs=1), time.monotonic()
    try:
        there = scores(client=client, n_jobs=n_jobs)
    except Exception as error:
        return Check(False, "study", f"{type(error).__name__}: {error}", _SEE_LOGS)
    if not np.allclose(there, here, rtol=1e-9, atol=0):
        detail = f"Scores differ from this process's by up to {abs(there - here).max():.1g}."
        return Check(False, "study", detail, "Give the workers the caller's numpy and BLAS.")
    seconds = time.monotonic() - start
    return Check(True, "study", f"{len(here)} fits gave this process's scores, in {seconds:.1f} s.")
