"""Candidates that reduce to one form are fitted once."""

import warnings
from collections import Counter
from functools import partialmethod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

import dcv
from dcv.core.outcomes import Status
from dcv.model_selection import GridSearchCV
from tests.parity import classification_data, n_twins, same_search
from tests.shortcuts.ensemble_cases import run, tables
from tests.shortcuts.separate_fits import same_responses

LIGHTGBM = LGBMClassifier(n_estimators=3, min_child_samples=3, n_jobs=1, verbose=-1, random_state=0)
FOREST = RandomForestClassifier(2, random_state=0)
NETWORK = MLPClassifier((3,), max_iter=3, random_state=0)
# A model, a grid, and the number of distinct models in it.
CASES = [
    (SVC(), {"kernel": ["linear", "rbf", "poly"], "gamma": [0.1, 1], "degree": [1, 2]}, 7),
    (SVR(gamma=0.1), {"kernel": ["rbf", "sigmoid"], "coef0": [0, 1]}, 3),
    (
        DecisionTreeClassifier(random_state=0),
        {"min_samples_leaf": [1, 3], "min_samples_split": [2, 6, 7]},
        5,
    ),
    (FOREST, {"n_jobs": [None, 1], "criterion": ["entropy", "log_loss"]}, 1),
    (FOREST, {"max_features": [None, 1.0, 1]}, 2),
    (
        GradientBoostingRegressor(n_estimators=2, random_state=0),
        {"loss": ["squared_error", "huber"], "alpha": [0.5, 0.9], "tol": [0.1, 1]},
        3,
    ),
    (
        KNeighborsClassifier(),
        {"metric": ["euclidean", "manhattan", "minkowski"], "p": [1, 2, 3]},
        3,
    ),
    (KNeighborsClassifier(), {"algorithm": ["brute", "kd_tree"], "leaf_size": [2, 9]}, 3),
    (LogisticRegression(max_iter=20), {"penalty": [None], "C": [0.1, 1, 10]}, 2),
    (SGDClassifier(random_state=0), {"penalty": ["l2", "elasticnet"], "l1_ratio": [0.1, 0.9]}, 3),
    (NETWORK, {"solver": ["adam", "sgd"], "learning_rate": ["constant", "invscaling"]}, 3),
    (NETWORK, {"solver": ["lbfgs", "adam"], "learning_rate_init": [0.1, 0.01]}, 3),
    (LIGHTGBM, {"subsample": [0.5, 0.8, 1.0], "subsample_freq": [0, 1]}, 3),
    (LIGHTGBM, {"subsample": [0.5, 0.8], "bagging_freq": [0, 1]}, 3),
    (LIGHTGBM, {"min_data_in_leaf": [2], "min_child_samples": [3, 30]}, 1),
    (LIGHTGBM, {"pos_bagging_fraction": [0.5], "subsample_freq": [0, 1]}, 2),
]


@given(st.sampled_from(CASES), st.data())
def test_twins_answer_as_separate_fits_on_awkward_data(case, data):
    model, grid, _ = case
    X, y, _ = data.draw(tables(not isinstance(model, SVR | GradientBoostingRegressor)))
    with warnings.catch_warnings(action="ignore"):
        same_responses(model, grid, X, y, cv=2)


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize("model, grid, n_distinct", CASES)
def test_each_form_is_fitted_once_and_warns_as_it_would_alone(model, grid, n_distinct):
    X, y = classification_data()
    outcomes, settings = run(model, grid, X, y), ParameterGrid(grid)
    assert n_twins(outcomes) == len(settings) - n_distinct
    for row, params in enumerate(settings):
        with warnings.catch_warnings(record=True, action="always") as alone:
            score = clone(model).set_params(**params).fit(X[20:], y[20:]).score(X[:20], y[:20])
        ours = Counter({w.text: n for (at, w), n in outcomes.warnings.items() if at == row})
        assert ours == Counter(str(each.message) for each in alone)
        assert outcomes.scores["test", "score"][row, 0] == pytest.approx(score, rel=1e-12)


@pytest.mark.parametrize(
    "model, grid",
    [
        (SVC(kernel="linear"), {"gamma": [1, -1]}),
        (LIGHTGBM, {"subsample": [0.5, 1.5]}),
        (FOREST, {"n_jobs": [1, 0]}),
    ],
)
def test_an_invalid_value_fails_though_no_fit_would_read_it(model, grid):
    outcomes = run(model, grid, *classification_data())
    assert outcomes.status.ravel().tolist() == [Status.OK, Status.FAILED]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("scoring, is_read", [("roc_auc", False), ("neg_log_loss", True)])
def test_probabilities_are_fitted_only_for_a_score_that_reads_them(monkeypatch, scoring, is_read):
    (X, y), model = classification_data(), SVC(probability=True, random_state=0)
    same_search(model, {"C": [1, 2]}, X, y, scoring=scoring)
    asked, fit = [], SVC._dense_fit

    def noting(self, *args, **kwargs):
        asked.append(self.probability)
        return fit(self, *args, **kwargs)

    # A plain function would make the class the user's own code.
    monkeypatch.setattr(SVC, "_dense_fit", partialmethod(noting))
    search = GridSearchCV(model, {"C": [1, 2]}, cv=2, scoring=scoring).fit(X, y)
    assert asked == [is_read] * 4 + [True]
    assert search.predict_proba(X).shape == (60, 2)


def test_a_scorer_that_takes_the_model_sees_its_own_parameters():
    search = GridSearchCV(SVC(kernel="linear"), {"gamma": [1, 2]}, scoring=lambda m, X, y: m.gamma)
    assert search.fit(*classification_data()).cv_results_["mean_test_score"].tolist() == [1, 2]


def test_the_user_hears_of_it_and_a_stored_twin_serves_a_new_candidate(tmp_path):
    X, y = classification_data()
    with dcv.options(store=tmp_path):
        dcv.search(SVC(kernel="linear"), {"gamma": [2]}, X, y, refit=False)
        results = dcv.search(SVC(kernel="linear"), {"gamma": [1, 2, 3]}, X, y, refit=False)
    assert results.work.n_fits == 0
    assert "gamma is not read with kernel='linear'" in repr(results.work)
    scores = dcv.load(tmp_path).scores["score"].to_numpy().reshape(3, 5)
    assert (scores == scores[0]).all()


def test_twins_in_every_place(anywhere):
    X, y = classification_data()
    grid = {"kernel": ["linear", "rbf"], "gamma": [0.1, 1]}
    _, search = same_search(SVC(), grid, X, y, return_train_score=True)
    assert search.results_.work.n_fits == 9
    assert np.all(search.cv_results_["mean_fit_time"] > 0)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("predictions", [False, True])
def test_a_search_keeps_an_svms_probabilities_only_if_asked(predictions):
    model, (X, y) = SVC(probability=True), classification_data()
    results = dcv.search(model, {"C": [1, 2]}, X, y, predictions=predictions)
    assert any("proba" in str(name) for name in results.predictions) == predictions
