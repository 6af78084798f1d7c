import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity import regression_data
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run, sizes, some_of, tables
from tests.shortcuts.separate_fits import refusals

xgboost = pytest.importorskip("xgboost")
NAME = "XGBoost rounds"
SETTINGS = some_of(
    base_score=[0.3],
    colsample_bynode=[0.5],
    colsample_bytree=[0.5],
    gamma=[2],
    max_depth=[1, 3],
    multi_strategy=["one_output_per_tree", "multi_output_tree"],
    num_parallel_tree=[2],
    random_state=[5],
    subsample=[0.6],
    tree_method=["hist", "approx", "exact"],
)
OBJECTIVES = {
    True: ["binary:logistic", "binary:logitraw", "binary:hinge"],
    False: ["reg:squarederror", "count:poisson", "reg:absoluteerror", "reg:tweedie"],
}


@given(st.booleans(), SETTINGS, sizes, st.data())
def test_xgboost_answers_bit_for_bit(classify, settings, sizes, data):
    kind = xgboost.XGBClassifier if classify else xgboost.XGBRegressor
    model = kind(objective=data.draw(st.sampled_from(OBJECTIVES[classify])), n_jobs=1, **settings)
    assert_like_separate_fits(NAME, model, {"n_estimators": sizes}, *data.draw(tables(classify)))


def test_the_default_number_of_rounds_and_hard_labels():
    model = xgboost.XGBClassifier(objective="multi:softmax", n_jobs=1)
    grid = {"n_estimators": [3, None, 101]}
    assert_like_separate_fits(NAME, model, grid, regression_data()[0], np.arange(60) % 3)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"booster": "dart"}, "change earlier ones"),
        ({"booster": "gblinear"}, "change earlier ones"),
        ({"early_stopping_rounds": 2}, "early stopping"),
        ({"callbacks": [xgboost.callback.LearningRateScheduler([0.1] * 3)]}, "callback"),
        ({"objective": lambda y, raw: (raw - y, np.ones(len(y)))}, "objective"),
        ({"num_boost_round": 4}, "num_boost_round"),
    ],
)
def test_declines(setting, reason):
    model = xgboost.XGBRegressor(n_jobs=1, **setting)
    assert reason in refusals(run(model, {"n_estimators": [2, 3]}, *regression_data()))


def test_declines_an_evaluation_set():
    X, y = regression_data()
    model, arguments = xgboost.XGBRegressor(n_jobs=1), {"eval_set": [(X, y)]}
    assert "eval_set" in refusals(run(model, {"n_estimators": [2, 3]}, X, y, arguments))
