"""Solvers that converge under `max_iter`, and the epochs of networks."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model as linear
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import LinearSVC, LinearSVR

from dcv.core.outcomes import Status
from tests.parity import answered_by, classification_data, regression_data
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run, some_of, tables
from tests.shortcuts.separate_fits import refusals, same_responses, warned

SOLVERS = [
    *(
        linear.LogisticRegression(solver=solver, tol=0.01, random_state=0)
        for solver in ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "saga")
    ),
    linear.LogisticRegression(solver="liblinear", l1_ratio=1, random_state=0),
    linear.Lasso(0.01),
    linear.ElasticNet(0.01, selection="random", random_state=0),
    linear.HuberRegressor(),
    linear.PoissonRegressor(),
    linear.SGDClassifier(random_state=0),
    linear.SGDRegressor(tol=0.1, random_state=0),
    linear.Perceptron(),
    LinearSVC(random_state=0),
    LinearSVR(C=0.1, random_state=0),
    MLPRegressor(hidden_layer_sizes=(2,), solver="lbfgs", tol=0.1, random_state=0),
]
NETWORKS = some_of(
    solver=["sgd"],
    learning_rate=["adaptive", "invscaling"],
    early_stopping=[True],
    n_iter_no_change=[1, 2],
    tol=[0.5],
    batch_size=[7],
    shuffle=[False],
)


def cut_short(model, sizes, X, y):
    """The sizes at which a separate fit on the training rows of `run` warns."""
    for row, size in enumerate(sizes):
        with warnings.catch_warnings(record=True, action="always") as caught:
            clone(model).set_params(max_iter=size).fit(X[20:], y[20:])
        yield from ((row, str(w.message)) for w in caught if w.category is ConvergenceWarning)


@given(st.sampled_from(SOLVERS), st.sets(st.integers(1, 40), min_size=1, max_size=4), st.data())
def test_every_max_iter_answers_bit_for_bit(model, limits, data):
    X, y, weights = data.draw(tables(is_classifier(model)))
    method = "decision_function" if is_classifier(model) else "predict"
    with warnings.catch_warnings(action="ignore"):
        same_responses(model, {"max_iter": [*limits, 90]}, X, y, (method,), 2, fit_params=weights)


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize("model", SOLVERS)
def test_one_fit_serves_above_convergence_and_the_others_warn(model):
    X, y = classification_data()
    n_taken = int(
        max(clone(model).set_params(max_iter=5000).fit(X[20:], y[20:]).n_iter_ * np.ones(1))
    )
    sizes = [max(1, n_taken - 1), n_taken, n_taken + 1, n_taken + 2, 5000]
    outcomes = run(model, {"max_iter": sizes}, X, y)
    assert answered_by(outcomes, "max_iter not reached") == 2
    assert {row for row, _ in outcomes.warnings} == {
        row for row, _ in cut_short(model, sizes, X, y)
    }


@given(st.sampled_from([MLPClassifier, MLPRegressor]), NETWORKS, st.data())
def test_epochs_answer_bit_for_bit(kind, settings, data):
    model = kind(hidden_layer_sizes=(3,), validation_fraction=0.3, random_state=0, **settings)
    sizes = data.draw(st.lists(st.integers(1, 12), min_size=2, max_size=4, unique=True))
    table = data.draw(tables(is_classifier(model)))
    assert_like_separate_fits("network epochs", model, {"max_iter": sizes}, *table)


@given(NETWORKS, st.lists(st.integers(1, 25), min_size=1, max_size=2, unique=True), st.data())
def test_a_constant_rate_is_the_start_of_an_adaptive_one(settings, sizes, data):
    settings |= {"solver": "sgd", "tol": 0.05, "n_iter_no_change": 2, "validation_fraction": 0.3}
    model = MLPClassifier(hidden_layer_sizes=(3,), random_state=0, **settings)
    grid = {"max_iter": sizes, "learning_rate": ["constant", "adaptive"]}
    assert_like_separate_fits("network epochs", model, grid, *data.draw(tables(True)))


@pytest.mark.filterwarnings("always")
def test_each_schedule_stops_and_warns_as_it_would_alone():
    X, y = classification_data()
    model = MLPClassifier((3,), solver="sgd", tol=10, n_iter_no_change=2, random_state=0)
    grid = {"learning_rate": ["constant", "invscaling", "adaptive"], "max_iter": [3, 4, 7, 99]}
    outcomes = assert_like_separate_fits("network epochs", model, grid, X, y, n_fits=2)
    assert warned(run(model, grid, X, y), "Maximum iterations") == [0, 4, 8, 9, 10]
    assert outcomes.finished.all()


LIBLINEAR = some_of(
    fit_intercept=[False], intercept_scaling=[3.0], tol=[0.1], random_state=[7], max_iter=[2]
)


@given(st.integers(0, 4), LIBLINEAR, st.booleans(), st.data())
def test_every_c_of_liblinear_answers_bit_for_bit(which, settings, has_limits, data):
    model = [
        linear.LogisticRegression(solver="liblinear"),
        linear.LogisticRegression(solver="liblinear", l1_ratio=1, class_weight="balanced"),
        LinearSVC(),
        LinearSVC(loss="hinge", dual=True),
        LinearSVR(epsilon=0.1),
    ][which].set_params(**{"random_state": 0} | settings)
    grid = {"C": [0.01, 1, 30.0]} | ({"max_iter": [1, 5, 60]} if has_limits else {})
    table = data.draw(tables(is_classifier(model)))
    assert_like_separate_fits("liblinear fits", model, grid, *table)


@pytest.mark.filterwarnings("always")
def test_each_c_warns_as_it_would_alone_and_large_tables_are_left_to_plain_fits():
    model, values = LinearSVC(dual=True, max_iter=30, random_state=0), [100, 1e-4, 1e-3, 10]
    X, y = classification_data()
    outcomes = run(model, {"C": values}, X, y)
    alone = [[*cut_short(clone(model).set_params(C=C), [30], X, y)] for C in values]
    assert (
        warned(outcomes, alone[0][0][1])
        == [row for row, each in enumerate(alone) if each]
        == [0, 3]
    )
    outcomes = run(model, {"C": [1e-4, 2e-4, 3e-4]}, *classification_data(6000))
    assert "too many rows" in refusals(outcomes)


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize("largest", [3, 4, 9])
def test_each_number_of_epochs_warns_as_it_would_alone(largest):
    X, y = regression_data()
    model = MLPRegressor(hidden_layer_sizes=(3,), tol=10, n_iter_no_change=2, random_state=0)
    sizes = range(1, largest + 1)
    outcomes = run(model, {"max_iter": sizes}, X, y)
    assert sorted((row, w.text) for row, w in outcomes.warnings) == [*cut_short(model, sizes, X, y)]
    assert warned(outcomes, "Maximum iterations") == [0, 1, 2]
    assert outcomes.n_fits == 1


def test_a_warning_that_is_an_error_fails_only_those_that_would_give_it():
    model = MLPRegressor(hidden_layer_sizes=(3,), tol=10, n_iter_no_change=2, random_state=0)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        outcomes = run(model, {"max_iter": [2, 50]}, *regression_data())
    assert outcomes.status.ravel().tolist() == [Status.FAILED, Status.OK]
