"""What `fit` does for any of scikit-learn's searches, with the trials run by someone else.

The search still makes its own candidates, table and choice, through the hooks that scikit-learn
gives its subclasses. Its callbacks, where the release has them, are told how it goes.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, check_cv

from dcv.core.anatomy import Anatomy, package_of
from dcv.core.outcomes import Outcomes, Status
from dcv.core.seeds import peek_global_seed
from dcv.core.sklearn_private import (
    BaseSuccessiveHalving,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    callbacks_of,
    fit_context,
    named_scorers,
    num_samples,
)
from dcv.splits.drawn import draw_splits
from dcv.studies.compat.reporting import (
    error_handling,
    metric_names,
    report_failures,
    scores_of,
    warn_again,
)
from dcv.studies.compat.routing import UNNAMED, as_scorers
from dcv.worker.request import Candidate, Request
from dcv.worker.sample import RowSample

SKLEARN_SEARCHES = (GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV)
# Runs one round, whose candidates are these rows of the search's table.
RunRound = Callable[[Request, range], Outcomes]


def callbacks_in(*things: Any) -> list[Any]:
    return [callback for part in Anatomy().parts(things) for callback in callbacks_of(part)]


@dataclass(frozen=True)
class Task:
    """A node of the callbacks' tree of tasks. Without a context, it does nothing."""

    search: Any
    context: Any
    X: Any
    y: Any
    fit_params: Mapping[str, Any]

    def begin(self) -> None:
        if self.context is not None:
            self.context.call_on_fit_task_begin(**self._arguments())

    def end(self) -> None:
        if self.context is not None:
            self.context.call_on_fit_task_end(**self._arguments())

    @contextmanager
    def fitting(self, estimator: Any) -> Iterator[None]:
        if self.context is None:
            yield
            return
        try:
            with self.context.propagate_callback_context(estimator):
                self.begin()
                yield
        finally:
            self.end()

    def refitting(self, estimator: Any) -> AbstractContextManager[None]:
        context = self.context and self.context.subcontext(task_name="refit-with-best-params")
        return replace(self, context=context).fitting(estimator)

    def _arguments(self) -> dict[str, Any]:
        weights = self.fit_params.get("sample_weight")
        metadata = None if weights is None else {"sample_weight": weights}
        return {"estimator": self.search, "X": self.X, "y": self.y, "metadata": metadata}


class TrialTasks:
    """Gives each trial of a round its task."""

    def __init__(self, search: Any, parent: Any, shape: Sequence[int]) -> None:
        self.search = search
        self._n_splits = shape[1]
        self._contexts = [
            parent.subcontext(task_name="candidate-split-evaluation", task_id=number)
            for number in range(shape[0] * shape[1])
        ]

    def __call__(
        self, candidate: int, split: int, estimator: Any, X: Any, y: Any, params: Mapping[str, Any]
    ) -> Any:
        context = self._contexts[candidate * self._n_splits + split]
        return Task(self.search, context, X, y, params).fitting(estimator)


def is_plain_search(model: Any) -> bool:
    """Whether this is one of scikit-learn's searches or a drop-in, and no other subclass."""
    return isinstance(model, SKLEARN_SEARCHES) and package_of(type(model)) in ("sklearn", "dcv")


