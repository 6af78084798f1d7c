import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import ParameterGrid
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

import dcv
from tests.parity import answered_by, regression_data
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run, some_of
from tests.shortcuts.separate_fits import refusals

NAME = "tree shapes"


@pytest.fixture(autouse=True)
def equivalent_shortcuts():
    with dcv.options(exact=False):
        yield


@given(
    st.sampled_from(
        [
            (DecisionTreeClassifier, "entropy"),
            (DecisionTreeRegressor, "squared_error"),
            (DecisionTreeRegressor, "absolute_error"),
            (DecisionTreeRegressor, "poisson"),
            (RandomForestClassifier, "gini"),
            (RandomForestRegressor, "squared_error"),
        ]
    ),
    some_of(
        min_samples_leaf=[2, 0.05], min_impurity_decrease=[0.003], min_weight_fraction_leaf=[0.04]
    ),
    st.lists(st.sampled_from([1, 2, 3, 6, None]), min_size=2, max_size=3, unique=True),
    st.lists(st.sampled_from([2, 3, 7, 20, 0.11, 1.0]), min_size=1, max_size=2, unique=True),
    st.integers(0, 999),
)
def test_with_one_column_no_draw_matters_and_the_cut_is_equal(case, settings, depths, splits, seed):
    draws = np.random.default_rng(seed)
    X, y = draws.normal(size=(70, 1)), draws.gamma(2, size=70)
    X[draws.random(70) < 0.1 * (seed % 3 == 0 and case[1] != "absolute_error")] = np.nan
    model = case[0](criterion=case[1], random_state=seed, **settings)
    grid = {"max_depth": depths, "min_samples_split": [*splits, 4]}
    if hasattr(model, "n_estimators"):
        grid["n_estimators"] = [1, 3]
    y = y.astype(int).clip(0, 2) if hasattr(model, "class_weight") else y
    weights = {"sample_weight": draws.integers(0, 3, 70)} if seed % 2 else {}
    assert_like_separate_fits(NAME, model, grid, X, y, weights)


def test_large_nodes_have_no_ties_with_many_columns_and_targets():
    X, y = regression_data(300)
    grid = {"max_depth": [1, 3, None], "min_samples_split": [25, 60]}
    model, y = DecisionTreeRegressor(min_samples_leaf=10), np.column_stack([y, X[:, 1]])
    assert_like_separate_fits(NAME, model, grid, X, y, tolerance=1e-12)


@pytest.mark.parametrize(
    "model",
    [ExtraTreeRegressor(), ExtraTreesRegressor(2), RandomForestRegressor(2, max_features=2)],
)
def test_random_trees_score_alike_in_law(model):
    X, y = make_friedman1(150, 5, random_state=0)
    grid = [{"max_depth": [2]}, {"max_depth": [4]}, {"min_samples_split": [15]}]
    cut, alone = [], []
    for seed in range(60):
        model.set_params(random_state=seed)
        outcomes = run(model, grid, X, y)
        assert answered_by(outcomes, NAME) == 3
        cut.append(outcomes.scores["test", "score"][:, 0])
        fits = (type(model)(**model.get_params() | p) for p in ParameterGrid(grid))
        alone.append([fit.fit(X[50:], y[50:]).score(X[:50], y[:50]) for fit in fits])
    gaps = np.subtract(cut, alone)
    assert (np.abs(gaps.mean(axis=0)) < 3.5 * gaps.std(axis=0) / np.sqrt(60)).all()


@pytest.mark.parametrize(
    "setting", [{"max_leaf_nodes": 5}, {"ccp_alpha": 0.1}, {"monotonic_cst": [1, 0, 0, 0]}]
)
def test_declines_where_a_split_depends_on_the_rest(setting):
    outcomes = run(DecisionTreeRegressor(**setting), {"max_depth": [2, 3]}, *regression_data())
    assert refusals(outcomes)
    assert outcomes.n_fits == 2


@pytest.mark.parametrize(
    "grid",
    [{"n_estimators": [2, 4]}, [{"n_estimators": [30], "max_depth": [1]}, {"n_estimators": [2]}]],
)
def test_the_exact_shortcut_serves_where_cutting_does_not_pay(grid):
    outcomes = run(RandomForestRegressor(), grid, *regression_data())
    assert answered_by(outcomes, "forest sizes") == 2
