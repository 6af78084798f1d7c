"""Runs batches as tasks on a Dask cluster."""

import logging
import math
import pickle
import queue
import re
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, Future, KilledWorker

from dcv.core.errors import ClusterError
from dcv.core.interrupts import interrupts_raised_again
from dcv.core.options import Options
from dcv.core.outcomes import Status
from dcv.scheduler.backlog import Ticket
from dcv.scheduler.cluster.obstacles import check_workers_have_modules, packed_for_workers
from dcv.scheduler.cluster.parcel import load_reply
from dcv.scheduler.cluster.replies import Raised
from dcv.scheduler.cluster.roster import Roster, Slot
from dcv.scheduler.cluster.shipment import FileShipment, TaskShipment, task_key
from dcv.scheduler.cluster.task import MOVED, Order
from dcv.scheduler.cluster.versions import versions_here
from dcv.scheduler.dask_private import call_on_loop
from dcv.scheduler.local.embedded import Embedded
from dcv.scheduler.loop import Returned
from dcv.worker.batch import Batch
from dcv.worker.plan import Plan
from dcv.worker.request import Job

_MOST_LOSSES = 12
_WAIT_SECONDS = 0.1
# A scheduler manages a few hundred tasks a second, so batches are longer where slots are many.
_TASKS_A_SECOND = 50
_BATCH_SECONDS, _LONGEST_BATCH_SECONDS = 0.5, 30.0
_OUR_RESULT_IS_GONE = re.compile(r"Couldn't gather .*'fit-[a-z]+-0[0-9a-f]{32}'")

# Dask warns when a result is released or lost on its way. Neither is news, and both are handled.
logging.getLogger("distributed.client").addFilter(
    lambda record: not _OUR_RESULT_IS_GONE.match(record.getMessage())
)


