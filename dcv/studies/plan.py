"""A study once its data is opened, its splits are drawn and its arguments are checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dcv.core.sklearn_private import takes_sample_weight
from dcv.metrics import Metric
from dcv.results.record import Record
from dcv.results.results import InMemory
from dcv.studies.data import StudyData
from dcv.studies.design import SplitRows
from dcv.studies.runner import Step
from dcv.worker.request import Candidate, Job, Request, Scorer


@dataclass(frozen=True)
class StudyPlan:
    """What a study will do. Making one fits nothing and stores nothing.

    A search's `steps` try all the candidates that are known beforehand on every split. Its
    strategy may run less than that, or add candidates.
    """

    rows: SplitRows
    metrics: Sequence[Metric]
    record: Record
    y: Any  # a copy of the target, if a metric of the user's own will score kept responses again
    steps: Sequence[Step] = ()
    settings: Sequence[Mapping[str, Any]] = ()  # of a search's candidates, as the user gave them
    test: StudyData | None = None  # the rows that a search sets aside

    def job(self) -> Job:
        return Job(self.rows.data.table.X, self.rows.data.table.y)

    def scorers(self, data: StudyData | None = None) -> list[Scorer]:
        """Give each metric its weights: those of `data`, or of the rows that are split."""
        weights = (data or self.rows.data).table.weights
        params = {} if weights is None else {"sample_weight": weights}
        for metric in self.metrics:
            if params and not takes_sample_weight(metric.scorer):
                raise ValueError(f"sample_weight is given, but {metric.name} takes no weights.")
        return [Scorer(m.name, m.scorer, params, m.lower_is_better) for m in self.metrics]

    def request(self, candidates: Sequence[Candidate]) -> Request:
        """Ask for these candidates on every split."""
        record = self.record
        methods = ("predict", "predict_proba") if record.predictions else ()
        kept = tuple(m for m in methods if all(hasattr(c.estimator, m) for c in candidates))
        return Request(
            candidates,
            self.rows.splits,
            self.scorers(),
            record.seed,
            parts=("test", "train") if record.train_score else ("test",),
            keep_responses=None if record.design.held_out is None else kept,
        )

    def in_memory(self, **of_search: Any) -> InMemory:
        return InMemory(
            {metric.name: metric.scorer for metric in self.metrics}, self.y, **of_search
        )
