"""Each block of work is done once, and the numbers are the same wherever it is done."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline

from dcv.core.options import Options
from dcv.core.outcomes import Outcomes, Status
from dcv.model_selection import KFold
from dcv.planning.planner import make_plan
from dcv.scheduler.queue import WorkQueue
from dcv.splits.drawn import draw_splits
from dcv.worker.batch import BlockResult
from dcv.worker.request import Candidate, Job, Request
from tests.models import Probe, Step
from tests.parity import regression_data

X, y = regression_data()


def grid_on(cv):
    """Two groups of four candidates that share their first step."""
    model = make_pipeline(Step(), Probe())
    grid = [{"step__factor": f, "probe__shift": s} for f in (1, 2) for s in range(4)]
    request = Request([Candidate(model, p) for p in grid], draw_splits(cv, X, y), [], seed=0)
    plan = make_plan(Job(X, y), request, Options())
    return plan, WorkQueue([plan], [np.zeros(request.shape, np.int8)])


@given(st.data())
def test_the_backlog_hands_out_every_trial_exactly_once(data):
    plan, queue = grid_on(KFold(6))
    done = np.zeros(plan.request.shape, int)
    running = queue.deal(range(data.draw(st.integers(0, 7))), data.draw(st.booleans()))
    draws = np.random.default_rng(data.draw(st.integers(0, 9999)))
    while queue.n_left or running:
        running += filter(None, [queue.take(draws.integers(7), draws.choice([0.01, 1, 50]))])
        if not running or draws.random() < 0.3:
            continue
        assignment = running.pop(draws.integers(len(running)))
        if draws.random() < 0.2:
            queue.settle_lost(assignment)
            continue
        results = []
        for entry in assignment.entries[: draws.integers(1, 4)]:
            rows, splits = entry.block.candidates(plan), entry.block.splits
            table = Outcomes(len(rows), len(splits))
            table.status.T.flat[: draws.integers(1, 9)] = Status.OK
            done[np.ix_(rows, splits)] += table.finished
            results.append(BlockResult(table, {entry.block.units[0]: (draws.exponential(), 1)}))
        queue.settle(assignment, results)
    assert (done == 1).all()


def test_a_deal_gives_each_slot_every_group_and_as_many_trials():
    _, queue = grid_on(KFold(5))
    assignments = queue.deal("ab", are_short=False)
    hands = [
        [(entry.group, n) for entry in each.entries for n in entry.block.splits]
        for each in assignments
    ]
    assert hands[0] == [(0, 0), (0, 3), (0, 4), (1, 2), (1, 3)]
    assert hands[1] == [(0, 1), (0, 2), (1, 0), (1, 1), (1, 4)]
    assert queue.n_left == 0


def test_nothing_is_dealt_if_one_slot_could_be_left_with_all_the_slow_fits():
    _, queue = grid_on(KFold(2))
    assert queue.deal("abc", are_short=False) == [] and queue.n_left == 16
