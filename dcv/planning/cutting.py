"""Cuts families into pieces where they would leave most slots idle. No number depends on it."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from sklearn.base import is_classifier

from dcv.core.outcomes import Outcomes
from dcv.shortcuts.protocol import SumShortcut
from dcv.worker.batch import TrialBlock
from dcv.worker.families import FamilyOnSplit, FamilyPiece
from dcv.worker.plan import Plan, Twins
from dcv.worker.request import Job
from dcv.worker.split_data import JobData

# A piece has at least so many terms times training rows, which takes trees about 0.1 s.
_LEAST_WORK = 50_000
_MOST_BYTES = 512 * 2**20  # of all the pieces' results, which the caller may hold at once


def cut_plans(
    job: Job, plans: Sequence[Plan], tables: Sequence[Outcomes], count_slots: Callable[[], int]
) -> list["Pieces"]:
    """Change the plans so that they fill the slots. Give the pieces that must run beside them."""
    n_tasks, families = 0, []
    for number, (plan, table) in enumerate(zip(plans, tables, strict=True)):
        is_left = ~table.finished
        n_left = is_left.sum(axis=1).tolist()
        for group in plan.groups:
            for place in group:
                unit = plan.units[place]
                n_tasks += -(-n_left[unit.candidates[0]] // unit.splits_at_once)
                can_be_cut = isinstance(unit, FamilyOnSplit) and (
                    unit.shortcut.fits_each_member or isinstance(unit.shortcut, SumShortcut)
                )
                if can_be_cut and n_left[unit.candidates[0]]:
                    families.append((number, group, place))
    if not families or (n_pieces := count_slots() // n_tasks) < 2:
        return []
    found = []
    for number, group, place in families:
        plan, family = plans[number], plans[number].units[place]
        assert isinstance(family, FamilyOnSplit)
        if family.shortcut.fits_each_member:
            at = group.index(place)
            group[at : at + 1] = _by_members(plan, family, n_pieces)
        elif terms := _runs_of_terms(job, family, n_pieces, _MOST_BYTES / len(families)):
            group.remove(place)
            found.append(Pieces(number, plan, place, terms, tables[number]))
    for plan in plans:
        plan.groups = [group for group in plan.groups if group]
    return found


def _runs(count: int, n_pieces: int) -> list[range]:
    ends = np.linspace(0, count, min(n_pieces, count) + 1).astype(int).tolist()
    return [range(*pair) for pair in pairwise(ends)]


def _by_members(plan: Plan, family: FamilyOnSplit, n_pieces: int) -> Iterator[int]:
    """Add smaller families to the plan, and yield the numbers of the units that replace this."""
    for run in _runs(len(family.members), n_pieces):
        some = slice(run.start, run.stop)
        if len(run) < family.shortcut.fewest_members:
            yield from family.candidates[some]
            continue
        fields = {name: getattr(family, name)[some] for name in ("candidates", "paths", "members")}
        plan.units.append(replace(family, **fields))
        yield len(plan.units) - 1


def _runs_of_terms(job: Job, family: FamilyOnSplit, n_pieces: int, room: float) -> list[range]:
    """Share out a family's terms, unless they are too little work or too much to send back."""
    request, (n_terms, n_sums) = family.request, family.shortcut.size_of_sums(family.members)
    n_train, n_test = request.splits.mean_sizes()
    n_pieces = min(n_pieces, n_terms, int(n_terms * n_train / _LEAST_WORK))
    if n_pieces < 2:
        return []
    sizes = {"train": n_train, "test": n_test, "all": request.splits.n_rows}
    y = np.asarray(job.y)
    classifies = is_classifier(family.paths[0].last.estimator)
    width = len(set(y.ravel().tolist())) if classifies else y.size // len(y)
    n_values = n_terms * n_sums * width * sum(sizes[part] for part in request.parts)
    return _runs(n_terms, n_pieces) if 8 * n_values * len(request.splits) <= room else []


class Pieces:
    """A plan for the pieces of one family, whose results the caller adds up and scores."""

    def __init__(
        self, number: int, whole: Plan, unit: int, terms: list[range], table: Outcomes
    ) -> None:
        family = whole.units[unit]
        assert isinstance(family, FamilyOnSplit)
        self.number, self.unit, self.family = number, unit, family
        self.plan = replace(
            whole,
            request=None,
            units=[FamilyPiece((n,), family=family, terms=run) for n, run in enumerate(terms)],
            groups=[[n] for n in range(len(terms))],
            task_names=[whole.task_name(unit)] * len(terms),
            declined={},
            twins=Twins(),
            id=uuid.uuid4().hex,
        )
        self.table = Outcomes(len(terms), table.shape[1])
        self.table.status[:] = table.status[family.candidates[0]]

    def join(self, job: Job, block: TrialBlock) -> Iterator[tuple[range, Outcomes]]:
        """Yield the family's outcomes on each split whose last piece was in this block."""
        results = self.table.kept_table("result")
        for split in block.splits:
            if self.table.finished[:, split].all():
                pieces, results[:, split] = results[:, split].tolist(), None
                with job.config.applied():
                    joined = self.family.joined(JobData(job), split, pieces)
                if joined is not None:
                    yield range(split, split + 1), joined
