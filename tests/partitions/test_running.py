import os
import time
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.metrics import make_scorer
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv.partitions.capacity import Capacity
from dcv.worker.plan import MappedFunction
from tests.models import Probe, read_log
from tests.partitions.tables import assert_same_scores, columns, cut, ways
from tests.processes import run_script

MODELS = {
    "exact": Ridge(),
    "gathered": DecisionTreeRegressor(max_depth=2),
    "streamed": make_pipeline(StandardScaler(), SGDRegressor()),
}


def study(X):
    return dcv.evaluate(MODELS, X, "y", cv=3, scoring=["r2", "mae"], epochs=1)


def write(folder, table):
    paths = [str(folder / f"{number}.parquet") for number in range(4)]
    for number, path in enumerate(paths):
        table.iloc[60 * number : 60 * (number + 1)].to_parquet(path)
    return paths


def test_a_cluster_reads_files_and_persisted_partitions(client, tmp_path):
    paths, caller = write(tmp_path, columns("y")), os.getpid()
    expected = study(tmp_path)

    def read(path):
        assert os.getpid() != caller
        return pd.read_parquet(path)

    lazy = dd.from_map(read, paths, meta=columns("y"))
    with dcv.options(n_jobs=None):
        for X in (lazy, lazy.persist()):
            assert_same_scores(study(X), expected, rtol=1e-13)


def test_local_workers_do_the_reading_and_one_may_die(tmp_path, monkeypatch):
    monkeypatch.setattr("dcv.partitions.opening._SMALL_BYTES", 0)
    paths, caller, mark = write(tmp_path, columns("y")), os.getpid(), tmp_path / "died"
    expected = dcv.evaluate(Ridge(), dd.read_parquet(paths), "y")

    def read(path):
        assert os.getpid() != caller
        if path == paths[2] and not mark.exists():
            mark.touch()
            os._exit(1)
        return pd.read_parquet(path)

    with dcv.options(n_jobs=None):
        ours = dcv.evaluate(Ridge(), dd.from_map(read, paths, meta=columns("y")), "y")
    assert mark.exists()
    assert_same_scores(ours, expected, rtol=1e-13)


@pytest.mark.parametrize(
    "read",
    [
        lambda paths: paths[0].replace("0.parquet", "*.parquet"),
        lambda paths: dd.from_map(pd.read_parquet, paths),
    ],
)
def test_a_study_resumes_until_the_data_changes(tmp_path, monkeypatch, read):
    paths, passes, fit = write(tmp_path, columns("y")), [], MappedFunction.run

    def counted(self, *args):
        passes.append(self.function.func.__name__)
        return fit(self, *args)

    monkeypatch.setattr(MappedFunction, "run", counted)
    with dcv.options(store=tmp_path / "run"):
        first = study(read(paths))
        passes.clear()
        assert_same_scores(study(read(paths)), first, rtol=0)
        assert set(passes) == {"describe_partition"}
        assert_same_scores(dcv.load(tmp_path / "run"), first, rtol=0)
        write(tmp_path, columns("y").assign(a=lambda t: t.a[::-1].to_numpy()))
        assert np.all(study(read(paths)).scores.score != first.scores.score)


def test_dask_collections_are_imported_only_when_used(tmp_path):
    source = """
        import sys, dcv, dcv.model_selection
        dcv.evaluate, dcv.search, dcv.bootstrap, dcv.bootstrap_predictions
        print({"dask.array", "dask.dataframe", "distributed"} & sys.modules.keys())
    """
    assert run_script(tmp_path, source)[0].strip() == "set()"


@pytest.mark.parametrize("fitting", [{}, {"epochs": 1}, {"max_train_rows": 50}])
def test_an_interrupted_study_shows_and_loads_what_it_kept_and_goes_on(tmp_path, fitting):
    fits = []

    class Interrupted(SGDRegressor):
        def predict(self, X):
            if not any(self is seen for seen in fits):
                fits.append(self)
                time.sleep(0.1)  # longer than a batch, so each trial is kept as it ends
            if len(fits) == 3 and (tmp_path / "stop").exists():
                raise KeyboardInterrupt
            return super().predict(X)

    def run():
        models = {"ridge": Ridge(), "own": make_pipeline(StandardScaler(), Interrupted())}
        return dcv.evaluate(models, cut(columns("y")), "y", scoring="r2", **fitting)

    (tmp_path / "stop").touch()
    with mock.patch.object(Capacity, "of", lambda placement: Capacity(10, 1e9)):
        with pytest.raises(KeyboardInterrupt) as stop, dcv.options(store=tmp_path / "run"):
            run()
        kept = stop.value.results.scores
        assert 5 < len(kept) == len(dcv.load(tmp_path / "run").scores) < 10
        assert f"kept the {len(kept)} trials that finished." in stop.value.__notes__[0]
        (tmp_path / "stop").unlink()
        expected = run()
        with dcv.options(store=tmp_path / "run"):
            assert_same_scores(run(), expected, rtol=0)


def test_a_metric_of_ones_own_gets_the_splitters_order_and_the_index():
    table = columns("y").set_axis(np.arange(240)[::-1])
    cv = ShuffleSplit(2, random_state=0)
    metric = make_scorer(lambda true, predicted: np.dot(true - predicted, true.index.argsort()))
    arguments = {"cv": cv, "scoring": metric, "train_score": True}
    ours = dcv.evaluate(Ridge(), cut(table), "y", **arguments)
    assert ways(ours) == {"exact"}
    assert_same_scores(ours, dcv.evaluate(Ridge(), table, "y", **arguments), rtol=1e-6)


def test_ones_own_model_stays_in_the_caller_even_on_a_large_table(
    tmp_path, monkeypatch, automatic_placement
):
    monkeypatch.setattr("dcv.partitions.opening._SMALL_BYTES", 0)
    write(tmp_path, columns("y"))
    with dcv.options(n_jobs=None):
        dcv.evaluate(Probe(log=tmp_path / "_log"), tmp_path, "y")
    assert {int(event[0]) for event in read_log(tmp_path / "_log")} == {os.getpid()}
