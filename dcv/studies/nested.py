"""Flattens searches that are themselves candidates, so that no task waits on a task.

The inner trials of many outer splits run as one round, on the table that the workers already
hold. Each winner is then fitted on its outer split, as a trial like any other.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from dcv.core.anatomy import is_estimator, package_of
from dcv.core.errors import ClusterError, StoreError
from dcv.core.outcomes import Outcomes, Warned
from dcv.core.plain import plain_params
from dcv.core.seeds import derive_seed
from dcv.core.sklearn_private import calls_own_score, num_samples, rows_of_params, scorer_parts
from dcv.data.rows import take
from dcv.scheduler.session import Listener, Session
from dcv.splits.derived import Permuted, Some, Within
from dcv.studies.compat.record import results_of
from dcv.studies.compat.reporting import fit_log
from dcv.studies.compat.tuning import Tuning, callbacks_in, is_plain_search, tune
from dcv.studies.guard import without_stopped
from dcv.worker.config import recording_warnings
from dcv.worker.request import Candidate, Job, Request, Scorer

_SEARCHES_AT_ONCE = 128


class _Tuned(NamedTuple):
    tuning: Tuning
    warnings: list[Warned]


# Some of a request's candidates, a request for them, and the work of the search that led to it.
Part = tuple[list[int], Request, Outcomes | None]


def has_search_to_flatten(request: Request) -> bool:
    return any(_can_flatten(candidate, request) for candidate in request.candidates)


def _can_flatten(candidate: Candidate, request: Request) -> bool:
    search = candidate.estimator
    if not is_plain_search(search) or request.carry > 1 or request.around_fit is not None:
        return False
    if not search.refit or callbacks_in(search) or isinstance(request.splits, Permuted):
        return False
    return not get_tags(search).input_tags.pairwise


def flattened(session: Session, request: Request) -> Iterator[list[Part]]:
    """Run the inner trials of a request's searches, and yield in turn what is then left to run."""
    is_flat = np.array([_can_flatten(candidate, request) for candidate in request.candidates])
    if others := np.flatnonzero(~is_flat).tolist():
        candidates = [request.candidates[number] for number in others]
        yield [(others, replace(request, candidates=candidates), None)]
    cells = list(product(np.flatnonzero(is_flat).tolist(), range(len(request.splits))))
    for start in range(0, len(cells), _SEARCHES_AT_ONCE):
        some = cells[start : start + _SEARCHES_AT_ONCE]
        trials = [_one_trial(request, *cell) for cell in some]
        searches = [partial(_tune, session.job, trial) for trial in trials]
        tuned = in_lockstep(searches, partial(_run_inner, session))
        # A search that went wrong runs whole instead, and so fails just as it would have.
        yield [
            ([number], _trial_of_winner(trial, result.tuning), _inner_work(result))
            if isinstance(result, _Tuned)
            else ([number], trial, None)
            for (number, _), trial, result in zip(some, trials, tuned, strict=True)
        ]


def _one_trial(request: Request, candidate: int, split: int) -> Request:
    return replace(
        request,
        candidates=[request.candidates[candidate]],
        splits=Some(request.splits, range(split, split + 1)),
        first_split=request.first_split + split,
    )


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

    def run(request: Request, rows_of_table: range) -> Outcomes:
        # An error must end this search alone, so it is recorded here and raised by the search.
        on_error = None if request.raise_fit_errors else request.on_score_error
        inner = replace(
            request,
            candidates=[_as_inner(each, candidate) for each in request.candidates],
            splits=Within(request.splits, rows, num_samples(job.X)),
            seed=derive_seed(outer.seed, outer.first_split),
            sample=None,
            raise_fit_errors=False,
            on_score_error=on_error,
        )
        return ask((inner, fit_log(inner, search.verbose, is_search=True)))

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


def _as_inner(tried: Candidate, search: Candidate) -> Candidate:
    """Give a candidate that a search tries the settings of the search itself."""
    # A grid may set a seed, or bring a model that has one.
    may_seed = any(k.endswith("random_state") or is_estimator(v) for k, v in tried.params.items())
    return replace(without_stopped(tried), has_free_seed=search.has_free_seed and not may_seed)


