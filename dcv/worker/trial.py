"""The one path that fits a candidate on a split, predicts and scores."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.pipeline import Pipeline

from dcv.core.outcomes import IMPORTANCE, Failure, Outcomes, Part, Status, is_transient
from dcv.core.sklearn_private import check_response_method
from dcv.data.rows import are_equal, is_plain_frame
from dcv.splits.recipes import Layout
from dcv.worker.boosters import FitData
from dcv.worker.config import recording_warnings
from dcv.worker.plan import Unit
from dcv.worker.request import Request
from dcv.worker.responding import recording_calls
from dcv.worker.scoring import ResponseBlock, ScoreWriter
from dcv.worker.seeding import TrialSeeder
from dcv.worker.split_data import JobData, Rows, SplitData
from dcv.worker.steps import CandidatePath
from dcv.worker.stopping import STOPS, rounds_inside, rounds_of


@dataclass(frozen=True, kw_only=True)
class PlainFit(Unit):
    """One candidate, fitted by itself. On several splits at once, it is one estimator, refitted."""

    request: Request
    path: CandidatePath

    def run(self, data: JobData, splits: range) -> Outcomes:
        if len(splits) == 1:
            return self._run_trial(data, splits.start, None).out
        outcomes, estimator = Outcomes(1, len(splits)), None
        for column, number in enumerate(splits):
            trial = self._run_trial(data, number, estimator)
            outcomes.paste(trial.out, [0], column)
            estimator = trial.estimator
        return outcomes

    @cached_property
    def _responds_twice(self) -> bool:
        """Whether kept responses would take the held-out rows through the steps once more."""
        scored = {use.methods[0] for use in self.path.scorers if use.methods}
        return bool(scored) and not scored.issuperset(self.request.keep_responses or ())

    def _run_trial(self, data: JobData, number: int, carried: Any) -> "Trial":
        last = self.path.last
        shared = [node for node in last.path[:-1] if node.is_shared or self._responds_twice]
        rows = data.split(self.request, number, last, shared)
        trial = Trial(rows, self.candidates[0], self.path, carried)
        trial.run()
        if trial.wrote_to_shared_rows():
            # The shared steps may have passed the raw rows on, and scikit-learn would score those.
            for node in shared:
                node.is_shareable = False
            trial = Trial(rows.raw, self.candidates[0], self.path, carried)
            trial.run()
        return trial


class Trial:
    """Fits the steps of a candidate that it shares with no other, and scores them."""

    def __init__(self, data: SplitData, candidate: int, path: CandidatePath, carried: Any) -> None:
        self.request = data.request
        self.out = Outcomes(1, 1)
        self.estimator = carried  # the last step, or a pipeline of the last few
        self._data, self._candidate, self._path = data, candidate, path
        self._nodes = path.last.path[data.depth :]
        self._writer = ScoreWriter(data.job, self.request, self.out, data.number)
        self._lent: dict[Rows, Any] = {}
        self._may_write = any(node.may_write_to_input for node in self._nodes)
        # Some models also tell the very array that they were fitted on from a copy of it.
        self._reuses_rows = data.must_show_writes and (self._may_write or not data.shared)

    def run(self) -> None:
        out = self.out
        with TrialSeeder(self._data.job.must_repeat) as seeder, recording_warnings() as caught:
            failure = self._fit(seeder)
            if failure is None:
                self._score()
            else:
                out.add_failure(failure, 0, 0)
            self._keep(is_fitted=failure is None)
        out.status[:] = Status.OK if failure is None else Status.FAILED
        out.drew_random_numbers = seeder.used_rng
        out.warnings.update((0, warned) for warned in caught)
        self._data.charge(out, [0])

    def wrote_to_shared_rows(self) -> bool:
        """Whether the steps wrote to their copy of shared rows, where that could change a score."""
        data = self._data
        if data.is_resampled and self._overwritten_targets is not None:
            return True
        return bool(data.shared) and not all(
            are_equal(X, data.peek(rows)) for rows, X in self._lent.items()
        )

    @property
    def _overwritten_targets(self) -> Any:
        y = self._y_fitted
        return None if y is None or are_equal(y, self._data.targets("fit")) else y

    def _fit(self, seeder: TrialSeeder) -> Failure | None:
        data = self._data
        self._build(seeder)
        try:
            has_validation = data.has_validation
        except ValueError as error:
            return Failure.of(error)
        params = self._fit_params("fit")
        start = time.perf_counter()
        X, y = self._lend("fit"), data.targets("fit")
        self._y_fitted = (
            y if self._reuses_rows and self._may_write and data.split.n_seen is None else None
        )
        arguments = (X,) if y is None and self._path.template is None else (X, y)
        method = "fit" if data.split.n_seen is None else "partial_fit"
        self.out.n_fits += len(self._nodes)
        context: AbstractContextManager[Any] = nullcontext()
        if around := self.request.around_fit:
            context = around(self._candidate, data.number, self.estimator, X, y, params)
        elif has_validation and (stopping := self._path.last.stopping):
            held: Rows = "validation"
            rows = FitData(self._lend(held), data.targets(held), self._fit_params(held))
            context = stopping.on(rows, self.estimator)
        elif all(each.has_valid_params for each in self._nodes):
            context = config_context(skip_parameter_validation=True)
        try:
            with context:
                getattr(self.estimator, method)(*arguments, **params)
        except Exception as error:
            if self.request.raise_fit_errors:
                raise
            return Failure.of(error)
        finally:
            self.out.fit_time[:] = time.perf_counter() - start
        for node in self._nodes:
            node.has_valid_params = node.is_plain
        return None

    def _build(self, seeder: TrialSeeder) -> None:
        data, nodes = self._data, self._nodes
        if self.estimator is None:
            self._steps = [data.build(node, seeder) for node in nodes]
        else:
            self._steps = [self.estimator]
        if len(nodes) == 1:
            self.estimator = self._steps[0]
            return
        kind = next((node.resampled_by for node in nodes if node.resampled_by), Pipeline)
        self.estimator = kind([(str(place), step) for place, step in enumerate(self._steps)])

    def _fit_params(self, rows: Rows) -> dict[str, Any]:
        own = [self._data.fit_params(node, rows) for node in self._nodes]
        if self._path.last.stopping is not None:
            del own[-1][STOPS]
        if len(own) == 1:
            return own[0]
        return {
            f"{at}__{name}": value for at, each in enumerate(own) for name, value in each.items()
        }

    @cached_property
    def _takes_arrays(self) -> bool:
        """Whether nobody could tell an array from the frame, which takes longer to check."""
        request, node, job = self.request, self._path.last, self._data.job
        is_seen = bool(request.keep_models or request.statistic or request.around_fit)
        is_seen |= any(use.needs != "responses" for use in self._path.scorers)
        if is_seen or node.parent is not None or node.may_write_to_input or not node.is_plain:
            return False
        if is_plain_frame not in job.memo:
            job.memo[is_plain_frame] = is_plain_frame(job.X)
        return job.memo[is_plain_frame]

    def _lend(self, rows: Rows) -> Any:
        """Give a copy of the rows; the same one each time where scikit-learn would reuse them."""
        if not self._reuses_rows:
            return self._copy(rows)
        rows = "fit" if rows == "train" and self._scores_on_fitted_rows else rows
        if rows not in self._lent:
            self._lent[rows] = self._copy(rows)
        return self._lent[rows]

    def _copy(self, rows: Rows) -> Any:
        X = self._data.lend(rows)
        return X.to_numpy() if self._takes_arrays else X

    @property
    def _scores_on_fitted_rows(self) -> bool:
        data = self._data
        is_whole = data.split.n_seen is None and not data.has_validation
        return self._reuses_rows and not data.shared and is_whole

    @cached_property
    def _all_steps(self) -> list[Any]:
        return [step for each in self._data.shared for step in each.fitted_steps()] + self._steps

    @cached_property
    def _model(self) -> Any:
        """The fitted candidate as the user described it."""
        model = self._path.model_of(self._all_steps)
        finish = self.request.candidates[self._candidate].finish
        return model if finish is None else finish(model, float(self.out.fit_time[0, 0]))

    def _score(self) -> None:
        start = time.perf_counter()
        for part in self.request.parts:
            self._score_part(part)
            if part == "test":
                self.out.score_time[:] = time.perf_counter() - start

    def _score_part(self, part: Part) -> None:
        data, estimator = self._data, self.estimator
        uses = [use for use in self._path.scorers if part == "test" or use.name != IMPORTANCE]
        methods = [use.method_of(self._steps[-1]) for use in uses]
        if data.job.mirrors_sklearn and len(uses) > 1:
            # Among several scorers, scikit-learn takes a missing method for a bad call.
            for use, method in zip(uses, methods, strict=True):
                if use.methods and method is None:
                    check_response_method(self._model, list(use.methods))
        responses = self._respond(part, list(filter(None, methods)))
        order = data.split.target_order
        given = ResponseBlock(
            part,
            [0],
            Layout(data.index(part)[None]),
            None if order is None else order[None],
            {method: as_block(response) for method, response in responses.items()},
            getattr(self._steps[-1], "classes_", None),
            self._steps[-1],
        )
        is_served = [method in responses for method in methods]
        # scikit-learn scores the training rows by targets that a step has overwritten.
        y = self._overwritten_targets if part == "train" and not data.is_resampled else None
        self._writer.score([use for use, ok in zip(uses, is_served, strict=True) if ok], given, y)
        for use in (use for use, ok in zip(uses, is_served, strict=True) if not ok):
            if use.needs == "last step":
                model, X = estimator, self._lend(part)
            else:
                model, X = self._model, data.raw.lend(part) if data.shared else self._lend(part)
            targets = data.targets(part) if y is None else y
            self._writer.ask(use, part, (0, 0), model, X, targets, data.index(part))

    def _respond(self, part: Part, methods: list[str]) -> dict[str, Any]:
        """Call each method once. One that fails is left for its scorer to fail on."""
        kept = self.request.kept_methods(part)
        responses, last = {}, self._steps[-1]
        wanted = dict.fromkeys([*methods, *kept])
        has_unscored = any(name not in methods and hasattr(last, name) for name in kept)
        with recording_calls(last, has_unscored and len(wanted) > 1) as replay:
            for method in wanted:
                replay.is_on = method not in methods
                try:
                    responses[method] = getattr(self.estimator, method)(self._lend(part))
                except Exception as error:
                    if method in kept and self.request.raise_fit_errors:
                        raise
                    self.out.transient |= is_transient(error)
        return responses

    def _keep(self, is_fitted: bool) -> None:
        if is_fitted:
            is_stopped = self._path.last.stopping is not None
            rounds = rounds_of(self.estimator) if is_stopped else rounds_inside(self.estimator)
            for name, value in rounds.items():
                self.out.kept_table(name)[0, 0] = value
        if self.request.statistic is not None and is_fitted:
            try:
                self.out.kept_table("statistic")[0, 0] = self.request.statistic(self._model)
            except Exception as error:
                self.out.add_failure(Failure.of(error, "statistic"), 0, 0)
        if self.request.keep_models:
            for node, step in zip(self._path.last.path, self._all_steps, strict=True):
                if node.was_unseeded:
                    step.random_state = None
            self.out.kept_table("model")[0, 0] = self._model


def as_block(response: Any) -> Any:
    """Give one trial's response the two axes of a block: candidates and splits."""
    return response[None, None] if type(response) is np.ndarray else [[response]]
