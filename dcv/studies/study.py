"""What `evaluate`, `search` and `bootstrap` have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils import get_tags
from sklearn.utils.multiclass import type_of_target

from dcv.core.sklearn_private import takes_sample_weight
from dcv.data.rows import LazyRows
from dcv.data.table import Table, as_table
from dcv.data.time import timestamps
from dcv.findings.finding import attempt
from dcv.findings.rows import findings_of_features, findings_of_splits
from dcv.findings.target import read_target
from dcv.metrics import Metric, resolve_metrics
from dcv.results.findings import with_findings
from dcv.results.measures import measure_of
from dcv.results.params import is_plain, plain_params
from dcv.results.record import Design, Record
from dcv.results.results import Live
from dcv.results.sketch import model_text, sketched
from dcv.scheduler.session import Session
from dcv.splits import Bootstrap, Rolling
from dcv.splits.bootstrap import Resamples
from dcv.splits.drawn import Listed
from dcv.splits.inner import marks_of
from dcv.splits.safe import is_number, is_splitter, safe_splits
from dcv.studies.candidates import Candidates
from dcv.studies.design import check_metrics_suit, describe_splits, describe_splitter, with_held_out
from dcv.studies.kept_rows import are_worth_keeping
from dcv.studies.models import seeded
from dcv.studies.opening import open_session
from dcv.worker.request import Job, Request, Scorer


def study_table(X: Any, y: Any, cv: Any, groups: Any, time: Any, sample_weight: Any) -> Table:
    """The table, with the time that the splitter brings or implies."""
    own = cv.time if isinstance(cv, Rolling) else None
    if own is not None and (time is None or time is False):
        time = own
    table = as_table(X, y, groups, time, sample_weight)
    if own is not None and own is not time and not np.array_equal(timestamps(X, own), table.time):  # type: ignore[arg-type]
        raise ValueError("The splitter's time is not the study's. Give time once, to the study.")
    if table.time_is_given or not isinstance(cv, Rolling | TimeSeriesSplit):
        return table
    if table.time is None:
        order = timestamps(table.X, None) if isinstance(cv, Rolling) else np.arange(table.n_rows)
        return replace(table, time=order)
    if isinstance(cv, TimeSeriesSplit) and table.time[0] > table.time[-1]:
        raise ValueError(
            "These rows are sorted newest first, so TimeSeriesSplit would train on the future. "
            "Sort them oldest first, or pass a number or dcv.splits.Rolling as cv."
        )
    return table


def as_split_by(cv: Any, table: Table) -> Table:
    """Within the rows that they split, the user's own splits overrule the order of the rows."""
    heeds_order = is_number(cv) or isinstance(cv, Bootstrap | Rolling | TimeSeriesSplit)
    return table if table.time_is_given or heeds_order else replace(table, time=None)


def classifies(models: Mapping[str, Any]) -> bool:
    return any(map(is_classifier, models.values()))


