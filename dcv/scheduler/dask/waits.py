"""Tells the user what a run is waiting for, and ends the waits that have no prospect."""

import logging
import math
import time
from typing import NamedTuple

from dcv.core.errors import ClusterError

_SHORTEST_REPEAT_SECONDS = 60
_MOMENT_SECONDS = 2
_log = logging.getLogger("dcv")


class Wait(NamedTuple):
    """A reason for making no progress, and the seconds after which to say so and to give up."""

    reason: str
    say_after: float = 10
    fail_after: float = math.inf


class WaitReporter:
    """Logs a wait that lasts, and then again whenever it has lasted twice as long."""

    def __init__(self) -> None:
        self._wait: Wait | None = None
        self._since = self._said_at = 0.0

    def lasting(self) -> str:
        """Give the reason for the present wait, unless it may be only a moment's."""
        wait, seconds = self._wait, time.monotonic() - self._since
        return wait.reason if wait and seconds > _MOMENT_SECONDS else ""

    def report(self, wait: Wait | None) -> None:
        """Take note of the present wait, if there is one."""
        if wait != self._wait:
            self._wait, self._since, self._said_at = wait, time.monotonic(), 0.0
        if wait is None:
            return
        seconds = time.monotonic() - self._since
        if seconds > wait.fail_after:
            raise ClusterError(f"dcv gave up after {seconds:.0f} seconds: {wait.reason}")
        repeat = max(2 * self._said_at, _SHORTEST_REPEAT_SECONDS)
        if seconds > (repeat if self._said_at else wait.say_after):
            self._said_at = seconds
            _log.warning("dcv, after %.0f s: %s", seconds, wait.reason)
