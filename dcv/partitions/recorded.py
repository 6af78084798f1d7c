"""Fixed predictions, scored on samples of partitioned rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dcv.core.outcomes import Outcomes, Status
from dcv.partitions.capacity import Capacity
from dcv.partitions.lanes import runs
from dcv.partitions.opening import workers_for
from dcv.partitions.passes import Stops
from dcv.partitions.scoresheet import Scoresheet
from dcv.partitions.scoring import Said, Scoring
from dcv.planning.planner import make_plan
from dcv.scheduler.placement import place
from dcv.scheduler.session import Listener, Session
from dcv.worker.request import Job, Request

_SAMPLES_AT_ONCE = 256
_BYTES_FOR_EACH_RESPONSE = 100
_BYTES_OF_COUNTS = 2**27


@dataclass(frozen=True)
class _Recorded:
    like: Any
    shape: tuple[int, int]

    def on(self, X: np.ndarray, run: slice) -> Callable[[int, np.ndarray], Iterator[Said]]:
        lines = {m: np.moveaxis(X[m][run], 1, 0)[:, None].copy() for m in self.like.methods}

        def respond(split: int, rows: np.ndarray) -> Iterator[Said]:
            responses = {method: values.take(rows, axis=2) for method, values in lines.items()}
            yield Said(range(self.shape[0]), responses, self.like.classes, self.like)

        return respond


class RecordedSession(Session):
    """Sums are merged over the partitions. For other metrics a worker holds all the predictions."""

    def __init__(self, job: Job) -> None:
        super().__init__(job, workers_for(job.X.source, None))

    def run(
        self, requests: Sequence[Request], listeners: Sequence[Listener | None] = ()
    ) -> list[Outcomes]:
        (request,), source = requests, self.job.X.source
        splits: Any = request.splits
        if isinstance(splits, Stops):
            return super().run(requests)
        plan = make_plan(self.job, request, replace(self.options, shortcuts=False))
        scoring = Scoring.of(source, request, plan.routes[0].readings, splits.assignment)
        if not scoring.is_mergeable:
            n_responses = source.n_rows * (1 + len(request.candidates))
            Capacity.of(place(self.options)).require(
                n_responses * _BYTES_FOR_EACH_RESPONSE + min(_BYTES_OF_COUNTS, 4096 * n_responses),
                f"{scoring.readings[scoring.forms.index(None)].name} needs the predictions of "
                f"{source.n_rows:,} rows together, which",
                "Use larger workers, or a metric that is a sum, such as log_loss or mae.",
            )
            source.keeps_features = True
            return super().run(requests)
        table = Outcomes(*request.shape)
        for numbers in runs(len(splits), _SAMPLES_AT_ONCE):
            out = Outcomes(len(request.candidates), len(numbers))
            fits: Any = _Recorded(request.candidates[0].estimator, out.shape)
            sheet = Scoresheet(scoring, fits, numbers)
            sheet.fill(self, source, fits)
            out.status[:] = Status.OK
            with self.job.config.applied():
                sheet.finish(out, np.ones(out.shape, bool))
            table.paste(out, range(out.shape[0]), numbers.start)
        return [table]
