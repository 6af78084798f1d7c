from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import dcv
from dcv.core.outcomes import Status
from dcv.model_selection import cross_validate
from dcv.shortcuts.linear.inputs import RidgeFamily
from dcv.shortcuts.linear.moments import Moments
from dcv.shortcuts.linear.ridge import LinearSweep
from dcv.shortcuts.linear.solvers import PrimalSolver
from dcv.shortcuts.protocol import BLOCK_BYTES
from dcv.splits.bootstrap import Draws, Resamples
from dcv.splits.derived import Growing, Permuted, Within
from dcv.splits.drawn import EachRowOut, Listed
from tests.parity import (
    answered_by,
    assert_same_scores,
    both,
    classification_data,
    regression_data,
    run_grid,
    same_search,
)

SWEEP, PATH = "linear moments", "ridge path"
ALPHAS = [0.01, 0.1, 1, 10, 100]
X, y = regression_data()
_, labels = classification_data(n_classes=3)
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, len(y))


def folds(n_rows=60):
    return Listed(KFold(3).split(range(n_rows)), n_rows)


def checked(model, grid, X, y, splits=None, scoring="neg_mean_squared_error", **settings):
    """The outcomes with shortcuts, once they are seen to be those of separate fits."""
    arguments = (model, grid, X, y, splits or folds(len(y)), get_scorer(scoring))
    with dcv.options(shortcuts=False):
        want = run_grid(*arguments, **settings)
    got = run_grid(*arguments, **settings)
    assert_array_equal(got.status, want.status)
    assert got.warnings.keys() == want.warnings.keys()
    for key, scores in want.scores.items():
        assert_allclose(got.scores[key], scores, rtol=1e-9)
    return got


def behind(first, model):
    return Pipeline([("first", first), ("model", model)])


@pytest.mark.parametrize(
    "splits",
    [
        folds(),
        Within(folds(40), np.arange(15, 55), 60),
        Growing(folds(), (25, 40), False, 60),
        Resamples(Draws(60), 4, 60),
        Permuted([None, np.arange(60)[::-1]], [folds()] * 2),
        EachRowOut(60),
    ],
    ids=lambda splits: type(splits).__name__,
)
@pytest.mark.parametrize("first", ["passthrough", StandardScaler()])
def test_one_fit_answers_every_kind_of_split(splits, first):
    grid = {"model__alpha": [0.1, 10]}
    weights = {"model__sample_weight": WEIGHTS}
    got = checked(behind(first, Ridge()), grid, X, y, splits, fit_params=weights)
    assert (answered_by(got, SWEEP), got.n_fits) == (2 * len(splits), 1)


@pytest.mark.parametrize("model", [Ridge(), Ridge(solver="svd"), LinearRegression()])
@pytest.mark.parametrize("target", [y, y[:, None], np.c_[y, -y + X[:, 0]]])
def test_columns_of_unlike_scales_and_any_shape_of_target_are_answered(model, target):
    unscaled = X * [1000, 1, 0.3, 2] + [1400, 0, 35, -120]
    got = checked(model, {}, unscaled, target, parts=("test", "train"), keep_responses=())
    assert answered_by(got, SWEEP) == 3
    predicted = got.kept["responses"][0, 0].by_method["predict"]
    want = model.fit(unscaled[20:], target[20:]).predict(unscaled[:20])
    assert_allclose(predicted, want, rtol=1e-9, strict=True)


@pytest.mark.parametrize("scoring", ["accuracy", "top_k_accuracy"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 3}])
def test_the_classifier_is_answered(scoring, class_weight):
    model, names = RidgeClassifier(class_weight=class_weight), np.array(list("abc"))[labels]
    got = checked(model, {"alpha": ALPHAS}, X, names, scoring=scoring)
    assert answered_by(got, SWEEP) == 15


