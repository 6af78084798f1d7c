"""The fit of a search's choice on all the rows searched, and its test on the rows set aside."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from dcv.core.options import options
from dcv.core.outcomes import Outcomes, Status
from dcv.data.rows import private_copy
from dcv.results.record import FINAL, REFIT, Design
from dcv.results.recording import design_of
from dcv.splits.drawn import Listed
from dcv.studies.compat.reporting import raise_if_stopped, use_up_global_seed, warn_again
from dcv.studies.data import StudyData
from dcv.studies.design import with_held_out
from dcv.studies.opening import all_rows, is_in_memory
from dcv.studies.runner import Runner, StudyStep
from dcv.studies.study import StudyPlan
from dcv.studies.wrappers import without_wrappers
from dcv.worker.request import Candidate, Fitting, Job, Request


def refit(
    runner: Runner,
    winner: Candidate,
    number: int,
    seed: int,
    around_fit: Callable[[Any], AbstractContextManager[Any]] = nullcontext,
) -> Any:
    """Fit candidate `number` on all the rows of the open session, and finish it in the caller.

    A study records a failure, and gives None. A drop-in raises and warns as scikit-learn does,
    and so fits rows that are in memory right here, inside `around_fit(estimator)`.
    """
    job, finish = runner.session.job, winner.finish or (lambda model, seconds: model)
    if job.mirrors_sklearn and is_in_memory(job.X):
        estimator = clone(winner.estimator).set_params(**clone(winner.params, safe=False))
        # Copies, since a step may write to its input.
        data = [private_copy(part) for part in (job.X, job.y) if part is not None]
        # The session holds the store, so a call inside the fit cannot.
        with options(store=None), around_fit(estimator):
            start = time.perf_counter()
            estimator.fit(*data, **winner.fit_params)
            return finish(estimator, time.perf_counter() - start)
    request = Request([replace(winner, finish=None)], all_rows(job.X), (), seed, parts=())
    request = replace(request, keep_models=True, raise_fit_errors=job.mirrors_sklearn)
    fitted = runner.run(StudyStep(REFIT, [number], request))
    if job.mirrors_sklearn:
        warn_again(use_up_global_seed(fitted))
        raise_if_stopped(fitted)
    if fitted.status[0, 0] != Status.OK:
        return None
    return finish(fitted.kept["model"][0, 0], float(fitted.fit_time[0, 0]))


def _test_split(test: StudyData) -> Listed:
    rows = np.arange(test.table.n_rows)
    return Listed([(rows[:1], rows)], len(rows))  # the model is frozen, so it trains on nothing


def design_of_test(test: StudyData, n_searched: int) -> Design:
    splits = _test_split(test)
    design = replace(design_of(splits, test.labels), train_size=n_searched)
    return with_held_out(design, test.labels, splits) if test.can_be_gathered else design


class _Frozen(FrozenEstimator):
    """Lets any fitted model be scored as a trial."""

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = False  # the columns are already those of its training rows
        return tags


def _thawed(frozen: _Frozen, seconds: float) -> Any:
    return frozen.estimator


@dataclass(frozen=True)
class FinalFit:
    """Fits a search's candidates on all the rows searched, and scores them on the test rows."""

    plan: StudyPlan
    runner: Runner
    candidates: Sequence[Candidate]
    fitting: Fitting
    _models: dict[int, Any] = field(default_factory=dict)

    def opened(self) -> AbstractContextManager[None]:
        """Open a session on the rows searched."""
        return self.runner.opened(self.plan.job(self.fitting))

    def model(self, number: Any) -> Any:
        """Fit a candidate, in such a session. None if the fit failed."""
        model = refit(self.runner, self.candidates[number], number, self.plan.record.seed)
        self._models[number] = without_wrappers(model)
        return self._models[number]

    def for_results(self) -> dict[str, Any]:
        """Give the fields of `InMemory` by which results run and summarise a final test."""
        test = self.plan.test
        return {} if test is None else {"run_final_test": self._test, "test_y": test.labels.y}

    def _test(self, number: int, tables: dict[str, Outcomes]) -> None:
        try:
            self._score(number)
        finally:
            tables.update(self.runner.results()._outcomes)

    def _score(self, number: int) -> None:
        plan, runner, test = self.plan, self.runner, self.plan.test
        assert test is not None
        if self._models.get(number) is None:
            with self.opened():
                if self.model(number) is None:
                    raise RuntimeError(f"The refit failed: {self._failure(REFIT, number)}")
        name = self.candidates[number].name
        fitted = Candidate(_Frozen(self._models[number]), finish=_thawed, name=name)
        request = Request([fitted], _test_split(test), plan.scorers(test), plan.record.seed)
        request = replace(request, keep_responses=() if test.can_be_gathered else None)
        # A fit on a sample is scored a partition at a time, and this model needs no rows to fit.
        fitting = Fitting(max_train_rows=None if test.can_be_gathered else 1)
        with runner.opened(Job(test.table.X, test.table.y, fitting=fitting)):
            scored = runner.run(StudyStep(FINAL, [number], request))
        if all(np.isnan(scores[0, 0]) for scores in scored.scores.values()):
            scored.status[:] = Status.FAILED  # nothing was learnt, so the rows are not spent
            raise RuntimeError(f"The test rows could not be scored: {self._failure(FINAL, number)}")

    def _failure(self, table: str, number: int) -> str:
        failures = self.runner.results()._outcomes[table].failures
        found = (failure.message for failure, cells in failures.items() if (number, 0) in cells)
        return next(found, "the metric has no value on them.")
