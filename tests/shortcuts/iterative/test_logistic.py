import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

import dcv
from dcv.splits.bootstrap import Draws, Resamples
from tests.parity import answered_by, both, classification_data
from tests.shortcuts.separate_fits import reasons, run, same_responses, same_through_calls

CS = [0.01, 1, 0.1, 0.3, 0.03]
METHODS = ("predict_proba", "decision_function")


def random_case(draws, scalers):
    """A model with a tight tolerance, whose separate fits are therefore at the optimum."""
    X = draws.normal(size=(60, 4))
    y = np.array(list("abc"))[(X + draws.gumbel(size=X.shape))[:, : draws.integers(2, 4)].argmax(1)]
    X[:, 3] = [X[:, 3], X[:, 0], 1, np.arange(60) == 0][draws.integers(4)]
    X = (X + draws.choice([0, 3])) * draws.lognormal(size=4)
    last = LogisticRegression(
        tol=1e-9,
        max_iter=draws.choice([2000, 2000, 2000, 2]),
        solver=str(draws.choice(["lbfgs", "newton-cg", "newton-cholesky"])),
        fit_intercept=draws.random() < 0.8,
        class_weight=[None, "balanced", {"a": 3}][draws.integers(3)],
        warm_start=draws.random() < 0.2,
    )
    model = Pipeline([("scale", scalers[draws.integers(len(scalers))]), ("last", last)])
    weights = {"last__sample_weight": draws.uniform(0, 3, 60)} if draws.random() < 0.3 else {}
    return model, X, y, weights


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1))
def test_newton_finds_the_optimum_of_each_replicate(seed):
    draws = np.random.default_rng(seed)
    model, X, y, weights = random_case(draws, ["passthrough", StandardScaler()])
    X = [np.asarray, pd.DataFrame][draws.integers(2)](X)
    cv = [5, Resamples(Draws(60), 5, 60)][draws.integers(2)]
    with dcv.options(exact=False):
        same_responses(model, {"last__C": [0.05, 5]}, X, y, METHODS, cv, 1e-4, weights)


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1))
def test_a_path_finds_the_optimum_of_each_c(seed):
    draws = np.random.default_rng(seed)
    model, X, y, weights = random_case(draws, [MaxAbsScaler()])
    X = [np.asarray, sp.csr_array][draws.integers(2)](X)
    with dcv.options(exact=False):
        same_responses(model, {"last__C": CS}, X, y, METHODS, 2, 1e-4, weights)


def test_a_bootstrap_takes_one_real_fit_unless_exact():
    arguments = (LogisticRegression(max_iter=1000), {}, *load_iris(return_X_y=True))
    replicates = Resamples(Draws(150), 12, 150)
    with dcv.options(exact=True):
        assert run(*arguments, replicates).n_fits == 12
    outcomes = same_responses(*arguments, ("predict", "predict_proba"), replicates, 1e-2)
    assert (answered_by(outcomes, "logistic newton"), outcomes.n_fits) == (12, 2)


def test_a_replicate_without_a_class_gets_its_own_fit():
    X, y = classification_data()
    y[0] = 2
    replicates = Resamples(Draws(60), 12, 60)
    with dcv.options(exact=False):
        outcomes = same_responses(LogisticRegression(tol=1e-8), {}, X, y, METHODS, replicates, 1e-4)
    n_whole = sum(0 in replicates[number].train for number in range(12))
    assert answered_by(outcomes, "logistic newton") == n_whole < 12


@pytest.mark.parametrize("params", [{}, {"tol": 0.1}, {"max_iter": 3}])
def test_declines_a_model_that_stops_short_of_its_optimum(params):
    X, y = (part[::4] for part in load_breast_cancer(return_X_y=True))
    with dcv.options(exact=False):
        outcomes = same_responses(LogisticRegression(**params), {}, X, y, METHODS, cv=10)
    assert "stops before it converges" in reasons(outcomes)


@pytest.mark.parametrize("first", [StandardScaler(), MaxAbsScaler()])
def test_weak_penalties_whose_fits_stop_short_get_their_own(first):
    model, (X, y) = make_pipeline(first, LogisticRegression()), classification_data()
    grid = {"logisticregression__C": [*CS, 1e7]}
    with dcv.options(exact=False):
        outcomes = same_responses(model, grid, X + 5 * y[:, None], y, METHODS, within=2e-2)
    assert sum(answered_by(outcomes, f"logistic {name}") for name in ("newton", "path")) >= 15


@pytest.mark.parametrize("params", [{"solver": "liblinear"}, {"solver": "saga", "l1_ratio": 1}])
def test_declines_other_objectives(params):
    with dcv.options(exact=False):
        outcomes = run(LogisticRegression(**params), {"C": CS}, *classification_data())
    assert "not l2" in reasons(outcomes)
    assert outcomes.n_fits == 15


def test_permutations():
    model, (X, y) = LogisticRegression(tol=1e-8), classification_data(n_classes=3)
    params = {"cv": 3, "n_permutations": 4, "scoring": "neg_log_loss"}
    with dcv.options(exact=False):
        want, got = both(lambda module: module.permutation_test_score(model, X, y, **params))
    np.testing.assert_allclose(np.hstack(got), np.hstack(want), rtol=1e-5)


@pytest.mark.parametrize(
    ("first", "name"), [(StandardScaler(), "logistic newton"), (MaxAbsScaler(), "logistic path")]
)
def test_every_call_behind_a_scaler(first, name):
    model, (X, y) = make_pipeline(first, LogisticRegression(tol=1e-8)), classification_data()
    with dcv.options(exact=False):
        assert answered_by(run(model, {"logisticregression__C": CS}, X, y), name) == 15
        same_through_calls(model, "logisticregression__C", CS, X, y, "neg_log_loss", 1e-5)


@pytest.mark.parametrize("n_events", [2, 30])
def test_without_a_penalty_only_replicates_that_have_an_optimum_are_answered(n_events):
    draws = np.random.default_rng(0)
    X, y = draws.normal(size=(120, 3)), draws.integers(2, size=120)
    # A resample that lacks the events of this category is separated by it.
    X[:, 2], y[:60] = np.arange(120) < 60, np.arange(60) < n_events
    model, replicates = LogisticRegression(C=np.inf, tol=1e-9), Resamples(Draws(120), 30, 120)
    outcomes = same_responses(model, {}, X, y, METHODS, replicates, 1e-4)
    n_bounded = sum(replicates[number].train.min() < n_events for number in range(30))
    assert answered_by(outcomes, "logistic newton") == n_bounded
    assert (n_bounded == 30) == (n_events == 30)
