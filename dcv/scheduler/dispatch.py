"""Runs a session's plans in the place that was chosen for them, and shows their progress."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, Protocol

from dcv.core.errors import ClusterError
from dcv.core.interrupts import interrupts_raised_again
from dcv.core.options import Options
from dcv.core.outcomes import Outcomes
from dcv.scheduler.bars import ProgressState
from dcv.scheduler.dask.obstacles import check_callbacks_reach_workers
from dcv.scheduler.handover import Handover
from dcv.scheduler.in_process import InProcess
from dcv.scheduler.local.workers import LocalWorkers, start_workers
from dcv.scheduler.loop import RunLoop
from dcv.scheduler.placement import place
from dcv.scheduler.progress import Progress
from dcv.worker.batch import TrialBlock
from dcv.worker.plan import Plan
from dcv.worker.request import Job

if TYPE_CHECKING:
    from dcv.scheduler.dask.on_cluster import OnCluster


class LivePage(Protocol):
    """A study's page on the dashboard of its cluster."""

    def address(self) -> str | None: ...

    def close(self) -> None: ...


# Takes the client, a function that gives the dashboard's address, and one that gives the progress.
OpenLivePage = Callable[[Any, Callable[[], str | None], Callable[[], ProgressState]], LivePage]


class Dispatcher:
    """Owns the executors and the progress line of one session."""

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
        self._progress = self._cleanup.enter_context(Progress(job, options))
        self._cluster: OnCluster | None = None
        self._cluster_lock = threading.Lock()
        self._seconds_a_trial = math.inf

    def run(
        self,
        plans: Sequence[Plan],
        tables: Sequence[Outcomes],
        on_block: Callable[[TrialBlock, Outcomes], None],
    ) -> None:
        """Fill the unfinished cells of each plan's table, and report each block as it arrives."""
        loop = RunLoop(plans, tables, [on_block], self._lock, self._seconds_a_trial)
        self._progress.follow(loop)
        if loop.queue.n_left:
            self._drive(loop)
            self._seconds_a_trial = loop.queue.costs.mean

    def close(self) -> None:
        with self._cleanup:
            self._close_cluster()

    def _drive(self, loop: RunLoop) -> None:
        placement = self._placement
        has_callbacks = any(plan.has_callbacks for plan in loop.plans)
        if placement.only_if_it_pays and not has_callbacks:
            self._hand_over(loop)
        elif placement.cluster is not None:
            self._drive_on(self._cluster or self._open(self._client_of(placement.cluster)), loop)
        elif placement.n_local_workers and not placement.only_if_it_pays:
            self._drive_on(self._cluster or self._open_local(self._start_local()), loop)
        else:
            loop.drive(InProcess(self.job, loop.plans))

    def _drive_on(self, cluster: "OnCluster", loop: RunLoop) -> None:
        try:
            check_callbacks_reach_workers(cluster.client, loop.plans)
            cluster.begin(loop.plans)
            loop.drive(cluster)
        except BaseException:
            self._close_cluster()
            raise

    def _hand_over(self, loop: RunLoop) -> None:
        def connect(local: LocalWorkers) -> "OnCluster | None":
            local.connect()
            # The loop may end meanwhile, and the session with it.
            with self._cluster_lock:
                if loop.over.is_set():
                    return None
                cluster = self._cluster or self._open_local(local)
                cluster.begin(loop.plans, must_go=False)
                return cluster

        try:
            Handover(self.job, loop, self._start_local, connect).run()
        finally:
            if self._cluster is not None and self._cluster.has_tasks:
                self._close_cluster()

    def _start_local(self) -> LocalWorkers:
        return start_workers(self._placement.n_local_workers, self._progress.is_shown)

    def _open_local(self, local: LocalWorkers) -> "OnCluster":
        n_workers = self._placement.n_local_workers
        local.connect()
        with interrupts_raised_again(at_once=False):  # or nobody would `leave`
            return self._open(local.join(n_workers), local, n_workers)

    def _open(
        self, client: Any, local: LocalWorkers | None = None, most_slots: int | None = None
    ) -> "OnCluster":
        from dcv.scheduler.dask.on_cluster import OnCluster

        self._cluster = OnCluster(client, self.job, self.options, local, most_slots)
        if self._open_live_page is not None:
            page = self._open_live_page(
                client,
                lambda: local.dashboard if local else client.dashboard_link,
                self._progress.standing,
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
        with interrupts_raised_again(at_once=False), self._cluster_lock:
            cluster, self._cluster = self._cluster, None
            if cluster is not None:
                cluster.close()
