"""Boosted families on one split: rows that are binned once, and limits that are not reached."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from xgboost import XGBClassifier, XGBRegressor

from tests.parity import answered_by, classification_data, regression_data, same_search
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, some_of, tables

QUIET = {"n_jobs": 1, "verbose": -1, "min_child_samples": 4, "random_state": 1}
CASES = {
    "LightGBM rounds": (
        [LGBMClassifier(**QUIET), LGBMRegressor(**QUIET)],
        some_of(
            num_leaves=[[3, 7, 30]],
            min_child_samples=[[2, 9]],
            learning_rate=[[0.1, 0.5]],
            max_bin=[[4, 63]],
            feature_fraction_bynode=[[0.5, 1.0]],
            extra_trees=[[True, False]],
            path_smooth=[[0, 2]],
            min_sum_hessian_in_leaf=[[0.001, 1]],
            monotone_constraints=[[[1, 0, -1, 0], [0, 0, 0, 0]]],
            random_state=[[1, 2]],
            colsample_bytree=[[0.3, 1.0]],
        ),
    ),
    "XGBoost rounds": (
        [XGBClassifier(n_jobs=1), XGBRegressor(n_jobs=1, subsample=0.7)],
        some_of(
            max_bin=[[4, None]],
            gamma=[[0, 1]],
            colsample_bylevel=[[0.5, 1]],
            colsample_bynode=[[0.5]],
            tree_method=[["exact", "approx", "hist"]],
            grow_policy=[["lossguide"]],
            max_leaves=[[0, 4]],
            missing=[[np.nan, 0]],
        ),
    ),
    "histogram boosting rounds": (
        [
            ensemble.HistGradientBoostingClassifier(min_samples_leaf=4, random_state=0),
            ensemble.HistGradientBoostingRegressor(min_samples_leaf=4, random_state=0),
        ],
        some_of(
            max_leaf_nodes=[[3, 7, None]],
            max_bins=[[4, 63]],
            max_features=[[0.5, 1.0]],
            early_stopping=[[True, False]],
        ),
    ),
    "gradient boosting rounds": (
        [
            ensemble.GradientBoostingClassifier(min_samples_leaf=4, random_state=0),
            ensemble.GradientBoostingRegressor(min_samples_leaf=4, random_state=0),
        ],
        some_of(
            max_leaf_nodes=[[None, 4, 20]],
            ccp_alpha=[[0.05]],
            min_samples_split=[[2, 9, 12], [0.3, 10]],
            max_features=[[1]],
            subsample=[[0.7]],
        ),
    ),
}


def size_of(model):
    return "max_iter" if hasattr(model, "max_iter") else "n_estimators"


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=settings().max_examples // 2)
@given(st.data())
def test_families_that_share_answer_bit_for_bit(name, data):
    models, grids = CASES[name]
    model = clone(data.draw(st.sampled_from(models)))
    grid = dict(list(data.draw(grids).items())[-2:])
    grid |= {
        size_of(model): [1, 3],
        "max_depth": [*data.draw(st.sets(st.integers(1, 7), max_size=2)), 9],
    }
    table = data.draw(tables(is_classifier(model)))
    assert_like_separate_fits(name, model, grid, *table, n_fits=None)


@pytest.mark.parametrize("name", CASES)
def test_one_fit_serves_all_the_depths_that_it_does_not_reach(name):
    model = clone(CASES[name][0][1])
    grid = {size_of(model): [2, 4], "max_depth": [2, 30, 40, 50]}
    outcomes = assert_like_separate_fits(name, model, grid, *regression_data(), n_fits=2)
    assert answered_by(outcomes, "max_depth not reached") == 4
    assert answered_by(outcomes, "rows binned once") == (0 if name.startswith("gradient") else 2)


def test_leaves_that_a_depth_rules_out():
    model = LGBMRegressor(n_estimators=3, max_depth=2, **QUIET)
    grid = {"num_leaves": [3, 4, 5, 31]}
    assert_like_separate_fits("LightGBM rounds", model, grid, *regression_data(), n_fits=3)


@pytest.mark.parametrize(
    "model, grid",
    [
        (LGBMClassifier(n_estimators=5, class_weight="balanced", **QUIET), {"cat_smooth": [0, 20]}),
        (XGBClassifier(n_estimators=5, enable_categorical=True), {"max_cat_to_onehot": [1, 9]}),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), {"class_weight": [None, {0: 9}]}),
    ],
)
def test_categorical_columns_and_class_weights(model, grid):
    X, y = classification_data(300)
    table = pd.DataFrame({"a": X[:, 0], "b": pd.Categorical(X[:, 2].argsort().argsort() // 50)})
    grid |= {"learning_rate": [0.1, 0.3]}
    _, search = same_search(model, grid, table, y, scoring="neg_log_loss", rtol=1e-6)
    assert "rows binned once" in repr(search.results_.work)


def test_smoothing_that_raises_the_least_leaf_changes_which_columns_are_binned():
    X, y = classification_data(120)
    model = LGBMClassifier(n_estimators=6, colsample_bytree=0.4, **QUIET | {"min_child_samples": 1})
    X, grid = np.column_stack([X, np.eye(120)[:, ::6]]), {"path_smooth": [0, 1.0]}
    assert_like_separate_fits("LightGBM rounds", model, grid, X, y, n_fits=2)