def _trial_of_winner(outer: Request, tuning: Tuning) -> Request:
    """Ask for the winner on the outer split, put back in its search only if that will be seen."""
    search = tuning.search
    scorers = [_for_the_winner(scorer, search) for scorer in outer.scorers]
    winner = replace(tuning.winner(), name=outer.candidates[0].name)
    if outer.keep_models or outer.statistic is not None or None in scorers:
        if package_of(type(search)) == "dcv":
            search.results_ = results_of(tuning)
        return replace(outer, candidates=[winner])
    return replace(
        outer, candidates=[replace(winner, finish=None)], scorers=list(filter(None, scorers))
    )


def _for_the_winner(scorer: Scorer, search: Any) -> Scorer | None:
    """Find a scorer that gives the winner the score this one gives its search, if any does."""
    if scorer_parts(scorer.function):
        return scorer
    if not calls_own_score(scorer.function) or scorer.params:
        return None
    own = search.scorer_.get(search.refit) if isinstance(search.scorer_, dict) else search.scorer_
    return replace(scorer, function=own) if scorer_parts(own) or calls_own_score(own) else None


def _inner_work(tuned: _Tuned) -> Outcomes:
    """Sum up a search's cost, warnings and choice, as the outcome of one trial."""
    work = Outcomes(1, 1)
    (work.kept_table("chosen")[0, 0],) = plain_params([tuned.tuning.search.best_params_])
    work.warnings.update((0, warned) for warned in tuned.warnings)
    for each in tuned.tuning.outcomes:
        work.fit_time += each.fit_time.sum() + each.score_time.sum()
        work.shortcuts.update(each.shortcuts)
        work.n_fits += each.n_fits
        work.drew_random_numbers |= each.drew_random_numbers
    return work


def with_inner_work(trial: Outcomes, work: Outcomes | None) -> Outcomes:
    """Add a nested search's work, if there was any, to a copy of its winner's trial."""
    if work is None:
        return trial
    total = Outcomes(1, 1)
    for part in (work, trial):
        total.paste(part, [0], 0)
    total.fit_time += work.fit_time
    return total


class _Ended(NamedTuple):
    result: Any


class _Abandoned(BaseException):
    pass


class _Asker:
    def __init__(self, function: Callable[[Callable[[Any], Any]], Any]) -> None:
        self._to_thread: SimpleQueue[Any] = SimpleQueue()
        self._from_thread: SimpleQueue[Any] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, args=(function,), daemon=True)
        self.said: Any = None

    def start(self) -> None:
        self._thread.start()
        self.said = self._from_thread.get()

    def abandon(self) -> None:
        if self._thread.is_alive():
            self._to_thread.put(_Abandoned())
            self._thread.join()

    def _run(self, function: Callable[[Callable[[Any], Any]], Any]) -> None:
        try:
            result = function(self._ask)
        except BaseException as error:
            result = error
        self._from_thread.put(_Ended(result))

    def _ask(self, question: Any) -> Any:
        self._from_thread.put(question)
        answer = self._to_thread.get()
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def tell(self, answer: Any) -> None:
        self._to_thread.put(answer)
        self.said = self._from_thread.get()


def in_lockstep(
    functions: Sequence[Callable[[Callable[[Any], Any]], Any]],
    answer_all: Callable[[list[Any]], Sequence[Any]],
) -> list[Any]:
    """Answer functions' questions together, and give what each function returned or raised.

    scikit-learn's searches call back for every round, so each needs a stack of its own: a thread.
    Only one runs at a time, in a fixed order, which keeps the whole as repeatable as a loop.
    An answer that is an exception is raised in its function.
    """
    askers = list(map(_Asker, functions))
    try:
        for asker in askers:
            asker.start()
        while asking := [asker for asker in askers if not isinstance(asker.said, _Ended)]:
            for asker, answer in zip(asking, answer_all([a.said for a in asking]), strict=True):
                asker.tell(answer)
    finally:
        for asker in askers:
            asker.abandon()
    return [asker.said.result for asker in askers]
