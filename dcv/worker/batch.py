"""Runs one batch of trials. This is the function behind every task, wherever it runs."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from dcv.core.outcomes import Outcomes, Status
from dcv.worker.config import is_in_trial
from dcv.worker.plan import Plan
from dcv.worker.request import Job
from dcv.worker.seeding import undisturbed
from dcv.worker.split_data import JobData
from dcv.worker.split_data import forget_splits as forget_splits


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
    """The blocks of one task."""

    blocks: Sequence[TrialBlock]
    seconds: float  # after this long nothing more is begun, and the rest stays pending
    splits_to_keep: int = 1


@dataclass
class BlockResult:
    """The outcomes of a block, and what they cost."""

    outcomes: Outcomes
    # By unit: seconds in all, and on how many splits. Shared first steps are counted apart.
    costs: dict[int, tuple[float, int]] = field(default_factory=dict)
    shared_seconds: float = 0.0


# Runs one unit on the fewest splits that it takes at once. Gives its outcomes, and the seconds of
# them that went into shared first steps.
RunBlock = Callable[[TrialBlock], tuple[Outcomes, float]]


def run_batch(
    job: Job, plans: Sequence[Plan], batch: Batch, run_block: RunBlock | None = None
) -> list[BlockResult]:
    """Run the blocks until the time is up, and give a result for each that was begun."""
    deadline = time.perf_counter() + batch.seconds
    run_block = run_block or BlockRunner(job, plans, batch.splits_to_keep).run
    results = []
    with job.config.applied():
        for block in batch.blocks:
            results.append(_run_units(plans[block.plan], block, run_block, deadline))
            if time.perf_counter() > deadline:
                break
    return results


def _run_units(plan: Plan, block: TrialBlock, run_block: RunBlock, deadline: float) -> BlockResult:
    row_of = {candidate: row for row, candidate in enumerate(block.candidates(plan))}
    result = BlockResult(Outcomes(len(row_of), len(block.splits)))
    at_once = plan.units[block.units[0]].splits_at_once
    runs = (block.splits[at : at + at_once] for at in range(0, len(block.splits), at_once))
    waiting = ((unit, splits) for splits in runs for unit in block.units)
    declined: deque[tuple[int, range]] = deque()  # these come before the next that waits
    while work := declined.popleft() if declined else next(waiting, None):
        unit, splits = work
        candidates = plan.units[unit].candidates
        start = time.perf_counter()
        outcomes, shared_seconds = run_block(TrialBlock(block.plan, (unit,), splits))
        end = time.perf_counter()
        seconds, n_splits = result.costs.get(unit, (0.0, 0))
        result.costs[unit] = (seconds + end - start - shared_seconds, n_splits + len(splits))
        result.shared_seconds += shared_seconds
        rows = [row_of[candidate] for candidate in candidates]
        result.outcomes.paste(outcomes, rows, splits.start - block.splits.start)
        if end > deadline:
            break
        if plan.units[unit].shortcut is not None:
            cells = np.argwhere(outcomes.status.T == Status.DECLINED).tolist()
            declined += ((candidates[row], splits[column : column + 1]) for column, row in cells)
    return result


_one_thread_at_a_time = threading.RLock()


@dataclass(frozen=True)
class BlockRunner:
    """Runs units in this process, in turns where its threads would disturb each other."""

    job: Job
    plans: Sequence[Plan]
    splits_to_keep: int

    def run(self, block: TrialBlock) -> tuple[Outcomes, float]:
        job, plan = self.job, self.plans[block.plan]
        data = JobData(job, self.splits_to_keep)

        def attempt(is_second: bool) -> Outcomes:
            if is_second:
                forget_splits(job)
            with _one_thread_at_a_time if plan.is_unsafe_in_threads else nullcontext():
                return plan.units[block.units[0]].run(data, block.splits)

        if is_in_trial() or not (job.must_repeat and plan.may_use_global_generator):
            return attempt(False), data.shared_seconds
        key = (undisturbed, plan.id, block.units[0])
        outcomes = undisturbed(attempt, lambda out: out.drew_random_numbers, key in job.memo)
        if outcomes.drew_random_numbers:
            job.memo[key] = "runs alone"
        return outcomes, data.shared_seconds
