import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv.worker.plan import MappedFunction
from tests.partitions.tables import assert_same_scores, columns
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
