"""The `results_` of a fitted search."""

from dataclasses import replace
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.model_selection import TimeSeriesSplit

from dcv.core.outcomes import Outcomes
from dcv.core.sklearn_private import BaseSuccessiveHalving, calls_own_score, named_scorers
from dcv.metrics import describe_scorer, resolve_metrics
from dcv.model_selection.routing import UNNAMED
from dcv.model_selection.tuning import Tuning
from dcv.results.describe import design_of, measure_of, plain_params, without_objects
from dcv.results.record import MAIN, Measure, Record
from dcv.results.results import Live, Results
from dcv.splits import Rolling

_USUAL_SCORES = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}


def results_of(tuning: Tuning) -> Results:
    search, last = tuning.search, tuning.rounds[-1].request
    settings = search.cv_results_["params"]
    described, is_halving = settings, isinstance(search, BaseSuccessiveHalving)
    if is_halving:
        sizes = search.cv_results_["n_resources"]
        described = [{**each, search.resource: n} for each, n in zip(settings, sizes, strict=True)]
    measures = _measures(tuning)
    table = Outcomes(len(settings), search.n_splits_)
    first = 0
    for each in tuning.rounds:
        table.paste(each.outcomes, range(first, first := first + each.outcomes.shape[0]), 0)
    _name_the_unnamed(table, measures[0].name)
    record = Record(
        type(search).__name__,
        plain_params(described),
        measures,
        design_of(last.splits, in_time=isinstance(search.cv, Rolling | TimeSeriesSplit)),
        seed=0,
        strategy="halving" if is_halving else None,
        first_contender=len(settings) - len(last.candidates) if is_halving else 0,
        winner=int(search.best_index_) if callable(search.refit) or is_halving else None,
        train_score=bool(search.return_train_score),
    )
    live = Live(settings, best_model=search.best_estimator_ if search.refit else None)
    return Results(record, {MAIN: without_objects(table)}, live)


def _name_the_unnamed(table: Outcomes, name: str) -> None:
    for part in [part for part, metric in table.scores if metric == UNNAMED]:
        table.scores.setdefault((part, name), table.scores.pop((part, UNNAMED)))
    table.failures = {
        replace(failure, metric=name) if failure.metric == UNNAMED else failure: cells
        for failure, cells in table.failures.items()
    }


def _measures(tuning: Tuning) -> tuple[Measure, ...]:
    """The metric that picks the winner comes first."""
    search, names = tuning.search, tuning.metric_names()
    if names is None:
        name = search.scoring if isinstance(search.scoring, str) else "score"
        return (_measure(name, tuning.scorer, search.estimator),)
    scorers = named_scorers(tuning.scorer) or {}
    names.sort(key=lambda name: name != search.refit)
    return tuple(_measure(name, scorers.get(name), search.estimator) for name in names)


def _measure(name: str, scorer: Any, estimator: Any) -> Measure:
    last = estimator
    while hasattr(last, "steps"):
        last = last.steps[-1][1]
    if calls_own_score(scorer) and getattr(type(last), "score", None) in _USUAL_SCORES:
        scorer = resolve_metrics(_USUAL_SCORES[type(last).score])[0].scorer
    return measure_of(describe_scorer(name, scorer))
