"""Runs a session's plans in the place chosen for them, or moves them to workers once that pays."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Protocol

from dcv.core.interrupts import interrupts_raised_again
from dcv.core.options import Options
from dcv.core.outcomes import Outcomes
from dcv.data.rows import approximate_bytes
from dcv.scheduler.bars import ProgressState
from dcv.scheduler.dask_private import dashboard_link
from dcv.scheduler.handover import Handover
from dcv.scheduler.local.workers import LocalWorkers, start_workers
from dcv.scheduler.loop import Deadline, OnBlock, RunLoop
from dcv.scheduler.placement import (
    OWN_CODE_STAYS,
    Placement,
    moving_pays,
    place,
    reason_to_stay,
    seconds_to_start,
)
from dcv.scheduler.progress import Progress
from dcv.scheduler.queue import Assignment
from dcv.scheduler.threads import keep_freed_memory
from dcv.worker.batch import Batch, BlockResult, run_batch
from dcv.worker.plan import Plan
from dcv.worker.request import Job

if TYPE_CHECKING:
    from dcv.scheduler.dask.on_cluster import OnCluster

_log = logging.getLogger("dcv")


class LivePage(Protocol):
    """A study's page on the dashboard of its cluster."""

    def address(self) -> str | None: ...

    def close(self, is_notable: bool) -> None: ...


# After the options and the client, functions that give the dashboard's address and the progress.
OpenLivePage = Callable[
    [Options, Any, Callable[[], str | None], Callable[[], ProgressState]], LivePage
]


class Dispatcher:
    """Owns the connection to workers and the progress line of one session."""

    _seconds_in_process = 0.0  # of all sessions' work that could have moved

    def __init__(
        self,
        job: Job,
        options: Options,
        lock: AbstractContextManager[object],
        open_live_page: OpenLivePage | None,
        between_batches: Callable[[], None],
    ) -> None:
        self.job, self.options, self._lock = job, options, lock
        self._open_live_page, self._between_batches = open_live_page, between_batches
        self._placement = place(options)
        self._cleanup = ExitStack()
        self.progress = self._cleanup.enter_context(Progress(options, lock))
        self._cluster: OnCluster | None = None
        self._stream: RunLoop | None = None  # for plans that are started while others run
        self.lasting_page = ""  # says where to look once the local workers' dashboard is gone
        self._is_sent = True
        self._seconds_spent = 0.0  # in earlier rounds that could have moved
        self._seconds_before = Dispatcher._seconds_in_process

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
        loop, where = self._new_loop(plans, tables, on_block), self._placement
        loop.deadline = deadline
        if not loop.queue.n_left:
            return
        if where.only_if_it_pays and all(plan.prefers_workers for plan in plans):
            where = Placement(None, where.n_local_workers, reason="the partitioned table is large")
        n_bytes = approximate_bytes(self.job.X) if where.only_if_it_pays else 0
        if where.only_if_it_pays and (reason := reason_to_stay(plans, self.options, n_bytes)):
            where = Placement(reason=reason)
        if where.reason == OWN_CODE_STAYS and loop.queue.n_left > 1:
            self.progress.advice = OWN_CODE_STAYS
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
            self._stream = self._new_loop([], [], on_block)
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

    def _new_loop(
        self, plans: Sequence[Plan], tables: Sequence[Outcomes], on_block: OnBlock
    ) -> RunLoop:
        loop = RunLoop(plans, tables, on_block, self._lock)
        loop.between_batches = self._between_batches
        self.progress.follow(loop)
        return loop

    def _run_here(self, plans: Sequence[Plan], assignment: Assignment) -> list[BlockResult]:
        keep_freed_memory()
        batch = Batch([entry.block for entry in assignment.entries], assignment.patience)
        # Some estimators catch an interrupt, and would be scored half trained.
        with interrupts_raised_again(at_once=True):
            return run_batch(self.job, plans, batch)

    def _hand_over(self, loop: RunLoop, n_bytes: int) -> None:
        began = time.monotonic() - self._seconds_spent
        to_start = cache(partial(seconds_to_start, loop.plans, self.options, self._seconds_before))

        def pays(seconds_left: float, are_connected: bool, fills_cores: bool) -> bool:
            if loop.deadline is not None and seconds_left:  # more work will follow this
                seconds_left += loop.deadline.seconds_left()
            spent = time.monotonic() - began
            return moving_pays(spent, seconds_left, n_bytes, are_connected, to_start(fills_cores))

        run, send = partial(self._run_here, loop.plans), partial(self._send, loop.plans, False)
        has_failed = Handover(loop, run, pays, self._start, send).run()
        self._seconds_spent = time.monotonic() - began
        Dispatcher._seconds_in_process = self._seconds_before + self._seconds_spent
        if has_failed:
            self._placement = Placement(reason="a move to local workers has failed")
            self._close_cluster()

    def _start(self) -> LocalWorkers:
        return start_workers(self._placement.n_local_workers, self.progress.is_shown)

    def _send(
        self, plans: Sequence[Plan], must_go: bool, local: LocalWorkers | None
    ) -> "OnCluster":
        """Send plans to these local workers, or else to the placement's cluster."""
        cluster = self._cluster or self._open(local)
        cluster.begin(plans, must_go)
        return cluster

    def _open(self, local: LocalWorkers | None) -> "OnCluster":
        with interrupts_raised_again(at_once=False):  # a package cut off in mid-import stays broken
            from dcv.scheduler.dask.clients import connected
            from dcv.scheduler.dask.on_cluster import OnCluster

        if local is None:
            client = self._cleanup.enter_context(connected(self._placement.cluster))
            self._cluster = OnCluster(client, self.job, self.options)
        else:
            local.connect()
            with interrupts_raised_again(at_once=False):  # or nobody would `leave`
                client = local.join(n_workers := self._placement.n_local_workers)
                self._cluster = OnCluster(client, self.job, self.options, local, n_workers)
        self.progress.trouble = self._cluster.trouble
        if self._open_live_page is not None:
            if local is not None:
                self.progress.parting_advice = self.lasting_page
            page = self._open_live_page(
                self.options,
                client,
                lambda: local.dashboard if local else dashboard_link(client),
                self.progress.state,
            )
            progress = self.progress
            self._cleanup.callback(lambda: page.close(progress.is_notable))
            # A session may open its cluster more than once.
            self.progress.dashboard, self._open_live_page = page.address, None
        return self._cluster

    def _close_cluster(self) -> None:
        if self._cluster is not None:
            with interrupts_raised_again(at_once=False):
                cluster, self._cluster = self._cluster, None
                cluster.close()
