"""Flattens searches that are themselves candidates, so that no task waits on a task.

The inner trials of many outer splits run as one round, on the table that the workers already
hold. Each winner is then fitted on its outer split, as a trial like any other.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from dcv.core.anatomy import package_of
from dcv.core.errors import ClusterError, StoreError
from dcv.core.outcomes import Outcomes, Warned
from dcv.core.seeds import derive_seed
from dcv.core.sklearn_private import calls_own_score, num_samples, rows_of_params, scorer_parts
from dcv.data.rows import take
from dcv.model_selection.callbacks import callbacks_in
from dcv.model_selection.lockstep import in_lockstep
from dcv.model_selection.record import results_of
from dcv.model_selection.searches import OUR_SEARCHES, SEARCH_CLASSES
from dcv.model_selection.tuning import Tuning, install_refit, tune
from dcv.model_selection.verbose import FitLog
from dcv.scheduler.session import Listener, Session
from dcv.splits.derived import Permuted, Some, Within
from dcv.worker.config import recording_warnings
from dcv.worker.request import Candidate, Job, Request, Scorer

_SEARCHES_AT_ONCE = 128


class _Tuned(NamedTuple):
    tuning: Tuning
    warnings: list[Warned]


def run_with_searches_flattened(
    session: Session, request: Request, listener: Listener | None = None
) -> Outcomes:
    """Run any request. For a search, `kept["chosen"]` holds each outer split's best parameters."""
    is_flat = [_can_flatten(candidate, request) for candidate in request.candidates]
    if not any(is_flat):
        return session.run_one(request, listener)
    outcomes = Outcomes(*request.shape)
    if others := [number for number, flat in enumerate(is_flat) if not flat]:
        rest = replace(request, candidates=[request.candidates[number] for number in others])
        outcomes.paste(session.run_one(rest), others, 0)
    splits = range(len(request.splits))
    cells = [(number, split) for number in np.flatnonzero(is_flat).tolist() for split in splits]
    for start in range(0, len(cells), _SEARCHES_AT_ONCE):
        _run_wave(session, request, cells[start : start + _SEARCHES_AT_ONCE], outcomes)
    if listener is not None:
        listener(range(len(is_flat)), splits, outcomes)
    return outcomes


def _can_flatten(candidate: Candidate, request: Request) -> bool:
    search = candidate.estimator
    if type(search) not in SEARCH_CLASSES or request.carry > 1:
        return False
    is_plain = (
        search.refit and not callbacks_in(search) and not isinstance(request.splits, Permuted)
    )
    return bool(is_plain) and not get_tags(search).input_tags.pairwise


def _run_wave(
    session: Session, outer: Request, cells: Sequence[tuple[int, int]], outcomes: Outcomes
) -> None:
    requests = [
        replace(
            outer,
            candidates=[outer.candidates[candidate]],
            splits=Some(outer.splits, range(split, split + 1)),
            first_split=outer.first_split + split,
        )
        for candidate, split in cells
    ]
    searches = [partial(_tune, session.job, request) for request in requests]
    tuned = in_lockstep(searches, partial(_run_inner, session))
    # A search that went wrong runs whole instead, and so fails just as it would have.
    refits = [
        _refit(request, result.tuning) if isinstance(result, _Tuned) else request
        for request, result in zip(requests, tuned, strict=True)
    ]
    for (candidate, split), result, trial in zip(cells, tuned, session.run(refits), strict=True):
        if isinstance(result, _Tuned):
            _add_inner_work(trial, result)
        outcomes.paste(trial, [candidate], split)


def _run_inner(session: Session, asked: list[tuple[Request, Listener | None]]) -> Sequence[Any]:
    try:
        return session.run(*zip(*asked, strict=True))
    except (ClusterError, StoreError):
        raise
    except Exception as error:
        return [error] * len(asked)


def _tune(job: Job, outer: Request, ask: Callable[[Any], Outcomes]) -> _Tuned:
    (candidate,) = outer.candidates
    rows = outer.splits[0].train

    def run(request: Request) -> Outcomes:
        # An error must end this search alone, so it is recorded here and raised by the search.
        on_error = None if request.raise_fit_errors else request.on_score_error
        inner = replace(
            request,
            splits=Within(request.splits, rows, num_samples(job.X)),
            seed=derive_seed(outer.seed, outer.first_split),
            raise_fit_errors=False,
            on_score_error=on_error,
        )
        log = FitLog(inner, search.verbose, is_search=True) if search.verbose > 1 else None
        return ask((inner, log))

    with job.config.applied(), recording_warnings() as caught:
        search = clone(candidate.estimator).set_params(**clone(candidate.params, safe=False))
        # scikit-learn's splitters only count the rows, and many copies would fill the memory.
        is_foreign = package_of(search.cv) not in ("sklearn", "builtins")
        reads_features = getattr(search.cv, "reads_features", is_foreign)
        X = take(job.X, rows) if reads_features else np.empty((len(rows), 0))
        params = rows_of_params(job.X, candidate.fit_params)
        cut = partial(rows_of_params, job.X, indices=rows)
        tuning = tune(search, X, take(job.y, rows), params, run, cut)
    return _Tuned(tuning, caught)


def _refit(outer: Request, tuning: Tuning) -> Request:
    search = tuning.search
    scorers = [_for_the_winner(scorer, search) for scorer in outer.scorers]
    winner = Candidate(
        tuning.estimator, search.best_params_, tuning.fit_params, name=outer.candidates[0].name
    )
    if outer.keep_models or outer.statistic is not None or None in scorers:
        if type(search) in OUR_SEARCHES:
            search.results_ = results_of(tuning)
        return replace(outer, candidates=[replace(winner, finish=partial(install_refit, search))])
    return replace(outer, candidates=[winner], scorers=list(filter(None, scorers)))


def _for_the_winner(scorer: Scorer, search: Any) -> Scorer | None:
    """The scorer that gives the winner the score this one gives its search, if there is one."""
    if scorer_parts(scorer.function):
        return scorer
    if not calls_own_score(scorer.function) or scorer.params:
        return None
    own = search.scorer_.get(search.refit) if isinstance(search.scorer_, dict) else search.scorer_
    return replace(scorer, function=own) if scorer_parts(own) or calls_own_score(own) else None


def _add_inner_work(trial: Outcomes, tuned: _Tuned) -> None:
    trial.kept_table("chosen")[0, 0] = tuned.tuning.search.best_params_
    trial.warnings.update((0, warned) for warned in tuned.warnings)
    for each in tuned.tuning.rounds:
        trial.fit_time += each.outcomes.fit_time.sum() + each.outcomes.score_time.sum()
        trial.shortcuts.update(each.outcomes.shortcuts)
        trial.n_fits += each.outcomes.n_fits
        trial.drew_random_numbers |= each.outcomes.drew_random_numbers
