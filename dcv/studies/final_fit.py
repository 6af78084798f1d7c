"""The fit of a search's choice on all the rows searched, and its test on the rows set aside."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from dcv.core.outcomes import Outcomes, Status
from dcv.results.record import FINAL, REFIT, Design, Record
from dcv.results.recording import design_of
from dcv.splits.drawn import Listed
from dcv.studies.data import StudyData
from dcv.studies.design import with_held_out
from dcv.studies.refitting import Refitter, refit
from dcv.studies.runner import Runner, StudyStep
from dcv.studies.study import StudyPlan
from dcv.studies.wrappers import without_wrappers
from dcv.worker.request import Candidate, Fitting, Job, Request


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


class FinalFit:
    """Fits a search's candidates on all the rows searched, and scores them on the test rows."""

    def __init__(self, plan: StudyPlan, refitter: Refitter) -> None:
        self.plan, self.refitter = plan, refitter
        self._record = [plan.record]  # in a list, so that the runner need not refer to this object
        self.runner = Runner(partial(self._record.__getitem__, 0))
        self._models: dict[int, Any] = {}

    def update(self, **fields: Any) -> None:
        """Change the study's record."""
        self._record[0] = replace(self._record[0], **fields)

    def opened(self) -> AbstractContextManager[None]:
        """Open a session on the rows searched."""
        return self.runner.opened(self.plan.job(self.refitter.fitting))

    def choose(self, number: int, is_fitted: bool) -> Any:
        """Settle a candidate's final parameters. In such a session, fit it; None if that fails."""
        trials, model = self.runner.results()._view.table(), None
        if is_fitted:
            candidate = self.refitter.candidate(number, trials)
            model = without_wrappers(refit(self.runner, candidate, number, self.plan.record.seed))
            self._models[number] = model
        params = self.refitter.final_params(number, trials, model)
        self.update(final_params={**self._record[0].final_params, number: params})
        return model

    def for_results(self) -> dict[str, Any]:
        """Give the fields of `InMemory` by which results refit, and run a final test."""
        fields: dict[str, Any] = {"refit": self.refitter}
        if (test := self.plan.test) is not None:
            fields |= {"run_final_test": self._test, "test_y": test.labels.y}
        return fields

    def _test(self, number: int, tables: dict[str, Outcomes]) -> tuple[Record, Any]:
        try:
            self._score(number)
        finally:
            tables.update(self.runner.results()._outcomes)
        return self._record[0], self._models[number]

    def _score(self, number: int) -> None:
        plan, runner, test = self.plan, self.runner, self.plan.test
        assert test is not None
        if self._models.get(number) is None:
            with self.opened():
                if self.choose(number, is_fitted=True) is None:
                    raise RuntimeError(f"The refit failed: {self._failure(REFIT, number)}")
        (name,) = self.refitter.models
        fitted = Candidate(_Frozen(self._models[number]), finish=_thawed, name=name)
        request = Request([fitted], _test_split(test), plan.scorers(test), plan.record.seed)
        request = replace(
            request, keep_responses=plan.kept_methods if test.can_be_gathered else None
        )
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
