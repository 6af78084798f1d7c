"""The one path that fits a candidate on a split, predicts and scores."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from sklearn import config_context

from dcv.core.outcomes import Failure, Outcomes, Part, Status
from dcv.core.sklearn_private import check_response_method
from dcv.data.rows import is_plain_frame
from dcv.splits.recipes import Layout
from dcv.worker.config import recording_warnings
from dcv.worker.dice import TrialSeeder, take_back_dice
from dcv.worker.plan import FITTED, CandidatePath, Node, Shell
from dcv.worker.scoring import Answered, Scorecard, response_method
from dcv.worker.split_data import Rows, SplitData


class Trial:
    def __init__(self, source: SplitData, candidate: int, number: int, carried: Any = None) -> None:
        self.request = source.plan.request
        self.out = Outcomes(1, 1)
        self.estimator = carried
        self._cell = (candidate, number)
        self._candidate = self.request.candidates[candidate]
        self._route = source.plan.routes[candidate]
        self._source = source
        self._stage = source.through(self._route.last.parent)
        if any(stage.wrote_to_input for stage in self._stage.transformed):
            self._route, self._stage = self._unshared(), source
        self._card = Scorecard(source.job, self.request, self.out)
        self._mirrors = source.job.mirrors_sklearn and self._route.shell is None

    def _unshared(self) -> CandidatePath:
        candidate = self._candidate
        whole = Node(None, candidate.estimator, candidate.params, candidate.fit_params)
        whole.may_use_global_generator = True
        return replace(self._route, last=whole, shell=None)

    def run(self) -> Outcomes:
        out = self.out
        with TrialSeeder() as dice, recording_warnings() as caught:
            failure = self._stage.failure or self._fit(dice)
            if failure is None:
                self._score()
                self._keep()
        if failure is not None:
            out.add_failure(failure, 0, 0)
        out.status[:] = Status.OK if failure is None else Status.FAILED
        out.drew_random_numbers = dice.used_rng
        out.warnings.update((0, warned) for warned in caught)
        charge_earlier_steps(self._stage, out, [0])
        return out

    def _fit(self, dice: TrialSeeder) -> Failure | None:
        stage, node = self._stage, self._route.last
        if self.estimator is None:
            self.estimator = stage.prepare(node, dice)
        params = stage.fit_params(node)
        start = time.perf_counter()
        self._takes_arrays = self._cannot_tell_frames_from_arrays()
        X, y = self._lend(stage, "fit"), stage.targets("fit")
        fits_all = stage.split.n_seen is None
        self._X_fitted = X if self._mirrors and fits_all and "train" in self.request.parts else None
        arguments = (X,) if y is None and self._route.shell is None else (X, y)
        around = self.request.around_fit
        self.out.n_fits += 1
        context: AbstractContextManager[Any] = nullcontext()
        if around:
            context = around(*self._cell, self.estimator, X, y, params)
        elif node.has_valid_params:
            context = config_context(skip_parameter_validation=True)
        try:
            with context:
                (self.estimator.fit if fits_all else self.estimator.partial_fit)(
                    *arguments, **params
                )
        except Exception as error:
            if self.request.raise_fit_errors:
                raise
            return Failure.of(error)
        finally:
            self.out.fit_time[:] = time.perf_counter() - start
            if self.request.keep_models:
                self.out.kept_table("model")[0, 0] = self._model
        node.has_valid_params = node.is_plain
        return None

    def _cannot_tell_frames_from_arrays(self) -> bool:
        """scikit-learn takes longer to check a small frame than to fit it, and then converts it."""
        request, node, job = self.request, self._route.last, self._source.job
        is_seen = bool(request.keep_models or request.statistic or request.around_fit)
        is_seen |= any(reading.needs != "responses" for reading in self._route.readings)
        if is_seen or node.parent is not None or node.may_write_to_input or not node.is_plain:
            return False
        if is_plain_frame not in job.memo:
            job.memo[is_plain_frame] = is_plain_frame(job.X)
        return job.memo[is_plain_frame]

    def _lend(self, stage: SplitData, rows: Rows) -> Any:
        return stage.lend(rows).to_numpy() if self._takes_arrays else stage.lend(rows)

    @cached_property
    def _model(self) -> Any:
        """The fitted candidate as the user described it."""
        model = self.estimator
        if self._route.shell is not None:
            steps = [*(stage.hand_out() for stage in self._stage.transformed), model]
            model = fill(self._route.shell, iter(steps))
        finish = self._candidate.finish
        return model if finish is None else finish(model, float(self.out.fit_time[0, 0]))

    def _score(self) -> None:
        start = time.perf_counter()
        for part in self.request.parts:
            self._score_part(part)
            if part == "test":
                self.out.score_time[:] = time.perf_counter() - start

    def _rows(self, stage: SplitData, part: Part) -> Callable[[], Any]:
        if part == "train" and self._X_fitted is not None:
            return lambda: self._X_fitted
        lend = partial(self._lend, stage, part)
        return cache(lend) if self._mirrors else lend

    def _score_part(self, part: Part) -> None:
        stage, estimator, readings = self._stage, self.estimator, self._route.readings
        rows = self._rows(stage, part)
        raw_rows = rows if stage is self._source else self._rows(self._source, part)
        methods = [response_method(reading, estimator) for reading in readings]
        if self._source.job.mirrors_sklearn and len(readings) > 1:
            # Among several scorers, scikit-learn takes a missing method for a bad call.
            for reading, method in zip(readings, methods, strict=True):
                if reading.methods and method is None:
                    check_response_method(self._model, list(reading.methods))
        asked = (self.request.keep_responses or ()) if part == "test" else ()
        responses = {}
        for method in dict.fromkeys([*filter(None, methods), *asked]):
            # What fails here is asked again of the whole model, and fails as the user knows it.
            with suppress(Exception):
                responses[method] = getattr(estimator, method)(rows())
            if method not in responses and method in asked and self.request.raise_fit_errors:
                responses[method] = getattr(self._model, method)(raw_rows())
        order = stage.split.target_order
        answered = Answered(
            part,
            [0],
            Layout(stage.index(part)[None]),
            None if order is None else order[None],
            {method: _as_block(response) for method, response in responses.items()},
            getattr(estimator, "classes_", None),
            estimator,
        )
        served = [method in responses for method in methods]
        self._card.score([r for r, ok in zip(readings, served, strict=True) if ok], answered)
        for reading in (r for r, ok in zip(readings, served, strict=True) if not ok):
            if reading.needs == "last step" and self._can_transform(part):
                model, X = estimator, rows()
            else:
                model, X = self._model, raw_rows()
            self._card.ask(reading, part, (0, 0), model, X, stage.targets(part), stage.index(part))

    def _can_transform(self, part: Part) -> bool:
        with suppress(Exception):
            return not self._stage.transformed or self._stage.peek(part) is not None
        return False

    def _keep(self) -> None:
        if self.request.keep_models:
            for step in [*(stage.fitted for stage in self._stage.transformed), self.estimator]:
                take_back_dice(step)
        if self.request.statistic is not None:
            try:
                self.out.kept_table("statistic")[0, 0] = self.request.statistic(self._model)
            except Exception as error:
                self.out.add_failure(Failure.of(error, "statistic"), 0, 0)


def charge_earlier_steps(stage: SplitData, out: Outcomes, rows: list[int]) -> None:
    """Give these trials their share of the time, and all the warnings, of their first steps."""
    for step in stage.transformed:
        out.fit_time[rows] += step.seconds / step.node.n_candidates
        out.shared[rows] |= step.node.n_candidates > 1 or step.node.siblings is not None
        out.warnings.update((row, warned) for row in rows for warned in step.warnings)
        out.drew_random_numbers |= step.drew_random_numbers
        out.n_fits += step.n_fits
        step.n_fits = 0
        if step.shortcut_use is not None:
            out.shortcuts[step.shortcut_use] += len(rows)


def _as_block(response: Any) -> Any:
    return response[None, None] if type(response) is np.ndarray else [[response]]


def fill(shell: Shell, fitted: Iterator[Any]) -> Any:
    pipeline = copy.copy(shell.pipeline)
    pipeline.steps = [
        (name, fill(slot, fitted) if isinstance(slot, Shell) else _step(slot, fitted))
        for name, slot in shell.slots
    ]
    return pipeline


def _step(slot: Any, fitted: Iterator[Any]) -> Any:
    return next(fitted) if slot == FITTED else slot
