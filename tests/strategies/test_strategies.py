import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection as sk
from numpy.testing import assert_allclose
from scipy.stats import randint, sem, uniform
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv
from dcv.results.margins import paired_errors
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
    estimate, low, high = results.best_estimate()
    assert low < estimate <= chosen["estimate"] < high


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


@pytest.mark.parametrize("n_rows", [500, 400_000])  # of the latter, a sample is kept
def test_paired_errors_are_those_of_the_rows_losses(n_rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 2))
    y, alphas = X[:, 0] + random.normal(size=n_rows), np.linspace(0, n_rows, 30)
    results = dcv.search(Ridge(), {"alpha": alphas}, X, y, cv=sk.KFold(), scoring="mae")
    found, n = paired_errors(results._view.metrics[0], [29, 0], 0, range(1)), n_rows // 5
    first, last = (abs(Ridge(a).fit(X[n:], y[n:]).predict(X[:n]) - y[:n]) for a in alphas[[0, -1]])
    assert_allclose(found.of_gaps, [sem(last - first), 0], rtol=0.05, atol=1e-12)
    assert_allclose(found.of_leader, sem(first), rtol=0.05)


def test_copies_in_a_group_do_not_shrink_paired_errors():
    def error(times):
        rows = np.arange(len(y)).repeat(times)
        how = {"cv": sk.PredefinedSplit(rows % 2), "groups": rows, "scoring": "rmse"}
        results = dcv.search(Ridge(), {"alpha": [0, 1e12]}, X[rows], y[rows], **how)
        return paired_errors(results._view.metrics[0], [1], 0, range(1)).of_gaps

    assert_allclose(error(9), error(1), equal_nan=False)


@pytest.mark.parametrize(("known", "n_splits"), [({}, 1), ({"time": np.arange(len(y))}, 3)])
def test_a_race_drops_a_hopeless_candidate_after_one_fold_but_not_one_window(known, n_splits):
    results = dcv.search(Ridge(), {"alpha": [1e6, 1]}, X, y, strategy="race", **known)
    assert results.summary()["n_splits"].tolist() == [n_splits, 5]
    assert results.compare()["verdict"].item() == "alpha=1 is better"


@pytest.mark.parametrize("strategy", ["halving", "race"])
def test_the_luck_of_dropping_candidates_is_taken_out(strategy):
    found, model = [], DummyClassifier(strategy="uniform")
    for seed in range(8):
        space = {"random_state": range(30 * seed, 30 * seed + 30)}
        labels = np.random.default_rng(seed).permutation(100) % 2
        results = dcv.search(model, space, X[:100], labels, cv=sk.KFold(2), strategy=strategy)
        own = results.summary().query("rank == 1")["estimate"].iloc[0]
        found.append((own, results.best_estimate()["estimate"]))
    naive, corrected = np.mean(found, axis=0)
    assert naive > 0.57
    assert abs(corrected - 0.5) < 0.035
