"""Each piece of work is done once, and the numbers are the same wherever it is done."""

import gc
import operator
import tempfile
import weakref

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVR

import dcv
from dcv.model_selection import GridSearchCV, cross_validate
from dcv.scheduler.queue import WorkQueue
from tests.models import Probe, Step, count, read_log
from tests.parity import regression_data, same_search
from tests.processes import local_cluster

X, y = regression_data()


def test_each_prefix_is_fitted_and_each_model_asked_once(anywhere, tmp_path, monkeypatch):
    # A worker that is slow to warm up would get help from an idle one, which repeats a prefix.
    monkeypatch.setattr(WorkQueue, "_share_a_claim", lambda *arguments: False)
    first, second, last = (tmp_path / name for name in "abc")
    inner = Pipeline([("a", Step(log=first)), ("b", Step(log=second))])
    model = Pipeline([("prepare", inner), ("last", Probe(log=last))])
    grid = {"prepare__b__factor": [1, 2], "last__shift": [0, 1, 2]}
    GridSearchCV(model, grid, scoring=["r2", "neg_max_error"], cv=4, refit=False).fit(X, y)
    assert [count(first, "fit"), count(second, "fit"), count(last, "begin")] == [4, 8, 24]
    assert [count(first, "transform"), count(second, "transform")] == [8, 16]
    assert count(last, "predict") == 24


def test_separate_models_share_equal_first_steps(tmp_path):
    models = {str(n): make_pipeline(Step(log=tmp_path / "log"), Probe(n)) for n in range(3)}
    assert dcv.evaluate(models, X, y).scores["fit_is_shared"].all()
    assert count(tmp_path / "log", "fit") == 5


def test_shortcuts_compose_and_can_be_turned_off():
    model = make_pipeline(StandardScaler(), PCA(), KNeighborsRegressor())
    grid = {"pca__n_components": [1, 2, 3], "kneighborsregressor__n_neighbors": [1, 3, 5, 7]}
    shared = dcv.search(model, grid, X, y, refit=False)
    with dcv.options(shortcuts=False):
        separate = dcv.search(model, grid, X, y, refit=False)
    assert (shared.work.n_fits, separate.work.n_fits) == (5 * (1 + 1 + 3), 5 * (1 + 3 + 12))
    np.testing.assert_allclose(shared.scores["score"], separate.scores["score"], rtol=1e-9)


def test_one_shared_group_is_split_among_idle_workers(on_workers, tmp_path):
    model = make_pipeline(Step(), Probe(seconds=0.15, log=tmp_path / "log"))
    dcv.search(model, {"probe__shift": range(10)}, X, y, cv=dcv.splits.Holdout(), refit=False)
    assert len({event[0] for event in read_log(tmp_path / "log")}) == 2


def study():
    np.random.seed(0)
    models = {
        "ridge": make_pipeline(StandardScaler(), Ridge()),
        "trees": make_pipeline(StandardScaler(), ExtraTreesRegressor(2)),
        "global": Probe(act="draw"),
    }
    return dcv.bootstrap(models, X, y, n_replicates=60).scores.drop(columns="fit_time")


def test_the_numbers_do_not_depend_on_the_place(on_workers):
    there = study()
    with dcv.options(n_jobs=1):
        assert_frame_equal(study(), there, check_exact=True)


@pytest.mark.filterwarnings("ignore:Liblinear")
def test_nor_on_workers_having_several_threads():
    def scores():
        np.random.seed(0)
        # liblinear draws from one generator, whichever thread asks.
        models = ExtraTreesRegressor(5), LinearSVR(C=1e3, max_iter=3000, tol=1e-9, random_state=0)
        return [cross_validate(model, X, y, cv=20)["test_score"].tolist() for model in models]

    alone = scores()
    with local_cluster(n_workers=1, threads_per_worker=4) as cluster, cluster.get_client():
        assert scores() == alone


class Arrival:
    """Makes a file in a folder wherever it is unpickled."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return tempfile.mkstemp, ("", "", self.folder)


class CountedRows(np.ndarray):
    def __reduce_ex__(self, protocol):
        return operator.getitem, ([np.asarray(self), self.arrival], 0)


def test_data_goes_to_each_worker_once_over_all_rounds(on_workers, tmp_path):
    rows, log = X.view(CountedRows), tmp_path / "log"
    (tmp_path / "arrivals").mkdir()
    rows.arrival = Arrival(tmp_path / "arrivals")
    search = GridSearchCV(Probe(seconds=0.03, log=log), {"shift": range(4)}, cv=2)
    cross_validate(search, rows, y, cv=4)
    n_workers = len({event[0] for event in read_log(log)})
    assert len(list((tmp_path / "arrivals").iterdir())) == n_workers == 2


def test_cheap_trials_are_batched_into_few_well_named_tasks(client):
    from dask.utils import key_split
    from distributed import get_task_stream

    with get_task_stream(client) as stream:
        dcv.bootstrap({"My probe 2": Probe()}, X, y, n_replicates=600)
    names = [key_split(task["key"]) for task in stream.data]
    assert set(names) == {"open-data", "open-plan", "fit-myprobe"}
    assert names.count("fit-myprobe") < 150


def test_an_unknown_parameter_raises_before_any_fit(tmp_path):
    with pytest.raises(ValueError, match="Invalid parameter 'shfit'"):
        GridSearchCV(Probe(log=tmp_path / "log"), [{"shift": [1]}, {"shfit": [1]}]).fit(X, y)
    assert not read_log(tmp_path / "log")


@pytest.mark.parametrize("api", ["study", "drop-in"])
def test_the_data_is_freed_without_waiting_for_the_collector(anywhere, api):
    rows, model = X.copy(), make_pipeline(Step(), Ridge())
    is_alive = weakref.ref(rows)
    gc.disable()
    try:
        if api == "study":
            dcv.evaluate({"a": model, "b": model}, rows, y)
        else:
            GridSearchCV(model, {"ridge__alpha": [1, 2]}).fit(rows, y)
        del rows
        assert is_alive() is None
    finally:
        gc.enable()


def test_a_neighbours_classifier_takes_its_shortcut_under_its_own_score():
    _, search = same_search(KNeighborsClassifier(), {"n_neighbors": [1, 4, 7]}, X, y > 5)
    assert search.results_.work.n_fits == 3
