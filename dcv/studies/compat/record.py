"""Drop-in calls as studies: for `results_`, the run folder and the dashboard."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from sklearn.base import is_classifier
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from dcv.core.sklearn_private import BaseSuccessiveHalving, calls_own_score, named_scorers
from dcv.data.table import Table
from dcv.findings.finding import attempt
from dcv.findings.rows import findings_of_splits
from dcv.findings.sample import read_target
from dcv.metrics.names import default_metric, describe_scorer
from dcv.results.record import MAIN, Measure, Record
from dcv.results.recording import (
    Examination,
    design_of,
    measure_of,
    record_of,
    splitter_text,
    tables_from,
)
from dcv.results.results import InMemory, Results
from dcv.splits import Rolling
from dcv.splits.safe import is_number
from dcv.studies.compat.routing import UNNAMED
from dcv.studies.compat.tuning import Tuning
from dcv.worker.request import Request


def record_of_call(call: str, request: Request, cv: Any) -> Record:
    settings = [candidate.params for candidate in request.candidates]
    names = None if any(settings) else (type(request.candidates[0].estimator).__name__,)
    return _record(call, request, cv, settings, _measures(request), Examination(), names=names)


def record_of_search(tuning: Tuning) -> Record:
    """Describe a search as far as it has come."""
    search, (last, last_rows) = tuning.search, tuning.rounds[-1]
    is_halving = isinstance(search, BaseSuccessiveHalving)
    settings = [
        {**each.params, search.resource: search.n_resources_[number]} if is_halving else each.params
        for number, (request, _) in enumerate(tuning.rounds)
        for each in request.candidates
    ]
    measures = _measures(last, _lone_name(search), tuning.metric_names())
    has_chosen = tuning.has_chosen and (callable(search.refit) or is_halving)
    # The features are not read, so that a drop-in call pays next to nothing for its findings.
    target = attempt(read_target, tuning.y, is_classifier(search.estimator))
    is_free = is_number(search.cv) or type(search.cv) in (KFold, StratifiedKFold)
    return _record(
        type(search).__name__,
        last,
        search.cv,
        settings,
        # The metric that picks the winner comes first.
        sorted(measures, key=lambda measure: measure.name != search.refit),
        Examination(findings_of_splits(target, last.splits, is_free), target),
        strategy="halving" if is_halving else None,
        first_contender=last_rows.start if is_halving else 0,
        winner=int(search.best_index_) if has_chosen else None,
    )


def results_of(tuning: Tuning) -> Results:
    search, record = tuning.search, record_of_search(tuning)
    rounds = zip(tuning.rounds, tuning.outcomes, strict=True)
    tables = tables_from(record, ((MAIN, rows, 0, outcomes) for (_, rows), outcomes in rounds))
    best_model = getattr(search, "best_estimator_", None) if search.refit else None
    scorers = _scorers(tuning.rounds[-1][0], _lone_name(search), tuning.metric_names())
    in_memory = InMemory(scorers, settings=search.cv_results_["params"], best_model=best_model)
    return Results(record, tables, in_memory)


def _record(
    call: str, request: Request, cv: Any, settings: Any, measures: Any, found: Any, **fields: Any
) -> Record:
    groups = None if request.sample is None else request.sample.groups
    design = replace(
        design_of(request.splits, Table(range(request.splits.n_rows), groups=groups)),
        in_time=isinstance(cv, Rolling | TimeSeriesSplit),
        splitter="folds without shuffling" if is_number(cv) else splitter_text(cv),
    )
    models, fields["train_score"] = [request.candidates[0].estimator], "train" in request.parts
    return record_of(call, models, settings, measures, design, request.seed, found, **fields)


def _lone_name(search: Any) -> str:
    return search.scoring if isinstance(search.scoring, str) else "score"


def _scorers(request: Request, lone_name: str, found: Sequence[str] | None) -> dict[str, Any]:
    scorers = {scorer.name: scorer.function for scorer in request.scorers}
    if UNNAMED in scorers:
        lone = scorers[UNNAMED]
        scorers = named_scorers(lone) or dict.fromkeys(found or ()) or {lone_name: lone}
    return scorers


def _measures(
    request: Request, lone_name: str = "score", found: Sequence[str] | None = None
) -> list[Measure]:
    scorers = _scorers(request, lone_name, found)
    return [_measure(name, scorer, request) for name, scorer in scorers.items()]


def _measure(name: str, scorer: Any, request: Request) -> Measure:
    if calls_own_score(scorer):
        grid = defaultdict(list)
        for key, value in chain.from_iterable(c.params.items() for c in request.candidates):
            grid[key].append(value)
        scorer = default_metric([request.candidates[0].estimator], [grid]).scorer
    return measure_of(describe_scorer(name, scorer))
