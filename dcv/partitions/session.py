"""Picks how each candidate is fitted on a partitioned table. Every way ends in `Session.run`."""

from collections.abc import Sequence
from dataclasses import replace

from dcv.core.outcomes import Outcomes
from dcv.partitions.exact import linear_families
from dcv.partitions.opening import workers_for
from dcv.partitions.passes import Stops
from dcv.partitions.steps import Fitting, Step, Steps, of_candidates, said
from dcv.partitions.streaming import why_not_streamed
from dcv.planning.planner import make_plan
from dcv.results.ways import GATHERED
from dcv.scheduler.session import Listener, Session
from dcv.shortcuts.protocol import Decline
from dcv.worker.request import Job, Request


class PartitionedSession(Session):
    def __init__(self, job: Job, fitting: Fitting, n_jobs: int | None = None) -> None:
        super().__init__(job, workers_for(job.X.source, n_jobs))
        self._fitting = fitting
        self._steps = Steps(self, fitting, super().run)

    def run(
        self, requests: Sequence[Request], listeners: Sequence[Listener | None] = ()
    ) -> list[Outcomes]:
        if all(isinstance(request.splits, Stops) for request in requests):
            return super().run(requests, listeners)
        # Everything is planned, and so known to fit, before anything runs.
        plans = [self._plan(request) for request in requests]
        if not any(steps for steps, _ in plans):
            return [said(GATHERED, out) for out in super().run(requests, listeners)]
        tables = [self._run(r, *plan) for r, plan in zip(requests, plans, strict=True)]
        for listener, table in zip(listeners, tables, strict=False):
            if listener is not None:
                listener(range(table.shape[0]), range(table.shape[1]), table)
        return tables

    def _run(self, request: Request, steps: list[Step], gathered: list[int]) -> Outcomes:
        table = Outcomes(*request.shape)
        for step in steps:
            for rows, first, outcomes in step():
                table.paste(outcomes, rows, first)
        if gathered:
            table.paste(
                said(GATHERED, super().run([of_candidates(request, gathered)])[0]), gathered, 0
            )
        return table

    def _plan(self, request: Request) -> tuple[list[Step], list[int]]:
        """The steps for candidates that are not gathered whole, and the candidates that are."""
        plan = make_plan(self.job, request, replace(self.options, shortcuts=False))
        fitting, left = self._fitting, list(range(len(plan.routes)))
        steps: list[Step] = []
        reasons: dict[int, str] = {}
        if fitting.epochs is not None:
            reasons = {n: why for n in left if (why := why_not_streamed(plan.routes[n]))}
            if streamed := [number for number in left if number not in reasons]:
                steps.append(self._steps.streamed(plan, streamed))
            left = list(reasons)
        if fitting.max_train_rows is not None and left:
            return [*steps, self._steps.subsampled(plan, left)], []
        if self.options.shortcuts and not (plan.has_callbacks or request.carry > 1):
            families, declined = linear_families(self.job.X.source, plan)
            reasons |= declined
            linear = [number for family in families for number in family.candidates]
            try:
                steps += [self._steps.exact(plan, families, linear)] if linear else []
                left = sorted(set(left) - set(linear))
            except Decline as reason:
                reasons |= dict.fromkeys(linear, str(reason))
        if left:
            self._steps.require_room(request, left[0], reasons.get(left[0]))
        return steps, left
