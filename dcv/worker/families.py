"""Units of work in which a shortcut answers a family, and leaves the rest to plain fits."""

import threading
import time
import warnings
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import joblib
import numpy as np

from dcv.core.outcomes import Outcomes, ShortcutUse, Status, Warned
from dcv.data.rows import take
from dcv.shortcuts.protocol import (
    BLOCK_BYTES,
    Answer,
    Decline,
    Params,
    Step,
    SumShortcut,
    Sweep,
    Swept,
)
from dcv.splits.recipes import Layout, SplitBlock
from dcv.worker.config import recording_warnings
from dcv.worker.plan import Unit
from dcv.worker.request import Job, Request
from dcv.worker.scoring import ResponseBlock, ScoreWriter
from dcv.worker.seeding import TrialSeeder
from dcv.worker.split_data import JobData, SplitData, SplitFold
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
        # Parameters decide which methods some models have, but never those of a sum of trees.
        is_fixed = not node.overrides or isinstance(self.shortcut, SumShortcut)
        model = node.estimator if is_fixed else node.build()
        methods = [use.method_of(model) for use in self.paths[0].scorers]
        # A study keeps whichever responses each model has, but a drop-in needs those that it names.
        kept = self.request.kept_methods("test")
        methods += [each for each in kept if self.request.raise_fit_errors or hasattr(model, each)]
        wanted = list(dict.fromkeys(methods))
        if not all(method and hasattr(model, method) for method in wanted):
            raise Decline("the model lacks a method that is asked for")
        return wanted  # type: ignore[return-value]


class FamilyOnSplit(Family):
    """A family of last steps on one split, after the steps that they share."""

    def run(self, data: JobData, splits: range) -> Outcomes:
        rows = self.rows(data, splits.start)
        table, spent = _FamilyTable(data.job, self, splits[:1]), _Spent()

        def answers() -> Iterator[tuple[int, Answer]]:
            if (key := (FamilyOnSplit, self.paths[0].last.parent)) not in fold.memo:
                fold.memo[key] = self.parts(rows)
            parts, methods = fold.memo[key], self.methods()
            for place, each in self.shortcut.answers(self.members, fold, parts, methods):
                yield place, replace(each, responses={m: each.responses[m] for m in methods})

        with self.fold(rows, spent) as fold:
            is_answered, reason = self._score(answers(), rows, table)
        out = spent.close(table, is_answered, reason)
        rows.charge(out, np.flatnonzero(is_answered).tolist())
        return out

    def joined(self, data: JobData, number: int, pieces: Sequence[Any]) -> Outcomes | None:
        """Score the sums of what `FamilyPiece`s gave; None unless all had the same rows."""
        if not all(pieces) or len({piece.rows_hash for piece in pieces}) > 1:
            return None
        rows = data.split(self.request, number, self.paths[0].last, ())
        table = _FamilyTable(data.job, self, range(number, number + 1))
        table.started -= sum(piece.seconds for piece in pieces)

        def answers() -> Iterator[tuple[int, Answer]]:
            yield from self.shortcut.added([piece.terms for piece in pieces], self.methods())

        return pieces[0].spent.close(table, *self._score(answers(), rows, table))

    def rows(self, data: JobData, number: int) -> SplitData:
        last = self.paths[0].last
        return data.split(self.request, number, last, last.path[:-1])

    def parts(self, rows: SplitData) -> list[Any]:
        """Give the rows that are scored, as the last step takes them."""
        if rows.depth < len(self.paths[0].last.path) - 1:
            raise Decline("an earlier step failed, or cannot be shared")
        return list(map(rows.peek, self.request.parts))

    @contextmanager
    def fold(self, rows: SplitData, spent: "_Spent") -> Iterator[SplitFold]:
        """Context manager that gives the shortcut its rows, and then notes what it has done."""
        with TrialSeeder(rows.job.must_repeat) as seeder, recording_warnings() as spent.warnings:
            fold = SplitFold(rows, [path.last for path in self.paths], seeder)
            fold.memo, fold.warnings, fold.savings = self._memo(rows), spent.warnings, spent.savings
            yield fold
        # What the memo holds may have been drawn for an earlier family.
        fold.memo[TrialSeeder] = seeder.used_rng or fold.memo.get(TrialSeeder, False)
        spent.n_fits, spent.used_rng = fold.n_fits, fold.memo[TrialSeeder]

    def _score(
        self, answers: Iterator[tuple[int, Answer]], rows: SplitData, table: "_FamilyTable"
    ) -> tuple[np.ndarray, str]:
        """Score answers as they come. Say which members have them all, and why not the others."""
        parts, order, reason = self.request.parts, rows.split.target_order, _UNPROVEN
        n_parts_answered = np.zeros(len(self.members), int)
        try:
            for place, answer in _gathered(answers):
                start = time.perf_counter()
                given = ResponseBlock(
                    parts[place],
                    answer.members,
                    Layout(rows.index(parts[place])[None]),
                    None if order is None else order[None],
                    {method: block[:, None] for method, block in answer.responses.items()},
                    answer.classes,
                    self.paths[0].last.estimator,
                )
                table.writer.score(self.paths[0].scorers, given)
                if answer.warning is not None and not place:
                    with recording_warnings() as own:
                        warnings.warn(answer.warning, stacklevel=1)
                    table.out.warnings.update(product(answer.members, own))
                table.scoring_seconds += time.perf_counter() - start
                n_parts_answered[list(answer.members)] += 1
        except Exception as error:
            reason = _reason(error)
        return n_parts_answered == len(parts), reason

    def _memo(self, rows: SplitData) -> dict[Any, Any]:
        """Give what this thread's last family left, if that had the same rows and shortcut."""
        if not self.shortcut.uses_memo:
            return {}
        node, thread = self.paths[0].last, (FamilyOnSplit, threading.get_ident())
        arguments = [(name, id(value)) for name, value in node.fit_params.items()]
        source = weakref.ref(rows) if rows.shared else rows.number
        key = (id(self.request), source, type(node.estimator), arguments)
        # The entry holds the family, so that those ids are not given to others.
        if thread not in rows.job.memo or rows.job.memo[thread][0] != key:
            rows.job.memo[thread] = key, {}, self
        return rows.job.memo[thread][1]


