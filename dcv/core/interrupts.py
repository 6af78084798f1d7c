"""Ctrl-C, where it must be neither swallowed nor obeyed at once."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interrupts_raised_again(at_once: bool) -> Iterator[None]:
    """Raise at the end of the block a Ctrl-C that came inside it; with `at_once`, then too."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    received = []

    def note(*signal_and_frame: Any) -> None:
        if not at_once:
            received.append(signal_and_frame)
            return
        try:
            handler(*signal_and_frame)
        except KeyboardInterrupt:
            received.append(signal_and_frame)
            raise

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if received:
        handler(*received[0])
