"""How many cores there are, how many of them BLAS and OpenMP may use, and the allocator."""

import functools
import sys
from contextlib import AbstractContextManager
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController


@functools.cache
def n_cores() -> int:
    return joblib.cpu_count()


@functools.cache
def keep_freed_memory() -> None:
    """Make glibc reuse freed memory without new page faults, as it does after a large block."""
    np.empty(31_000_000, np.uint8)


@functools.lru_cache(maxsize=1)
def _controller(n_modules: int) -> ThreadpoolController:
    """Find the native libraries. That is slow, so it is done again only after an import."""
    return ThreadpoolController()


def native_threads(count: int) -> AbstractContextManager[Any]:
    """Context manager that gives BLAS and OpenMP this many threads."""
    return _controller(len(sys.modules)).limit(limits=count)


def at_most_native_threads(count: int) -> AbstractContextManager[Any]:
    """Context manager that lowers the limits that are above `count`, and raises none."""
    controller = _controller(len(sys.modules))
    above = [each.filepath for each in controller.lib_controllers if each.num_threads > count]
    return controller.select(filepath=above).limit(limits=count)
