"""Column transformers and feature unions fit an unvaried branch once, and sharing never shows."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import dcv
from tests.models import Step, count
from tests.parity import regression_data
from tests.worker.searches import assert_same_search

X, y = regression_data(48)
X[:, 3] = X[:, 3].round()


class Awkward(TransformerMixin, BaseEstimator):
    def __init__(self, act=None):
        self.act = act

    def fit(self, X, y=None):
        if self.act == "raise":
            raise ValueError("asked to fail")
        if self.act == "warn":
            warnings.warn("an awkward fit", stacklevel=1)
        if self.act == "write" and isinstance(X, np.ndarray):
            X[::2] *= 2
        if self.act == "write to y":
            y[::2] += 1
        self.mean_, self.n_calls_ = np.mean(y), 0
        return self

    def transform(self, X):
        self.n_calls_ += self.act == "count"
        return np.asarray(X) ** 2 + self.mean_ + self.n_calls_


BRANCHES = [
    *map(Awkward, [None, "raise", "warn", "write", "write to y", "count"]),
    StandardScaler(),
    StandardScaler(copy=False),
    OneHotEncoder(handle_unknown="ignore", max_categories=3),
    PCA(1),
    Pipeline([("fill", SimpleImputer()), ("square", PolynomialFeatures())]),
    Pipeline([("write", Awkward("write")), ("scale", StandardScaler())]),
    FeatureUnion([("warn", Awkward("warn")), ("scale", StandardScaler())]),
    "passthrough",
    "drop",
]
COLUMNS = [[0], [1, 3], slice(0, 2), slice(1, 4), []]


@pytest.mark.parametrize("seed", range(40))
def test_random_branches_match_scikit_learn(seed):
    draws = np.random.default_rng(seed)

    def one_of(things):
        return things[draws.integers(len(things))]

    parts = [(name, one_of(BRANCHES)) for name in "abc"]
    if draws.random() < 0.6:
        parts = [(*part, one_of(COLUMNS)) for part in parts]
        step = ColumnTransformer(parts, remainder=one_of(["drop", StandardScaler()]))
    else:
        step = FeatureUnion(parts)
    step.set_params(transformer_weights=one_of([None, {"a": 3.0}]))
    varied = draws.choice(list("abc"), draws.integers(1, 3), replace=False)
    grid = {f"step__{name}": [one_of(BRANCHES) for _ in range(3)] for name in varied}
    # Powers of powers are nearly collinear, and the normal equations would show a copy's layout.
    model = Ridge(solver="svd")
    steps = [("first", one_of(["passthrough", Step()])), ("step", step), ("model", model)]
    rows = one_of([X, pd.DataFrame(X, columns=list("wxyz"))])
    with config_context(transform_output=one_of(["default", "default", "pandas"])):
        assert_same_search(Pipeline(steps), grid, rows, y, return_train_score=one_of([True, False]))


@pytest.mark.parametrize("kind", [ColumnTransformer, FeatureUnion])
def test_only_what_varies_is_fitted_again(tmp_path, kind):
    fixed, before, varied = (tmp_path / name for name in ("fixed", "before", "varied"))
    inner = Pipeline([("before", Step(log=before)), ("varied", Step(log=varied))])
    parts = [("fixed", Step(log=fixed), [0, 1]), ("inner", inner, [2])]
    step = kind([part[: 3 if kind is ColumnTransformer else 2] for part in parts])
    model = Pipeline([("step", step), ("model", Ridge())])
    grid = {"step__inner__varied__factor": [1, 2, 3, 4]}
    results = dcv.search(model, grid, X, y, cv=3, refit=False)
    assert [count(log, "fit") for log in (fixed, before, varied)] == [3, 3, 12]
    assert "shared branches" in set(results.work.shortcuts["shortcut"])


def test_a_scorer_gets_a_model_like_any_other():
    def scorer(model, X, y):
        model = pickle.loads(pickle.dumps(model))
        return model.score(X, y) + len(model[0].get_feature_names_out()) + len(vars(model[0]["a"]))

    step = ColumnTransformer([("a", StandardScaler(), [0]), ("b", PolynomialFeatures(), [1, 2])])
    model = Pipeline([("step", step), ("model", Ridge())])
    assert_same_search(model, {"step__b__degree": [1, 2, 3]}, X, y, scoring=scorer)
