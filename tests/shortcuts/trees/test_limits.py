"""Trees that are grown once for all the limits that they do not reach."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import is_classifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

from dcv.core.cores import granting_cores
from dcv.core.sklearn_private import TreeBuilder
from tests.parity import answered_by, classification_data, regression_data, same_search
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run, some_of, tables
from tests.shortcuts.separate_fits import refusals

KINDS = [
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeRegressor,
]
GRIDS = some_of(
    max_features=[["sqrt", "log2"], ["log2", 0.5, None]],
    max_leaf_nodes=[[4, 12, 40], [None, 30]],
    ccp_alpha=[[0.0, 0.01, 0.2]],
    min_samples_leaf=[[1, 3], [0.05]],
    min_samples_split=[[2, 6], [3, 4, 9], [0.2, 2, 5]],
).filter(lambda grid: len(grid) <= 2)


@pytest.fixture
def grown(monkeypatch):
    """The trees that are built, without those of the check."""
    settings, build = [], TreeBuilder.build

    def counting(self, *arguments):
        settings.extend(each for each in arguments[:1] if each.max_depth != 3)
        return build(self, *arguments)

    monkeypatch.setattr(TreeBuilder, "build", counting)
    return settings


@given(
    st.sampled_from(KINDS), GRIDS, st.sets(st.integers(2, 12), min_size=2, max_size=3), st.data()
)
def test_every_limit_and_pruning_answers_bit_for_bit(kind, grid, depths, data):
    model = kind(random_state=data.draw(st.integers(0, 9)))
    if is_classifier(model):
        model.set_params(class_weight=data.draw(st.sampled_from([None, "balanced"])))
    grid |= {"max_depth": [None, *depths]}
    is_forest = hasattr(model, "n_estimators")
    grid |= {"n_estimators": [1, 3]} if is_forest else {}
    name = "forest sizes" if is_forest else "single trees"
    table = data.draw(tables(is_classifier(model)))
    assert_like_separate_fits(name, model, grid, *table, n_fits=None)


def test_only_the_trees_that_reach_a_limit_are_grown_again(grown):
    X, y = regression_data(150)
    model = RandomForestRegressor(20, random_state=0)
    depths = np.array([tree.get_depth() for tree in model.fit(X[50:], y[50:]).estimators_])
    middle = int(np.median(depths))
    outcomes = run(model, {"max_depth": [None, 50, middle]}, X, y)
    assert 20 < len(grown) == 20 + (depths > middle).sum() < 40
    assert answered_by(outcomes, "max_depth not reached") == 2


def test_a_least_split_size_that_no_node_falls_under_grows_nothing_more(grown):
    X, y = regression_data(300)
    model, grid = RandomForestRegressor(5, random_state=0), {"min_samples_split": [2, 3, 4]}
    outcomes = assert_like_separate_fits("forest sizes", model, grid, X, y, n_fits=None)
    assert len(grown) == 15
    model.set_params(max_depth=2)
    outcomes = assert_like_separate_fits("forest sizes", model, grid, X, y, n_fits=None)
    assert len(grown) == 15 + 5
    assert answered_by(outcomes, "min_samples_split not reached") == 2


@pytest.mark.parametrize("n_columns, n_forests", [(4, 1), (30, 2)])
def test_sqrt_and_log2_are_one_forest_where_they_round_alike(grown, n_columns, n_forests):
    X, y = np.random.default_rng(0).normal(size=(60, n_columns)), np.arange(60) % 2
    model, grid = RandomForestClassifier(5, random_state=0), {"max_features": ["sqrt", "log2"]}
    assert_like_separate_fits("forest sizes", model, grid, X, y)
    assert len(grown) == 5 * n_forests


def test_a_forest_on_threads_and_its_training_scores():
    X, y = classification_data(8000)
    model = RandomForestClassifier(4, min_samples_leaf=200, n_jobs=2, random_state=0)
    grid = {"max_depth": [2, 20, None]}
    same_search(model, grid, X, y, cv=2, scoring="neg_log_loss", return_train_score=True)


def test_each_family_gets_the_warnings_of_the_rows_that_it_shares():
    X, y = regression_data()
    model = RandomForestRegressor(2, random_state=0)
    outcomes = run(model, {"max_depth": [2, 4, None]}, X, y[:, None])
    assert answered_by(outcomes, "forest sizes") == 3
    assert {row for row, warned in outcomes.warnings if "column-vector" in warned.text} == {0, 1, 2}


def test_a_builder_that_differs_from_the_public_fit_is_not_used(monkeypatch):
    build = TreeBuilder.build
    monkeypatch.setattr(
        TreeBuilder, "build", lambda self, how, seed, _: build(self, how, seed, None)
    )
    outcomes = run(RandomForestRegressor(2, random_state=0), {}, *regression_data())
    assert "another way" in refusals(outcomes)
    assert outcomes.finished.all()


def test_idle_cores_grow_trees_in_threads_and_change_no_digit(monkeypatch):
    threads, build = set(), TreeBuilder.build

    def noting(*arguments):
        threads.add(threading.get_ident())
        return build(*arguments)

    monkeypatch.setattr(TreeBuilder, "build", noting)
    model = RandomForestRegressor(30, min_samples_leaf=20, random_state=0)
    grid = {"max_depth": [3, 9, None]}
    with granting_cores(3):
        assert_like_separate_fits("forest sizes", model, grid, *regression_data(900), n_fits=None)
    assert threads - {threading.get_ident()}