class Tuning:
    """One fit of a search, on the rows `X` and `y`.

    Inside an outer split, `params` stay those of the whole table, on which the trials run, and
    `split_params` cuts the splitter's to the rows searched.
    """

    def __init__(
        self, search: Any, X: Any, y: Any, params: Mapping[str, Any], split_params: Callable = dict
    ) -> None:
        self.search, self.X, self.y = search, X, y
        self.scorer, self._refit_metric = search._get_scorers()
        routed = search._get_routed_params_for_fit(params)
        self.fit_params = routed.estimator.fit
        self._split_params = split_params(routed.splitter.split)
        self._scorers = as_scorers(self.scorer, routed.scorer.score, y)
        self.has_chosen = False
        self.rounds: list[tuple[Request, range]] = []  # the last may still be running
        self.outcomes: list[Outcomes] = []
        self._extra_columns: dict[str, list[Any]] = defaultdict(list)
        self._table: dict[str, Any] = {}
        context = None
        if hasattr(search, "_init_callback_context"):
            context = search._init_callback_context(max_subtasks=1 + (search.refit is not False))
        self.task = Task(search, context, X, y, params)

    def search_with(self, run: RunRound) -> None:
        """Set everything on the search but what comes of the refit."""
        search = self.search
        self.task.begin()
        self._cv = check_cv(search.cv, self.y, classifier=is_classifier(search.estimator))
        search._checked_cv_orig = self._cv
        is_halving = isinstance(search, BaseSuccessiveHalving)
        if is_halving:
            search._n_samples_orig = num_samples(self.X)
            search._check_input_parameters(X=self.X, y=self.y, split_params=self._split_params)
        search.n_splits_ = self._cv.get_n_splits(self.X, self.y, **self._split_params)
        self.estimator = clone(search.estimator)
        takes_context = "callback_ctx" in inspect.signature(search._run_search).parameters
        context = {"callback_ctx": self.task.context} if takes_context else {}
        search._run_search(partial(self._evaluate, run), **context)
        self._choose(scores_best=is_halving or not callable(search.refit))
        search.scorer_ = named_scorers(self.scorer) or self.scorer
        search.cv_results_ = self._table

    def _evaluate(
        self,
        run: RunRound,
        candidate_params: Iterable[Mapping[str, Any]],
        cv: Any = None,
        more_results: Mapping[str, Any] | None = None,
        callback_ctx: Any = None,
    ) -> dict[str, Any]:
        request = self._request(list(candidate_params), cv or self._cv, callback_ctx)
        first = self.rounds[-1][1].stop if self.rounds else 0
        self.rounds.append((request, range(first, first + len(request.candidates))))
        outcomes = run(*self.rounds[-1])
        warn_again(outcomes)
        report_failures(outcomes, self.search.error_score)
        self.outcomes.append(outcomes)
        for key, values in (more_results or {}).items():
            self._extra_columns[key].extend(values)
        self._table = self._tabulate()
        return self._table

    def _request(self, settings: list[Mapping[str, Any]], cv: Any, context: Any) -> Request:
        search = self.search
        splits = draw_splits(cv, self.X, self.y, **self._split_params)
        shape = (len(settings), len(splits))
        if len(splits) != search.n_splits_:
            raise ValueError(
                "cv.split and cv.get_n_splits return inconsistent results. "
                f"Expected {search.n_splits_} splits, got {len(splits)}"
            )
        if search.verbose > 0:
            print(
                f"Fitting {shape[1]} folds for each of {shape[0]} candidates, "
                f"totalling {shape[0] * shape[1]} fits"
            )
        if not all(shape):
            raise ValueError(
                "No fits were performed. Was the CV iterator empty? Were there no candidates?"
            )
        is_watched = context is not None and callbacks_in(search, settings)
        return Request(
            [Candidate(self.estimator, params, self.fit_params) for params in settings],
            splits,
            self._scorers,
            seed=peek_global_seed(),
            parts=("test", "train") if search.return_train_score else ("test",),
            sample=RowSample.of(len(settings), splits, self._split_params.get("groups")),
            around_fit=TrialTasks(search, context, shape) if is_watched else None,
            **error_handling(search.error_score),
        )

    def winner(self) -> Candidate:
        """Give the best candidate. Its `finish` puts the fitted model into the search."""
        finish = partial(_install_refit, self.search)
        return Candidate(self.estimator, self.search.best_params_, self.fit_params, finish)

    def metric_names(self) -> list[str] | None:
        return metric_names(self.scorer, self.outcomes)

    def _tabulate(self) -> dict[str, Any]:
        tables = self.outcomes

        def scores(part: Any, name: str) -> np.ndarray:
            return np.vstack([scores_of(t, part, name, self.search.error_score) for t in tables])

        # scikit-learn reshapes what it gathers, so one entry can hold all the trials.
        trials: dict[str, Any] = {
            "fit_time": np.vstack([table.fit_time for table in tables]),
            "score_time": np.vstack([table.score_time for table in tables]),
        }
        names = self.metric_names()
        for part in self.rounds[0][0].parts:
            several = {name: scores(part, name) for name in names or ()}
            trials[f"{part}_scores"] = several or scores(part, UNNAMED)
        settings = [c.params for request, _ in self.rounds for c in request.candidates]
        return self.search._format_results(
            settings, self.search.n_splits_, [trials], self._extra_columns
        )

    def _choose(self, scores_best: bool) -> None:
        search, metric = self.search, self._refit_metric
        names = self.metric_names()
        search.multimetric_ = names is not None
        if names and callable(search.scoring):
            search._check_refit_for_multimetric(names)
            metric = search.refit
        if search.refit or not names:
            search.best_index_ = search._select_best_index(
                search.refit, metric, self._eligible(metric)
            )
            search.best_params_ = self._table["params"][search.best_index_]
            self.has_chosen = True
            if scores_best:
                search.best_score_ = self._table[f"mean_test_{metric}"][search.best_index_]

    def _eligible(self, metric: Any) -> dict[str, Any]:
        """Give the table, with no chance for a candidate that crashed or hung."""
        status = np.vstack([each.status for each in self.outcomes])
        is_stopped = (status >= Status.CRASHED).any(axis=1)
        if not is_stopped.any() or callable(self.search.refit):
            return self._table
        if is_stopped.all() and self.search.refit:
            raise ValueError(
                "Every candidate crashed or timed out on a split, so none is refitted."
            )
        mean, rank = f"mean_test_{metric}", f"rank_test_{metric}"
        return self._table | {
            mean: np.where(is_stopped, np.nan, self._table[mean]),
            rank: np.where(is_stopped, len(status) + 1, self._table[rank]),
        }


@fit_context(prefer_skip_nested_validation=False)
def tune(
    search: Any, X: Any, y: Any, params: Mapping[str, Any], run: RunRound, split_params: Callable
) -> Tuning:
    """Do all of a search's `fit` but the refit."""
    tuning = Tuning(search, X, y, params, split_params)
    tuning.search_with(run)
    return tuning


def _install_refit(search: Any, estimator: Any, seconds: float) -> Any:
    """Complete a search with its winner, fitted on all its rows."""
    search.best_estimator_ = estimator
    search.refit_time_ = seconds
    if hasattr(estimator, "feature_names_in_"):
        search.feature_names_in_ = estimator.feature_names_in_
    return search
