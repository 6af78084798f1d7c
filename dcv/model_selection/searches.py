"""scikit-learn's searches, with their trials on dcv's engine."""

import time
from dataclasses import replace
from typing import Any, Self

import sklearn.model_selection as sk
from sklearn.base import clone
from sklearn.utils import indexable

from dcv.core import sklearn_private
from dcv.core.outcomes import Outcomes
from dcv.core.sklearn_private import fit_context, rows_of_params
from dcv.data.rows import private_copy
from dcv.model_selection.answers import use_up_global_seed
from dcv.model_selection.record import record_of_search, results_of
from dcv.model_selection.resuming import resumable
from dcv.model_selection.tuning import Tuning, install_refit
from dcv.model_selection.verbose import FitLog
from dcv.results.book import Book
from dcv.results.record import MAIN
from dcv.scheduler.session import Session
from dcv.worker.request import Job, Request


class _OnEngine:
    n_jobs: int | None
    verbose: int
    refit: Any
    best_params_: dict[str, Any]

    @fit_context(prefer_skip_nested_validation=False)
    @resumable
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Try the candidates, and refit the best. `params` are as in scikit-learn."""
        X, y = indexable(X, y)
        tuning = Tuning(self, X, y, rows_of_params(X, params))
        requests: list[Request] = []
        book = Book(lambda: record_of_search(tuning, requests))
        with Session(Job(X, y, mirrors_sklearn=True), self.n_jobs) as session:

            def run(request: Request) -> Outcomes:
                first = sum(len(earlier.candidates) for earlier in requests)
                requests.append(request)
                book.place(session, request, MAIN, range(first, first + len(request.candidates)))
                log = FitLog(request, self.verbose, is_search=True) if self.verbose > 1 else None
                return use_up_global_seed(session.run_one(request, log))

            tuning.search_with(run)
            if self.refit:
                self._refit(tuning)
        self.results_ = results_of(tuning)
        tuning.task.end()
        return self

    def _refit(self, tuning: Tuning) -> None:
        estimator = clone(tuning.estimator).set_params(**clone(self.best_params_, safe=False))
        root = tuning.task.context
        context = root and root.subcontext(task_name="refit-with-best-params")
        # Copies, since a step may write to its input.
        data = [private_copy(part) for part in (tuning.X, tuning.y) if part is not None]
        with replace(tuning.task, context=context).fitting(estimator):
            start = time.perf_counter()
            estimator.fit(*data, **tuning.fit_params)
            install_refit(self, estimator, time.perf_counter() - start)


class GridSearchCV(_OnEngine, sk.GridSearchCV):
    """`sklearn.model_selection.GridSearchCV` on dcv's engine. Once fitted, it has `results_`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> search = GridSearchCV(Ridge(), {"alpha": [0.001, 1, 1000]})
    >>> search.fit(*load_diabetes(return_X_y=True)).best_params_
    {'alpha': 0.001}
    """


class RandomizedSearchCV(_OnEngine, sk.RandomizedSearchCV):
    """`sklearn.model_selection.RandomizedSearchCV` on dcv's engine, with `results_`."""


class HalvingGridSearchCV(_OnEngine, sklearn_private.HalvingGridSearchCV):
    """`sklearn.model_selection.HalvingGridSearchCV` on dcv's engine, with `results_`."""


class HalvingRandomSearchCV(_OnEngine, sklearn_private.HalvingRandomSearchCV):
    """`sklearn.model_selection.HalvingRandomSearchCV` on dcv's engine, with `results_`."""


OUR_SEARCHES = (GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV)
# A subclass of any of these may have a `fit` of its own.
SEARCH_CLASSES = frozenset({*OUR_SEARCHES, *(ours.__bases__[1] for ours in OUR_SEARCHES)})
