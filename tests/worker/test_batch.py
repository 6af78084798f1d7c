import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.tree import ExtraTreeRegressor

from dcv.core.options import Options
from dcv.core.outcomes import Status
from dcv.planning.planner import make_plan
from dcv.splits.drawn import draw_splits
from dcv.worker.batch import Batch, TrialBlock, run_batch
from dcv.worker.request import Candidate, Job, Request, Scorer
from tests.models import Probe
from tests.parity import regression_data

X, y = regression_data()


def run(models, blocks, seconds=np.inf):
    job, scorers = Job(X, y), [Scorer("r2", get_scorer("r2"))]
    request = Request(list(map(Candidate, models)), draw_splits(KFold(4), X, y), scorers, seed=0)
    plan = make_plan(job, request, Options(shortcuts=False))
    return [worked.outcomes for worked in run_batch(job, [plan], Batch(blocks, seconds))]


def test_a_failed_fit_is_a_cell_with_a_status_beside_the_scores_of_others():
    (table,) = run([Probe(act="raise"), Ridge()], [TrialBlock(0, (0, 1), range(1, 4))])
    assert table.status.tolist() == [[Status.FAILED] * 3, [Status.OK] * 3]
    assert [failure.message for failure in table.failures] == ["FussyError: no fit: asked to fail"]
    expected = cross_val_score(Ridge(), X, y, cv=4)[1:]
    np.testing.assert_allclose(table.scores["test", "r2"][1], expected)


def test_nothing_is_begun_once_the_time_is_up():
    (table,) = run(
        [Ridge()], [TrialBlock(0, (0,), range(2)), TrialBlock(0, (0,), range(2, 4))], seconds=0
    )
    assert table.status.tolist() == [[Status.OK, Status.PENDING]]


def test_an_unseeded_model_draws_the_same_in_any_batch_and_order():
    (whole,) = run([ExtraTreeRegressor()], [TrialBlock(0, (0,), range(4))])
    apart = run(
        [ExtraTreeRegressor()], [TrialBlock(0, (0,), range(n, n + 1)) for n in (3, 2, 1, 0)]
    )
    assert whole.drew_random_numbers
    scores = [table.scores["test", "r2"].item() for table in reversed(apart)]
    assert scores == whole.scores["test", "r2"][0].tolist()