@dataclass
class _Spent:
    """What a shortcut did on one split, apart from its answers."""

    warnings: list[Warned] = field(default_factory=list)
    savings: set[str] = field(default_factory=set)
    n_fits: int = 0
    used_rng: bool = False

    def close(self, table: "_FamilyTable", is_answered: np.ndarray, reason: str) -> Outcomes:
        out = table.close(is_answered[:, None], reason, self.warnings, self.savings)
        out.n_fits = self.n_fits or int(is_answered.any() and not self.savings)
        out.drew_random_numbers = self.used_rng
        return out


class _PieceResult(NamedTuple):
    terms: Any
    rows_hash: str | None  # each piece fits the earlier steps anew, and they may be random
    spent: _Spent
    seconds: float


@dataclass(frozen=True, kw_only=True)
class FamilyPiece(Unit):
    """Some terms of a family's sums. If it gives no result, the family runs whole."""

    family: FamilyOnSplit
    terms: range

    def run(self, data: JobData, splits: range) -> Outcomes:
        family, out, spent, start = self.family, Outcomes(1, 1), _Spent(), time.perf_counter()
        rows, out.status[:] = family.rows(data, splits.start), Status.OK
        with suppress(Exception):
            with family.fold(rows, spent) as fold:
                parts = family.parts(rows)
                terms = family.shortcut.terms(family.members, fold, parts, self.terms).complete()
            spent.warnings += [warned for steps in rows.shared for warned in steps.warnings]
            spent.used_rng |= any(steps.used_rng for steps in rows.shared)
            hashed = joblib.hash((fold.X, fold.y, parts)) if rows.shared else None
            result = _PieceResult(terms, hashed, spent, time.perf_counter() - start)
            out.kept_table("result")[0, 0], out.drew_random_numbers = result, spent.used_rng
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
        table, sweep = _FamilyTable(data.job, self, splits), self.sweep(data.job)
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
                if swept.proven.any():
                    start = time.perf_counter()
                    self._score(table.writer, swept, block, methods)
                    table.scoring_seconds = time.perf_counter() - start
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
        layouts = {part: block.layout(part) for part in self.request.parts}
        n_rows = max(layout.rows.shape[1] for layout in layouts.values())
        at_once = max(1, _SCORING_BYTES // (8 * width * len(block) * max(1, n_rows)))
        for start in members[::at_once]:
            some, given = slice(start, start + at_once), None
            for part, layout in layouts.items():
                # The parts of a bootstrap differ only in how often they count the same rows.
                if given is None or not np.array_equal(given.layout.rows, layout.rows):
                    given = ResponseBlock(
                        part,
                        members[some],
                        layout,
                        block.target_orders,
                        {method: swept.respond(method, some, layout.rows) for method in methods},
                        swept.classes,
                        self.paths[0].last.estimator,
                        swept.proven[some],  # which responding may have narrowed
                    )
                only_counts = layout.counts is not None and len(layout.rows) == 1
                listed = partial(block.rows_of, part) if only_counts else None
                given = replace(given, part=part, layout=layout, listed=listed)
                writer.score(self.paths[0].scorers, given)


class ScoresWithoutFits(Family):
    """A model that learns nothing, scored on many splits without a trial's fixed costs."""

    def run(self, data: JobData, splits: range) -> Outcomes:
        job, request, (path,) = data.job, self.request, self.paths
        table = _FamilyTable(job, self, splits)
        answered = np.zeros(table.out.shape, bool)
        with TrialSeeder(job.must_repeat) as seeder:
            if path.last.may_use_global_generator:
                seeder.seed_globally((request.seed, request.first_split + splits.start, 0))
            answered[:] = all(table.writer.score_at_once(use, splits) for use in path.scorers)
            one_by_one = () if answered.all() else request.splits.test_rows(splits)
            for column, rows in enumerate(one_by_one):
                if time.perf_counter() > table.started + _MOST_SECONDS_WITHOUT_FITS:
                    break
                if path.last.may_use_global_generator:  # as a trial of its own would
                    seeder.seed_globally((request.seed, request.first_split + splits[column], 0))
                for use in path.scorers:
                    X, y = take(job.X, rows), take(job.y, rows)
                    table.writer.ask(use, "test", (0, column), path.last.estimator, X, y, rows)
                answered[0, column] = True
        table.out.drew_random_numbers = seeder.used_rng
        table.scoring_seconds = time.perf_counter() - table.started
        return table.close(answered, "each score takes long", ())


class _FamilyTable:
    """The outcomes of a family while its shortcut runs."""

    def __init__(self, job: Job, family: Family, splits: range) -> None:
        self.name = family.shortcut.name
        self.out = Outcomes(len(family.candidates), len(splits))
        self.writer = ScoreWriter(job, family.request, self.out, splits.start)
        self.started, self.scoring_seconds = time.perf_counter(), 0.0

    def close(
        self, answered: np.ndarray, reason: str, caught: Iterable[Any], savings: Iterable[str] = ()
    ) -> Outcomes:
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
        fitting_seconds = time.perf_counter() - self.started - self.scoring_seconds
        out.fit_time[answered] = fitting_seconds / max(n_answered, 1)
        out.score_time[answered] = self.scoring_seconds / max(n_answered, 1)
        rows = np.flatnonzero(answered.any(axis=1)).tolist()
        out.warnings.update((row, warned) for warned in caught for row in rows)
        for key in [key for key in out.warnings if not answered[key[0]].any()]:
            del out.warnings[key]
        out.failures = {
            failure: kept
            for failure, cells in out.failures.items()
            if (kept := [cell for cell in cells if answered[cell]])
        }
        for name in (self.name, *savings):
            out.shortcuts[ShortcutUse(name)] = n_answered
        out.shortcuts[ShortcutUse(self.name, reason)] = answered.size - n_answered
        out.shortcuts = +out.shortcuts
        return out


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Decline) else f"{type(error).__name__}: {error}"


def _gathered(answers: Iterator[tuple[int, Answer]]) -> Iterator[tuple[int, Answer]]:
    """Join small answers of a part, since a metric costs as much for one member as for many."""
    waiting: dict[Any, list[Answer]] = defaultdict(list)
    for part, answer in answers:
        # A generator may well reuse its buffer for the next answer.
        copies = {method: np.array(block) for method, block in answer.responses.items()}
        # Joining would widen the narrower type, and its scores would change in the last digits.
        key = (part, answer.warning, *(block.dtype for block in copies.values()))
        waiting[key].append(replace(answer, responses=copies))
        size = len(waiting[key]) * sum(block.nbytes for block in copies.values())
        if size >= _SCORING_BYTES // 2:
            yield part, _joined(waiting.pop(key))
    yield from ((key[0], _joined(alike)) for key, alike in waiting.items())


def _joined(answers: Sequence[Answer]) -> Answer:
    if len(answers) == 1:
        return answers[0]
    responses = {
        method: np.concatenate([answer.responses[method] for answer in answers])
        for method in answers[0].responses
    }
    members = [member for answer in answers for member in answer.members]
    return replace(answers[0], members=members, responses=responses)
