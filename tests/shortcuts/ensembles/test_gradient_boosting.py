import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from dcv.core import sklearn_private
from tests.parity import regression_data
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run, sizes, some_of, tables
from tests.shortcuts.separate_fits import refusals

PLAIN, HISTOGRAM = "gradient boosting rounds", "histogram boosting rounds"
COMMON = {
    "learning_rate": [0.01, 1.0],
    "max_depth": [1, None],
    "max_features": [0.5],
    "max_leaf_nodes": [3],
    "n_iter_no_change": [1, 2],
    "tol": [0.05],
    "validation_fraction": [0.3],
    "warm_start": [True],
}


@given(st.booleans(), some_of(**COMMON, subsample=[0.6], init=["zero"]), sizes, st.data())
def test_gradient_boosting_answers_bit_for_bit(classify, settings, sizes, data):
    kind = GradientBoostingClassifier if classify else GradientBoostingRegressor
    losses = ["exponential"] if classify else ["huber", "quantile", "absolute_error"]
    model = kind(random_state=1, **settings, **data.draw(some_of(loss=losses)))
    assert_like_separate_fits(PLAIN, model, {"n_estimators": sizes}, *data.draw(tables(classify)))


@given(
    st.booleans(),
    some_of(**COMMON, early_stopping=[True], max_bins=[7], scoring=[None], l2_regularization=[1]),
    sizes,
    st.data(),
)
def test_histogram_boosting_answers_bit_for_bit(classify, settings, sizes, data):
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    own = {"class_weight": ["balanced"]} if classify else {"loss": ["poisson", "absolute_error"]}
    model = kind(min_samples_leaf=3, random_state=1, **settings, **data.draw(some_of(**own)))
    assert_like_separate_fits(HISTOGRAM, model, {"max_iter": sizes}, *data.draw(tables(classify)))


def test_automatic_early_stopping_on_many_rows_with_categories():
    X, y = regression_data(15_300)
    X = pd.DataFrame({"size": X[:, 0], "kind": pd.Categorical(X[:, 1].round())})
    model = HistGradientBoostingRegressor(
        learning_rate=0.8, max_depth=2, n_iter_no_change=1, tol=0.01, random_state=0
    )
    assert 2 < model.fit(X[5100:], y[5100:]).n_iter_ < 30
    assert_like_separate_fits(HISTOGRAM, model, {"max_iter": [2, 30, 40]}, X, y)


@pytest.mark.parametrize(
    ("name", "model", "size"),
    [
        (PLAIN, GradientBoostingClassifier(), "n_estimators"),
        (HISTOGRAM, HistGradientBoostingClassifier(), "max_iter"),
    ],
)
def test_a_decision_of_zero_falls_as_in_scikit_learn(name, model, size):
    assert_like_separate_fits(name, model, {size: [1, 2]}, np.ones((30, 1)), np.arange(30) % 2)


def test_declines_a_stopping_rule_that_sees_the_model():
    model = HistGradientBoostingRegressor(early_stopping=True, scoring=lambda m, X, y: m.max_iter)
    assert "may look at max_iter" in refusals(run(model, {"max_iter": [2, 3]}, *regression_data()))


def test_rounds_without_checks_are_not_used_where_they_differ(monkeypatch):
    monkeypatch.setattr(sklearn_private, "_unchecked_round", lambda: lambda *given, **_: given[4])
    model = GradientBoostingRegressor(random_state=0)
    assert_like_separate_fits(PLAIN, model, {"n_estimators": [2, 3]}, *regression_data())
