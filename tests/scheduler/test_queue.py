"""The queue hands out each trial once, in whatever state batches come back."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dcv.core.outcomes import Outcomes, Status
from dcv.scheduler.queue import WorkQueue
from dcv.worker.batch import BlockResult
from tests.scheduler.fakes import fake_plan


@given(st.integers(0, 9999), st.sampled_from([0, 0.4]))
def test_every_trial_that_is_not_stored_is_handed_out_exactly_once(seed, share_stored):
    plan, draws = fake_plan([4, 4, 1]), np.random.default_rng(seed)
    done = (draws.random((9, 6)) < share_stored).astype(int)
    queue, running = WorkQueue([plan], [done * Status.OK], draws.random), []
    while queue.n_left or running:
        if draws.random() < 0.05:
            queue.sort_by_cost()
            queue.keep_claims_of({0, 1})
        take = queue.take if draws.random() < 0.7 else queue.take_block
        running += filter(None, [take(draws.integers(7), draws.choice([0.01, 1, 50]))])
        if not running or draws.random() < 0.3:
            continue
        assignment = running.pop(draws.integers(len(running)))
        results = []
        for entry in assignment.entries[: draws.integers(4)]:
            rows, splits = entry.block.units, entry.block.splits
            table = Outcomes(len(rows), len(splits))
            table.status.T.flat[: draws.integers(1, 9)] = Status.OK
            done[np.ix_(rows, splits)] += table.finished
            results.append(BlockResult(table, {rows[0]: (draws.exponential(), 1)}))
        queue.settle(assignment, results, is_lost=not results)
    assert (done == 1).all()


def test_what_a_shortcut_declines_comes_back_as_single_candidates():
    plan = fake_plan([1, 1])
    plan.units.append(type(plan.units[0])(candidates=(0, 1), splits_at_once=3))
    plan.groups = [[2]]
    queue = WorkQueue([plan], [np.zeros((2, 3))], lambda: 0.0)
    table = Outcomes(2, 3)
    table.status[:] = Status.OK
    table.status[1, 1:] = Status.DECLINED
    queue.settle(queue.take("a", 1), [BlockResult(table, {2: (0.01, 3)})], is_lost=False)
    blocks = [queue.take_block("a", 1).entries[0].block for _ in range(queue.n_left)]
    assert [(each.units, list(each.splits)) for each in blocks] == [((1,), [1]), ((1,), [2])]
