"""Watches a round that runs in the caller, and moves it to local workers once that pays."""

import threading
import time
from collections.abc import Callable

from dcv.core.errors import ClusterError
from dcv.data.rows import approximate_bytes
from dcv.scheduler.embedded import Embedded, running_embedded
from dcv.scheduler.in_process import InProcess
from dcv.scheduler.loop import Executor, Round
from dcv.scheduler.side_effects import SideEffects
from dcv.scheduler.threads import n_cores
from dcv.shortcuts.protocol import SweepShortcut
from dcv.worker.request import Job

# Seconds of work on one core that justify each step.
_TO_START_WORKERS = 0.6
_TO_CONNECT = 0.8
_TO_SEND = 0.08
# Code of the user's own may have side effects, which a small job should keep in this process.
_TO_SEND_USERS_CODE = 1.0
# Sweeps are mostly numpy, which threads share out with nothing to start or send. On a large table
# BLAS does that by itself.
_TO_ADD_THREADS, _TO_SEND_SWEEPS = 0.15, 3.0
_MOST_THREADS, _LARGE_TABLE_BYTES = 4, 32e6
_BYTES_SENT_A_SECOND = 2e9
_FIRST_LOOK_SECONDS = 0.01
_FEW_FITS_A_CORE = 5

# Work that this process has done alone, and that workers would have sped up.
_regret = 0.0


class Handover:
    def __init__(
        self,
        job: Job,
        round: Round,
        start: Callable[[], Embedded],
        connect: Callable[[Embedded], Executor | None],
    ) -> None:
        self._job = job
        self._round = round
        self._start = start
        self._connect = connect
        self._has_taken_over = False
        self._error: BaseException | None = None
        self._began = time.monotonic()
        self._thread = threading.Thread(target=self._watch, name="dcv-handover", daemon=True)
        plans = round.plans
        leaves = [plan.leaves[leaf] for plan in plans for group in plan.groups for leaf in group]
        # A sweep's first block prepares the whole table, so it says little about the next.
        self._is_sweep = all(isinstance(leaf.shortcut, SweepShortcut) for leaf in leaves)
        size, has_users_code = approximate_bytes(job.X), any(plan.has_users_code for plan in plans)
        self._is_large = size >= _LARGE_TABLE_BYTES
        self._suits_threads = self._is_sweep and not self._is_large and not has_users_code
        self._helpers: list[threading.Thread] = []
        self._worthwhile = _TO_SEND + 2 * size / _BYTES_SENT_A_SECOND
        self._worthwhile += _TO_SEND_USERS_CODE * has_users_code
        self._worthwhile += _TO_SEND_SWEEPS * self._suits_threads

    def run(self) -> None:
        global _regret
        here = InProcess(self._job, self._round.plans, self._shares_cores)
        n_pieces = self._round.backlog.n_left
        # With few fits on a large table, the caller, which has the rows at hand, keeps its core.
        may_rest = not (self._is_large and n_pieces <= _FEW_FITS_A_CORE * n_cores())
        if n_pieces > 1:
            self._thread.start()
        try:
            while not self._round.over.is_set():  # the others may leave work behind
                self._round.drive(here, is_relieved=lambda: self._has_taken_over and may_rest)
                self._join()
        finally:
            self._round.stop()
            self._join()
        if self._error is not None:
            raise self._error
        seconds = time.monotonic() - self._began
        if n_pieces > 1 and seconds > self._worthwhile:
            _regret += seconds

    def _join(self) -> None:
        with self._round.lock:
            threads = [*self._helpers, *[self._thread] * self._has_taken_over]
        for thread in threads:
            thread.join()

    def _add_threads(self) -> None:
        with self._round.lock:
            for _ in range(min(n_cores(), _MOST_THREADS) - 1):
                self._helpers.append(threading.Thread(target=self._help, daemon=True))
                self._helpers[-1].start()

    def _help(self) -> None:
        try:
            beside = InProcess(self._job, self._round.plans, shares_cores=lambda: True)
            self._round.drive(beside, is_relieved=lambda: self._has_taken_over)
        except BaseException as error:
            self._error = error
            self._round.stop()

    def _shares_cores(self) -> bool:
        """Native threads that spin while they wait would crawl beside the workers."""
        may_send = self._thread.is_alive() and self._round.backlog.n_left
        may_send = may_send and (self._suits_threads or not self._is_sweep)
        return self._has_taken_over or bool(self._helpers or (may_send and running_embedded()))

    def _watch(self) -> None:
        try:
            cluster = self._wait_until_it_pays()
            executor = self._connect(cluster) if cluster else None
            with self._round.lock:
                self._has_taken_over = executor is not None and not self._round.over.is_set()
            if self._has_taken_over and executor is not None:
                self._round.drive(executor)
        except ClusterError:
            self._has_taken_over = False  # nobody asked for workers, so the caller carries on
        except BaseException as error:
            if self._has_taken_over:
                self._error = error
                self._round.stop()

    def _wait_until_it_pays(self) -> Embedded | None:
        pause, side_effects = _FIRST_LOOK_SECONDS, SideEffects(self._round.plans)
        while not self._round.over.wait(pause):
            pause = min(1.3 * pause, 0.05)
            spent = time.monotonic() - self._began
            if self._suits_threads and not self._helpers:
                if self._round.seconds_left(may_guess=True) > _TO_ADD_THREADS:
                    self._add_threads()
                continue
            left = self._round.seconds_left(may_guess=not self._is_sweep)
            # One slow block among a sweep's many must not start workers.
            if left < self._worthwhile or (self._suits_threads and spent < _TO_START_WORKERS):
                continue
            if not side_effects.seem_absent():
                continue
            cluster = running_embedded()
            if cluster is None:
                if _regret + spent > _TO_START_WORKERS / 4 and _regret + left > _TO_START_WORKERS:
                    self._start()
            elif cluster.is_connected or (cluster.is_up and _regret + left > _TO_CONNECT):
                return cluster
        return None
