"""Runs a session's plans in the place chosen for them, or moves them to workers once that pays."""

import contextvars
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from dcv.core.errors import ClusterError
from dcv.core.interrupts import interrupts_raised_again
from dcv.core.options import Options
from dcv.core.outcomes import Outcomes
from dcv.data.rows import approximate_bytes
from dcv.scheduler.bars import ProgressState
from dcv.scheduler.local.workers import LocalWorkers, running_workers, start_workers
from dcv.scheduler.loop import Deadline, Executor, OnBlock, RunBatch, RunLoop
from dcv.scheduler.placement import OWN_CODE_STAYS, Placement, moving_pays, place, reason_to_stay
from dcv.scheduler.progress import Progress
from dcv.scheduler.queue import Assignment
from dcv.scheduler.threads import at_most_native_threads, keep_freed_memory, n_cores
from dcv.worker.batch import Batch, BlockResult, run_batch
from dcv.worker.plan import Plan
from dcv.worker.request import Job

if TYPE_CHECKING:
    from dcv.scheduler.dask.on_cluster import OnCluster

_POLL_SECONDS = 0.01
_PAUSE_SECONDS, _SECONDS_BETWEEN_PAUSES = 0.025, 0.5
_LONGEST_PAUSE_SECONDS = 5.0  # the paused fit may hold a lock that the thread needs
_log = logging.getLogger("dcv")

T = TypeVar("T")


class LivePage(Protocol):
    """A study's page on the dashboard of its cluster."""

    def address(self) -> str | None: ...

    def close(self) -> None: ...


# Takes the client, a function that gives the dashboard's address, and one that gives the progress.
OpenLivePage = Callable[[Any, Callable[[], str | None], Callable[[], ProgressState]], LivePage]


