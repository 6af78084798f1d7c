"""Watches a loop that runs in the caller, and adds threads or local workers once that pays."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext

from dcv.core.errors import ClusterError
from dcv.data.rows import approximate_bytes
from dcv.scheduler.crew import Crew, crew_size
from dcv.scheduler.in_process import InProcess
from dcv.scheduler.local.workers import LocalWorkers, running_workers
from dcv.scheduler.loop import Executor, RunLoop
from dcv.scheduler.queue import Assignment
from dcv.scheduler.side_effects import SideEffects
from dcv.scheduler.threads import blas_limit_restored, n_cores, prompt_thread_switches
from dcv.shortcuts.protocol import SweepShortcut
from dcv.worker.request import Job

# Seconds of work on one core that justify each step.
_TO_ADD_THREADS, _TO_ADD_THREADS_TO_SWEEPS = 0.012, 0.15
_TO_START_WORKERS = 0.6
_TO_START_BESIDE_THREADS = 2.5
_TO_CONNECT = 0.8
_TO_SEND, _TO_PREFER_WORKERS = 0.035, 0.08
# Code of the user's own may have side effects, which a small job should keep in this process.
_TO_SEND_USERS_CODE = 0.25
_TO_REPLACE_GOOD_THREADS = 6.0
_TO_REST = 0.5  # with less, the caller, which is at it already, keeps its core
_SHORTEST_FIT_FOR_THREADS = 0.002
_GOOD_SHARE_OF_CORES, _AN_IDLE_CORE = 0.9, 0.6
_LARGE_TABLE_BYTES = 32e6
_BYTES_SENT_A_SECOND = 2e9
_FIRST_LOOK_SECONDS = 0.003
_FEW_FITS_A_CORE = 5
_USE_OPENMP = ("sklearn.cluster", "sklearn.ensemble._hist", "sklearn.manifold", "sklearn.neighbors")

# Work that this process has done alone, and that workers would have sped up.
_regret = 0.0


class Handover:
    def __init__(
        self,
        job: Job,
        loop: RunLoop,
        start: Callable[[], LocalWorkers],
        connect: Callable[[LocalWorkers], Executor | None],
    ) -> None:
        self._job = job
        self._loop = loop
        self._start = start
        self._connect = connect
        self._has_taken_over = self._threads_are_good = False
        self._error: BaseException | None = None
        self._promptness = ExitStack()  # while the caller fits beside the talk with workers
        self._has_left_workers = threading.Event()
        self._began, self._cpu_at_start = time.monotonic(), time.process_time()
        self._thread = threading.Thread(target=self._watch, name="dcv-handover", daemon=True)
        plans = loop.plans
        units = [plan.units[unit] for plan in plans for group in plan.groups for unit in group]
        # A sweep's first block prepares the whole table, so it says little about the next.
        self._is_sweep = all(isinstance(unit.shortcut, SweepShortcut) for unit in units)
        size, has_users_code = approximate_bytes(job.X), any(plan.has_users_code for plan in plans)
        self._is_large = size >= _LARGE_TABLE_BYTES
        self._uses_openmp = any(m.startswith(_USE_OPENMP) for plan in plans for m in plan.modules)
        # In a sweep of a large table, BLAS uses the cores by itself.
        is_left_to_blas = self._is_sweep and self._is_large
        n_threads = 1 if is_left_to_blas else crew_size(job, loop, self._is_sweep)
        self._crew = Crew(loop, n_threads, self._executor)
        self._worthwhile = _TO_SEND + 2 * size / _BYTES_SENT_A_SECOND
        self._least_in_all = _TO_SEND_USERS_CODE * has_users_code

    def _executor(self) -> InProcess:
        return InProcess(self._job, self._loop.plans, self._native_threads)

    def run(self) -> None:
        global _regret
        here, n_pieces = self._executor(), self._loop.queue.n_left
        # With few fits on a large table, the caller, which has the rows at hand, keeps its core.
        may_rest = not (self._is_large and n_pieces <= _FEW_FITS_A_CORE * n_cores())

        def is_relieved() -> bool:
            is_long = self._loop.queue.seconds_left() > _TO_REST
            return self._has_taken_over and may_rest and is_long

        with blas_limit_restored if self._crew.size > 1 and not self._is_sweep else nullcontext():
            if n_pieces > 1:
                self._thread.start()
            self._work(here, is_relieved)
        seconds = time.monotonic() - self._began
        is_sizeable = n_pieces > 1 and seconds > self._worthwhile + self._least_in_all
        if is_sizeable and not self._threads_are_good:
            _regret += seconds

    def _work(self, here: InProcess, is_relieved: Callable[[], bool]) -> None:
        try:
            while not self._loop.over.is_set():  # the others may leave work behind
                self._loop.drive(here, is_relieved)
                self._promptness.close()
                self._join()
        finally:
            error = self._error or self._crew.error
            self._loop.stop()
            self._promptness.close()
            self._crew.interrupt()
            self._join()
        if error is not None:
            raise error

    def _join(self) -> None:
        self._crew.join()
        with self._loop.lock:
            has_taken_over = self._has_taken_over
        if has_taken_over:
            self._has_left_workers.wait()

    def _native_threads(self, assignment: Assignment) -> int | None:
        """How many a batch in the caller may use. Those that spin would crawl beside other work."""
        if self._loop.runs_alone(assignment):
            return None
        may_send = self._thread.is_alive() and running_workers() and not self._is_sweep
        if self._has_taken_over or may_send:
            return 1
        # OpenMP's count cannot be lowered once a fit has begun.
        is_expected = self._uses_openmp and self._crew.size > 1 and not self._crew.has_started
        return n_cores() // self._crew.size if self._crew.is_working or is_expected else None

    def _watch(self) -> None:
        try:
            cluster = self._wait_until_it_pays()
            with self._loop.lock:
                if cluster is None or self._loop.over.is_set():
                    return
                self._promptness.enter_context(prompt_thread_switches)
            executor = self._connect(cluster)
            with self._loop.lock:
                self._has_taken_over = executor is not None and not self._loop.over.is_set()
                self._crew.is_dismissed |= self._has_taken_over
            if self._has_taken_over and executor is not None:
                self._loop.drive(executor)
        except ClusterError:
            self._has_taken_over = False  # nobody asked for workers, so the caller carries on
        except BaseException as error:
            if self._has_taken_over:
                self._error = error
                self._loop.stop()
        finally:
            self._has_left_workers.set()

    def _wait_until_it_pays(self) -> LocalWorkers | None:
        pause, side_effects = _FIRST_LOOK_SECONDS, SideEffects(self._loop)
        while not self._loop.over.wait(pause):
            pause = min(1.3 * pause, 0.05)
            cluster = running_workers()
            is_ready = cluster is not None and cluster.is_connected
            left = self._loop.seconds_left(may_guess=not self._is_sweep)
            spent = time.monotonic() - self._began
            suits_workers = is_ready and not (self._is_sweep or self._is_large)
            prefers_workers = suits_workers and spent + left > _TO_PREFER_WORKERS
            if not prefers_workers and self._threads_will_do(left):
                continue
            is_small = left < self._worthwhile or spent + left < self._least_in_all
            if is_small or not side_effects.seem_absent():
                continue
            if cluster is None:
                # Starting them is dear if threads, ours or OpenMP's, leave no core idle.
                n_idle = n_cores() - (time.process_time() - self._cpu_at_start) / spent
                needed = _TO_START_WORKERS if n_idle > _AN_IDLE_CORE else _TO_START_BESIDE_THREADS
                if _regret + spent > _TO_START_WORKERS / 4 and _regret + left > needed:
                    with prompt_thread_switches:
                        self._start()
            elif is_ready or (cluster.is_up and _regret + left > _TO_CONNECT):
                return cluster
        return None

    def _threads_will_do(self, seconds_left: float) -> bool:
        crew = self._crew
        if crew.size < 2:
            return False
        if not crew.has_started:
            enough = _TO_ADD_THREADS_TO_SWEEPS if self._is_sweep else _TO_ADD_THREADS
            costs = self._loop.queue.costs
            if costs.are_known and costs.mean < _SHORTEST_FIT_FOR_THREADS and not self._is_sweep:
                return False
            if self._loop.seconds_left(may_guess=True) > enough:
                crew.start()
            return True
        # Sweeps are mostly numpy, and one slow block among their many must not start workers.
        share = 1.0 if self._is_sweep else crew.review()
        if share is None or (self._is_sweep and time.monotonic() - self._began < _TO_START_WORKERS):
            return True
        self._threads_are_good = share * crew.size / n_cores() >= _GOOD_SHARE_OF_CORES
        return self._threads_are_good and seconds_left < _TO_REPLACE_GOOD_THREADS
