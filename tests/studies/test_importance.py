"""Permutation importance, against scikit-learn's and against what a line must give."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR

import dcv
from dcv.splits import Holdout

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
Y = X @ [2, 1, 0] + RANDOM.normal(size=400)


def importance(model=None, X=X, y=Y, scoring="mse", **keywords):
    model = LinearRegression() if model is None else model
    return dcv.evaluate(model, X, y, scoring=scoring, importance=True, **keywords).importance


def test_it_is_scikit_learns_through_a_whole_pipeline():
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    table["a"] = pd.Categorical(np.where(X[:, 0] > 0, "high", "low"))
    encoder = make_column_transformer((OneHotEncoder(), ["a"]), remainder="passthrough")
    model, want = make_pipeline(encoder, LinearRegression()), []
    for train, test in KFold(2).split(X):
        model.fit(table.iloc[train], Y[train])
        found = permutation_importance(
            model, table.iloc[test], Y[test], n_repeats=15, random_state=0
        )
        want.append(found.importances_mean)
    found = importance(model, table, scoring=None, cv=KFold(2))
    assert found["feature"].tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(found["estimate"], np.mean(want, axis=0), atol=0.05)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"repeats": 2},
        {"cv": Holdout(0.5)},
        {"groups": np.arange(400) // 10},
        {"time": np.arange(400)},
    ],
)
def test_intervals_hold_twice_the_squared_slope(keywords):
    found = importance(**keywords)
    assert ((found["low"] < [8, 2, 0]) & (found["high"] > [8, 2, 0])).all()
    assert (found["low"][:2] > 0).all()


def test_a_holdouts_error_is_that_of_its_rows():
    (found, *_) = importance(cv=Holdout(0.5)).itertuples()
    # A row's loss grows by 4d² + 4de, where d is the change of its value: mean 8, variance 160.
    # Five shuffles leave the part that its own value fixes, and a fifth of the rest.
    assert 0.2 < (found.high - found.low) / 2 / (2.09 * np.sqrt(160 / 200)) < 1


@pytest.mark.parametrize(
    "kind", [sp.csr_matrix, np.ndarray.tolist, pl.DataFrame, lambda X: pd.DataFrame(X, [7] * 400)]
)
def test_any_table_gives_the_same(kind):
    want = importance(Ridge(), cv=2)["estimate"]
    np.testing.assert_allclose(importance(Ridge(), kind(X), cv=2)["estimate"], want, atol=1e-2)


def test_weights_count():
    y, weights = np.where(X[:, 2] > 0, X[:, 0], X[:, 1]), (X[:, 2] > 0) * 1.0
    found = importance(y=y, sample_weight=weights).set_index("feature")["estimate"]
    assert found[0] > 1 and abs(found[1]) < 1e-9


def test_a_column_with_one_value_in_a_split_still_counts():
    groups = np.arange(400) // 50
    table = np.column_stack([X[groups * 50, 0], X[:, 1]])
    found = importance(X=table, y=table @ [3, 1], groups=groups, cv=LeaveOneGroupOut())
    assert found["feature"][0] == 0 and found["estimate"][0] > 3
    assert importance(X=X[:25], y=Y[:25], cv=LeaveOneOut())["estimate"][0] > 3


def test_scorers_that_take_the_model_and_nested_searches():
    def own(model, X, y):
        return -np.mean((model.predict(X) - y) ** 2)

    want = importance(Ridge(), cv=3)["estimate"]
    np.testing.assert_allclose(importance(Ridge(), scoring=own, cv=3)["estimate"], want)
    nested = GridSearchCV(Ridge(), {"alpha": [1]}, cv=2)
    np.testing.assert_allclose(importance(nested, cv=3, train_score=True)["estimate"], want)


def test_it_is_the_same_on_workers_and_from_the_store(client, tmp_path):
    with dcv.options(n_jobs=1):
        want = importance()
    with dcv.options(store=tmp_path, n_jobs=2):
        pd.testing.assert_frame_equal(importance(), want)
        again = dcv.evaluate(LinearRegression(), X, Y, scoring="mse", importance=True)
    assert again.work.n_fits == 0 and again.summary()["metric"].tolist() == ["mse"]
    pd.testing.assert_frame_equal(dcv.load(tmp_path).importance, want)


def test_it_says_when_it_cannot_be_had():
    with pytest.raises(ValueError, match="importance=True"):
        _ = dcv.evaluate(Ridge(), X, Y).importance
    with pytest.raises(ValueError, match="kernel"):
        importance(SVR(kernel="precomputed"), X @ X.T)
    with pytest.raises(ValueError, match="must be a table"):
        importance(X=["some text"] * 400)
    with pytest.raises(ValueError, match="no value on one row"):
        importance(scoring="r2", cv=LeaveOneOut())
