import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity import regression_data
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run, sizes, some_of, tables
from tests.shortcuts.separate_fits import refusals

lightgbm = pytest.importorskip("lightgbm")
NAME = "LightGBM rounds"
QUIET = {"n_jobs": 1, "verbose": -1}
SETTINGS = some_of(
    boosting_type=["gbdt", "goss"],
    colsample_bytree=[0.3],
    extra_trees=[True],
    learning_rate=[0.7],
    min_split_gain=[3],
    num_leaves=[3],
    random_state=[5, np.random.RandomState(0)],
    subsample=[0.6],
    subsample_freq=[1, 2],
)
OBJECTIVES = ["l1", "rmse", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"]


@given(st.booleans(), SETTINGS, st.sampled_from([2, 8, 50]), sizes, st.data())
def test_lightgbm_answers_bit_for_bit(classify, settings, leaf_rows, sizes, data):
    kind = lightgbm.LGBMClassifier if classify else lightgbm.LGBMRegressor
    own = some_of(class_weight=["balanced"]) if classify else some_of(objective=OBJECTIVES)
    model = kind(min_child_samples=leaf_rows, **QUIET, **settings, **data.draw(own))
    table = data.draw(tables(classify))
    assert_like_separate_fits(NAME, model, {"n_estimators": sizes}, *table)


def test_rounds_that_found_no_split_are_not_counted_as_trees():
    X, y = regression_data(150)
    model = lightgbm.LGBMRegressor(
        n_estimators=12, colsample_bytree=0.25, min_split_gain=30, random_state=0, **QUIET
    )
    assert 2 < model.fit(X[50:], y[50:]).booster_.current_iteration() < 12
    assert_like_separate_fits(NAME, model, {"n_estimators": range(1, 13)}, X, y)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"boosting_type": "dart"}, "earlier ones"),
        ({"boosting_type": "rf", "colsample_bytree": 0.5}, "earlier ones"),
        ({"boosting": "dart"}, "boosting"),
        ({"num_iterations": 4}, "num_iterations"),
        ({"early_stopping_round": 2}, "early_stopping_round"),
        ({"objective": "cross_entropy"}, "objective"),
    ],
)
def test_declines(setting, reason):
    model = lightgbm.LGBMRegressor(**QUIET, **setting)
    assert reason in refusals(run(model, {"n_estimators": [2, 3]}, *regression_data()))
