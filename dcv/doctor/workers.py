"""Checks of the workers' size, versions and settings. They work on workers without dcv."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import threadpoolctl
from dask.utils import format_bytes
from distributed import Client

from dcv.core.software import module_versions
from dcv.doctor.check import Check
from dcv.scheduler.dask.versions import make_comparison, versions_to_match

Workers = Mapping[str, Mapping[str, Any]]
_DISTRIBUTIONS = {"sklearn": "scikit-learn"}
_LEAST_MEMORY_FOR_A_THREAD = 2**29
_RECIPES = "The recipes in deploy/ do so."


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
