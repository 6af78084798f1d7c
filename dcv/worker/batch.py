"""Runs one batch of trials. This is the function behind every task, wherever it runs."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from dcv.core.outcomes import Outcomes, Status
from dcv.shortcuts.protocol import FitlessShortcut, SweepShortcut
from dcv.worker.config import is_in_trial
from dcv.worker.families import answer_on_split, answer_on_splits
from dcv.worker.fitless import answer_without_fits
from dcv.worker.global_generator import undisturbed
from dcv.worker.plan import Plan
from dcv.worker.request import Job
from dcv.worker.split_data import SplitData
from dcv.worker.trial import Trial


@dataclass(frozen=True)
class TrialBlock:
    """Some units of one plan on a run of its splits."""

    plan: int
    units: tuple[int, ...]
    splits: range

    def candidates(self, plan: Plan) -> list[int]:
        return [c for unit in self.units for c in plan.units[unit].candidates]


@dataclass(frozen=True)
class Batch:
    pieces: Sequence[TrialBlock]
    seconds: float  # after this long nothing more is begun, and the rest stays pending
    splits_to_keep: int = 1


@dataclass
class BlockResult:
    """What came of a piece."""

    outcomes: Outcomes
    # By unit: seconds in all, and on how many splits. Shared first steps are counted apart.
    costs: dict[int, tuple[float, int]] = field(default_factory=dict)
    shared_seconds: float = 0.0


# Runs a unit on the fewest splits that it takes at once. Gives its outcomes, and the seconds of
# them that went into shared first steps.
RunBlock = Callable[[TrialBlock], tuple[Outcomes, float]]


def run_batch(
    job: Job, plans: Sequence[Plan], batch: Batch, run_block: RunBlock | None = None
) -> list[BlockResult]:
    """A result for each piece that was begun."""
    deadline = time.perf_counter() + batch.seconds
    run_block = run_block or BlockRunner(job, plans, batch.splits_to_keep).run
    results = []
    with job.config.applied():
        for piece in batch.pieces:
            results.append(_run_piece(plans[piece.plan], piece, run_block, deadline))
            if time.perf_counter() > deadline:
                break
    return results


def _run_piece(plan: Plan, piece: TrialBlock, run_block: RunBlock, deadline: float) -> BlockResult:
    row_of = {candidate: row for row, candidate in enumerate(piece.candidates(plan))}
    worked = BlockResult(Outcomes(len(row_of), len(piece.splits)))
    at_once = plan.units[piece.units[0]].splits_at_once
    blocks = (piece.splits[at : at + at_once] for at in range(0, len(piece.splits), at_once))
    atoms = ((unit, splits) for splits in blocks for unit in piece.units)
    declined: deque[tuple[int, range]] = deque()  # these come before the next atom
    while atom := declined.popleft() if declined else next(atoms, None):
        unit, splits = atom
        candidates = plan.units[unit].candidates
        start = time.perf_counter()
        outcomes, shared_seconds = run_block(TrialBlock(piece.plan, (unit,), splits))
        end = time.perf_counter()
        seconds, n_splits = worked.costs.get(unit, (0.0, 0))
        worked.costs[unit] = (seconds + end - start - shared_seconds, n_splits + len(splits))
        worked.shared_seconds += shared_seconds
        rows = [row_of[candidate] for candidate in candidates]
        worked.outcomes.paste(outcomes, rows, splits.start - piece.splits.start)
        if end > deadline:
            break
        if plan.units[unit].shortcut is not None:
            cells = np.argwhere(outcomes.status.T == Status.DECLINED).tolist()
            declined += ((candidates[row], splits[column : column + 1]) for column, row in cells)
    return worked


_stages_lock = threading.RLock()
_one_thread_at_a_time = threading.RLock()


def forget_splits(job: Job) -> None:
    with _stages_lock:
        for stage in job.memo.pop(SplitData, {}).values():
            stage.forget()


@dataclass(frozen=True)
class BlockRunner:
    """Runs atoms in this process, keeping the first steps that the next ones will need."""

    job: Job
    plans: Sequence[Plan]
    splits_to_keep: int

    def run(self, atom: TrialBlock) -> tuple[Outcomes, float]:
        plan, job = self.plans[atom.plan], self.job
        path = plan.routes[plan.units[atom.units[0]].candidates[0]].last.path
        if is_in_trial() or not (job.must_repeat and any(n.may_use_global_generator for n in path)):
            return self._run(atom)

        def attempt(is_second: bool) -> tuple[Outcomes, float]:
            if is_second:
                forget_splits(job)
            return self._run(atom)

        key = ("draws", plan.id, id(path[-1]))
        alone = job.memo.get(key, False)
        result, job.memo[key] = undisturbed(attempt, lambda r: r[0].drew_random_numbers, alone)
        return result

    def _run(self, atom: TrialBlock) -> tuple[Outcomes, float]:
        plan = self.plans[atom.plan]
        with _one_thread_at_a_time if plan.is_unsafe_in_threads else nullcontext():
            return self._answer(plan, atom)

    def _answer(self, plan: Plan, atom: TrialBlock) -> tuple[Outcomes, float]:
        unit = plan.units[atom.units[0]]
        if isinstance(unit.shortcut, SweepShortcut):
            return answer_on_splits(self.job, plan, unit, atom.splits), 0.0
        if isinstance(unit.shortcut, FitlessShortcut):
            return answer_without_fits(self.job, plan, unit, atom.splits), 0.0
        candidate = unit.candidates[0]
        if plan.request.carry > 1:
            return self._carry(plan, candidate, atom.splits), 0.0
        source = self._source(plan, candidate, atom.splits.start)
        shared_seconds = self._fit_shared_steps(source, candidate)
        if unit.shortcut is not None:
            return answer_on_split(source, unit), shared_seconds
        return Trial(source, candidate, atom.splits.start).run(), shared_seconds

    def _fit_shared_steps(self, source: SplitData, candidate: int) -> float:
        start = time.perf_counter()
        earlier = source.plan.routes[candidate].last.path[:-1]
        shared = [node for node in earlier if node.n_candidates > 1]
        source.through(shared[-1] if shared else None)
        return time.perf_counter() - start

    def _carry(self, plan: Plan, candidate: int, splits: range) -> Outcomes:
        outcomes, estimator = Outcomes(1, len(splits)), None
        for column, number in enumerate(splits):
            trial = Trial(self._source(plan, candidate, number), candidate, number, estimator)
            outcomes.paste(trial.run(), [0], column)
            estimator = trial.estimator
        return outcomes

    def _source(self, plan: Plan, candidate: int, number: int) -> SplitData:
        last = plan.routes[candidate].last
        first = last.path[0]
        if first is last or (first.n_candidates == 1 and first.siblings is None):
            return SplitData(self.job, plan, number, first)
        key = (plan.id, number, id(first.siblings or first))
        with _stages_lock:
            stages = self.job.memo.setdefault(SplitData, {})
            source = stages.pop(key, None) or SplitData(self.job, plan, number, first)
            while len(stages) >= self.splits_to_keep:
                stages.pop(next(iter(stages))).forget()
            stages[key] = source
            return source
