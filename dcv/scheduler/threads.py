"""How many cores there are, how many of them BLAS and OpenMP may use, and the allocator."""

import functools
import sys
from contextlib import AbstractContextManager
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
