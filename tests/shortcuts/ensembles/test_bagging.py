import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import parallel_config
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from tests.parity import regression_data
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run, sizes, some_of, tables
from tests.shortcuts.separate_fits import refusals

SETTINGS = some_of(
    bootstrap=[False], bootstrap_features=[True], max_features=[2], max_samples=[0.7, 5]
)


@given(st.booleans(), SETTINGS, sizes, st.data())
def test_bagging_answers_bit_for_bit(classify, settings, sizes, data):
    kind = BaggingClassifier if classify else BaggingRegressor
    parts = (
        [KNeighborsClassifier(3), RidgeClassifier()]
        if classify
        else [KNeighborsRegressor(3), Ridge()]
    )
    model = kind(data.draw(st.sampled_from([None, *parts])), random_state=4, **settings)
    grid = {"n_estimators": sizes}
    assert_like_separate_fits("bagging sizes", model, grid, *data.draw(tables(classify)))


@pytest.mark.parametrize(
    ("setting", "reason"), [({"oob_score": True}, "out-of-bag"), ({"n_jobs": 2}, "several jobs")]
)
def test_declines(setting, reason):
    with parallel_config("threading"):
        outcomes = run(BaggingRegressor(**setting), {"n_estimators": [2, 3]}, *regression_data())
    assert reason in refusals(outcomes)