class Dispatcher:
    """Owns the connection to workers and the progress line of one session."""

    def __init__(
        self,
        job: Job,
        options: Options,
        lock: AbstractContextManager[object],
        open_live_page: OpenLivePage | None,
    ) -> None:
        self.job, self.options, self._lock = job, options, lock
        self._open_live_page = open_live_page
        self._placement = place(options)
        self._cleanup = ExitStack()
        self._progress = self._cleanup.enter_context(Progress(options))
        self._cluster: OnCluster | None = None
        self._stream: RunLoop | None = None  # for plans that are started while others run
        self._is_sent = True
        self._seconds_spent = 0.0  # in earlier rounds that could have moved

    def run(
        self,
        plans: Sequence[Plan],
        tables: Sequence[Outcomes],
        on_block: OnBlock,
        deadline: Deadline | None = None,
    ) -> None:
        """Fill the unfinished cells of each plan's table, and report each block as it arrives."""
        while self.advance(None):  # a loop has the slots to itself
            pass
        self._stream = None
        loop, where = RunLoop(plans, tables, on_block, self._lock), self._placement
        loop.deadline = deadline
        self._progress.follow(loop)
        if not loop.queue.n_left:
            return
        if where.only_if_it_pays and all(plan.prefers_workers for plan in plans):
            where = Placement(None, where.n_local_workers, reason="the partitioned table is large")
        n_bytes = approximate_bytes(self.job.X) if where.only_if_it_pays else 0
        if where.only_if_it_pays and (reason := reason_to_stay(plans, self.options, n_bytes)):
            where = Placement(reason=reason)
        if where.reason == OWN_CODE_STAYS and loop.queue.n_left > 1:
            self._progress.advice = OWN_CODE_STAYS
        try:
            if where.only_if_it_pays:
                _log.info(f"dcv: beginning in this process: {where.reason}.")
                self._hand_over(loop, n_bytes)
            elif where.cluster is not None or where.n_local_workers:
                name = "local workers" if where.n_local_workers else "the cluster"
                _log.info(f"dcv: running on {name}: {where.reason}.")
                loop.drive(
                    self._send(plans, True, self._start() if where.n_local_workers else None)
                )
            else:
                _log.info(f"dcv: running in this process: {where.reason}.")
                loop.run_here(partial(self._run_here, plans))
        except BaseException:
            self._close_cluster()
            raise
        if loop.was_cut_short:
            self._close_cluster()

    def start(
        self,
        plans: Sequence[Plan],
        tables: Sequence[Outcomes],
        on_block: OnBlock,
        deadline: Deadline | None = None,
    ) -> None:
        """Put plans behind those that workers are running, to be driven by `advance`.

        Where work has not gone to workers, and none are asked for, this runs them to their end.
        """
        where = self._placement
        is_asked = not where.only_if_it_pays and (
            where.cluster is not None or where.n_local_workers
        )
        has_moved = self._cluster is not None and not reason_to_stay(plans, self.options, 0)
        if not (is_asked or has_moved):
            return self.run(plans, tables, on_block, deadline)
        if self._stream is None:
            self._stream = RunLoop([], [], on_block, self._lock)
            self._progress.follow(self._stream)
        self._stream.add(plans, tables, on_block)
        self._is_sent = False
        return None

    def advance(self, deadline: Deadline | None) -> bool:
        """Drive what was started until a batch comes back. Say whether any of it is left."""
        if (loop := self._stream) is None or not (loop.queue.n_left or loop.is_busy):
            return False
        try:
            if not self._is_sent or self._cluster is None:
                done = Plan(None, [], [], [])  # it keeps the place of a plan that has finished
                pairs = zip(loop.plans, loop.tables, strict=True)
                plans = [done if table.finished.all() else plan for plan, table in pairs]
                needs_start = self._placement.n_local_workers and self._cluster is None
                self._send(plans, True, self._start() if needs_start else None)
                self._is_sent = True
            loop.deadline = deadline
            assert self._cluster is not None
            while not (loop.over.is_set() or loop.turn(self._cluster)):
                pass
        except BaseException:
            self.give_up()
            raise
        if loop.over.is_set() and loop.is_busy:
            self.give_up()
        return self._stream is not None and not loop.over.is_set()

    def give_up(self) -> None:
        """Leave unfinished whatever was started."""
        if self._stream is not None and self._stream.is_busy:
            self._close_cluster()
        self._stream = None

    def count_slots(self, plans: Sequence[Plan]) -> int:
        """Count the batches of these plans that could run at once."""
        where = self._placement
        if where.cluster is not None:
            return max(1, len((self._cluster or self._open(None)).slots()))
        stays = where.only_if_it_pays and reason_to_stay(plans, self.options, 0)
        return 1 if stays else max(1, where.n_local_workers)

    def close(self) -> None:
        with self._cleanup:
            self._close_cluster()

    def _run_here(self, plans: Sequence[Plan], assignment: Assignment) -> list[BlockResult]:
        keep_freed_memory()
        batch = Batch([entry.block for entry in assignment.entries], assignment.patience)
        # Some estimators catch an interrupt, and would be scored half trained.
        with interrupts_raised_again(at_once=True):
            return run_batch(self.job, plans, batch)

    def _hand_over(self, loop: RunLoop, n_bytes: int) -> None:
        began = time.monotonic() - self._seconds_spent

        def pays(seconds_left: float, are_connected: bool) -> bool:
            if loop.deadline is not None and seconds_left:  # more work will follow this
                seconds_left += loop.deadline.seconds_left()
            return moving_pays(time.monotonic() - began, seconds_left, n_bytes, are_connected)

        run, send = partial(self._run_here, loop.plans), partial(self._send, loop.plans, False)
        has_failed = Handover(loop, run, pays, self._start, send).run()
        self._seconds_spent = time.monotonic() - began
        if has_failed:
            self._placement = Placement(reason="a move to local workers has failed")
            self._close_cluster()

    def _start(self) -> LocalWorkers:
        return start_workers(self._placement.n_local_workers, self._progress.is_shown)

    def _send(
        self, plans: Sequence[Plan], must_go: bool, local: LocalWorkers | None
    ) -> "OnCluster":
        """Send plans to these local workers, or else to the placement's cluster."""
        cluster = self._cluster or self._open(local)
        cluster.begin(plans, must_go)
        return cluster

    def _open(self, local: LocalWorkers | None) -> "OnCluster":
        with interrupts_raised_again(at_once=False):  # a package cut off in mid-import stays broken
            from dcv.scheduler.dask.on_cluster import OnCluster

        if local is None:
            client = self._client_of(self._placement.cluster)
            self._cluster = OnCluster(client, self.job, self.options)
        else:
            local.connect()
            with interrupts_raised_again(at_once=False):  # or nobody would `leave`
                client = local.join(n_workers := self._placement.n_local_workers)
                self._cluster = OnCluster(client, self.job, self.options, local, n_workers)
        if self._open_live_page is not None:
            page = self._open_live_page(
                client,
                lambda: local.dashboard if local else client.dashboard_link,
                self._progress.state,
            )
            self._cleanup.callback(page.close)
            # A session may open its cluster more than once.
            self._progress.dashboard, self._open_live_page = page.address, None
        return self._cluster

    def _client_of(self, cluster: Any) -> Any:
        from distributed import Client
        from distributed.comm import parse_address
        from distributed.comm.registry import get_backend

        if isinstance(cluster, Client):
            return cluster
        if isinstance(cluster, str):
            get_backend(parse_address(cluster)[0])  # a client with an unknown scheme never closes
        try:
            client = Client(cluster, set_as_default=False)
        except OSError as error:
            raise ClusterError(f"The Dask scheduler at {cluster} cannot be reached.") from error
        self._cleanup.callback(client.close)
        return client

    def _close_cluster(self) -> None:
        if self._cluster is not None:
            with interrupts_raised_again(at_once=False):
                cluster, self._cluster = self._cluster, None
                cluster.close()


