"""Fits of one candidate on all the rows of a study."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone

from dcv.core.options import options
from dcv.core.outcomes import Outcomes, Status
from dcv.data.rows import private_copy
from dcv.results.record import REFIT
from dcv.studies.candidates import Candidates
from dcv.studies.compat.reporting import raise_if_stopped, use_up_global_seed, warn_again
from dcv.studies.data import StudyData
from dcv.studies.design import SplitRows
from dcv.studies.opening import all_rows, is_in_memory
from dcv.studies.runner import Runner, StudyStep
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
    runner.session.progress.phase = "refitting"
    if job.mirrors_sklearn and is_in_memory(job.X):
        estimator = clone(winner.estimator).set_params(**clone(winner.params, safe=False))
        # Copies, since a step may write to its input.
        data = [private_copy(part) for part in (job.X, job.y) if part is not None]
        # The session holds the store, so a call inside the fit cannot.
        with options(store=None, on_result=None), around_fit(estimator):
            start = time.perf_counter()
            estimator.fit(*data, **winner.fit_params)
            return finish(estimator, time.perf_counter() - start)
    fitted = _fit_on_all_rows(runner, winner, number, seed)
    if job.mirrors_sklearn:
        warn_again(use_up_global_seed(fitted))
        raise_if_stopped(fitted)
    if fitted.status[0, 0] != Status.OK:
        return None
    return finish(fitted.kept["model"][0, 0], float(fitted.fit_time[0, 0]))


def _fit_on_all_rows(runner: Runner, candidate: Candidate, number: int, seed: int) -> Outcomes:
    job = runner.session.job
    request = Request([replace(candidate, finish=None)], all_rows(job.X), (), seed, parts=())
    request = replace(request, keep_models=True, raise_fit_errors=job.mirrors_sklearn)
    return runner.run(StudyStep(REFIT, [number], request))


@dataclass(frozen=True)
class Refitter:
    """Makes and fits the final form of any candidate of a study."""

    models: Mapping[str, Any]
    fit_params: Mapping[str, Any]
    early_stopping: int | None
    rows: SplitRows
    fitting: Fitting
    settings: Sequence[Mapping[str, Any]] | None = None  # of a search, which has one model
    # Gives the rows searched together with those set aside, and their fit arguments.
    with_test_rows: Callable[[], tuple[StudyData, Mapping[str, Any]]] | None = None

    def __call__(self, number: int, rows: str, trials: Outcomes) -> Any:
        """Fit a candidate on the rows "searched", or on "all", in a session of its own."""
        if rows not in ("searched", "all"):
            raise ValueError(f"rows must be 'searched' or 'all'; got {rows!r}.")
        if rows == "all" and self.with_test_rows is not None:
            data, fit_params = self.with_test_rows()
            design = replace(self.rows.design, n_rows=data.table.n_rows)
            more = replace(self.rows, data=data, design=design)
            return replace(self, rows=more, fit_params=fit_params)(number, "searched", trials)
        table, runner = self.rows.data.table, Runner(None)
        with runner.opened(Job(table.X, table.y, fitting=self.fitting)):
            fitted = _fit_on_all_rows(
                runner, self.candidate(number, trials), number, self.rows.seed
            )
        if fitted.status[0, 0] != Status.OK:
            cause = next((each.message for each in fitted.failures), "it crashed or timed out.")
            raise RuntimeError(f"The refit failed: {cause}")
        warn_again(fitted)
        return without_wrappers(fitted.kept["model"][0, 0])

    def candidate(self, number: int, trials: Outcomes) -> Candidate:
        """Make the candidate, with the rounds of its trials in place of early stopping."""
        rounds = self._rounds(number, trials)
        maker = self._maker(number, None if rounds else self.early_stopping)
        return maker.make({**self._setting(number), **rounds})

    def final_params(self, number: int, trials: Outcomes, fitted: Any) -> dict[str, Any]:
        """Give what its final fit has beside its own parameters: rounds, and seeds that matter."""
        rounds = self._rounds(number, trials)
        return rounds | self._maker(number, None).seeds({**self._setting(number), **rounds}, fitted)

    def _rounds(self, number: int, trials: Outcomes) -> dict[str, Any]:
        kept = {name: table[number] for name, table in trials.kept.items()}
        return self._maker(number, None).fixed_rounds(self._setting(number), kept)

    def _setting(self, number: int) -> Mapping[str, Any]:
        return {} if self.settings is None else self.settings[number]

    def _maker(self, number: int, early_stopping: int | None) -> Candidates:
        name, model = list(self.models.items())[number if self.settings is None else 0]
        return Candidates(name, model, self.rows, self.fit_params, early_stopping)
