"""imbalanced-learn's pipelines share their steps, and give scikit-learn's answers."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv
from tests.models import Step, count, note
from tests.parity import regression_data
from tests.worker.searches import assert_same_search

imblearn = pytest.importorskip("imblearn")
Resampling = imblearn.pipeline.Pipeline
SMOTE = imblearn.over_sampling.SMOTE
UnderSampler = imblearn.under_sampling.RandomUnderSampler

X, amounts = regression_data(72)
y = (amounts > np.quantile(amounts, 0.75)).astype(int)


def doubled(X, y, log=None):
    note(log, "resample")
    rows = np.r_[np.arange(len(y)), np.flatnonzero(y == 1)]
    return X[rows], y[rows]


def noisy(X, y):
    warnings.warn("dropping a few rows", stacklevel=1)
    return X[3:], y[3:]


def relabelled(X, y):
    y[:4] = y[-4:]
    return X, y


def sampler(function, **arguments):
    return imblearn.FunctionSampler(func=function, kw_args=arguments)


SAMPLERS = [
    SMOTE(random_state=0),
    SMOTE(k_neighbors=40, random_state=0),  # too many for the rare class
    UnderSampler(random_state=1),
    imblearn.combine.SMOTETomek(random_state=0),
    sampler(noisy),
    sampler(relabelled),
    "passthrough",
]
MODELS = [
    (RandomForestClassifier(random_state=0), {"n_estimators": [2, 4]}),
    (KNeighborsClassifier(), {"n_neighbors": [1, 3, 30]}),
    (LogisticRegression(), {"C": [0.1, -1], "max_iter": [2]}),
]
CONTAINERS = [np.array, lambda X: pd.DataFrame(X, columns=list("abcd")), sp.csr_matrix]
TARGETS = [np.array, list, lambda y: pd.Series(np.where(y, "yes", "no"), np.arange(len(y))[::-1])]


@pytest.mark.parametrize("seed", range(24))
def test_random_pipelines_match_scikit_learn(seed):
    draws = np.random.default_rng(seed)

    def one_of(things):
        return things[draws.integers(len(things))]

    model, grid = one_of(MODELS)
    grid = {f"model__{name}": values for name, values in grid.items()}
    steps = [("sample", one_of(SAMPLERS)), ("again", one_of([SAMPLERS[2], "passthrough", None]))]
    scale = StandardScaler(with_mean=False, copy=one_of([True, False]))
    steps.insert(draws.integers(3), ("scale", scale))
    if draws.random() < 0.4:
        steps.append(("pca", PCA(random_state=0)))
        grid["pca__n_components"] = [2, 3]
    if draws.random() < 0.5:
        grid["sample"] = [one_of(SAMPLERS), one_of(SAMPLERS)]
    assert_same_search(
        Resampling([*steps, ("model", model)]),
        grid,
        one_of(CONTAINERS)(X),
        one_of(TARGETS)(y),
        scoring=one_of([None, "roc_auc", ["accuracy", "neg_log_loss"], lambda m, *a: m.score(*a)]),
        return_train_score=one_of([True, False]),
    )


@pytest.mark.parametrize(
    "first, fit_params",
    [
        (make_pipeline(StandardScaler()), {}),  # imbalanced-learn refuses it
        (StandardScaler(), {"model__sample_weight": np.ones(len(y))}),  # no longer one for each row
        (StandardScaler(), {"first__sample_weight": np.arange(len(y))}),
        (StandardScaler(), {"sample__ignored": 1}),
    ],
)
def test_odd_steps_and_arguments_fare_as_in_scikit_learn(first, fit_params):
    steps = [("first", first), ("sample", SAMPLERS[2]), ("model", MODELS[0][0])]
    assert_same_search(Resampling(steps), {"model__n_estimators": [2, 3]}, X, y, fit_params)


@pytest.mark.parametrize("is_last", [True, False])
def test_resampling_inside_a_plain_pipeline(is_last):
    model = [("model", KNeighborsClassifier())]
    inner = Resampling([("sample", SAMPLERS[0]), *(model if is_last else [("pca", PCA())])])
    outer = Pipeline([("scale", StandardScaler()), ("inner", inner), *([] if is_last else model)])
    assert_same_search(outer, {"inner__" * is_last + "model__n_neighbors": [1, 3]}, X, y)


def test_steps_and_resampler_run_once_and_shortcuts_follow(tmp_path):
    log = tmp_path / "log"
    steps = [("step", Step(log=log)), ("sample", sampler(doubled, log=log))]
    model = Resampling([*steps, ("model", RandomForestClassifier(random_state=0))])
    results = dcv.search(model, {"model__n_estimators": [2, 3, 4]}, X, y, cv=3)
    assert count(log, "fit") == count(log, "resample") == 3 + 1
    assert results.scores["fit_is_shared"].all() and results.work.n_fits < 3 * (2 + 3) + 3
    again = clone(model).set_params(**results.best_params).fit(X, y)
    assert type(results.best_model) is Resampling
    np.testing.assert_array_equal(results.best_model.predict_proba(X), again.predict_proba(X))
