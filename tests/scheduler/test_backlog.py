"""Each piece of work is done once, and the numbers are the same wherever it is done."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline

from dcv.core.options import Options
from dcv.core.outcomes import Outcomes, Status
from dcv.model_selection import KFold
from dcv.scheduler.backlog import Backlog
from dcv.scheduler.planning.planner import make_plan
from dcv.splits.drawn import draw_splits
from dcv.worker.batch import Worked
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
    return plan, Backlog([plan], [np.zeros(request.shape, np.int8)])


@given(st.data())
def test_the_backlog_hands_out_every_trial_exactly_once(data):
    plan, backlog = grid_on(KFold(6))
    done = np.zeros(plan.request.shape, int)
    running = backlog.deal(range(data.draw(st.integers(0, 7))), data.draw(st.booleans()))
    draws = np.random.default_rng(data.draw(st.integers(0, 9999)))
    while backlog.n_left or running:
        running += filter(None, [backlog.take(draws.integers(3), draws.choice([0.01, 1, 50]))])
        if not running or draws.random() < 0.3:
            continue
        ticket = running.pop(draws.integers(len(running)))
        if draws.random() < 0.2:
            backlog.settle_lost(ticket)
            continue
        results = []
        for lot in ticket.lots[: draws.integers(1, 4)]:
            rows, splits = lot.piece.candidates(plan), lot.piece.splits
            table = Outcomes(len(rows), len(splits))
            table.status.T.flat[: draws.integers(1, 9)] = Status.OK
            done[np.ix_(rows, splits)] += table.finished
            results.append(Worked(table, {lot.piece.leaves[0]: (draws.exponential(), 1)}))
        backlog.settle(ticket, results)
    assert (done == 1).all()


def test_a_deal_gives_each_slot_every_group_and_as_many_trials():
    _, backlog = grid_on(KFold(5))
    tickets = backlog.deal("ab", are_short=False)
    hands = [[(lot.group, n) for lot in each.lots for n in lot.piece.splits] for each in tickets]
    assert hands[0] == [(0, 0), (0, 3), (0, 4), (1, 2), (1, 3)]
    assert hands[1] == [(0, 1), (0, 2), (1, 0), (1, 1), (1, 4)]
    assert backlog.n_left == 0


def test_nothing_is_dealt_if_one_slot_could_be_left_with_all_the_slow_fits():
    _, backlog = grid_on(KFold(2))
    assert backlog.deal("abc", are_short=False) == [] and backlog.n_left == 16
