"""A study as a value: pickled, planned, run and interrupted."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import loguniform
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import dcv
from dcv.model_selection import GridSearchCV, cross_validate
from dcv.studies.bootstrap import BootstrapStudy
from dcv.studies.search import SearchStudy
from dcv.studies.study import Study
from tests.studies.cases import GROUPS, NUMBERED, Offset, Spy, X, spied, y, yc

COMMON = {"models": Ridge(), "X": X, "y": y, "random_state": None}
STUDIES = {
    "evaluate": lambda: Study(**COMMON, groups=GROUPS),
    "listed splits": lambda: Study(**COMMON, cv=KFold(3).split(X)),
    "search": lambda: SearchStudy(
        **COMMON, space={"alpha": loguniform(0.1, 99)}, strategy="halving", test_size=0.2
    ),
    "bootstrap": lambda: BootstrapStudy(**COMMON, n_replicates=9, estimates=["632+"]),
}


@pytest.mark.parametrize("name", STUDIES)
def test_a_pickled_study_gives_the_same_numbers(name):
    study = STUDIES[name]()
    before = study.run().summary()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(study)).run().summary(), before)
    with pytest.raises(dataclasses.FrozenInstanceError):
        study.cv = 2


def test_a_pickled_study_of_files_holds_their_path(tmp_path):
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(tmp_path / "rows.parquet")
    study = Study(models=Ridge(), X=tmp_path / "rows.parquet", y="y", cv=3)
    before, sent = study.run().summary(), pickle.dumps(study)
    assert len(sent) < X.nbytes
    pd.testing.assert_frame_equal(pickle.loads(sent).run().summary(), before)


def test_a_plan_lists_the_trials_and_neither_fits_nor_stores(tmp_path):
    study = SearchStudy(models=Spy(), space={"level": [1, 2]}, X=NUMBERED, y=yc, cv=3)
    with dcv.options(store=tmp_path / "run"):
        plan, seen = spied(study.plan)
    assert [step.request.shape for step in plan.steps] == [(2, 3)]
    assert_array_equal(plan.job().X, NUMBERED)
    assert not seen and not (tmp_path / "run").exists()


def test_remarks_reach_the_record():
    assert Study(**COMMON, remarks=("A remark.",)).run()._record.remarks == ("A remark.",)


class Interrupting(Offset):
    """Is interrupted in its third fit on as many rows as an outer split trains on."""

    outer_fits = 0

    def fit(self, X, y):
        Interrupting.outer_fits += len(X) == 96
        if Interrupting.outer_fits == 3:
            Interrupting.outer_fits += 1
            raise KeyboardInterrupt
        return self


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize("call", ["evaluate", "cross_validate"])
def test_an_interrupted_nested_study_holds_and_loads_its_outer_trials(
    tmp_path, monkeypatch, call, is_stored
):
    monkeypatch.setattr(Interrupting, "outer_fits", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("dcv.studies.nested._SEARCHES_AT_ONCE", 2)
    search = GridSearchCV(Interrupting(), {"offset": [0, 1]}, cv=2)

    def run():
        if call == "evaluate":
            return dcv.evaluate({"ridge": Ridge(), "tuned": search}, X, y)
        return cross_validate(search, X, y)

    store = tmp_path / "run" if is_stored else None
    with pytest.raises(KeyboardInterrupt) as stop, dcv.options(store=store):
        run()
    held, loaded = stop.value.results, dcv.load(stop.value.store)
    assert len(held.scores) == (7 if call == "evaluate" else 2)
    assert np.isfinite(held.scores["score"]).all() and len(held.chosen) == 2
    pd.testing.assert_frame_equal(held.scores, loaded.scores)
    pd.testing.assert_frame_equal(held.chosen, loaded.chosen)


@pytest.mark.parametrize("call", ["search", "drop-in"])
def test_a_search_interrupted_in_its_refit_holds_and_loads_every_trial(tmp_path, monkeypatch, call):
    monkeypatch.setattr(Interrupting, "outer_fits", 2)
    data, grid = (X[:96], y[:96]), {"offset": [0, 1]}
    with pytest.raises(KeyboardInterrupt) as stop, dcv.options(store=tmp_path):
        if call == "search":
            dcv.search(Interrupting(), grid, *data, cv=2)
        else:
            GridSearchCV(Interrupting(), grid, cv=2).fit(*data)
    assert len(stop.value.results.scores) == 4
    pd.testing.assert_frame_equal(stop.value.results.scores, dcv.load(tmp_path).scores)
