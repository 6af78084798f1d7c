"""`strategy="auto"`, and proposals that do not wait for each other."""

import time

import numpy as np
import optuna.distributions as od
import pytest
from scipy.stats import loguniform, randint, uniform
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import check_random_state

import dcv
from dcv.strategies.auto import Auto
from dcv.strategies.proposals import Proposer
from dcv.strategies.protocol import Errors, Standing
from dcv.strategies.sizes import Sizes
from dcv.strategies.space import Space
from tests.parity import regression_data

X, y = regression_data(120)
BOOSTED = Space({"n": randint(10, 2001), "rate": loguniform(0.001, 1), "x": uniform(-1, 2)})


def simulated(auto, n_slots, budget, loss):
    """Run a strategy on five splits and a made-up clock, where a round takes a millisecond."""
    gains, seconds, now, waiting, running = (
        np.full((9999, 5), np.nan),
        np.zeros((9999, 5)),
        0,
        [],
        [],
    )
    while now < budget:
        while ask := auto.ask(
            Standing(
                gains,
                ~np.isnan(gains),
                seconds,
                np.ones(5, bool),
                lambda *_: Errors(np.array([np.nan]), np.nan),
                n_slots,
                len(waiting) + len(running),
                budget - now,
            )
        ):
            waiting += [(ask.candidates, split) for split in ask.splits]
        while waiting and len(running) < n_slots:
            rows, split = waiting.pop(0)
            cost = max(auto.settings[row]["n"] for row in rows) / 1000
            running.append((now + cost, cost, rows, split))
        assert len(running) == n_slots
        running.sort()
        now, cost, rows, split = running.pop(0)
        gains[rows, split], seconds[rows, split] = [-loss(**auto.settings[r]) for r in rows], cost
    return auto.settings[np.nanargmax(gains.mean(axis=1))]


@pytest.mark.parametrize("n_slots, budget", [(2, 20), (16, 5)])
def test_it_tries_small_keeps_every_slot_busy_and_ends_large(n_slots, budget):
    def loss(n, rate, x):
        return x**2 + np.log(n * rate / 20) ** 2 / 10 + rate

    auto = Auto(BOOSTED, Sizes(BOOSTED, "n", False, "rate"), 10**5, 5, 1000, 0, {})
    winner = simulated(auto, n_slots, budget, loss)
    assert np.median([each["n"] for each in auto.settings]) < 500 < winner["n"]
    assert loss(**winner) < 0.1


def test_a_forest_is_judged_by_what_it_would_score_at_full_size():
    sizes = Sizes(BOOSTED, "n", averages=True)
    rough, smooth = (
        -(floor + excess / np.array([5, 10, 20])) for floor, excess in [(1, 4), (1.1, 1)]
    )
    assert rough[-1] < smooth[-1]
    assert sizes.promise([5, 10, 20], rough) == pytest.approx(-(1 + 4 / 2000))
    assert sizes.promise([5, 10, 20], rough) > sizes.promise([5, 10, 20], smooth)


@pytest.mark.parametrize(
    "last, space",
    [
        (
            RandomForestRegressor(),
            {"n_estimators": range(2, 17), "max_features": uniform(0.2, 0.8)},
        ),
        (
            GradientBoostingRegressor(),
            {"n_estimators": randint(2, 33), "learning_rate": [0.1, 0.3, 0.9], "max_depth": [1, 2]},
        ),
        (Ridge(), {"alpha": loguniform(0.01, 100)}),
    ],
)
def test_its_trials_are_those_of_a_grid_and_its_steps_are_shared(last, space):
    model = make_pipeline(StandardScaler(), last)
    space = {f"{model.steps[-1][0]}__{name}": values for name, values in space.items()}
    with dcv.options(exact=True):
        results = dcv.search(model, space, X, y, strategy="auto", n_candidates=6, cv=3)
        points = [{k: [v] for k, v in each.items()} for each in results._view.record.params]
        grid = dcv.search(model, points, X, y, cv=3, refit=False)
    both = results.scores.merge(grid.scores, on=["candidate", "split"])
    np.testing.assert_allclose(both["score_x"], both["score_y"])
    assert len(both) == len(results.scores)
    assert results.work.n_fits <= 3 + 7 * 3 + 2  # the scaler; proposals and a final; the refit
    again = clone(model).set_params(**results.best_params).fit(X, y)
    np.testing.assert_allclose(again.predict(X), results.best_model.predict(X))


def test_poor_proposals_get_one_split_of_a_large_table_and_the_first_is_the_model():
    space = {"alpha": loguniform(1e-3, 1e6)}
    results = dcv.search(
        Ridge(7.0), space, *regression_data(5000), strategy="auto", n_candidates=20
    )
    assert results.candidates["alpha"][0] == pytest.approx(7)
    n_splits = results.summary()["n_splits"]
    assert set(n_splits[results.candidates["alpha"] > 1e4]) == {1}
    assert n_splits.sum() < 50


class Sleeper(RegressorMixin, BaseEstimator):
    """The candidate with shift=0 waits until the others have written that they ran."""

    def __init__(self, shift=0.0, folder=None, n_awaited=0):
        self.shift, self.folder, self.n_awaited = shift, folder, n_awaited

    def fit(self, X, y):
        (self.folder / str(self.shift)).touch()
        while abs(self.shift) < 1e-9 and len(list(self.folder.iterdir())) < self.n_awaited:
            time.sleep(0.05)
        return self

    def predict(self, X):
        return np.full(len(X), self.shift)


