import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal
from sklearn.decomposition import PCA
from sklearn.linear_model import HuberRegressor
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from dcv.splits.drawn import Listed
from tests.parity import answered_by, classification_data, regression_data
from tests.shortcuts.separate_fits import reasons, run, same_responses, same_through_calls, warned


class Witness(DecisionTreeRegressor):
    """Keeps the rows that it was fitted on."""

    def fit(self, X, y):
        self.seen_ = X
        return super().fit(X, y)


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1))
def test_members_are_separate_fits_digit_for_digit(seed):
    draws = np.random.default_rng(seed)
    n_rows, n_columns = [(12, 20), (40, 8), (80, 8), (510, 60), (501, 5)][draws.integers(5)]
    X = draws.normal(draws.choice([0, 1e3]), draws.lognormal(size=n_columns), (n_rows, n_columns))
    X[:, 0] = [X[:, 0], X[:, 1], 1][draws.integers(3)]
    y = draws.normal(size=n_rows)
    X = [np.asarray, np.asfortranarray, np.float32, pd.DataFrame][draws.integers(4)](X)
    solver = str(draws.choice(["auto", "auto", "full", "covariance_eigh"]))
    pca = PCA(svd_solver=solver, random_state=0)
    pca.set_output(transform=str(draws.choice(["default", "pandas"])))
    grid = {"pca__n_components": [1, 4, 0.6, 0.99, None], "pca__whiten": [False, True]}
    model = Pipeline([("pca", pca), ("tree", Witness(max_depth=1))])
    every_row = Listed([(np.arange(n_rows), np.arange(5))], n_rows)
    fitted = run(model, grid, X, y, every_row, keep_models=True).kept["model"][:, 0]
    rows = (
        X.take(np.arange(n_rows), axis=0) if isinstance(X, pd.DataFrame) else X[np.arange(n_rows)]
    )
    for got, params in zip(fitted, ParameterGrid(grid), strict=True):
        want = model.set_params(**params).fit(rows, y)
        assert_equal(vars(got["pca"]), vars(want["pca"]))
        assert_equal(np.asarray(got["tree"].seen_), np.asarray(want["tree"].seen_))
        assert type(got["tree"].seen_) is type(want["tree"].seen_)
        assert_equal(np.asarray(got["pca"].transform(X)), np.asarray(want["pca"].transform(X)))


@pytest.mark.parametrize("n_rows", [45, 150])
def test_one_scaler_one_pca_and_one_query_for_each_size(n_rows):
    model = make_pipeline(StandardScaler(), PCA(), KNeighborsClassifier())
    grid = {"pca__n_components": [1, 2, 3], "kneighborsclassifier__n_neighbors": [1, 3, 6, 9]}
    outcomes = same_responses(model, grid, *classification_data(n_rows), ("predict_proba",))
    assert outcomes.n_fits == 3 * (1 + 1 + 3)
    assert answered_by(outcomes, "pca sizes") == answered_by(outcomes, "neighbours") == 36


@pytest.mark.parametrize(
    ("params", "container", "reason"),
    [
        ({"svd_solver": "randomized"}, np.asarray, "randomized"),
        ({}, sp.csr_array, "arpack"),
        ({"copy": False}, np.asarray, "copy=False"),
    ],
)
def test_declines(params, container, reason):
    X, y = regression_data()
    model = make_pipeline(PCA(random_state=0, **params), HuberRegressor())
    outcomes = same_responses(model, {"pca__n_components": [1, 2]}, container(X), y)
    assert reason in reasons(outcomes)
    assert not answered_by(outcomes, "pca sizes")


def test_too_many_components_fail_alone():
    model = make_pipeline(PCA(), HuberRegressor())
    outcomes = same_responses(model, {"pca__n_components": [9, 2, 3]}, *regression_data())
    assert answered_by(outcomes, "pca sizes") == 6
    assert ["n_components=9 must be" in failure.message for failure in outcomes.failures] == [True]


def test_every_member_hears_the_warnings_of_the_shared_fit():
    model = make_pipeline(PCA(), DecisionTreeRegressor())
    outcomes = run(model, {"pca__n_components": [1, 2, 3]}, np.ones((30, 4)), np.arange(30.0))
    assert warned(outcomes, "invalid value") == [0, 1, 2]


def test_every_call():
    model = make_pipeline(StandardScaler(), PCA(), DecisionTreeRegressor(random_state=0))
    same_through_calls(model, "pca__n_components", [1, 2, 3], *regression_data())
