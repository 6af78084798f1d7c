import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import is_classifier

from tests.parity import classification_data, regression_data, same_search
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run, sizes, some_of, tables
from tests.shortcuts.separate_fits import refusals

NAME = "CatBoost rounds"
QUIET = {"silent": True, "allow_writing_files": False, "thread_count": 1, "depth": 2}
SETTINGS = some_of(
    boosting_type=["Ordered"], rsm=[0.5], random_strength=[5], bootstrap_type=["Bernoulli"]
)


@settings(max_examples=settings().max_examples // 3)
@given(st.sampled_from([CatBoostClassifier, CatBoostRegressor]), SETTINGS, sizes, st.data())
def test_rounds_answer_bit_for_bit(kind, params, sizes, data):
    model = kind(learning_rate=0.3, **QUIET, **params)
    grid = {data.draw(st.sampled_from(["iterations", "n_estimators"])): sizes}
    assert_like_separate_fits(
        NAME, model, grid, *data.draw(tables(is_classifier(model))), n_fits=None
    )


def test_short_runs_have_other_defaults_and_so_a_fit_of_their_own():
    X, y = regression_data()
    model, grid = CatBoostClassifier(learning_rate=0.1, **QUIET), {"iterations": [5, 9, 200, 210]}
    assert_like_separate_fits(NAME, model, grid, X, (y > y.mean()).astype(int), n_fits=2 + 4)


@pytest.mark.parametrize("params", [{}, {"learning_rate": 0.1, "od_wait": 2}])
def test_declines_a_rate_that_follows_the_rounds_and_what_it_does_not_know(params):
    model = CatBoostRegressor(**QUIET, **params)
    assert refusals(run(model, {"iterations": [2, 3]}, *regression_data()))


@pytest.mark.parametrize("kind", [CatBoostClassifier, CatBoostRegressor])
def test_its_own_score_is_served_from_predictions(kind):
    X, y = classification_data(n_classes=3)
    y = np.array(list("abc"))[y] if kind is CatBoostClassifier else y
    _, search = same_search(kind(learning_rate=0.3, **QUIET), {"iterations": [2, 5]}, X, y)
    assert search.results_.work.shortcuts.values.tolist() == [[NAME, 6, None]]