class Handover:
    """One loop's move to workers that nobody asked for. If the move fails, the caller carries on.

    `pays(seconds_left, are_connected)` is the rule, `start` launches the workers without waiting
    for them, and `connect` sends them the work.
    """

    def __init__(
        self,
        loop: RunLoop,
        run: RunBatch,
        pays: Callable[[float, bool], bool],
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
        self._n_cores_held: Callable[[], int] = lambda: 1

    def run(self) -> bool:
        """Run the loop to its end. Gives whether a move was tried and failed."""
        context = contextvars.copy_context()
        thread = threading.Thread(target=context.run, args=(self._move,), name="dcv", daemon=True)
        thread.start()
        try:
            self._loop.run_here(self._run_beside_workers, lambda: self._is_moving)
            self._ended.wait()  # a `join` that Ctrl-C has cut short would pass the next time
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
        while not self._loop.over.wait(_POLL_SECONDS):
            workers, (left, _) = self._workers, self._loop.work_left()
            self._are_up = workers is not None and workers.is_up
            if not self._pays(left, workers is not None and workers.is_connected):
                continue
            if workers is None:
                _log.info(f"dcv: starting local workers, as about {left:.1f} s of work is left.")
                self._workers = self._with_caller_paused(self._start)
            elif self._are_up:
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
        if is_main and self._workers is not None:
            # OpenMP crawls beside other work, and its count cannot be lowered in mid-fit.
            limit = share if self._are_up else max(share, limit - 1)
        began, cpu_before = time.monotonic(), time.process_time()

        def n_cores_held() -> int:
            n_busy = (time.process_time() - cpu_before) / (time.monotonic() - began + 1e-6)
            return min(limit, max(share, math.ceil(n_busy - 0.2)))

        self._n_cores_held = n_cores_held
        if not is_main:
            return self._run(assignment)
        limited = at_most_native_threads(limit) if limit < n_cores() else nullcontext()
        with limited, self._pausing_long_fits():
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

        if signal.getsignal(signal.SIGVTALRM) is not signal.SIG_DFL:  # a profiler's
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
