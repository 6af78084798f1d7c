"""Shortcuts are given rows that other candidates share, and hand back steps that users keep."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv.model_selection import cross_validate
from dcv.shortcuts.protocol import Decline, SplitShortcut, StepShortcut
from dcv.shortcuts.registry import shortcuts_for

DRAWS = np.random.default_rng(0)
X = DRAWS.normal(3, 1, (240, 6))
VALUES = X[:, 0] + DRAWS.normal(size=240)
LABELS = (VALUES > 3) * 1
WEIGHTS = DRAWS.uniform(0.5, 2, 240)
TEXTS = [" ".join(DRAWS.choice(["red", "green", "blue", "grey"], 5)) for _ in range(240)]


def unsorted(rows, kind=sp.csr_array):
    """Sorting its entries in place would change the order of other candidates' sums."""
    ordered = kind(rows)
    lines = len(ordered.indptr) - 1
    data, indices = (a.reshape(lines, -1)[:, ::-1].ravel() for a in (ordered.data, ordered.indices))
    return kind((data, indices, ordered.indptr), shape=rows.shape)


DENSE = [
    np.array,
    np.asfortranarray,
    lambda rows: rows.astype(np.float32),
    lambda rows: pd.DataFrame(rows, columns=list("abcdef"), copy=True),
]
UNSORTED = [
    unsorted,
    lambda rows: unsorted(rows.astype(np.float32)),
    lambda rows: unsorted(rows, sp.csc_array),
]


class PlainFold:
    def __init__(self, models, X, y, fit_params):
        self.kind, self.lasting = type(models[0]), {}
        self.memo, self.warnings, self.savings = {}, [], set()
        self.models, self.X, self.y, self.fit_params = models, X, y, fit_params

    def build(self, member, /, **changes):
        return clone(self.models[member]).set_params(**changes)

    def fit(self, member, X=None, /, **changes):
        X = copy.deepcopy(self.X) if X is None else X
        return self.build(member, **changes).fit(X, self.y.copy(), **copy.deepcopy(self.fit_params))


def contents(*shared):
    """The bytes of arrays, frames and sparse matrices."""
    parts = [[a.data, a.indices] if sp.issparse(a) else [a] for a in shared]
    return [np.asarray(a).tobytes() for part in parts for a in part]


def run_shortcuts(model, name, values, train, test):
    """The steps or answers of all shortcuts that serve the model. Fails if one writes."""
    models = [clone(model).set_params(**{name: value}) for value in values]
    members = [each.get_params(deep=False) for each in models]
    y = (LABELS if is_classifier(model) or hasattr(model, "transform") else VALUES)[:200].copy()
    results = []
    for shortcut in shortcuts_for(type(model)):
        if name not in {*shortcut.varies, *shortcut.limits(members[0])}:
            continue
        if shortcut.objection(type(model), members[0]):
            continue
        weights = WEIGHTS[:200].copy()
        fold = PlainFold(
            models, train, y, dict.fromkeys(shortcut.fit_params & {"sample_weight"}, weights)
        )
        before, memo = contents(train, test, y, weights), {}
        try:
            with warnings.catch_warnings(action="ignore"):
                if isinstance(shortcut, SplitShortcut):
                    results += shortcut.answers(members, fold, [test], ["predict"])
                elif isinstance(shortcut, StepShortcut):
                    for member in range(len(members)):
                        results.append(shortcut.fit_transform(members, member, fold, memo)[0])
                        shortcut.transform(results[-1], test, fold)
        except (Decline, TypeError):  # some models take no sparse rows
            pass
        assert contents(train, test, y, weights) == before, shortcut.name
    return results


def answers_without_writing(model, name, values, containers=DENSE + UNSORTED):
    """Whether a shortcut answers in any of the containers. Fails if one writes."""
    results = [run_shortcuts(model, name, values, of(X[:200]), of(X[200:])) for of in containers]
    return any(results)


def overwrite(X):
    values = X.data if sp.issparse(X) else X
    if values.flags.writeable:
        values *= 2


