"""A study as a value. Searches and bootstraps add to the plain one, which scores given models."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_scalar, get_tags

from dcv.core.anatomy import is_estimator
from dcv.core.options import current_options
from dcv.core.plain import is_plain
from dcv.core.seeds import checked_seed
from dcv.data.rows import private_copy
from dcv.metrics import Metric
from dcv.metrics.names import default_metric, resolve_metrics
from dcv.results.record import MAIN, Record, RowLabels
from dcv.results.recording import measure_of, record_of
from dcv.results.results import InMemory, Results
from dcv.studies.candidates import Candidates, check_early_stopping
from dcv.studies.compat.tuning import SKLEARN_SEARCHES, is_plain_search
from dcv.studies.contexts import implied_scoring, scorers_of, suited_design
from dcv.studies.data import StudyData
from dcv.studies.design import (
    SplitRows,
    are_worth_keeping,
    keeps_predictions,
    split_rows,
    with_held_out,
)
from dcv.studies.importance import features_of, importance_scorer
from dcv.studies.keeping import kept_methods, read_column, row_labels_of
from dcv.studies.opening import open_data
from dcv.studies.refitting import Refitter
from dcv.studies.runner import Runner, StudyStep
from dcv.worker.request import Candidate, Fitting, Job, Request, Scorer
from dcv.worker.sample import RowSample, plain_targets


@dataclass(frozen=True)
class StudyPlan:
    """What a study will do. Making one fits nothing and stores nothing.

    A search's `steps` try all the candidates that are known beforehand on every split. Its
    strategy may run less than that, or add candidates.
    """

    rows: SplitRows
    metrics: Sequence[Metric]
    record: Record
    y: Any  # a copy of the target, if a metric of the user's own may score kept responses again
    X: Any  # as it was given, with the columns that are no features
    sample: RowSample | None = None
    kept_methods: tuple[str, ...] = ()  # beside those that the metrics read
    steps: Sequence[StudyStep] = ()
    settings: Sequence[Mapping[str, Any]] = ()  # of a search's candidates, as the user gave them
    test: StudyData | None = None  # the rows that a search sets aside

    def job(self, fitting: Fitting | None = None) -> Job:
        return Job(self.rows.data.table.X, self.rows.data.table.y, fitting=fitting or Fitting())

    def scorers(self, data: StudyData | None = None) -> list[Scorer]:
        """Give each metric its weights: those of `data`, or of the rows that are split."""
        table = (data or self.rows.data).table
        return scorers_of(self.metrics, table, self.rows.design, is_test=data is not None)

    def request(self, candidates: Sequence[Candidate]) -> Request:
        """Ask for these candidates on every split."""
        record = self.record
        kept = tuple(
            m for m in self.kept_methods if any(hasattr(c.estimator, m) for c in candidates)
        )
        return Request(
            candidates,
            self.rows.splits,
            self.scorers(),
            record.seed,
            parts=("test", "train") if record.train_score else ("test",),
            keep_responses=None if record.design.held_out is None else kept,
            sample=self.sample,
        )

    def in_memory(self, **of_search: Any) -> InMemory:
        scorers = {metric.name: metric.scorer for metric in self.metrics}
        return InMemory(scorers, self.y, column=partial(read_column, self.X), **of_search)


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
    repeats: int = 1
    scoring: Any = None
    groups: Any = None
    time: Any = None
    sample_weight: Any = None
    fit_params: Mapping[str, Any] | None = None
    early_stopping: int | None = None
    train_score: bool = False
    predictions: bool = False
    subgroups: Any = None
    importance: bool = False
    epochs: int | None = None
    max_train_rows: int | None = None
    random_state: Any = 0
    remarks: tuple[str, ...] = ()  # how the command line read and prepared the data

    def __post_init__(self) -> None:
        check_scalar(self.repeats, "repeats", Integral, min_val=1)
        if self.importance and self.call != "evaluate":
            raise ValueError(f"Importance is measured by evaluate, and not by {self.call}.")
        # Whatever could differ between two runs is settled here.
        vars(self).update(
            models=named_models(self.models),
            random_state=checked_seed(self.random_state),
            cv=list(self.cv) if isinstance(self.cv, Iterator) else self.cv,
        )

    def plan(self) -> StudyPlan:
        """Open the data, draw the splits, make every check, and list the trials."""
        plan, candidates = self._plan_of_models()
        scorers = plan.scorers()
        if self.importance:
            features = features_of(plan.rows.data.table.X, self.models.values())
            plan = replace(plan, record=replace(plan.record, features=features))
            scorers.append(importance_scorer(scorers[0], plan.record.measures[0], plan.rows))
        # A search inside a pipeline runs whole, so each fit must be asked what it chose.
        is_asked = np.array(list(map(_hides_search, self.models.values())))
        steps = []
        for asks in np.unique(is_asked):
            rows = np.flatnonzero(is_asked == asks).tolist()
            request = plan.request([candidates[row] for row in rows])
            request = replace(request, scorers=scorers, statistic=_chosen if asks else None)
            steps.append(StudyStep(MAIN, rows, request))
        return replace(plan, steps=steps)

    def run(self) -> Results:
        """Plan the study and run it, under the current options."""
        plan = self.plan()
        runner = Runner(lambda: plan.record)
        fitting = Fitting(**self._limits)
        with runner.opened(plan.job(fitting)):
            runner.expect(plan.steps)
            for step in plan.steps:
                runner.run(step)
        fits = (self.models, self.fit_params or {}, self.early_stopping)
        return runner.results(plan.in_memory(refit=Refitter(*fits, plan.rows, fitting)))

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
        check_early_stopping(self.early_stopping, self.models.values())
        everything = (model.get_params() for model in self.models.values())
        settings = [{k: v for k, v in params.items() if is_plain(v)} for params in everything]
        plan = self._plan(self._open(), settings, len(settings), names=tuple(self.models), **fields)
        makers = (self._maker(name, model, plan.rows) for name, model in self.models.items())
        return plan, [maker.make({}) for maker in makers]

    def _maker(self, name: str, model: Any, rows: SplitRows) -> Candidates:
        return Candidates(name, model, rows, self.fit_params or {}, self.early_stopping)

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
        scoring = implied_scoring(models, data.table) if self.scoring is None else self.scoring
        metrics = (default_metric(models, grids),) if scoring is None else resolve_metrics(scoring)
        measures = tuple(map(measure_of, metrics))
        rows = split_rows(data, self.cv, self._classifies, seed, self.repeats)
        rows = replace(rows, design=suited_design(rows.design, metrics, data.table, rows.splits))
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
            target=target if isinstance(target, str) else None,
            remarks=self.remarks,
            **fields,
        )
        is_asked = bool(self.predictions) or self.subgroups is not None
        may_keep = data.has_cheap_labels and plain_targets(data.table.y) is not None
        is_of_use = data.has_cheap_labels and are_worth_keeping(record, metrics, n_candidates)
        predicts = is_asked or (may_keep and keeps_predictions(record.design, n_candidates))
        sample = rows.sample(n_candidates)
        is_own = predicts or not all(measure.recipe for measure in measures)
        y = private_copy(whole.labels.y) if is_own and data.has_cheap_labels else None
        if not (predicts or (may_keep and is_of_use)):
            return StudyPlan(rows, metrics, record, y, self.X, sample)
        design = with_held_out(record.design, rows.labels, rows.splits, positions)
        labels = RowLabels(whole.table.n_rows)
        if predicts:
            labels = row_labels_of(self.X, self._columns, whole.labels, self.subgroups, design)
        record = replace(record, design=design, predictions=predicts, row_labels=labels)
        # A later, larger study can reuse stored trials, and will look for a sample in them.
        stored = sample if current_options().store else None
        methods = kept_methods(models, grids, bool(self.predictions)) if predicts else ()
        return StudyPlan(rows, metrics, record, y, self.X, stored, methods)


def _hides_search(model: Any) -> bool:
    return isinstance(last_step(model), SKLEARN_SEARCHES) and not is_plain_search(model)


def _chosen(model: Any) -> Any:
    return last_step(model).best_params_


def by_name(things: Any, name_of: Callable[[Any], str], what: str) -> dict[str, Any]:
    if not isinstance(things, Mapping):
        return {name_of(things): things}
    named = {str(name): thing for name, thing in things.items()}
    if not named or len(named) < len(things):
        raise ValueError(f"A dict of {what} needs one or more, with distinct names.")
    return named


def named_models(models: Any) -> dict[str, Any]:
    named = by_name(models, lambda model: type(last_step(model)).__name__, "models")
    for model in named.values():
        if not (
            is_estimator(model) and hasattr(model, "fit") and hasattr(model, "__sklearn_tags__")
        ):
            hint = f" Did you mean {model.__name__}()?" if isinstance(model, type) else ""
            raise TypeError(
                "A model must be a scikit-learn estimator (a BaseEstimator); several go in a dict. "
                f"Got {model!r}.{hint}"
            )
    return named


def last_step(model: Any) -> Any:
    while is_estimator(model) and getattr(model, "steps", None):
        model = model.steps[-1][1]
    return model
