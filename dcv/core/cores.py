"""The cores that the scheduler has left idle, which a fit may fill with threads of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_granted: ContextVar[int] = ContextVar("dcv_cores", default=1)


def granted_cores() -> int:
    """Count the cores that this thread's batch may use."""
    return _granted.get()


@contextmanager
def granting_cores(count: int) -> Iterator[None]:
    token = _granted.set(count)
    try:
        yield
    finally:
        _granted.reset(token)