class OnCluster:
    """Each task is meant for one worker, which has the data and perhaps its fitted first steps."""

    batch_seconds = _BATCH_SECONDS
    shortest_batch_seconds = 0.1  # a round trip takes 5 to 20 ms
    has_latency = True

    def __init__(
        self,
        client: Client,
        job: Job,
        options: Options,
        embedded: Embedded | None = None,
        most_slots: int | None = None,
    ) -> None:
        self.client = client
        self._job = job
        self._options = options
        self._embedded = embedded
        self.has_fixed_slots = embedded is not None
        self._arrivals: queue.SimpleQueue[tuple[Ticket, Any] | None] = queue.SimpleQueue()
        self._futures: dict[Ticket, Future] = {}
        self._shipments: list[FileShipment | TaskShipment] = []
        self._has_seen_a_crash = False
        resources = None if embedded else options.resources
        self._roster = Roster(client, resources, most_slots, self.wake)
        self._resources = resources
        self._slots: Sequence[Slot] = ()
        self._checked: set[str] = set()

    def begin(self, plans: Sequence[Plan], must_go: bool = True) -> None:
        self._plans = plans
        has_users_code = any(plan.has_users_code for plan in plans)
        for shipment in self._shipments[1:]:
            shipment.close()
        del self._shipments[1:]
        for thing in (self._job, plans)[len(self._shipments) :]:
            packed = packed_for_workers(thing, has_users_code, must_go)
            is_job = thing is self._job
            self._shipments.append(
                FileShipment(self._embedded, packed, is_job)
                if self._embedded
                else TaskShipment(self.client, packed, is_job)
            )

    @property
    def has_tasks(self) -> bool:
        return bool(self._futures)

    def slots(self) -> Sequence[Slot]:
        before, self._slots = self._slots, self._roster.slots()
        if self._slots is not before:
            spaced = len(self._slots) / _TASKS_A_SECOND
            self.batch_seconds = min(max(_BATCH_SECONDS, spaced), _LONGEST_BATCH_SECONDS)
            self._drop_broken()
        return self._slots

    def expect(self, work_left: Callable[[], tuple[float, int]]) -> None:
        if self._embedded is None:
            self._roster.ask_for_workers(work_left)

    def _drop_broken(self) -> None:
        for shipment in self._shipments:
            shipment.drop_broken(self._roster.workers)

    def submit(self, ticket: Ticket, n_idle_slots: int) -> None:
        worker = ticket.slot.worker
        losses = max(lot.losses for lot in ticket.lots)
        if losses >= _MOST_LOSSES:
            raise ClusterError(
                f"Workers died {losses} times while they held the same trials, although those ran "
                "in a process of their own. Look at the workers' logs and their memory."
            )
        timeout = self._options.timeout
        pieces = [lot.piece for lot in ticket.lots]
        capacity = max(1, self._roster.capacity(worker))
        # Threads would take turns at these. For long work, a process each is worth its start.
        takes_turns = capacity > 1 and any(self._plans[p.plan].is_unsafe_in_threads for p in pieces)
        wants_process = takes_turns and _BATCH_SECONDS / 2 < ticket.seconds < math.inf
        order = Order(
            Batch(pieces, ticket.patience, capacity),
            worker,
            n_threads=1 + n_idle_slots if self._embedded else 1,
            is_isolated=bool(timeout or losses or wants_process or self._has_seen_a_crash),
            timeout=timeout,
            versions={} if self._embedded or worker in self._checked else versions_here(),
        )
        future = self.client.submit(
            self._shipments[0].task,
            *(shipment.on(worker) for shipment in self._shipments),
            pickle.dumps(order),
            key=task_key(self._task_name(ticket)),
            workers=[worker],
            allow_other_workers=True,
            resources=self._resources,
            retries=0,
        )
        self._futures[ticket] = future
        call_on_loop(self.client, self._await, ticket, future)

    def _task_name(self, ticket: Ticket) -> str:
        piece = ticket.lots[0].piece
        plan = self._plans[piece.plan]
        candidate = plan.leaves[piece.leaves[0]].candidates[0]
        model = type(plan.routes[candidate].last.estimator).__name__
        names = (plan.request.candidates[candidate].name or "", model, "model")
        words = (re.sub("[^a-z]|classifier$|regressor$", "", name.lower()) for name in names)
        return f"fit-{next(filter(None, words))}"

    async def _await(self, ticket: Ticket, future: Future) -> None:
        try:
            reply = await future
        except BaseException as error:
            reply = error
        if not isinstance(reply, bytes) or reply == MOVED:
            await self._roster.refresh()  # no trial ran, perhaps because the worker is gone
        self._arrivals.put((ticket, reply))

    def collect(self) -> Sequence[Returned]:
        arrivals = []
        with suppress(queue.Empty):
            arrivals.append(self._arrivals.get(timeout=_WAIT_SECONDS))
            while True:
                arrivals.append(self._arrivals.get_nowait())
        self._roster.check_scheduler()
        with interrupts_raised_again(at_once=False):
            returned = [self._read(*one) for one in arrivals if one and one[0] in self._futures]
        # Dask may leave a task waiting for a worker that is gone, even once others have joined.
        workers = self._roster.workers
        gone = [ticket for ticket in self._futures if ticket.slot.worker not in workers]
        return returned + [self._read(ticket, MOVED) for ticket in gone]

    def _read(self, ticket: Ticket, reply: Any) -> Returned:
        self._futures.pop(ticket).release()
        worker = ticket.slot.worker
        if isinstance(reply, KilledWorker | CancelledError) or (
            reply == MOVED and worker not in self._roster.workers
        ):
            self._drop_broken()
            return Returned(ticket, lost_its_worker=True)
        if isinstance(reply, BaseException):
            raise ClusterError(f"The worker at {worker} cannot run dcv: {reply}.") from reply
        if reply == MOVED:
            if not any(other.slot == ticket.slot for other in self._futures):
                self._roster.shun(worker)
            return Returned(ticket)
        self._checked.add(worker)
        reply = load_reply(reply, [code for each in self._shipments for code in each.code])
        if isinstance(reply, Raised):
            reply.again()
        for worked in reply:
            check_workers_have_modules(worked.outcomes, worker)
        self._has_seen_a_crash |= any((w.outcomes.status == Status.CRASHED).any() for w in reply)
        return Returned(ticket, reply)

    def wake(self) -> None:
        self._arrivals.put(None)

    def close(self) -> None:
        """Leave nothing on the cluster, and nothing running on local workers."""
        busy = {ticket.slot.worker for ticket in self._futures}
        for future in self._futures.values():
            future.release()
        self._futures.clear()
        for shipment in self._shipments:
            shipment.close()
        self._shipments.clear()
        self._roster.close()
        if self._embedded is not None:
            known = self._roster.workers
            self._embedded.leave([known[worker]["name"] for worker in busy if worker in known])
