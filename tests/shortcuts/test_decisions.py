import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from dcv.core.outcomes import Status
from tests.parity import answered_by, classification_data, same_search
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run, tables
from tests.shortcuts.separate_fits import refusals

ROUNDING = 1e-13  # pandas 2 copies a frame into another layout, which orders a dot product anew
CLASSIFIERS = [("a", LogisticRegression()), ("b", DecisionTreeClassifier(random_state=0))]
REGRESSORS = [("a", Ridge()), ("gone", "drop"), ("b", DecisionTreeRegressor(random_state=0))]
VOTES = [
    VotingClassifier(CLASSIFIERS),
    VotingClassifier(CLASSIFIERS, voting="soft"),
    VotingRegressor(REGRESSORS),
]


@given(st.sampled_from(VOTES), st.data())
def test_weights_answer_as_separate_fits(model, data):
    n = len(model.estimators)
    weights = st.lists(st.sampled_from([0.5, 1, 3]), min_size=n, max_size=n)
    grid = {"weights": [None, data.draw(weights), data.draw(weights)]}
    table = data.draw(tables(isinstance(model, VotingClassifier)))
    assert_like_separate_fits("voting weights", model, grid, *table, tolerance=ROUNDING)


@given(st.sampled_from(["auto", "predict_proba", "decision_function"]), tables(True))
def test_thresholds_answer_as_separate_fits(method, table):
    X, y, _ = table
    y = y == y[1]
    model = FixedThresholdClassifier(LogisticRegression(), response_method=method)
    assert_like_separate_fits(
        "thresholds", model, {"threshold": ["auto", 0.2, 0.7]}, X, y, tolerance=ROUNDING
    )


def test_text_labels_and_several_metrics():
    X, y = classification_data()
    model = FixedThresholdClassifier(LogisticRegression(), pos_label="a")
    grid = {"threshold": [0.1, 0.9], "estimator__C": [0.01, 1]}
    _, search = same_search(model, grid, X, np.where(y, "a", "b"), scoring=["accuracy", "roc_auc"])
    assert search.results_.work.n_fits == 6


def test_too_few_weights_fail_alone():
    outcomes = run(VOTES[0], {"weights": [[1], [1, 2], [2, 1]]}, *classification_data())
    assert outcomes.status.ravel().tolist() == [Status.FAILED, Status.OK, Status.OK]
    assert answered_by(outcomes, "voting weights") == 2


class _OwnModel(LogisticRegression):
    pass


@pytest.mark.filterwarnings("ignore")
def test_a_model_of_the_user_is_asked_for_each_candidate():
    model = FixedThresholdClassifier(_OwnModel())
    assert "your own" in refusals(run(model, {"threshold": [0.2, 0.5]}, *classification_data()))
