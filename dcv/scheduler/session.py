"""One public call's use of the engine: its data, where it runs, and what it leaves behind."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, Self

from dcv.core.errors import ClusterError, StoreError
from dcv.core.interrupts import interrupts_raised_again
from dcv.core.options import current_options
from dcv.core.outcomes import Outcomes, ShortcutUse, Status
from dcv.scheduler.cluster.obstacles import check_callbacks_reach_workers
from dcv.scheduler.handover import Handover
from dcv.scheduler.in_process import InProcess
from dcv.scheduler.local.embedded import Embedded, start_embedded
from dcv.scheduler.loop import Round
from dcv.scheduler.placement import is_inside_worker, place
from dcv.scheduler.planning.planner import make_plan
from dcv.scheduler.progress import Progress
from dcv.store.keeper import Keeper
from dcv.worker.batch import Piece, forget_stages
from dcv.worker.request import Job, Request

if TYPE_CHECKING:
    from dcv.scheduler.cluster.on_cluster import OnCluster

# Told of outcomes as they arrive: the candidates and the splits that they are for.
Listener = Callable[[Sequence[int], range, Outcomes], None]


class Study(Protocol):
    """What a door knows of the meaning of its requests."""

    def results_so_far(self, keeper: Keeper) -> Any: ...

    def write(self, keeper: Keeper) -> None: ...


class Session:
    def __init__(self, job: Job, n_jobs: int | None = None) -> None:
        self.job = job
        self.study: Study | None = None
        self.lock = threading.RLock()  # held while outcomes are taken in
        options = current_options()
        self._is_nested = is_inside_worker()
        if self._is_nested:
            options = replace(options, store=None, progress=False)
        self.options = options if n_jobs is None else replace(options, n_jobs=n_jobs)
        self._placement = place(self.options)
        self._progress = Progress(job, self.options)
        self._cleanup = ExitStack()
        self._cluster: OnCluster | None = None
        self._cluster_lock = threading.Lock()
        self._is_broadcast = False
        self._seconds_a_trial = math.inf

    def __enter__(self) -> Self:
        self._keeper = self._cleanup.enter_context(closing(Keeper(self.job, self.options)))
        self._cleanup.callback(self.job.let_go)
        self._cleanup.enter_context(self._progress)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        with self._cleanup:
            self._close_cluster()
            if error is None:
                self._write_study()
            elif isinstance(error, KeyboardInterrupt | ClusterError) and not self._is_nested:
                self._hand_back(error)
        self.study = None

    def _hand_back(self, error: BaseException) -> None:
        """Put what has finished within reach of whoever catches, or reads, the error."""
        keeper = self._keeper
        error.results = self.results_so_far()  # type: ignore[attr-defined]
        if not keeper.n_finished:
            return
        with suppress(StoreError):
            keeper.rescue()
            self._write_study()
            assert keeper.trials is not None
            folder = error.store = str(keeper.trials.journal.folder)  # type: ignore[attr-defined]
            shows = f" dcv.load({folder!r}) shows them." if self.study else ""
            error.add_note(
                f"dcv has kept the {keeper.n_finished:,} trials that finished.{shows} To resume, "
                f"make the same call inside `with dcv.options(store={folder!r}):`."
            )

    def results_so_far(self) -> Any:
        """The study's `Results` as they stand, or None. Any thread may ask."""
        with self.lock:
            return None if self.study is None else self.study.results_so_far(self._keeper)

    def _write_study(self) -> None:
        if self.study is not None:
            self.study.write(self._keeper)

    def run_one(self, request: Request, listener: Listener | None = None) -> Outcomes:
        return self.run([request], [listener])[0]

    def run(
        self, requests: Sequence[Request], listeners: Sequence[Listener | None] = ()
    ) -> list[Outcomes]:
        """Run these requests together, and give the outcomes of each."""
        with self.lock:
            runs = [self._keeper.begin(request) for request in requests]
        plans = [make_plan(self.job, r.request, self.options, r.outcomes.finished) for r in runs]
        self._write_study()

        def take_in(piece: Piece, outcomes: Outcomes) -> None:
            candidates = piece.candidates(plans[piece.plan])
            self._keeper.keep(runs[piece.plan], candidates, piece.splits.start, outcomes)
            if listeners and (listener := listeners[piece.plan]):
                listener(candidates, piece.splits, outcomes)

        for plan, run in zip(plans, runs, strict=True):
            for candidate, declined in plan.declined.items():
                if n_to_run := int((run.outcomes.status[candidate] < Status.OK).sum()):
                    run.outcomes.shortcuts[ShortcutUse(*declined)] += n_to_run
        round = Round(
            plans, [run.outcomes for run in runs], [take_in], self.lock, self._seconds_a_trial
        )
        self._progress.follow(round)
        if round.backlog.n_left:
            self._drive(round)
            forget_stages(self.job)
            self._seconds_a_trial = round.backlog.costs.mean
        return list(round.outcomes)

    def _drive(self, round: Round) -> None:
        placement = self._placement
        has_callbacks = any(plan.has_callbacks for plan in round.plans)
        if placement.only_if_it_pays and not has_callbacks:
            self._hand_over(round)
        elif placement.cluster is not None:
            self._drive_on(self._cluster or self._open(self._client_of(placement.cluster)), round)
        elif placement.n_local_workers and not placement.only_if_it_pays:
            self._drive_on(self._cluster or self._open_local(self._start_local()), round)
        else:
            round.drive(InProcess(self.job, round.plans))

    def _drive_on(self, cluster: "OnCluster", round: Round) -> None:
        try:
            check_callbacks_reach_workers(cluster.client, round.plans)
            cluster.begin(round.plans)
            round.drive(cluster)
        except BaseException:
            self._close_cluster()
            raise

    def _hand_over(self, round: Round) -> None:
        def connect(embedded: Embedded) -> "OnCluster | None":
            embedded.connect()
            # The round may end meanwhile, and the session with it.
            with self._cluster_lock:
                if round.over.is_set():
                    return None
                cluster = self._cluster or self._open_local(embedded)
                cluster.begin(round.plans, must_go=False)
                return cluster

        try:
            Handover(self.job, round, self._start_local, connect).run()
        finally:
            if self._cluster is not None and self._cluster.has_tasks:
                self._close_cluster()

    def _start_local(self) -> Embedded:
        return start_embedded(self._placement.n_local_workers, self._progress.is_shown)

    def _open_local(self, embedded: Embedded) -> "OnCluster":
        n_workers = self._placement.n_local_workers
        embedded.connect()
        with interrupts_raised_again(at_once=False):  # or nobody would `leave`
            return self._open(embedded.join(n_workers), embedded, n_workers)

    def _open(
        self, client: Any, embedded: Embedded | None = None, most_slots: int | None = None
    ) -> "OnCluster":
        from dcv.dashboard.broadcast import Broadcast
        from dcv.scheduler.cluster.on_cluster import OnCluster

        self._cluster = OnCluster(client, self.job, self.options, embedded, most_slots)
        if not self._is_broadcast:  # a session may open its cluster more than once
            news = Broadcast(
                client,
                lambda: embedded.dashboard if embedded else client.dashboard_link,
                self._progress.standing,
                self.results_so_far,
            )
            self._cleanup.callback(news.close)
            self._progress.dashboard, self._is_broadcast = news.address, True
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
