import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection as sk
from numpy.testing import assert_allclose
from scipy.stats import randint, uniform
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv
from tests.studies.cases import NUMBERED, Offset, X, y

MODEL = make_pipeline(StandardScaler(), Ridge())
GRID = {"ridge__alpha": np.logspace(-2, 4, 50)}
SPLITS = sk.RepeatedKFold(n_splits=5, n_repeats=4, random_state=0)
EXACT = NUMBERED, NUMBERED[:, 1]  # an Offset's error is its offset


@pytest.mark.parametrize("strategy", ["halving", "race", "bayes"])
def test_a_strategy_runs_some_of_the_grids_trials_the_same_anywhere(strategy, anywhere):
    results = dcv.search(MODEL, GRID, X, y, cv=SPLITS, strategy=strategy)
    with dcv.options(n_jobs=1):
        here = dcv.search(MODEL, GRID, X, y, cv=SPLITS, strategy=strategy)
        grid = dcv.search(MODEL, GRID, X, y, cv=SPLITS)
    keys = ["candidate", "split"]
    pd.testing.assert_frame_equal(results.scores[keys], here.scores[keys])
    both = results.scores.merge(grid.scores, on=keys)
    assert (
        len(both)
        == len(results.scores)
        == results.work.n_trials
        < (700 if strategy == "bayes" else 400)
    )
    assert_allclose(both["score_x"], both["score_y"])
    assert results.work.n_fits < results.work.n_trials
    best, chosen = (each.summary().query("rank == 1").iloc[0] for each in (grid, results))
    assert chosen["n_splits"] == 20
    assert chosen["estimate"] > best["estimate"] - best["std"] / np.sqrt(20)
    assert results.compare()["p"].notna().all()
    with pytest.raises(ValueError, match="test_size"):
        results.best_estimate()


def test_halving_gives_a_third_three_times_the_splits():
    space = {"offset": np.arange(27.0)}
    results = dcv.search(Offset(), space, *EXACT, cv=9, scoring="mae", strategy="halving")
    assert results.summary()["n_splits"].tolist() == [9] * 3 + [3] * 6 + [1] * 18


@pytest.mark.parametrize("strategy", ["halving", "race"])
def test_when_the_leaders_fail_late_the_next_best_takes_over(strategy):
    space = [{"offset": [0.0], "needs_row": [119]}, {"offset": [2.0, 1.0]}]
    results = dcv.search(Offset(), space, *EXACT, cv=sk.KFold(6), scoring="mae", strategy=strategy)
    assert results.best_params == {"offset": 1.0}


def test_a_lone_survivor_cannot_excuse_its_own_missing_score():
    def scorer(model, X, y):
        return np.nan if model.offset == 0 and 119 in X[:, 0] else -model.offset

    space = {"offset": [0.0, 2.0, 1.0]}
    results = dcv.search(Offset(), space, *EXACT, cv=sk.KFold(6), scoring=scorer, strategy="race")
    assert results.best_params == {"offset": 1.0}


def test_bayes_closes_in_on_the_best_value():
    space = {"offset": uniform(-20, 100)}
    results = dcv.search(
        Offset(), space, *EXACT, cv=2, scoring="mae", strategy="bayes", n_candidates=40
    )
    errors = results.summary()["estimate"]
    assert errors[20:].median() < errors[:10].median() / 2
    assert abs(results.best_params["offset"]) < 1


def test_bayes_tries_each_point_of_a_small_space_once_and_survives_failures():
    space = [{"offset": randint(0, 3)}, {"needs_row": [-1]}]
    results = dcv.search(Offset(), space, *EXACT, cv=2, scoring="mae", strategy="bayes")
    assert sorted(results.candidates["candidate"]) == [
        "needs_row=-1",
        "offset=0",
        "offset=1",
        "offset=2",
    ]
    assert results.best_params == {"offset": 0}