class Study:
    """Models, rows, splits and metrics, all checked before any work."""

    def __init__(self, models: Mapping[str, Any], table: Table, cv: Any, scoring: Any, seed: int):
        table = as_split_by(cv, table)
        self._take_in(models, table, scoring, seed)
        cv = seeded(cv, seed) if is_splitter(cv) else cv
        self.splits = safe_splits(cv, table, self._classifies, seed)
        self._splitter = describe_splitter(cv, table, self._classifies)
        self._rows = self.splits[0].train
        has_copies = isinstance(self.splits, Resamples) or np.bincount(self._rows).max() > 1
        self._marks = marks_of(table, has_copies)

    def _take_in(self, models: Mapping[str, Any], table: Table, scoring: Any, seed: int) -> None:
        self.models, self.table, self.seed = models, table, seed
        self._classifies = classifies(models)
        # A partitioned target was checked where it was read.
        _check_target(models, table.y, self._classifies and not isinstance(table.y, LazyRows))
        self.metrics = _metrics(models, scoring)
        self.scorers = self.scorers_for(table)

    def describe_splits(self) -> Design:
        return describe_splits(self.table, self.splits, self._classifies)

    def scorers_for(self, table: Table) -> list[Scorer]:
        weights = {} if table.weights is None else {"sample_weight": table.weights}
        for metric in self.metrics if weights else ():
            if not takes_sample_weight(metric.scorer):
                raise ValueError(f"sample_weight is given, but {metric.name} takes no weights.")
        return [
            Scorer(each.name, each.scorer, weights, each.lower_is_better) for each in self.metrics
        ]

    def candidates_of(self, name: str) -> Candidates:
        return Candidates(self.models[name], name, self.table, self._marks, self._rows, self.seed)

    def record(self, call: str, settings: Sequence[Mapping[str, Any]], **fields: Any) -> Record:
        measures = tuple(map(measure_of, self.metrics))
        design = self.describe_splits()
        check_metrics_suit(measures, design)
        design = sketched(design, self.splits, self.table.time, self.table.group_codes)
        design = replace(design, splitter=self._splitter)
        target = getattr(self.table.y, "name", None)
        fields["target"] = target if isinstance(target, str) else None
        fields["models"] = tuple(map(model_text, self.models.values()))
        return self._examined(
            Record(call, plain_params(settings), measures, design, self.seed, **fields)
        )

    def _examined(self, record: Record) -> Record:
        table, splits = self.table, self.splits
        target = attempt(read_target, table.y, self._classifies)
        found = findings_of_splits(target, splits, table.groups is None and table.time is None)
        found += findings_of_features(table, target, splits)
        return with_findings(record, found, target, table.weights)

    def record_of_models(self, call: str, **fields: Any) -> Record:
        """For models that are given whole: their parameters are those with plain values."""
        everything = (model.get_params() for model in self.models.values())
        settings = [{k: v for k, v in params.items() if is_plain(v)} for params in everything]
        return self.record(call, settings, names=tuple(self.models), **fields)

    def keeping_rows(self, record: Record, n_candidates: int, numbering: Any = None) -> Record:
        """The record with its held-out rows, if they are asked for or cheap and of use."""
        has_target = self.table.y is not None
        if record.predictions or are_worth_keeping(record, self.metrics, n_candidates, has_target):
            design = with_held_out(record.design, self.table, self.splits, numbering)
            return replace(record, design=design)
        return record

    def request(self, record: Record, candidates: Sequence[Any]) -> Request:
        """These candidates on every split."""
        responses: tuple[str, ...] | None = None if record.design.held_out is None else ()
        if record.predictions:
            methods = ("predict", "predict_proba")
            responses = tuple(
                m for m in methods if all(hasattr(c.estimator, m) for c in candidates)
            )
        parts: Any = ("test", "train") if record.train_score else ("test",)
        return Request(
            candidates, self.splits, self.scorers, self.seed, parts=parts, keep_responses=responses
        )

    def on_all_rows(self, candidates: Sequence[Any], scorers: Sequence[Scorer]) -> Request:
        rows = np.arange(self.table.n_rows)
        return Request(candidates, Listed([(rows, rows)], len(rows)), scorers, self.seed)

    def session(self) -> Session:
        return open_session(Job(self.table.X, self.table.y), {})

    def keeps_test_rows(self, test: Table) -> bool:
        return True

    def test_session(self, test: Table) -> Session:
        return open_session(Job(test.X, test.y), {})

    def live(self, **fields: Any) -> Live:
        return Live(scorers={metric.name: metric.scorer for metric in self.metrics}, **fields)


def _metrics(models: Mapping[str, Any], scoring: Any) -> tuple[Metric, ...]:
    if scoring is not None:
        return resolve_metrics(scoring)
    defaults = [resolve_metrics(None, model) for model in models.values()]
    if len(names := sorted({default.name for (default,) in defaults})) > 1:
        raise ValueError(f"Pass scoring: the models' default metrics differ ({', '.join(names)}).")
    return defaults[0]


def _check_target(models: Mapping[str, Any], y: Any, classifies: bool) -> None:
    if y is None:
        for name, model in models.items():
            if get_tags(model).estimator_type in ("classifier", "regressor"):
                raise ValueError(f"{name!r} needs a target. Pass y, or the name of its column.")
    elif classifies and np.asarray(y).dtype.kind == "f" and "continuous" in type_of_target(y):
        raise ValueError("y is continuous, but a classifier needs classes. Use a regressor.")