class Overwriting(DecisionTreeRegressor):
    def predict(self, X, check_input=True):
        predicted = super().predict(X)
        overwrite(X)
        return predicted


def overwriting_score(X, y):
    overwrite(X)
    return f_classif(X, y)


SIZES, PENALTIES = ("n_estimators", [2, 3]), np.geomspace(0.01, 1, 10).tolist()


@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (Ridge(), "alpha", PENALTIES),
        (RidgeClassifier(fit_intercept=False), "alpha", PENALTIES),
        (Lasso(), "alpha", PENALTIES),
        (Lasso(fit_intercept=False), "alpha", PENALTIES),
        (LogisticRegression(), "C", PENALTIES),
        (LogisticRegression(), "max_iter", [500, 900]),
        (MLPRegressor(hidden_layer_sizes=(2,)), "max_iter", [2, 3]),
        (ensemble.VotingRegressor([("a", Ridge(copy_X=False))]), "weights", [[1], [2]]),
        (ensemble.RandomForestClassifier(), *SIZES),
        (DecisionTreeRegressor(), "max_depth", [2, 3]),
        (ensemble.GradientBoostingClassifier(), *SIZES),
        (ensemble.GradientBoostingRegressor(init=Overwriting(max_depth=1)), *SIZES),
        (ensemble.HistGradientBoostingRegressor(), "max_iter", [2, 3]),
        (ensemble.AdaBoostRegressor(Overwriting(max_depth=1)), *SIZES),
        (ensemble.BaggingRegressor(Overwriting(max_depth=1)), *SIZES),
        (KNeighborsClassifier(), "n_neighbors", [2, 3]),
        (KNeighborsClassifier(metric="cosine"), "n_neighbors", [2, 3]),
        (KNeighborsRegressor(metric="manhattan"), "n_neighbors", [2, 3]),
        (SVC(), "C", PENALTIES),
        (SVR(kernel="linear"), "C", PENALTIES),
        (PCA(), "n_components", [2, 3]),
        (PCA(svd_solver="full", whiten=True), "n_components", [2, 3]),
        (SelectKBest(), "k", [2, 6]),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_shared_rows_are_left_as_they_were(model, name, values):
    assert answers_without_writing(model, name, values)


@pytest.mark.parametrize("path", ["xgboost.XGBRegressor", "lightgbm.LGBMClassifier"])
def test_other_libraries_leave_shared_rows_as_they_were(path):
    library, name = path.split(".")
    model = getattr(pytest.importorskip(library), name)(n_jobs=1)
    # XGBoost's own fit can crash on unsorted entries.
    assert answers_without_writing(model, *SIZES, [*DENSE, sp.csr_matrix])


@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (Ridge(copy_X=False), "alpha", PENALTIES),
        (Lasso(copy_X=False), "alpha", PENALTIES),
        (PCA(copy=False), "n_components", [2, 3]),
        (SelectKBest(overwriting_score), "k", [2, 3]),
    ],
)
def test_what_would_write_to_them_is_declined(model, name, values):
    assert not answers_without_writing(model, name, values, [np.array, *UNSORTED])


@pytest.mark.parametrize(
    ("model", "name", "values", "rows"),
    [
        (PCA(), "n_components", [2, 3], X),
        (SelectKBest(), "k", [2, 3], X),
        (CountVectorizer(), "min_df", [1, 2], TEXTS),
        (TfidfVectorizer(), "norm", ["l1", "l2"], TEXTS),
    ],
)
def test_fitted_steps_can_be_unpickled_without_dcv(model, name, values, rows):
    steps = run_shortcuts(model, name, values, rows[:200], rows[200:])
    assert len(steps) == 2
    assert b"dcv" not in pickle.dumps(steps)


def test_a_returned_pipeline_with_a_shortcuts_step_holds_nothing_of_dcv():
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    with dcv.options(n_jobs=1):
        fitted = cross_validate(model, TEXTS, LABELS, cv=2, return_estimator=True)["estimator"]
    assert b"dcv" not in pickle.dumps(fitted)
