"""Units of work in which a shortcut answers a family, and leaves the rest to plain fits."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dcv.core.outcomes import Outcomes, ShortcutUse, Status
from dcv.data.rows import take
from dcv.shortcuts.protocol import BLOCK_BYTES, Answer, Decline, Params, Step, Sweep, Swept
from dcv.splits.recipes import Layout, SplitBlock
from dcv.worker.config import recording_warnings
from dcv.worker.plan import Unit
from dcv.worker.request import Job, Request
from dcv.worker.scoring import ResponseBlock, ScoreWriter
from dcv.worker.seeding import TrialSeeder
from dcv.worker.split_data import JobData, SplitFold
from dcv.worker.steps import CandidatePath

_UNPROVEN = "it could not be proven for these parameters on this data"
# Responses are scored in blocks small enough to stay in the processor's cache.
_SCORING_BYTES = BLOCK_BYTES // 8
_MOST_SECONDS_WITHOUT_FITS = 0.2  # scorers that take longer gain nothing, and are better spread


@dataclass(frozen=True, kw_only=True)
class Family(Unit):
    """Candidates that a shortcut answers together."""

    request: Request
    paths: Sequence[CandidatePath]
    members: Sequence[Params]

    def methods(self) -> list[str]:
        """Name the methods whose responses are scored or kept."""
        node = self.paths[0].last
        model = node.build() if node.overrides else node.estimator
        methods = [use.method_of(model) for use in self.paths[0].scorers]
        wanted = list(dict.fromkeys([*methods, *(self.request.keep_responses or ())]))
        if not all(method and hasattr(model, method) for method in wanted):
            raise Decline("the model lacks a method that is asked for")
        return wanted  # type: ignore[return-value]


class FamilyOnSplit(Family):
    """A family of last steps on one split, after the steps that they share."""

    def run(self, data: JobData, splits: range) -> Outcomes:
        nodes, parts = [path.last for path in self.paths], self.request.parts
        rows = data.split(self.request, splits.start, nodes[0], nodes[0].path[:-1])
        table, order = _FamilyTable(data.job, self, 1), rows.split.target_order
        n_parts_answered = np.zeros(len(nodes), int)
        reason = _UNPROVEN
        with TrialSeeder(data.job.must_repeat) as seeder, recording_warnings() as caught:
            fold = SplitFold(rows, nodes, seeder)
            try:
                if rows.depth < len(nodes[0].path) - 1:
                    raise Decline("an earlier step failed, or cannot be shared")
                methods = self.methods()
                respond = self.shortcut.fit(self.members, fold)
                table.fitted = time.perf_counter()
                for part in parts:
                    layout = Layout(rows.index(part)[None])
                    for answer in _gathered(respond(rows.peek(part), methods)):
                        given = ResponseBlock(
                            part,
                            answer.members,
                            layout,
                            None if order is None else order[None],
                            {method: answer.responses[method][:, None] for method in methods},
                            answer.classes,
                            nodes[0].estimator,
                        )
                        table.writer.score(self.paths[0].scorers, given)
                        n_parts_answered[list(answer.members)] += 1
            except Exception as error:
                reason = _reason(error)
        is_answered = n_parts_answered == len(parts)
        out = table.close(is_answered[:, None], reason, caught)
        out.n_fits = fold.n_fits or int(is_answered.any())
        out.drew_random_numbers = seeder.used_rng
        rows.charge(out, np.flatnonzero(is_answered).tolist())
        return out


@dataclass(frozen=True, kw_only=True)
class FamilyOnSplits(Family):
    """A family of whole models on many splits at once."""

    before: tuple[Step, ...]

    def sweep(self, job: Job) -> Sweep:
        node, splits = self.paths[0].last, self.request.splits
        kind = type(node.estimator)
        return Sweep(
            self.before,
            kind,
            self.members,
            job.X,
            job.y,
            node.fit_params,
            splits,
            self.request.parts,
        )

    def run(self, data: JobData, splits: range) -> Outcomes:
        table, sweep = _FamilyTable(data.job, self, len(splits)), self.sweep(data.job)
        key = (self.shortcut.name, *((name, id(value)) for name, value in sweep.fit_params.items()))
        # The entry holds the arguments, so that their ids are not given to others.
        memo, _ = data.job.memo.setdefault(key, ({}, sweep.fit_params))
        proven = np.zeros(table.out.shape, bool)
        reason = _UNPROVEN
        with recording_warnings() as caught:
            try:
                methods = self.methods()
                block = self.request.splits.block(splits)
                swept = self.shortcut.fit(sweep, block, memo)
                table.fitted = time.perf_counter()
                if swept.proven.any():
                    self._score(table.writer, swept, block, methods)
                    table.out.n_fits = swept.n_fits
                proven = swept.proven
            except Exception as error:
                reason = _reason(error)
        return table.close(proven, reason, caught)

    def _score(
        self, writer: ScoreWriter, swept: Swept, block: SplitBlock, methods: list[str]
    ) -> None:
        members = range(len(swept.proven))
        width = 1 if swept.classes is None else len(swept.classes)
        for part in self.request.parts:
            layout = block.layout(part)
            only_counts = layout.counts is not None and len(layout.rows) == 1
            n_bytes = 8 * width * len(block) * max(1, layout.rows.shape[1])
            at_once = max(1, _SCORING_BYTES // n_bytes)
            for start in members[::at_once]:
                some = slice(start, start + at_once)
                given = ResponseBlock(
                    part,
                    members[some],
                    layout,
                    block.target_orders,
                    {method: swept.respond(method, some, layout.rows) for method in methods},
                    swept.classes,
                    self.paths[0].last.estimator,
                    swept.proven[some],  # which responding may have narrowed
                    partial(block.rows_of, part) if only_counts else None,
                )
                writer.score(self.paths[0].scorers, given)


class ScoresWithoutFits(Family):
    """A model that learns nothing, scored on many splits without a trial's fixed costs."""

    def run(self, data: JobData, splits: range) -> Outcomes:
        job, request, (path,) = data.job, self.request, self.paths
        table = _FamilyTable(job, self, len(splits))
        answered = np.zeros(table.out.shape, bool)
        with TrialSeeder(job.must_repeat) as seeder:
            for column, rows in enumerate(request.splits.test_rows(splits)):
                if time.perf_counter() > table.started + _MOST_SECONDS_WITHOUT_FITS:
                    break
                if path.last.may_use_global_generator:  # as a trial of its own would
                    seeder.seed_globally((request.seed, request.first_split + splits[column], 0))
                for use in path.scorers:
                    X, y = take(job.X, rows), take(job.y, rows)
                    table.writer.ask(use, "test", (0, column), path.last.estimator, X, y, rows)
                answered[0, column] = True
        table.out.drew_random_numbers = seeder.used_rng
        return table.close(answered, "each score takes long", ())


class _FamilyTable:
    """The outcomes of a family while its shortcut runs."""

    def __init__(self, job: Job, family: Family, n_splits: int) -> None:
        self.name = family.shortcut.name
        self.out = Outcomes(len(family.candidates), n_splits)
        self.writer = ScoreWriter(job, family.request, self.out)
        self.started = self.fitted = time.perf_counter()

    def close(self, answered: np.ndarray, reason: str, caught: Iterable[Any]) -> Outcomes:
        """Keep what concerns the answered trials; the others start afresh."""
        out, n_answered = self.out, int(answered.sum())
        out.status[:] = np.where(answered, Status.OK, Status.DECLINED)
        out.shared[:] = answered
        out.transient &= answered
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