def test_no_proposal_waits_for_a_slow_one(on_workers, tmp_path):
    model, settings = Sleeper(0.0, tmp_path, 15), {"cv": dcv.splits.Holdout(), "refit": False}
    results = dcv.search(
        model, {"shift": uniform(-1, 2)}, X, y, strategy="auto", n_candidates=15, **settings
    )
    assert list(results.scores["status"]) == ["ok"] * 15


def test_a_fit_that_outlasts_the_budget_is_given_up(tmp_path):
    model, space = Sleeper(0.0, tmp_path, 99), {"shift": [0.0, 1.0]}
    with dcv.options(n_jobs=2):
        results = dcv.search(model, space, X, y, cv=dcv.splits.Holdout(), time_budget=1)
    assert results.best_model.shift == 1


def test_optunas_distributions():
    space = Space(
        {
            "log": od.FloatDistribution(0.01, 10, log=True),
            "flat": od.FloatDistribution(2, 3),
            "steps": od.FloatDistribution(0.1, 0.3, step=0.1),
            "whole": od.IntDistribution(2, 8, step=3),
            "log_whole": od.IntDistribution(1, 100, log=True),
            "choice": od.CategoricalDistribution(["a", None]),
        }
    )
    drawn = {name: [each[name] for each in space.draws(0, 300)] for name in space.parts[0]}
    assert 0.15 < np.median(drawn["log"]) < 0.6
    assert 2 <= min(drawn["flat"]) < max(drawn["flat"]) <= 3
    assert [set(drawn[name]) for name in ("steps", "whole", "choice")] == [
        {0.1, 0.2, 0.3},
        {2, 5, 8},
        {"a", None},
    ]
    assert (
        min(drawn["log_whole"])
        == 1
        < 4
        < np.median(drawn["log_whole"])
        < 12
        < max(drawn["log_whole"])
        <= 100
    )
    assert all(space.point_like(each) == each for each in space.draws(0, 20))


@pytest.mark.parametrize("strategy", ["random", "bayes", "auto"])
def test_a_search_takes_them(strategy):
    space = {
        "alpha": od.FloatDistribution(0.01, 10, log=True),
        "max_iter": od.IntDistribution(5, 500, log=True),
    }
    results = dcv.search(Ridge(), space, X, y, strategy=strategy, n_candidates=12)
    assert results.candidates["alpha"].between(0.01, 10).all()
    assert type(results.best_params["max_iter"]) is int


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("strategy", ["halving", "race", "auto"])
def test_leaders_that_cannot_predict_a_later_split_do_not_win(strategy):
    kinds = np.arange(3000) % 4
    y, kinds[-1] = 2.0 * (kinds % 2) + np.random.default_rng(0).normal(size=3000), 9
    model = Pipeline([("first", OneHotEncoder()), ("last", Ridge())])
    space = {"first": [OneHotEncoder(), StandardScaler()], "last__alpha": [0.01, 0.1, 1, 10, 100]}
    results = dcv.search(model, space, kinds[:, None], y, cv=KFold(3), strategy=strategy)
    assert type(results.best_params["first"]) is StandardScaler


@pytest.mark.filterwarnings("ignore")
def test_a_first_split_without_a_score_is_passed():
    X, y = regression_data(4000)
    y = (y > 8) & (np.arange(4000) >= 1000)
    settings = {"cv": KFold(4), "scoring": "roc_auc", "strategy": "auto"}
    results = dcv.search(LogisticRegression(), {"C": [1e-9, 0.1, 1, 10]}, X, y, **settings)
    assert results.best_params["C"] > 1e-9


@pytest.mark.parametrize("budget", [None, 0.5])
def test_a_size_of_zero_is_never_tried(budget):
    space = {"n_estimators": [0, 6], "max_depth": [1, 2]}
    results = dcv.search(RandomForestRegressor(), space, X, y, strategy="auto", time_budget=budget)
    assert set(results.candidates["n_estimators"]) == {6}


class Depths:
    def rvs(self, random_state):
        return int(check_random_state(random_state).randint(1, 4))


@pytest.mark.parametrize("depths", [[1, 2], Depths()])
def test_a_finished_search_without_a_budget_is_not_fitted_again(depths, tmp_path):
    space = {"n_estimators": [2, 8], "max_depth": depths}
    settings = {"strategy": "auto", "n_candidates": 2, "refit": False}
    with dcv.options(store=tmp_path):
        runs = [dcv.search(RandomForestRegressor(), space, X, y, **settings) for _ in range(2)]
    assert runs[0].best_params == runs[1].best_params
    assert runs[1].work.n_fits == 0


def test_refining_reaches_a_best_value_at_the_end_of_a_range_past_failures():
    space = Space({"a": uniform(), "b": range(50), "c": uniform(), "kind": ["x", "y"]})
    proposer = Proposer(space, 0, "auto")
    for _ in range(30):
        point = proposer.points[number := proposer.refine()]
        gain = point["a"] - point["b"] / 50 - (point["c"] - 0.4) ** 2
        proposer.tell(number, np.nan if point["c"] > 0.8 else gain)
    assert any(point["a"] > 0.999 and point["b"] == 0 for point in proposer.points)
