"""Runs a shortcut for a family of candidates, and marks what it left for separate fits."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dcv.core.outcomes import Outcomes, ShortcutUse, Status
from dcv.shortcuts.protocol import (
    BLOCK_BYTES,
    Answer,
    Decline,
    Shortcut,
    Sweep,
    SweepShortcut,
    Swept,
)
from dcv.splits.recipes import Layout, SplitBlock
from dcv.worker.config import recording_warnings
from dcv.worker.dice import TrialSeeder
from dcv.worker.fold import StageFold
from dcv.worker.plan import Plan, Unit
from dcv.worker.request import Job
from dcv.worker.scoring import Answered, Scorecard, response_method
from dcv.worker.split_data import SplitData
from dcv.worker.trial import charge_earlier_steps

_UNPROVEN = "it could not be proven for these parameters on this data"
# Responses are scored in blocks small enough to stay in the processor's cache.
_SCORING_BYTES = BLOCK_BYTES // 8


class Family:
    def __init__(self, job: Job, plan: Plan, unit: Unit, n_splits: int) -> None:
        assert unit.shortcut is not None
        self.name = unit.shortcut.name
        self.request = plan.request
        self.out = Outcomes(len(unit.candidates), n_splits)
        self.route = plan.routes[unit.candidates[0]]
        self.like = self.route.last.estimator
        self.card = Scorecard(job, plan.request, self.out)
        self.started = self.fitted = time.perf_counter()

    def methods(self) -> list[str]:
        node = self.route.last
        model = node.build() if node.overrides else node.estimator
        methods = [response_method(reading, model) for reading in self.route.readings]
        wanted = list(dict.fromkeys([*methods, *(self.request.keep_responses or ())]))
        if not all(method and hasattr(model, method) for method in wanted):
            raise Decline("the model lacks a method that is asked for")
        return wanted  # type: ignore[return-value]

    def close(self, answered: np.ndarray, reason: str, caught: Iterable[Any]) -> Outcomes:
        """Keep what concerns the answered trials; the others start afresh."""
        out, n_answered = self.out, int(answered.sum())
        out.status[:] = np.where(answered, Status.OK, Status.DECLINED)
        out.shared[:] = answered
        # A separate fit that fails writes nothing over these.
        for table in out.scores.values():
            table[~answered] = np.nan
        for table in out.kept.values():
            table[~answered] = None
        out.fit_time[answered] = (self.fitted - self.started) / max(n_answered, 1)
        out.score_time[answered] = (time.perf_counter() - self.fitted) / max(n_answered, 1)
        rows = np.flatnonzero(answered.any(axis=1)).tolist()
        out.warnings.update((row, warned) for warned in caught for row in rows)
        for key in [key for key in out.warnings if not answered[key[0]].any()]:
            del out.warnings[key]
        out.failures = {
            failure: kept
            for failure, cells in out.failures.items()
            if (kept := [cell for cell in cells if answered[cell]])
        }
        out.shortcuts[ShortcutUse(self.name)] = n_answered
        out.shortcuts[ShortcutUse(self.name, reason)] = answered.size - n_answered
        out.shortcuts = +out.shortcuts
        return out


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Decline) else f"{type(error).__name__}: {error}"


def answer_on_split(source: SplitData, unit: Unit) -> Outcomes:
    assert isinstance(unit.shortcut, Shortcut)
    nodes = [source.plan.routes[candidate].last for candidate in unit.candidates]
    stage = source.through(nodes[0].parent)
    family = Family(source.job, source.plan, unit, 1)
    parts, order = family.request.parts, stage.split.target_order
    n_parts_answered = np.zeros(len(nodes), int)
    reason = _UNPROVEN
    with TrialSeeder() as dice, recording_warnings() as caught:
        fold = StageFold(stage, nodes, dice)
        try:
            if stage.failure or any(step.wrote_to_input for step in stage.transformed):
                raise Decline("an earlier step failed, or wrote to its input")
            methods = family.methods()
            respond = unit.shortcut.fit(unit.members, fold)
            family.fitted = time.perf_counter()
            for part in parts:
                layout = Layout(stage.index(part)[None])
                for answer in _gathered(respond(stage.peek(part), methods)):
                    answered = Answered(
                        part,
                        answer.members,
                        layout,
                        None if order is None else order[None],
                        {method: answer.responses[method][:, None] for method in methods},
                        answer.classes,
                        family.like,
                    )
                    family.card.score(family.route.readings, answered)
                    n_parts_answered[list(answer.members)] += 1
        except Exception as error:
            reason = _reason(error)
    is_answered = n_parts_answered == len(parts)
    out = family.close(is_answered[:, None], reason, caught)
    out.n_fits = fold.n_fits or int(is_answered.any())
    out.drew_random_numbers = dice.used_rng
    charge_earlier_steps(stage, out, np.flatnonzero(is_answered).tolist())
    return out


def _gathered(answers: Iterator[Answer]) -> Iterator[Answer]:
    """Join small answers, since a metric costs about as much for one member as for many."""
    waiting: list[Answer] = []
    size = 0
    for answer in answers:
        # A generator may well reuse its buffer for the next answer.
        copies = {method: np.array(block) for method, block in answer.responses.items()}
        # Joining would widen the narrower type, and its scores would change in the last digits.
        if waiting and any(copies[m].dtype != b.dtype for m, b in waiting[0].responses.items()):
            yield _joined(waiting)
            waiting, size = [], 0
        waiting.append(replace(answer, responses=copies))
        size += sum(block.nbytes for block in copies.values())
        if size >= _SCORING_BYTES // 2:
            yield _joined(waiting)
            waiting, size = [], 0
    if waiting:
        yield _joined(waiting)


def _joined(answers: Sequence[Answer]) -> Answer:
    if len(answers) == 1:
        return answers[0]
    responses = {
        method: np.concatenate([answer.responses[method] for answer in answers])
        for method in answers[0].responses
    }
    return Answer([m for answer in answers for m in answer.members], responses, answers[0].classes)


def sweep_of(job: Job, plan: Plan, unit: Unit) -> Sweep:
    node = plan.routes[unit.candidates[0]].last
    kind, splits = type(node.estimator), plan.request.splits
    return Sweep(unit.before, kind, unit.members, job.X, job.y, node.fit_params, splits)


def answer_on_splits(job: Job, plan: Plan, unit: Unit, numbers: range) -> Outcomes:
    assert isinstance(unit.shortcut, SweepShortcut)
    family = Family(job, plan, unit, len(numbers))
    sweep = sweep_of(job, plan, unit)
    key = (unit.shortcut.name, *((name, id(value)) for name, value in sweep.fit_params.items()))
    # The entry holds the arguments, so that their ids are not given to others.
    memo, _ = job.memo.setdefault(key, ({}, sweep.fit_params))
    proven = np.zeros(family.out.shape, bool)
    reason = _UNPROVEN
    with recording_warnings() as caught:
        try:
            methods = family.methods()
            block = plan.request.splits.block(numbers)
            swept = unit.shortcut.fit(sweep, block, memo)
            family.fitted = time.perf_counter()
            if swept.proven.any():
                _score_swept(family, swept, block, methods)
                family.out.n_fits = swept.n_fits
            proven = swept.proven
        except Exception as error:
            reason = _reason(error)
    return family.close(proven, reason, caught)


def _score_swept(family: Family, swept: Swept, block: SplitBlock, methods: list[str]) -> None:
    members = range(len(swept.proven))
    width = 1 if swept.classes is None else len(swept.classes)
    for part in family.request.parts:
        layout = block.layout(part)
        at_once = max(1, _SCORING_BYTES // (8 * width * len(block) * max(1, layout.rows.shape[1])))
        for start in members[::at_once]:
            some = slice(start, start + at_once)
            answered = Answered(
                part,
                members[some],
                layout,
                block.target_orders,
                {method: swept.respond(method, some, layout.rows) for method in methods},
                swept.classes,
                family.like,
                swept.proven[some],  # which responding may have narrowed
            )
            family.card.score(family.route.readings, answered)
