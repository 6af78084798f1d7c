"""How many cores there are, how many of them BLAS and OpenMP may use, and the allocator."""

import functools
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from dcv.worker.ambient import Shared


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


def _limit(api: str, count: int) -> AbstractContextManager[Any]:
    return _controller(len(sys.modules)).select(user_api=api).limit(limits=count)


# The limit on BLAS is the whole process's, so callers on several threads must share it.
one_blas_thread = Shared(lambda: _limit("blas", 1))


def openmp_threads(count: int) -> AbstractContextManager[Any]:
    return _limit("openmp", count)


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
