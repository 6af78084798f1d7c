"""Moves work that began in the caller to local workers, once that pays."""

import contextvars
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from dcv.core.cores import granting_cores
from dcv.core.errors import ClusterError
from dcv.scheduler.local.workers import LocalWorkers, running_workers
from dcv.scheduler.loop import Executor, RunBatch, RunLoop
from dcv.scheduler.queue import Assignment
from dcv.scheduler.threads import at_most_native_threads, n_cores
from dcv.worker.batch import BlockResult

_POLL_SECONDS = 0.01
_PAUSE_SECONDS, _SECONDS_BETWEEN_PAUSES = 0.025, 0.5
_SECONDS_TO_COUNT_CORES = 0.25  # that a fit holds; it may begin on one
_SHARE_THAT_FILLS_CORES = 0.8
_LONGEST_PAUSE_SECONDS = 5.0  # the paused fit may hold a lock that the thread needs
_log = logging.getLogger("dcv")

T = TypeVar("T")


def _busy_cores_from_now() -> Callable[[], float]:
    """Make a function that gives the mean number of cores that this process has kept busy."""
    began, cpu_before = time.monotonic(), time.process_time()
    return lambda: (time.process_time() - cpu_before) / (time.monotonic() - began + 1e-6)


class Handover:
    """One loop's move to workers that nobody asked for. If the move fails, the caller carries on.

    `pays(seconds_left, are_connected, fills_cores)` is the rule, `start` launches the workers
    without waiting for them, and `connect` sends them the work.
    """

    def __init__(
        self,
        loop: RunLoop,
        run: RunBatch,
        pays: Callable[[float, bool, bool], bool],
        start: Callable[[], LocalWorkers],
        connect: Callable[[LocalWorkers], Executor],
    ) -> None:
        self._loop, self._run, self._pays = loop, run, pays
        self._start, self._connect = start, connect
        self._workers = running_workers()
        self._are_up = self._workers is not None and self._workers.is_up
        self._error: BaseException | None = None
        self._is_moving = self._has_failed = False
        self._ended, self._may_fit = threading.Event(), threading.Event()
        self._may_fit.set()
        self._are_wanted = False
        self._n_cores_held: Callable[[], int] = lambda: 1
        self._leaves_a_core: Callable[[], bool] = lambda: True

    def run(self) -> bool:
        """Run the loop to its end. Gives whether a move was tried and failed."""
        context = contextvars.copy_context()
        thread = threading.Thread(target=context.run, args=(self._move,), name="dcv", daemon=True)
        thread.start()
        try:
            self._loop.run_here(self._run_beside_workers, lambda: self._is_moving)
            # A `join` that Ctrl-C has cut short would pass the next time.
            while not self._ended.wait(10 * _POLL_SECONDS):
                self._loop.between_batches()
            if self._error is not None:
                raise self._error
            self._loop.run_here(self._run)  # what a failed move has left
        finally:
            self._loop.stop()
            thread.join()
        return self._has_failed

    def _move(self) -> None:
        executor = None
        try:
            if workers := self._wait_until_it_pays():
                self._is_moving = True
                executor = self._with_caller_paused(lambda: self._connect(workers))
                self._loop.drive(executor, lambda: self._n_cores_held())
        except BaseException as error:
            if executor is None or isinstance(error, ClusterError):
                _log.info(f"dcv: staying in this process, as the move to workers failed: {error}")
                self._has_failed = True
            else:
                self._error = error
                self._loop.stop()
        finally:
            self._ended.set()

    def _wait_until_it_pays(self) -> LocalWorkers | None:
        n_busy = _busy_cores_from_now()
        while not self._loop.over.wait(_POLL_SECONDS):
            workers, (left, _) = self._workers, self._loop.work_left()
            self._are_up = workers is not None and workers.is_up
            are_connected = workers is not None and workers.is_connected
            fills_cores = n_busy() > _SHARE_THAT_FILLS_CORES * n_cores()
            self._are_wanted = self._pays(left, are_connected, fills_cores)
            if not self._are_wanted:
                continue
            if workers is None and self._leaves_a_core():
                _log.info(f"dcv: starting local workers, as about {left:.1f} s of work is left.")
                self._workers = self._with_caller_paused(self._start)
            elif workers is not None and self._are_up:
                _log.info(f"dcv: moving to local workers, as about {left:.1f} s of work is left.")
                return workers
        return None

    def _with_caller_paused(self, step: Callable[[], T]) -> T:
        """Hold back the caller's next batch, and prolong the next pause of a long fit."""
        self._may_fit.clear()
        try:
            return step()
        finally:
            self._may_fit.set()

    def _run_beside_workers(self, assignment: Assignment) -> Sequence[BlockResult]:
        """Run a batch in the caller, with no more native threads than workers will leave it."""
        self._may_fit.wait(_LONGEST_PAUSE_SECONDS)
        share, limit = max(1, n_cores() // self._loop.work_left()[1]), n_cores()
        # Limits and signals belong to the process, so only one thread may set them.
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and (self._are_wanted or self._workers is not None):
            # OpenMP crawls beside other work, and its count cannot be lowered in mid-fit.
            limit = share if self._are_up else max(share, limit - 1)
        began, n_busy = time.monotonic(), _busy_cores_from_now()

        def n_cores_held() -> int:
            return min(limit, max(share, math.ceil(n_busy() - 0.2)))

        def leaves_a_core() -> bool:
            is_counted = time.monotonic() - began > _SECONDS_TO_COUNT_CORES
            return (n_cores_held() if is_counted else limit) < n_cores()

        self._n_cores_held = n_cores_held
        if not is_main:
            return self._run(assignment)
        self._leaves_a_core = leaves_a_core
        limited = at_most_native_threads(limit) if limit < n_cores() else nullcontext()
        with limited, granting_cores(limit), self._pausing_long_fits():
            return self._run(assignment)

    @contextmanager
    def _pausing_long_fits(self) -> Iterator[None]:
        """Make a long fit stand still now and then, so that the thread is sure to get the GIL.

        Beside Python code, a thread waits for the GIL after each system call: 5 ms at best, and
        without end if the fit lets go of it briefly and often. A timer of CPU time needs no GIL.
        """
        due = time.monotonic() + _SECONDS_BETWEEN_PAUSES

        def pause(*signal_and_frame: object) -> None:
            nonlocal due
            if time.monotonic() > due and self._loop.queue.n_left and not self._ended.is_set():
                due = math.inf  # the timer goes on, and must not nest pauses
                time.sleep(_PAUSE_SECONDS / 2)
                self._may_fit.wait(_LONGEST_PAUSE_SECONDS)
                time.sleep(_PAUSE_SECONDS / 2)
                due = time.monotonic() + _SECONDS_BETWEEN_PAUSES

        # Windows has no such timer, and elsewhere a profiler may be using it.
        if not hasattr(signal, "setitimer") or signal.getsignal(signal.SIGVTALRM) != signal.SIG_DFL:
            yield
            return
        signal.signal(signal.SIGVTALRM, pause)
        try:
            signal.siginterrupt(signal.SIGVTALRM, False)
            signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_BETWEEN_PAUSES, 0.1)
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
