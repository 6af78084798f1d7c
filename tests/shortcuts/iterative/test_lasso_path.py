import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv
from tests.parity import answered_by, regression_data
from tests.shortcuts.separate_fits import (
    reasons,
    refusals,
    run,
    same_responses,
    same_through_calls,
    warned,
)

ALPHAS = [1, 0.03, 0.3, 0.1, 0.01]


def random_case(draws, n_rows, n_columns):
    X = draws.normal(size=(n_rows, n_columns))
    X[:, 0] = [X[:, 0], X[:, 1], 1][draws.integers(3)]
    y = X[:, 1:4] @ draws.normal(size=(3, 2)) + draws.normal(size=(n_rows, 2))
    y = [y[:, 0], y[:, 0], y[:, :1], y][draws.integers(4)]
    params = {name: draws.random() < 0.3 for name in ("positive", "warm_start", "precompute")}
    params.update(fit_intercept=draws.random() < 0.8, tol=draws.choice([1e-4, 1e-4, 0.05]))
    params.update(max_iter=draws.choice([1000, 1000, 3]), random_state=0)
    weights = {"sample_weight": draws.integers(0, 4, n_rows)} if draws.random() < 0.3 else {}
    if draws.random() < 0.7:
        return Lasso(**params), {"alpha": ALPHAS}, X, y, weights
    return ElasticNet(**params), {"alpha": ALPHAS, "l1_ratio": [0.2, 1]}, X, y, weights


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1))
def test_descent_on_the_gram_matrix_stops_where_a_separate_fit_does(seed):
    draws = np.random.default_rng(seed)
    model, grid, X, y, weights = random_case(draws, 50, 6)
    X = (X + draws.choice([0, 1e3])) * draws.lognormal(size=6)
    X = [np.asarray, np.asfortranarray, pd.DataFrame][draws.integers(3)](X)
    same_responses(model, grid, X, y, cv=2, within=1e-9, fit_params=weights)


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1))
def test_a_warm_path_comes_close_to_separate_fits(seed):
    draws = np.random.default_rng(seed)
    container, width = [(np.asarray, 40), (sp.csr_array, 8), (np.float32, 8)][draws.integers(3)]
    model, grid, X, y, weights = random_case(draws, 60, width)
    model.set_params(selection=str(draws.choice(["cyclic", "random"])))
    with dcv.options(exact=False):
        same_responses(model, grid, container(X), y, cv=2, within=1e-2, fit_params=weights)


@pytest.mark.parametrize("container, n_fits", [(np.asarray, 3), (sp.csr_array, 15)])
def test_only_the_gram_matrix_is_used_unasked(container, n_fits):
    X, y = regression_data()
    assert run(Lasso(), {"alpha": ALPHAS}, container(X), y).n_fits == n_fits
    with dcv.options(exact=False):
        outcomes = run(Lasso(), {"alpha": ALPHAS}, container(X), y)
    assert (answered_by(outcomes, "lasso path"), outcomes.n_fits) == (15, 3)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_declines_fits_that_stop_early_so_that_each_warns_for_itself(container):
    X, y = regression_data()
    with dcv.options(exact=False):
        outcomes = run(Lasso(max_iter=2), {"alpha": [99, *ALPHAS]}, container(X), y)
    assert "stops before" in reasons(outcomes) or "could not be proven" in reasons(outcomes)
    assert 0 not in warned(outcomes, "did not converge")
    assert 5 in warned(outcomes, "did not converge")


def test_a_feature_far_from_zero_is_left_to_separate_fits():
    X, y = regression_data()
    outcomes = same_responses(Lasso(), {"alpha": ALPHAS}, X + np.array([1e8, 0, 0, 0]), y)
    assert "far from zero" in refusals(outcomes)


def test_missing_values_fail_as_they_do_alone():
    X, y = regression_data()
    X[0, 0] = np.nan
    with dcv.options(exact=False):
        outcomes = run(Lasso(), {"alpha": ALPHAS}, X, y)
    assert not answered_by(outcomes, "lasso path")
    assert all("contains NaN" in failure.message for failure in outcomes.failures)


def test_every_call_behind_a_scaler():
    model = make_pipeline(StandardScaler(), Lasso())
    with dcv.options(exact=False):
        assert run(model, {"lasso__alpha": ALPHAS}, *regression_data()).n_fits == 6
        same_through_calls(model, "lasso__alpha", ALPHAS, *regression_data())
