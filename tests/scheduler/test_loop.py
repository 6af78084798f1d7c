"""The loop and its queue, on a fake clock."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcv.core.errors import ClusterError
from dcv.scheduler.loop import CALLER
from tests.scheduler.fakes import FakeWorkers, Study

GROUPS = st.lists(st.integers(1, 5), min_size=1, max_size=4)
COSTS = st.lists(st.sampled_from([1e-4, 0.004, 0.03, 2.0]), min_size=20, max_size=20)


def driven(study, n_slots):
    study.loop.drive(workers := FakeWorkers(study, n_slots))
    assert study.ran_each_trial_once()
    return workers


@given(GROUPS, st.integers(1, 30), st.integers(0, 99))
def test_the_caller_goes_group_by_group_and_split_by_split_whatever_they_cost(sizes, n, seed):
    draws = np.random.default_rng(seed)
    study = Study(sizes, n, lambda unit: draws.choice([1e-4, 0.004, 0.2]))
    study.loop.run_here(study.run_in_caller)
    groups = study.plan.groups
    assert study.trials == [(CALLER, u, at) for group in groups for at in range(n) for u in group]
    assert study.loop.over.is_set()


@given(GROUPS, st.integers(1, 12), COSTS, st.integers(1, 9), st.sampled_from([0, 0.1, 3]))
def test_workers_run_every_trial_once(sizes, n_splits, costs, n_slots, shared):
    driven(Study(sizes, n_splits, costs.__getitem__, shared), n_slots)


@pytest.mark.parametrize("sizes", [[1, 1], [4]])
def test_the_caller_holds_nothing_behind_a_trial_of_unknown_cost(sizes):
    study, sizes_of_slow = Study(sizes, 5, lambda unit: 20 if unit else 1e-4), []

    def run(assignment):
        sizes_of_slow.extend(e.size for e in assignment.entries if e.block.units != (0,))
        return study.run_in_caller(assignment)

    study.loop.run_here(run)
    assert set(sizes_of_slow) == {1}


def test_cheap_trials_go_in_few_batches():
    assert len(driven(Study([1], 5000, lambda unit: 1e-3), 2).batches) < 30
    study, batches = Study([1], 5000, lambda unit: 1e-3), []
    study.loop.run_here(lambda each: batches.append(each) or study.run_in_caller(each))
    assert len(batches) < 110


def test_workers_try_each_group_and_then_take_the_costliest_first():
    study = Study([1, 1, 1], 3, [1, 9, 3].__getitem__)
    driven(study, 1)
    assert [unit for _, unit, _ in study.trials] == [0, 1, 2, 1, 1, 2, 2, 0, 0]


def test_slow_trials_after_quick_ones_are_spread_over_the_workers():
    study = Study([1, 1], 8, [1e-3, 20].__getitem__)
    driven(study, 4)
    assert study.now < 41


def test_first_steps_stay_on_the_worker_that_holds_them():
    study = Study([10, 10], 4, lambda unit: 0.1, shared=2)
    driven(study, 2)
    assert set(study.shared_fits.values()) == {1}


@pytest.mark.parametrize("shared, most_seconds", [(0.01, 11.5), (30, 51)])
def test_one_group_on_one_split_is_shared_among_idle_workers(shared, most_seconds):
    study = Study([40], 1, lambda unit: 1, shared)
    driven(study, 4)
    assert study.now < most_seconds


@pytest.mark.parametrize("n_slots, sizes, n_splits", [(2, [1] * 9, 5), (64, [1] * 200, 20)])
def test_the_slots_stay_full(n_slots, sizes, n_splits):
    study = Study(sizes, n_splits, lambda unit: 0.1 * (1 + unit % 3))
    driven(study, n_slots)
    ideal = sum(study.cost(unit) for _, unit, _ in study.trials) / n_slots
    assert study.now < 1.03 * ideal + 0.3


def test_no_worker_queues_the_work_that_the_callers_core_will_soon_want():
    study = Study([4], 3, lambda unit: 0.1)
    workers, loop = FakeWorkers(study, 2), study.loop

    def run(assignment):
        loop.turn(workers, n_cores_held=1)
        return study.run_in_caller(assignment)

    loop.run_here(run, is_relieved=lambda: bool(study.trials))
    loop.drive(workers)
    assert study.ran_each_trial_once()
    assert {slot for slot, _, _ in study.trials} == {CALLER, 0, 1}


def test_the_last_trials_get_the_threads_of_idle_slots():
    workers = driven(Study([1], 2, lambda unit: 1), 8)
    assert [n_idle for _, n_idle in workers.batches] == [3, 3]


def test_what_a_lost_worker_held_and_claimed_runs_elsewhere():
    study = Study([6], 4, lambda unit: 1)
    workers = FakeWorkers(study, 2)
    workers.expect = lambda work_left: setattr(workers, "names", [1])
    study.loop.drive(workers)
    assert study.table.finished.all()
    retried = [e for each, _ in workers.batches for e in each.entries if e.losses]
    assert [(e.losses, e.block.units, e.block.splits) for e in retried] == [(1, (0,), range(1))]


def test_after_an_error_the_caller_can_run_what_the_workers_held():
    def fail():
        raise ClusterError("gone")

    study = Study([3, 1], 4, lambda unit: 1)
    workers = FakeWorkers(study, 2)
    workers.collect = fail
    with pytest.raises(ClusterError):
        study.loop.drive(workers)
    study.trials.clear()
    study.loop.run_here(study.run_in_caller)
    assert study.ran_each_trial_once()


def test_a_relieved_caller_finishes_the_split_whose_first_steps_it_holds():
    study = Study([3], 4, lambda unit: 0.01, shared=20)
    study.loop.run_here(study.run_in_caller, is_relieved=lambda: bool(study.trials))
    assert study.trials == [(CALLER, unit, 0) for unit in range(3)]
    driven(study, 2)
    assert set(study.shared_fits.values()) == {1}


def test_a_long_wait_is_reported_once_and_then_expected(caplog):
    driven(Study([1], 3, lambda unit: 200), 1)
    (message,) = caplog.messages
    assert "nothing has finished for 60 s" in message and "oldest on 0" in message


def test_the_work_left_is_guessed_from_a_fit_that_has_not_ended():
    study, seen = Study([1, 1], 5, [1e-3, 20].__getitem__), []

    def run(assignment):
        results = study.run_in_caller(assignment)
        seen.append(study.loop.work_left()[0])
        return results

    study.loop.run_here(run)
    assert seen[0] == pytest.approx(9e-3) and seen[2] == pytest.approx(80)
