"""Drop-in calls as studies: for `results_`, the run folder and the dashboard."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import is_classifier
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from dcv.core.anatomy import USUAL_SCORES, score_method_of
from dcv.core.sklearn_private import BaseSuccessiveHalving, calls_own_score, named_scorers
from dcv.findings.finding import attempt
from dcv.findings.rows import findings_of_splits
from dcv.findings.target import read_target
from dcv.metrics import describe_scorer, resolve_metrics
from dcv.model_selection.routing import UNNAMED
from dcv.model_selection.tuning import Tuning
from dcv.results.assembly import tables_from
from dcv.results.design import design_of
from dcv.results.findings import with_findings
from dcv.results.measures import measure_of
from dcv.results.params import plain_params
from dcv.results.record import MAIN, Measure, Record
from dcv.results.results import Live, Results
from dcv.results.sketch import model_text, sketched, splitter_text
from dcv.splits import Rolling
from dcv.splits.safe import is_number
from dcv.worker.request import Request


def record_of_call(call: str, request: Request, cv: Any) -> Record:
    settings = [candidate.params for candidate in request.candidates]
    model = type(request.candidates[0].estimator).__name__
    return _record(
        call, request, cv, settings, _measures(request), names=None if any(settings) else (model,)
    )


def record_of_search(tuning: Tuning, requests: Sequence[Request]) -> Record:
    """As far as the search has come."""
    search, last = tuning.search, requests[-1]
    settings = [candidate.params for request in requests for candidate in request.candidates]
    is_halving = isinstance(search, BaseSuccessiveHalving)
    if is_halving:
        rounds = zip(requests, search.n_resources_, strict=False)
        settings = [{**c.params, search.resource: n} for each, n in rounds for c in each.candidates]
    lone_name = search.scoring if isinstance(search.scoring, str) else "score"
    measures = _measures(last, lone_name, tuning.metric_names())
    has_chosen = tuning.has_chosen and (callable(search.refit) or is_halving)
    record = _record(
        type(search).__name__,
        last,
        search.cv,
        settings,
        # The metric that picks the winner comes first.
        tuple(sorted(measures, key=lambda measure: measure.name != search.refit)),
        strategy="halving" if is_halving else None,
        first_contender=len(settings) - len(last.candidates) if is_halving else 0,
        winner=int(search.best_index_) if has_chosen else None,
    )
    # The features are not read, so that a drop-in call pays next to nothing for its findings.
    target = attempt(read_target, tuning.y, is_classifier(search.estimator))
    is_free = is_number(search.cv) or type(search.cv) in (KFold, StratifiedKFold)
    return with_findings(record, findings_of_splits(target, last.splits, is_free), target)


def results_of(tuning: Tuning) -> Results:
    search = tuning.search
    record = record_of_search(tuning, [each.request for each in tuning.rounds])
    first = 0
    parts = [
        (MAIN, range(first, first := first + each.outcomes.shape[0]), 0, each.outcomes)
        for each in tuning.rounds
    ]
    best_model = getattr(search, "best_estimator_", None) if search.refit else None
    live = Live(search.cv_results_["params"], best_model=best_model)
    return Results(record, tables_from(record, parts), live)


def _record(
    call: str, request: Request, cv: Any, settings: Any, measures: Any, **fields: Any
) -> Record:
    in_time = isinstance(cv, Rolling | TimeSeriesSplit)
    splitter = "folds without shuffling" if is_number(cv) else splitter_text(cv)
    design = sketched(design_of(request.splits, in_time=in_time, splitter=splitter), request.splits)
    fields["models"] = (model_text(request.candidates[0].estimator),)
    train_score = "train" in request.parts
    params = plain_params(settings)
    return Record(call, params, measures, design, request.seed, train_score=train_score, **fields)


def _measures(
    request: Request, lone_name: str = "score", found: Sequence[str] | None = None
) -> tuple[Measure, ...]:
    scorers = {scorer.name: scorer.function for scorer in request.scorers}
    if UNNAMED in scorers:
        lone = scorers[UNNAMED]
        scorers = named_scorers(lone) or dict.fromkeys(found or ()) or {lone_name: lone}
    estimator = request.candidates[0].estimator
    return tuple(_measure(name, scorer, estimator) for name, scorer in scorers.items())


def _measure(name: str, scorer: Any, estimator: Any) -> Measure:
    last = estimator
    while hasattr(last, "steps"):
        last = last.steps[-1][1]
    if calls_own_score(scorer) and score_method_of(type(last)) in USUAL_SCORES:
        scorer = resolve_metrics(USUAL_SCORES[score_method_of(type(last))])[0].scorer
    return measure_of(describe_scorer(name, scorer))
