"""How many cores there are, how many of them BLAS and OpenMP may use, and the allocator."""

import functools
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from dcv.core.interrupts import interrupts_raised_again
from dcv.worker.config import Shared


@functools.cache
def n_cores() -> int:
    return joblib.cpu_count()


@functools.cache
def keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones without new page faults."""
    np.empty(31_000_000, np.uint8)


@functools.lru_cache(maxsize=1)
def _controller(n_modules: int) -> ThreadpoolController:
    """Looking for libraries is slow, so it is done again only after an import."""
    return ThreadpoolController()


def native_threads(count: int) -> AbstractContextManager[Any]:
    return _controller(len(sys.modules)).limit(limits=count)


@contextmanager
def _blas_threads(count: int | None) -> Iterator[None]:
    """threadpoolctl lets only the thread that has set this limit change it, while that lives."""
    blas = _controller(len(sys.modules)).select(user_api="blas")
    limiter = _on_a_passing_thread(lambda: blas.limit(limits=count))
    try:
        yield
    finally:
        _on_a_passing_thread(limiter.restore_original_limits)


def _on_a_passing_thread(call: Callable[[], Any]) -> Any:
    with interrupts_raised_again(at_once=False), ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


# OpenBLAS has one limit for the whole process, so callers on several threads must share it.
_one_blas_thread = Shared(lambda: _blas_threads(1))
# Fits that set and restore that limit themselves can, side by side, leave it wrong.
blas_limit_restored = Shared(lambda: _blas_threads(None))


@contextmanager
def share_of_threads(count: int) -> Iterator[None]:
    """For a fit on this thread, beside others in the process."""
    if count > 1:
        limits = _controller(len(sys.modules)).select(user_api="openmp")
        with limits.limit(limits=count):
            yield
    else:
        with _one_blas_thread, native_threads(1):
            yield


@contextmanager
def _switching_at_once() -> Iterator[None]:
    interval = sys.getswitchinterval()
    sys.setswitchinterval(2e-6)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


# A thread asks for the GIL only once it has waited a whole interval, and each release starts the
# wait anew. Beside a fit that lets go of it briefly and often, it could wait for ever.
prompt_thread_switches = Shared(_switching_at_once)
