"""Checks a cluster's connection and workers, each step only if those it rests on have passed.

The checks of size, versions and settings work on workers without dcv.
"""

import ipaddress
import os
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

import dask.config
import numpy as np
import psutil
import threadpoolctl
from cryptography import x509
from dask.utils import format_bytes, parse_timedelta
from distributed import Client, Security
from distributed.comm import get_address_host, get_address_host_port
from distributed.deploy import Cluster

from dcv.core.options import current_options, options
from dcv.core.software import module_versions
from dcv.scheduler.dask.demand import Demand
from dcv.scheduler.dask.versions import make_comparison, versions_to_match
from dcv.scheduler.placement import place
from dcv.scheduler.threads import n_cores

_CONNECT_SECONDS = 10
_SEE_LOGS = "Look at the workers' logs, and at whether other work keeps them busy."

_USE_KEYS = "Set DASK_CONFIG to the folder from `dcv certificates` that the cluster started with."
_NEW_KEYS = "Make keys with `dcv certificates`, and start the cluster again with them."
_NOTICE = timedelta(days=14)

Workers = Mapping[str, Mapping[str, Any]]
_DISTRIBUTIONS = {"sklearn": "scikit-learn"}
_LEAST_MEMORY_FOR_A_THREAD = 2**29
_RECIPES = "The recipes in deploy/ do so."


@dataclass(frozen=True)
class Check:
    """The outcome of one check of a cluster.

    Parameters
    ----------
    ok : bool
        Whether the check passed.
    name : str
        What was checked, such as "versions".
    detail : str
        What was found.
    fix : str
        What to do if the check failed, and otherwise empty.
    """

    ok: bool
    name: str
    detail: str
    fix: str = ""

    @classmethod
    def of_workers(cls, name: str, faults: Mapping[str, str], if_well: str, fix: str) -> Self:
        """Make a check from each worker's fault, by address. Equal faults are told once."""
        alike: dict[str, list[str]] = {}
        for address, fault in sorted(faults.items()):
            alike.setdefault(fault, []).append(address)
        lines = [
            f"{first} (and {len(others)} more) {fault}." if others else f"{first} {fault}."
            for fault, (first, *others) in alike.items()
        ]
        return cls(False, name, " ".join(lines), fix) if faults else cls(True, name, if_well)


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


def unreachable(address: object, error: BaseException, seconds: float) -> Check:
    """Explain a failure to connect. `seconds` bounds a second look at the cause."""
    has_keys = Security().get_tls_config_for_role("client")["cert"] is not None
    is_tls = str(address).startswith("tls://")
    refusal = _tls_refusal(str(address), seconds) if is_tls and has_keys else None
    if "certificate has expired" in str(refusal):
        fix = _NEW_KEYS
    elif refusal or (is_tls and not has_keys):
        fix = _USE_KEYS
    elif has_keys and str(address).startswith("tcp://"):
        fix = "Begin the address with tls://, or unset DASK_CONFIG if the cluster has no TLS."
    else:
        fix = (
            "Check the address (tls://HOST:8786 for the recipes in deploy/), that the scheduler "
            "is running, and that no firewall blocks its port."
        )
    return Check(False, "connection", f"{address} cannot be reached: {refusal or error}", fix)


def _tls_refusal(address: str, seconds: float) -> ssl.SSLError | None:
    """Make one TLS handshake, and return its error if either side refuses the other's keys.

    Dask may retry a refused handshake until its time is up, and then reports only a timeout.
    """
    try:
        context = Security().get_connection_args("client")["ssl_context"]
        with (
            socket.create_connection(get_address_host_port(address), seconds) as plain,
            context.wrap_socket(plain) as secure,
        ):
            secure.recv(1)  # in TLS 1.3, the server's refusal comes after the handshake
    except (OSError, ValueError) as error:
        return error if isinstance(error, ssl.SSLError) else None
    return None


def check_encryption(client: Client, address: str) -> Check:
    if not address.startswith("tls://"):
        if _is_loopback(client.scheduler_info()["address"]):
            return Check(True, "encryption", "None, and only this machine's users can connect.")
        detail = "None: whoever can reach the scheduler can run code on the cluster."
        return Check(False, "encryption", detail, _NEW_KEYS)
    given = client.security.tls_client_cert
    text = given if "\n" in given else Path(given).read_text()
    end = x509.load_pem_x509_certificate(text.encode()).not_valid_after_utc
    lasts = end > datetime.now(UTC) + _NOTICE
    detail = f"Mutual TLS, with a certificate that ends on {end:%Y-%m-%d}."
    return Check(lasts, "encryption", detail, "" if lasts else _NEW_KEYS)


def _is_loopback(address: str) -> bool:
    try:
        return address.startswith("inproc") or (
            ipaddress.ip_address(get_address_host(address)).is_loopback
        )
    except ValueError:
        return False


def check_size(workers: Workers) -> Iterator[Check]:
    n_threads = sum(info["nthreads"] for info in workers.values())
    n_hosts = len({info["host"] for info in workers.values()})
    yield Check(
        True, "workers", f"Workers: {len(workers)}. Threads: {n_threads}. Hosts: {n_hosts}."
    )
    shares = {
        address: info["memory_limit"] // info["nthreads"]
        for address, info in workers.items()
        if info["memory_limit"]
    }
    least = min(shares.values(), default=None)
    yield Check.of_workers(
        "memory",
        {
            address: f"has only {format_bytes(share)} for each thread"
            for address, share in shares.items()
            if share < _LEAST_MEMORY_FOR_A_THREAD
        },
        f"At least {format_bytes(least)} for each thread." if least else "No limit is set.",
        "Start fewer workers on each host, or raise --memory-limit. "
        "Each worker holds the libraries and a copy of the data.",
    )


def check_versions(client: Client) -> Check:
    found = client.run(make_comparison())
    faults = {address: "; it ".join(each.values()) for address, each in found.items() if each}
    pins = [
        f"{_DISTRIBUTIONS.get(name, name)}=={version}"
        for name, version in module_versions().items()
        if any(name in each for each in found.values())
    ]
    agreed = ", ".join(f"{name} {'.'.join(parts)}" for name, parts in versions_to_match().items())
    fix = f"Install these on the workers, and start them again: {' '.join(pins)}"
    return Check.of_workers("versions", faults, f"The workers agree with: {agreed}.", fix)


def check_threads(client: Client) -> Check:
    """Check the native thread pools, which exist only once the libraries are imported."""
    most = {
        address: max((pool["num_threads"] for pool in pools), default=1)
        for address, pools in client.run(threadpoolctl.threadpool_info).items()
    }
    return Check.of_workers(
        "threads",
        {address: f"lets each fit start {n} threads" for address, n in most.items() if n > 1},
        "BLAS and OpenMP use one thread for each fit.",
        "Start the workers with OMP_NUM_THREADS, OPENBLAS_NUM_THREADS and MKL_NUM_THREADS at 1, "
        f"so that fits do not fight for cores. {_RECIPES}",
    )


def check_allocator(client: Client) -> Check:
    name = "MALLOC_TRIM_THRESHOLD_"
    fault = f"has {name} set, which slows numpy's temporary arrays"
    return Check.of_workers(
        "allocator",
        {address: fault for address, value in client.run(os.getenv, name).items() if value},
        f"{name} is not set.",
        f"Unset it, and set distributed.nanny.pre-spawn-environ.{name} to null in the workers' "
        f"Dask configuration. {_RECIPES}",
    )
