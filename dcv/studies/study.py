"""A study as a value. Searches and bootstraps add to the plain one, which scores given models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_scalar, get_tags

from dcv.core.seeds import checked_seed
from dcv.data.rows import private_copy
from dcv.metrics.names import default_metric, resolve_metrics
from dcv.results.measures import measure_of
from dcv.results.params import is_plain
from dcv.results.record import MAIN
from dcv.results.recording import record_of
from dcv.results.results import Results
from dcv.studies.candidates import Candidates
from dcv.studies.compat.tuning import SKLEARN_SEARCHES, is_plain_search
from dcv.studies.data import StudyData
from dcv.studies.design import are_worth_keeping, check_metrics_suit, split_rows, with_held_out
from dcv.studies.models import last_step, named_models
from dcv.studies.opening import open_data
from dcv.studies.plan import StudyPlan
from dcv.studies.runner import Runner, Step
from dcv.worker.request import Candidate


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study:
    """The arguments of `dcv.evaluate`, as a value that can be pickled, planned and run.

    It holds the data as it was given, so a path is opened by whichever process plans it.
    """

    call: ClassVar[str] = "evaluate"

    models: Any
    X: Any
    y: Any = None
    cv: Any = 5
    scoring: Any = None
    groups: Any = None
    time: Any = None
    sample_weight: Any = None
    train_score: bool = False
    predictions: bool = False
    epochs: int | None = None
    max_train_rows: int | None = None
    random_state: Any = 0
    remarks: tuple[str, ...] = ()  # how the command line read and prepared the data

    def __post_init__(self) -> None:
        # Whatever could differ between two runs is settled here.
        vars(self).update(
            models=named_models(self.models),
            random_state=checked_seed(self.random_state),
            cv=list(self.cv) if isinstance(self.cv, Iterator) else self.cv,
        )

    def plan(self) -> StudyPlan:
        """Open the data, draw the splits, make every check, and list the trials."""
        plan, candidates = self._plan_of_models()
        # A search inside a pipeline runs whole, so each fit must be asked what it chose.
        is_asked = np.array(list(map(_hides_search, self.models.values())))
        steps = []
        for asks in np.unique(is_asked):
            rows = np.flatnonzero(is_asked == asks).tolist()
            request = plan.request([candidates[row] for row in rows])
            steps.append(Step(MAIN, rows, replace(request, statistic=_chosen if asks else None)))
        return replace(plan, steps=steps)

    def run(self) -> Results:
        """Plan the study and run it, under the current options."""
        plan = self.plan()
        runner = Runner(lambda: plan.record)
        with runner.opened(plan.job(), self._limits):
            for step in plan.steps:
                runner.run(step)
        return runner.results(plan.in_memory())

    @property
    def _classifies(self) -> bool:
        return any(map(is_classifier, self.models.values()))

    @property
    def _columns(self) -> dict[str, Any]:
        return {role: getattr(self, role) for role in ("y", "groups", "time", "sample_weight")}

    @property
    def _limits(self) -> dict[str, Any]:
        return {"epochs": self.epochs, "max_train_rows": self.max_train_rows}

    def _open(self) -> StudyData:
        for name, value in self._limits.items():
            if value is not None:
                check_scalar(value, name, Integral, min_val=1)
        for name, model in self.models.items():
            if self.y is None and get_tags(model).estimator_type in ("classifier", "regressor"):
                raise ValueError(f"{name!r} needs a target. Pass y, or the name of its column.")
        return open_data(self.X, self._columns, self.cv, self._classifies, self._limits)

    def _plan_of_models(self, **fields: Any) -> tuple[StudyPlan, list[Candidate]]:
        """Plan for models that are given whole. Their parameters are those with plain values."""
        everything = (model.get_params() for model in self.models.values())
        settings = [{k: v for k, v in params.items() if is_plain(v)} for params in everything]
        plan = self._plan(self._open(), settings, len(settings), names=tuple(self.models), **fields)
        return plan, [Candidates(*named, plan.rows).make({}) for named in self.models.items()]

    def _plan(
        self,
        whole: StudyData,
        settings: Sequence[Mapping[str, Any]],
        n_candidates: int,
        searched: tuple[StudyData, np.ndarray] | None = None,
        grids: Sequence[Mapping[str, Any]] = (),
        **fields: Any,
    ) -> StudyPlan:
        """Plan all but the steps. `fields` go into the record.

        If rows are set aside, `searched` holds the others, and their positions in the whole.
        """
        data, positions = searched or (whole, None)
        models, seed = list(self.models.values()), self.random_state
        is_default = self.scoring is None
        metrics = (default_metric(models, grids),) if is_default else resolve_metrics(self.scoring)
        measures = tuple(map(measure_of, metrics))
        rows = split_rows(data, self.cv, self._classifies, seed)
        check_metrics_suit(measures, rows.design)
        target = getattr(data.table.y, "name", None)
        record = record_of(
            self.call,
            models,
            settings,
            measures,
            rows.design,
            seed,
            data.examine(rows.splits, rows.design),
            train_score=bool(self.train_score),
            predictions=bool(self.predictions),
            target=target if isinstance(target, str) else None,
            remarks=self.remarks,
            **fields,
        )
        is_of_use = are_worth_keeping(record, metrics, n_candidates, self.y is not None)
        if not (self.predictions or (is_of_use and data.has_cheap_labels)):
            return StudyPlan(rows, metrics, record, None)
        design = with_held_out(record.design, rows.labels, rows.splits, positions)
        y = None if all(measure.recipe for measure in measures) else private_copy(whole.labels.y)
        return StudyPlan(rows, metrics, replace(record, design=design), y)


def _hides_search(model: Any) -> bool:
    return isinstance(last_step(model), SKLEARN_SEARCHES) and not is_plain_search(model)


def _chosen(model: Any) -> Any:
    return last_step(model).best_params_
