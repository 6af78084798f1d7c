"""Follows work that lasts, and says how far it has come, for the terminal and the live page."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Self

import numpy as np

from dcv.core.options import Options
from dcv.core.outcomes import Outcomes, Status
from dcv.scheduler import bars
from dcv.scheduler.bars import ProgressState
from dcv.scheduler.loop import RunLoop

DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.25
_PIPED_REFRESH_SECONDS = 5.0
_LONGEST_MESSAGE = 400


class Leaders(NamedTuple):
    """A study's scores at one moment."""

    view: Any = None
    heading: str = "Fitting models"
    best: str = ""  # the leader's estimate, in words
    failure: str = ""  # why the study has failed, if it ends now
    is_final_test: bool = False


class Progress:
    """Context manager that holds the state of a session, and shows it from a thread of its own."""

    def __init__(
        self,
        options: Options,
        lock: AbstractContextManager[object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._display = bars.choose_display()
        self._is_live = self._display is not bars.as_lines
        self.is_shown = self._is_live if options.progress is None else options.progress
        self._detached = detached = options.detached
        self._delay = DELAY_SECONDS if detached is None else 0
        if detached is not None:
            self._display, self._is_live = lambda: nullcontext(detached.show), True
        self._lock, self._clock, self._began = lock, clock, clock()
        self.dashboard: Callable[[], str | None] | None = None
        self.advice = self.parting_advice = self.phase = ""
        self.leaders = Leaders()
        self.is_notable = detached is not None  # the live page shows it, however brief it is
        self.n_expected = 0  # trials in the whole study, with those not yet asked for
        self.budget: tuple[float, float] | None = None  # its seconds, and when they end
        # Says what the workers are awaited for, if anything, and how many have been lost.
        self.trouble: Callable[[], tuple[str, int]] = _no_trouble
        self._loop: RunLoop | None = None
        self._tables: list[Outcomes] = []  # of requests that have trials left
        self._settled = np.zeros(3, int)  # the counts of the others
        self._first_seen: tuple[float, int] | None = None  # a time, and the trials done by then
        self._ending: tuple[str, str] | None = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._show, name="dcv-progress", daemon=True)

    def __enter__(self) -> Self:
        if self.is_shown:
            self._thread.start()
        return self

    def __exit__(self, *error: Any) -> None:
        self._ended.set()
        if self.is_shown:
            self._thread.join()
        # These lead back to the data, and a cycle would keep it until the next collection.
        self._loop, self.dashboard, self.trouble = None, None, _no_trouble

    @property
    def is_read(self) -> bool:
        """Whether anything shows the state, or soon will."""
        has_reader = self.is_shown or self.dashboard is not None
        return has_reader and (self.is_notable or self._clock() - self._began > self._delay / 2)

    def follow(self, loop: RunLoop) -> None:
        self._loop = loop

    def count(self, tables: Iterable[Outcomes]) -> None:
        """Count the cells of these tables as trials of the study."""
        with self._lock:
            self._tables += tables

    def end(self, error: BaseException | None) -> None:
        """Settle how the study has ended."""
        done, failed, _ = self._trials()
        if isinstance(error, KeyboardInterrupt):
            self._ending = "interrupted" if self._detached is None else "cancelled", ""
        elif error is not None:
            self._ending = "failed", f"{type(error).__name__}: {error}"
        elif self.leaders.failure or 0 < done == failed:
            self._ending = "failed", self.leaders.failure or "Every fit failed."
        else:
            self._ending = "finished", ""

    def _show(self) -> None:
        if self._ended.wait(self._delay) and self._delay:
            return
        with self._display() as show:
            while not self._ended.is_set():
                if self._loop:
                    show(self.state())
                self._ended.wait(_REFRESH_SECONDS if self._is_live else _PIPED_REFRESH_SECONDS)
            if self._loop:
                show(self.state())

    def state(self) -> ProgressState:
        loop, leaders, (wait, n_lost) = self._loop, self.leaders, self.trouble()
        status, message = self._ending or ("waiting" if wait else "running", wait)
        done, failed, n_asked = self._trials()
        total = done if status == "finished" else max(n_asked, self.n_expected)
        seconds = self._seconds_left(done, total - n_asked)
        count = f"{done:,}/{total:,} trials"
        if self.budget is not None and status != "finished":
            whole, left = self.budget[0], self.budget[1] - self._clock()
            if not 0 < seconds < left:
                seconds, count = left, f"{done:,} trials"
                total = min(total, math.ceil(done / min(1, max(1 - left / whole, 1e-9))))
        parts = [count, f"{failed:,} failed", leaders.best] if total else []
        if loop and loop.plans and not self._ending and all(p.request is None for p in loop.plans):
            with self._lock:
                n_read, _, n_partitions = sum(map(_counts, loop.tables)).tolist()  # type: ignore[union-attr]
            parts.append(f"reading partitions {n_read:,}/{n_partitions:,}")
            if not total:
                done, total, seconds = n_read, n_partitions, loop.seconds_to_go()
        parts.append(f"{n_lost:,} worker{'s' * (n_lost > 1)} lost" if n_lost else "")
        parts.append("" if self._ending else self.phase)
        address = self.dashboard and self.dashboard()
        advice = address, self.parting_advice if address and self._ending else "", self.advice
        return ProgressState(
            done,
            total,
            tuple(filter(None, parts)) or ("" if self._ending else "planning",),
            seconds if status == "running" and not self.phase else 0,
            status,
            message[:_LONGEST_MESSAGE],
            "  ".join(filter(None, advice)),
            failed,
            leaders,
        )

    def _trials(self) -> list[int]:
        """Count the trials that are done, failed and asked for."""
        with self._lock:
            counted = [(table, _counts(table)) for table in self._tables]
            self._settled += sum(n for _, n in counted if n[0] == n[2])
            counted = [(table, n) for table, n in counted if n[0] < n[2]]
            self._tables = [table for table, _ in counted]
            return sum((n for _, n in counted), self._settled).tolist()

    def _seconds_left(self, done: int, n_to_come: int) -> float:
        """Estimate the queued trials by their costs, and later ones by the pace so far."""
        if done and self._first_seen is None:  # stored trials and the wait for workers came before
            self._first_seen = self._clock(), done
        then, done_then = self._first_seen or (0.0, done)
        if self._loop is None or (n_to_come and done == done_then):
            return 0.0
        pace = (self._clock() - then) / max(1, done - done_then)
        return self._loop.seconds_to_go() + n_to_come * pace


def _no_trouble() -> tuple[str, int]:
    return "", 0


def _counts(table: Outcomes) -> np.ndarray:
    return np.array([table.finished.sum(), (table.status > Status.OK).sum(), table.status.size])
