"""scikit-learn's searches, with their trials on dcv's engine."""

import time
from dataclasses import replace
from typing import Any, Self

import sklearn.model_selection as sk
from sklearn.base import clone
from sklearn.utils import indexable

from dcv.core import sklearn_private
from dcv.core.options import options
from dcv.core.outcomes import Outcomes
from dcv.core.seeds import peek_global_seed
from dcv.core.sklearn_private import fit_context, rows_of_params
from dcv.data.rows import LazyRows, private_copy
from dcv.model_selection.answers import raise_if_stopped, use_up_global_seed, warn_again
from dcv.model_selection.partitioned import session_on, takes_partitions
from dcv.model_selection.record import record_of_search, results_of
from dcv.model_selection.resuming import resumable
from dcv.model_selection.tuning import Tuning, install_refit
from dcv.model_selection.verbose import FitLog
from dcv.results.book import Book
from dcv.results.record import MAIN
from dcv.scheduler.session import Session
from dcv.worker.request import Candidate, Request


class _OnEngine:
    n_jobs: int | None
    verbose: int
    refit: Any
    best_params_: dict[str, Any]

    @takes_partitions
    @fit_context(prefer_skip_nested_validation=False)
    @resumable
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Try the candidates, and refit the best. `params` are as in scikit-learn."""
        X, y = indexable(X, y)
        tuning = Tuning(self, X, y, rows_of_params(X, params))
        requests: list[Request] = []
        book = Book(lambda: record_of_search(tuning, requests))
        with session_on(X, y, self.n_jobs, bool(self.refit)) as session:

            def run(request: Request) -> Outcomes:
                first = sum(len(earlier.candidates) for earlier in requests)
                requests.append(request)
                rows = range(first, first + len(request.candidates))
                placement = book.place(session, request, MAIN, rows)
                log = FitLog(request, self.verbose, is_search=True) if self.verbose > 1 else None
                placement.outcomes = session.run_one(request, log)
                return use_up_global_seed(placement.outcomes)

            tuning.search_with(run)
            if self.refit and isinstance(X, LazyRows):
                self._refit_on_workers(tuning, session)
            elif self.refit:
                with options(store=None):  # the session holds it, so a call inside the fit cannot
                    self._refit(tuning)
        self.results_ = results_of(tuning)
        tuning.task.end()
        return self

    def __dir__(self) -> list[str]:
        # Code that goes through the fitted attributes, to log or compare them, knows no others.
        return [name for name in super().__dir__() if name != "results_"]

    def _refit_on_workers(self, tuning: Tuning, session: Session) -> None:
        from dcv.partitions.splits import all_rows

        winner = Candidate(tuning.estimator, self.best_params_, tuning.fit_params)
        request = Request([winner], all_rows(tuning.X.source), (), peek_global_seed(), parts=())
        fitted = session.run_one(replace(request, keep_models=True, raise_fit_errors=True))
        warn_again(use_up_global_seed(fitted))
        raise_if_stopped(fitted)
        install_refit(self, fitted.kept["model"][0, 0], float(fitted.fit_time[0, 0]))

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
