"""Pipelines, grids, splitters, scorers and containers drawn at random, against scikit-learn."""

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
import sklearn.model_selection as sk
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from tests.parity import assert_same_scores, both, classification_data, regression_data


def double_in_place(X):
    X *= 2
    return X


def counts_steps(model, X, y):
    return model.score(X, y) + len(model)


def two_numbers(model, X, y):
    return {"score": model.score(X, y), "rows": len(y)}


STEPS = [
    (StandardScaler(), {"with_mean": [True, False]}),
    (StandardScaler(copy=False), {}),
    (MaxAbsScaler(), {}),
    (SimpleImputer(), {"strategy": ["mean", "median"]}),
    (PCA(random_state=0), {"n_components": [2, 3, 9]}),
    (SelectKBest(f_regression), {"k": [2, 3]}),
    (FunctionTransformer(double_in_place), {}),
    (Pipeline([("inner", MaxAbsScaler())]), {"inner": ["passthrough", StandardScaler()]}),
    ("passthrough", {}),
]
REGRESSORS = [
    (Ridge(), {"alpha": [0.1, 10, -1], "fit_intercept": [True, False]}),
    (LinearRegression(), {"positive": [False, True]}),
    (KNeighborsRegressor(), {"n_neighbors": [1, 4, 99], "weights": ["uniform", "distance"]}),
    (DecisionTreeRegressor(random_state=np.random.RandomState(0)), {"max_features": [1, 1.0]}),
    (RandomForestRegressor(3, random_state=0), {"n_estimators": [2, 4]}),
]
CLASSIFIERS = [
    (LogisticRegression(max_iter=20), {"C": [0.1, 10]}),
    (RidgeClassifier(), {"alpha": [0.1, 10]}),
    (GaussianNB(), {"var_smoothing": [1e-9, 0.1]}),
    (KNeighborsClassifier(), {"n_neighbors": [1, 4]}),
    (SVC(), {"C": [0.1, 1, 10]}),
    (RandomForestClassifier(3, random_state=0), {"n_estimators": [2, 4]}),
]
ANY_SCORING = [None, counts_steps, two_numbers]
REGRESSION_SCORING = [
    "neg_mean_squared_log_error",
    ["r2", "neg_median_absolute_error", "neg_max_error"],
    {"rmse": "neg_root_mean_squared_error", "own": counts_steps},
]
CLASSIFICATION_SCORING = [
    "roc_auc",
    "f1",
    "neg_log_loss",
    make_scorer(fbeta_score, beta=2, average="macro"),
    ["accuracy", "roc_auc_ovr", "matthews_corrcoef"],
    ["roc_auc", "average_precision", "neg_brier_score"],
]
SPLITTERS = [
    3,
    sk.KFold(3, shuffle=True, random_state=0),
    sk.ShuffleSplit(2, test_size=3, random_state=0),
    sk.GroupKFold(2),
    sk.TimeSeriesSplit(2),
    [(np.arange(30) // 2, np.arange(30, 40))],
]
CONTAINERS = [
    np.asarray,
    np.asfortranarray,
    np.ndarray.tolist,
    sp.csr_array,
    lambda X: pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X))[::-1]),
    lambda X: pl.DataFrame(X, schema=list("abcd")),
]
LABELS = [np.array([0, 1, 2]), np.array([1, 2, 3]), np.array(["a", "b", "c"])]


@st.composite
def problems(draw):
    seed, classifies = draw(st.integers(0, 99)), draw(st.booleans())
    X, y = regression_data(40, seed)
    if classifies:
        y = draw(st.sampled_from(LABELS))[classification_data(40, draw(st.integers(2, 3)), seed)[1]]
    chosen = draw(st.lists(st.sampled_from(STEPS), max_size=2))
    chosen.append(draw(st.sampled_from(CLASSIFIERS if classifies else REGRESSORS)))
    model = Pipeline([(f"s{n}", step) for n, (step, _) in enumerate(chosen)])
    whole = {f"s{n}__{k}": v for n, (_, grid) in enumerate(chosen) for k, v in grid.items()}
    names = draw(st.sets(st.sampled_from(sorted(whole)), max_size=2))
    params = {"groups": np.arange(40) % 5}
    if draw(st.integers(0, 3)) == 0:
        params[f"s{len(chosen) - 1}__sample_weight"] = np.arange(40) % 3 + 0.5
    scorings = ANY_SCORING + (CLASSIFICATION_SCORING if classifies else REGRESSION_SCORING)
    arguments = {
        "cv": draw(st.sampled_from(SPLITTERS)),
        "scoring": draw(st.sampled_from(scorings)),
        "error_score": draw(st.sampled_from([np.nan, -7, "raise"])),
        "return_train_score": draw(st.booleans()),
    }
    X = draw(st.sampled_from(CONTAINERS))(X)
    y = draw(st.sampled_from([np.asarray, pd.Series, np.ndarray.tolist]))(y)
    return model, {name: whole[name] for name in names}, X, y, params, arguments


def assert_same_or_same_error(call, assert_same):
    def attempt(module):
        try:
            return call(module)
        except Exception as error:
            return error

    want, got = both(attempt)
    if isinstance(want, Exception):
        assert isinstance(got, Exception), f"scikit-learn raised {want!r}"
    elif isinstance(got, Exception):
        raise got
    else:
        assert_same(want, got)


def close_scores(want, got):
    assert_same_scores(want, got, rtol=1e-7)


@settings(max_examples=150)
@given(problems())
def test_searches(problem):
    model, grid, X, y, params, arguments = problem

    def search(module):
        return module.GridSearchCV(model, grid, refit=False, **arguments).fit(X, y, **params)

    assert_same_or_same_error(lambda module: search(module).cv_results_, close_scores)


@given(problems(), st.booleans())
def test_cross_validation_plain_and_nested(problem, is_nested):
    model, grid, X, y, params, arguments = problem
    groups = params.pop("groups")

    def validate(module):
        estimator = module.GridSearchCV(model, grid, cv=2) if is_nested else model
        return module.cross_validate(estimator, X, y, groups=groups, params=params, **arguments)

    assert_same_or_same_error(validate, close_scores)


@given(problems(), st.sampled_from(["predict", "predict_proba", "decision_function"]))
def test_predictions(problem, method):
    model, _, X, y, params, arguments = problem
    groups = params.pop("groups")

    def predict(module):
        return module.cross_val_predict(
            model, X, y, groups=groups, params=params, cv=arguments["cv"], method=method
        )

    def assert_same(want, got):
        assert got.dtype == want.dtype
        assert_allclose(got, want, atol=1e-9) if want.dtype == float else np.testing.assert_equal(
            got, want
        )

    assert_same_or_same_error(predict, assert_same)
