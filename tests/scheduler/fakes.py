"""A clock, workers and fits that take no real time, for tests of the loop."""

import threading
from collections import Counter
from types import SimpleNamespace

import numpy as np

from dcv.core.outcomes import Outcomes, Status
from dcv.scheduler.loop import BatchResult, RunLoop
from dcv.worker.batch import BlockResult


def fake_plan(group_sizes, **fields):
    """A plan with a unit for each candidate, in groups of these sizes."""
    ends = np.cumsum(group_sizes).tolist()
    groups = [list(range(end - size, end)) for size, end in zip(group_sizes, ends, strict=True)]
    units = [
        SimpleNamespace(candidates=(n,), splits_at_once=1, shortcut=None) for n in range(ends[-1])
    ]
    usual = {"has_users_code": False, "has_callbacks": False, "request": None}
    return SimpleNamespace(is_open_ended=False, units=units, groups=groups, **usual | fields)


class Study:
    """A loop on a fake clock. A trial takes `cost(unit)`, and a group's first steps `shared`."""

    def __init__(self, group_sizes, n_splits, cost, shared=0.0):
        self.now, self.cost, self.shared = 0.0, cost, shared
        self.plan, self.table = fake_plan(group_sizes), Outcomes(sum(group_sizes), n_splits)
        self.trials = []  # (slot, unit, split), in the order in which they were handed out
        self.shared_fits = Counter()
        self._held = {}
        lock = threading.RLock()
        self.loop = RunLoop([self.plan], [self.table], lambda *block: None, lock, lambda: self.now)

    def work(self, assignment):
        """Do what a worker would: the results, and the seconds that they take."""
        slot, results, seconds = assignment.slot, [], 0.0
        for entry in assignment.entries:
            block = entry.block
            results.append(result := BlockResult(Outcomes(len(block.units), len(block.splits))))
            for column, row in np.ndindex(len(block.splits), len(block.units)):
                unit, first_steps = block.units[row], (entry.group, block.splits[column])
                if self._held.get(slot) != first_steps:
                    self._held[slot] = first_steps
                    self.shared_fits[first_steps] += 1
                    result.shared_seconds += self.shared
                    seconds += self.shared
                self.trials.append((slot, unit, block.splits[column]))
                result.outcomes.status[row, column] = Status.OK
                result.costs[unit] = (self.cost(unit), 1)
                seconds += self.cost(unit)
                if seconds > assignment.patience:
                    return results, seconds
        return results, seconds

    def run_in_caller(self, assignment):
        results, seconds = self.work(assignment)
        self.now += seconds
        return results

    def ran_each_trial_once(self):
        cells = sorted(trial[1:] for trial in self.trials)
        return self.table.finished.all() and cells == list(np.ndindex(self.table.shape))


class FakeWorkers:
    """An executor whose `collect` moves the clock on to the next arrival."""

    batch_seconds = 0.5
    round_trip = 0.02

    def __init__(self, study, n_slots):
        self.study, self.names = study, list(range(n_slots))
        self.batches = []  # (assignment, idle slots lent to it)
        self._free_at, self._on_the_way = Counter(), []

    def slots(self):
        return self.names

    def expect(self, work_left):
        pass

    def wake(self):
        pass

    def submit(self, assignment, n_idle_slots):
        self.batches.append((assignment, n_idle_slots))
        results, seconds = self.study.work(assignment)
        start = max(self.study.now + self.round_trip, self._free_at[assignment.slot])
        self._free_at[assignment.slot] = start + seconds
        self._on_the_way.append((start + seconds, BatchResult(assignment, results)))

    def collect(self):
        now = self.study.now = min([self.study.now + 0.1, *(at for at, _ in self._on_the_way)])
        arrived = [each for at, each in self._on_the_way if at <= now]
        self._on_the_way = [(at, each) for at, each in self._on_the_way if at > now]
        return [
            each if each.assignment.slot in self.names else BatchResult(each.assignment, (), True)
            for each in arrived
        ]