def test_labels_held_as_objects_are_predicted_as_strings():
    names = np.array(["a", "bb", "c"], object)[labels]
    assert_array_equal(
        *both(lambda m: m.cross_val_predict(RidgeClassifier(), X, names)), strict=True
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_with_integer_and_boolean_columns_are_answered(library):
    columns = {"a": X[:, 0], "b": X[:, 1].astype(int), "c": X[:, 2] > 2}
    frame = pytest.importorskip(library).DataFrame(columns)
    assert answered_by(checked(Ridge(), {}, frame, y), SWEEP) == 3


@pytest.mark.parametrize("splits", [folds(), EachRowOut(60)])
def test_a_column_that_is_constant_in_training_is_left_unscaled(splits):
    with_rare = np.c_[X, np.full(60, 0.1), 0.3 + (np.arange(60) == 7)]
    got = checked(make_pipeline(StandardScaler(), Ridge()), {}, with_rare, y, splits)
    assert answered_by(got, SWEEP) == len(splits)


@pytest.mark.parametrize("splits", [folds(), EachRowOut(60)])
def test_a_held_out_outlier_is_not_subtracted(splits):
    wild = X.copy()
    wild[3, 0] = 1e5
    assert checked(Ridge(), {}, wild, y, splits).shared[0, 3 * len(splits) // 60]


def blocks_of_leave_one_out(monkeypatch, n_rows, call):
    """The number of splits in each block that the shortcut is given."""
    sizes, fit = [], LinearSweep.fit

    def counted(self, sweep, block, memo):
        sizes.append(len(block))
        return fit(self, sweep, block, memo)

    table = np.random.default_rng(0).normal(size=(n_rows, 4))
    with monkeypatch.context() as patch, dcv.options(n_jobs=1):
        patch.setattr(LinearSweep, "fit", counted)
        call(Ridge(), table[:, 1:], table[:, 0], cv=LeaveOneOut(), scoring="neg_mean_squared_error")
    assert sum(sizes) == n_rows
    return sizes


@pytest.mark.parametrize("call", [cross_validate, dcv.evaluate])
def test_leave_one_out_takes_blocks_in_proportion_to_the_rows(monkeypatch, call):
    assert len(blocks_of_leave_one_out(monkeypatch, 32_000, call)) < 100  # not 32,000² / 2**20


def test_leave_one_out_scores_training_rows_in_blocks_that_fit_in_memory(monkeypatch):
    call = partial(cross_validate, return_train_score=True)
    assert 8 * 2500 * max(blocks_of_leave_one_out(monkeypatch, 2500, call)) <= BLOCK_BYTES


def test_many_columns_are_resampled_and_read_in_runs():
    draws = np.random.default_rng(0)
    table = draws.normal(size=(2500, 45))
    target = table[:, 0] + draws.normal(size=2500)
    for splits in (Resamples(Draws(2500), 3, 2500), folds(2500)):
        assert answered_by(checked(Ridge(), {}, table, target, splits), SWEEP) == 3


@pytest.mark.parametrize(
    ("first", "table"),
    [
        (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), X.round()),
        (PolynomialFeatures(2), X),
        ("passthrough", np.random.default_rng(0).normal(3, 1, (60, 200))),
    ],
    ids=["one-hot", "polynomial", "wide"],
)
def test_one_decomposition_serves_behind_other_steps_and_on_wide_data(first, table):
    got = checked(behind(first, Ridge()), {"model__alpha": ALPHAS}, table, y)
    assert answered_by(got, PATH) == 15
    assert got.n_fits == (3 if first == "passthrough" else 6)


def with_value(value):
    table = X.copy()
    table[5, 1] = value
    return table


@pytest.mark.parametrize(
    ("model", "table", "fit_params"),
    [
        (Ridge(), X.astype(np.float32), {}),
        (Ridge(), pd.DataFrame({"a": X[:, 0].astype("f4"), "b": X[:, 1].astype("i1")}), {}),
        (Ridge(), pd.DataFrame(X, columns=["a", 1, 2, 3]), {}),
        (Ridge(), sp.csr_array(X), {}),
        (Ridge(), with_value(np.nan), {}),
        (Ridge(), with_value(np.inf), {}),
        (Ridge(), X + 1e11, {}),
        (Ridge(), X, {"sample_weight": WEIGHTS - 0.5}),
        (Ridge(positive=True), X, {}),
        (Ridge(solver="lsqr"), X, {}),
        (Ridge(copy_X=False), X, {}),
        (Ridge(alpha=np.array([1.0])), X, {}),
        (Ridge(alpha=0), np.c_[X, X[:, 0]], {}),
        (Ridge(), X * [1e10, 1, 1, 1], {}),
        (LinearRegression(), np.c_[X, X[:, 0] + 1e-7 * WEIGHTS], {}),
        (LinearRegression(tol=0.5), X, {}),
        (LinearRegression(), np.c_[X, y], {}),
        (make_pipeline(StandardScaler(), Ridge()), np.c_[X, 1 + 1e-15 * WEIGHTS], {}),
        (make_pipeline(StandardScaler(copy=False), Ridge()), X, {}),
    ],
)
def test_what_cannot_be_proven_is_fitted_apart(model, table, fit_params):
    assert answered_by(checked(model, {}, table, y, fit_params=fit_params), SWEEP) == 0


def test_only_the_unproven_members_are_fitted_apart():
    got = checked(Ridge(), {"alpha": [1e-12, *ALPHAS]}, np.c_[X, X[:, 0]], y)
    assert got.shared.all(axis=1).tolist() == [False] + 5 * [True]


def test_a_split_that_lacks_a_class_is_fitted_apart():
    lonely = np.where(np.arange(60) == 0, 3, labels)
    for splits in (folds(), EachRowOut(60)):
        got = checked(RidgeClassifier(), {}, X, lonely, splits, "accuracy")
        assert np.flatnonzero(~got.shared[0]).tolist() == [0]


def test_ties_of_decision_values_are_left_to_separate_fits():
    balanced = np.arange(60) % 2
    at_zero = checked(RidgeClassifier(), {}, np.ones((60, 1)), balanced, scoring="accuracy")
    among_rows = checked(RidgeClassifier(), {}, X[:, :1].round(), balanced, scoring="roc_auc")
    assert answered_by(at_zero, SWEEP) == answered_by(among_rows, SWEEP) == 0


def test_a_declined_trial_that_fails_keeps_no_score():
    weights = {"sample_weight": 1.0 * (np.arange(60) < 20)}
    got = checked(Ridge(), {}, X, y, fit_params=weights)
    assert got.status[0].tolist() == [Status.FAILED, Status.OK, Status.OK]
    assert np.isnan(got.scores["test", "score"][0, 0])


def test_moments_merge_into_the_fit_on_all_rows():
    parts = [
        Moments.of_rows(X[some], y[some, None], None, np.ones(5))
        for some in np.split(np.arange(60), [7, 40])
    ]
    merged = parts[0] + parts[1] + parts[2]
    model = RidgeFamily.of([Ridge(alpha=3).get_params()])
    fits = PrimalSolver(model, 4, merged, merged).coefficients(merged, 60)
    want = Ridge(alpha=3).fit(X, y)
    assert fits.proven.all()
    assert_allclose(fits.slopes.ravel(), want.coef_, rtol=1e-12)
    assert_allclose(fits.intercepts.item(), want.intercept_, rtol=1e-12)


def test_the_public_calls_give_the_same_numbers():
    model, grid = behind(StandardScaler(), Ridge()), {"model__alpha": ALPHAS}
    same_search(model, grid, X, y, return_train_score=True)
    assert_same_scores(*both(lambda m: m.cross_validate(m.GridSearchCV(model, grid, cv=3), X, y)))
    curve = {"param_name": "model__alpha", "param_range": ALPHAS}
    for call in (
        lambda m: m.validation_curve(model, X, y, **curve),
        lambda m: m.learning_curve(model, X, y, train_sizes=[10, 30])[1:],
        lambda m: m.permutation_test_score(model, X, y, n_permutations=9)[1],
        lambda m: m.permutation_test_score(RidgeClassifier(), X, labels, n_permutations=9)[1],
        lambda m: m.cross_val_predict(Ridge(), X, y, cv=LeaveOneOut()),
    ):
        assert_allclose(*both(call), rtol=1e-9)
