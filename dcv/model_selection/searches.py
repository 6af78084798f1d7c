"""scikit-learn's searches, with their trials on dcv's engine."""

from functools import partial
from typing import Any, Self

import sklearn.model_selection as sk
from sklearn.utils import indexable

from dcv.core import sklearn_private
from dcv.core.outcomes import Outcomes
from dcv.core.seeds import peek_global_seed
from dcv.core.sklearn_private import fit_context, rows_of_params
from dcv.core.trackers import logged_like
from dcv.model_selection.drop_in import documented_like
from dcv.results.record import MAIN
from dcv.studies.compat.record import record_of_search, results_of
from dcv.studies.compat.reporting import fit_log, use_up_global_seed
from dcv.studies.compat.tuning import Tuning
from dcv.studies.opening import takes_partitions
from dcv.studies.refitting import refit
from dcv.studies.runner import Runner, StudyStep
from dcv.worker.request import Fitting, Job, Request
from dcv.worker.seeding import resumable


class _OnEngine:
    n_jobs: int | None
    verbose: int
    refit: Any
    best_index_: int

    @documented_like(sk.GridSearchCV.fit)
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """In dcv, `X` may also be a Dask collection or the path of Parquet files, and `y` and
        `groups` the names of its columns. The winner is then refitted on a worker.
        """
        fit = logged_like(getattr(super().fit, "__func__", None), _OnEngine._fit)  # type: ignore[misc]
        return fit(self, X, y, **params)

    @takes_partitions
    @fit_context(prefer_skip_nested_validation=False)
    @resumable
    def _fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        X, y = indexable(X, y)
        tuning = Tuning(self, X, y, rows_of_params(X, params))
        runner = Runner(partial(record_of_search, tuning))

        def run(request: Request, rows: range) -> Outcomes:
            log = fit_log(request, self.verbose, is_search=True)
            return use_up_global_seed(runner.run(StudyStep(MAIN, rows, request), log))

        fitting = Fitting(refits=bool(self.refit))
        with runner.opened(Job(X, y, mirrors_sklearn=True, fitting=fitting), self.n_jobs):
            tuning.search_with(run)
            if self.refit:
                number, seed = int(self.best_index_), peek_global_seed()
                refit(runner, tuning.winner(), number, seed, tuning.task.refitting)
        self.results_ = results_of(tuning)
        tuning.task.end()
        return self

    def __dir__(self) -> list[str]:
        # Code that goes through the fitted attributes, to log or compare them, knows no others.
        return [name for name in super().__dir__() if name != "results_"]


@documented_like(sk.GridSearchCV)
class GridSearchCV(_OnEngine, sk.GridSearchCV):
    """This is dcv's drop-in. It gives the same numbers, fits shared steps once, and runs where
    `dcv.options` says. Once fitted, it also has `results_`, a `dcv.Results`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> search = GridSearchCV(Ridge(), {"alpha": [0.001, 1, 1000]})
    >>> search.fit(*load_diabetes(return_X_y=True)).best_params_
    {'alpha': 0.001}
    """


@documented_like(sk.RandomizedSearchCV)
class RandomizedSearchCV(_OnEngine, sk.RandomizedSearchCV):
    """This is dcv's drop-in. It gives the same numbers, fits shared steps once, and runs where
    `dcv.options` says. Once fitted, it also has `results_`, a `dcv.Results`.
    """


@documented_like(sklearn_private.HalvingGridSearchCV)
class HalvingGridSearchCV(_OnEngine, sklearn_private.HalvingGridSearchCV):
    """This is dcv's drop-in, which needs no `enable_halving_search_cv`. It gives the same numbers,
    and runs where `dcv.options` says. Once fitted, it also has `results_`, a `dcv.Results`.
    """


@documented_like(sklearn_private.HalvingRandomSearchCV)
class HalvingRandomSearchCV(_OnEngine, sklearn_private.HalvingRandomSearchCV):
    """This is dcv's drop-in, which needs no `enable_halving_search_cv`. It gives the same numbers,
    and runs where `dcv.options` says. Once fitted, it also has `results_`, a `dcv.Results`.
    """
