"""One public call's use of the engine."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from dcv.core.options import current_options
from dcv.core.outcomes import Outcomes, ShortcutUse
from dcv.scheduler.in_process import InProcess
from dcv.scheduler.loop import Round
from dcv.scheduler.planner import make_plan
from dcv.worker.request import Job, Request

# Told of outcomes as they arrive: the candidates and the splits that they are for.
Listener = Callable[[Sequence[int], range, Outcomes], None]


class Session:
    def __init__(self, job: Job, n_jobs: int | None = None) -> None:
        self.job = job
        options = current_options()
        self.options = options if n_jobs is None else replace(options, n_jobs=n_jobs)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *error: Any) -> None:
        self.job.memo.clear()

    def run_one(self, request: Request, listener: Listener | None = None) -> Outcomes:
        return self.run([request], [listener])[0]

    def run(
        self, requests: Sequence[Request], listeners: Sequence[Listener | None] = ()
    ) -> list[Outcomes]:
        plans = [make_plan(self.job, request, self.options) for request in requests]
        tables = [Outcomes(*request.shape) for request in requests]

        def tell(piece: Any, outcomes: Outcomes) -> None:
            if listeners and (listener := listeners[piece.plan]):
                listener(piece.candidates(plans[piece.plan]), piece.splits, outcomes)

        Round(plans, tables, [tell]).drive(InProcess(self.job, plans))
        for plan, table in zip(plans, tables, strict=True):
            for declined in plan.declined.values():
                table.shortcuts[ShortcutUse(*declined)] += table.shape[1]
        return tables
