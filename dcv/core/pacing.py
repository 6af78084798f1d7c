"""Keeps work that is only for show to a small share of the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Pace:
    """Says when a step may be repeated, from how long it took the last time."""

    def __init__(self, pause_to_work: float, least_seconds: float = 0.0) -> None:
        self._pause_to_work, self._least_seconds = pause_to_work, least_seconds
        self.pause = least_seconds
        self._next = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def step(self) -> Iterator[None]:
        began = time.thread_time()
        try:
            yield
        finally:
            seconds = time.thread_time() - began
            self.pause = max(self._least_seconds, self._pause_to_work * seconds)
            self._next = time.monotonic() + self.pause
