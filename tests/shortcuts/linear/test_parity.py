"""Awkward tables and random settings, against one scikit-learn fit for each trial."""

import warnings

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import dcv
from dcv.splits.bootstrap import Draws, Resamples
from dcv.splits.derived import Growing, Permuted, Some, Within
from dcv.splits.drawn import EachRowOut, Listed
from tests.parity import run_grid


def pick(draws, *options):
    return options[draws.integers(len(options))]


def awkward_features(draws, n_rows):
    X = draws.normal(size=(n_rows, pick(draws, 1, 3, 3, 6, 6, 12, 45, 90)))
    for column in draws.integers(X.shape[1], size=pick(draws, 0, 1, 2, 4)):
        own, other = X[:, column], X[:, draws.integers(X.shape[1])]
        size = 10 ** draws.uniform(0, 9)
        is_rare = np.arange(n_rows) == draws.integers(n_rows)
        X[:, column] = pick(
            draws,
            *(own * size, own / size, own + size, other, other + own / size),
            *(0.1 * size, 0, own > 0, is_rare, own + is_rare * size, 1 + own / size**2),
        )
    return X


def awkward_target(draws, X, kind):
    spread = X.std(axis=0) + 1e-9
    signal = (X - X.mean(axis=0)) / spread @ draws.normal(size=(X.shape[1], 2))
    Y = signal + pick(draws, 1, 1, 1, 1e-2, 1e-5, 0) * draws.normal(size=signal.shape)
    if kind is RidgeClassifier:
        codes = Y[:, 0].argsort().argsort() * pick(draws, 2, 2, 3) // len(Y)
        codes[0] = pick(draws, codes[0], codes[0], codes[0], 3)
        return pick(draws, codes, np.array(list("abcd"))[codes])
    Y += pick(draws, 0, 0, 5, 1e3, 1e7)
    return pick(draws, Y[:, 0], Y[:, 0], Y[:, 0], Y[:, :1], Y)


def some_splits(draws, n_rows):
    def folds(n, splitter=KFold(3)):  # noqa: B008
        return Listed(splitter.split(range(n)), n)

    rows = draws.integers(n_rows, size=n_rows - 2)
    orders = [None, draws.permutation(n_rows)]
    return pick(
        draws,
        folds(n_rows),
        folds(n_rows, ShuffleSplit(2, train_size=0.6, test_size=0.3, random_state=0)),
        Within(folds(len(rows)), rows, n_rows),
        Growing(folds(n_rows, KFold(2)), (2, n_rows // 2 - 1), False, n_rows),
        Resamples(Draws(n_rows, 1), 3, n_rows),
        Permuted(orders, [folds(n_rows, KFold(2))] * 2),
        EachRowOut(n_rows) if n_rows < 20 else Some(EachRowOut(n_rows), range(3)),
    )


def some_model(draws, kind):
    model = kind(fit_intercept=draws.random() < 0.7, tol=pick(draws, 1e-6, 1e-6, 1e-2, 0))
    grid = {}
    if kind is not LinearRegression:
        model.set_params(solver=pick(draws, "auto", "cholesky", "svd"))
        alphas = [0, 1e-10, 1e-6, 1e-3, 0.1, 1, 30, 1e4, 1e9]
        grid["model__alpha"] = draws.choice(alphas, pick(draws, 1, 2, 5), replace=False).tolist()
    if kind is RidgeClassifier:
        model.set_params(class_weight=pick(draws, None, None, "balanced", {0: 3.0}))
    scaler = StandardScaler(with_mean=draws.random() < 0.7, with_std=draws.random() < 0.7)
    first = pick(draws, "passthrough", scaler, FunctionTransformer())
    return Pipeline([("first", first), ("model", model)]), grid


def both_ways(seed):
    """The outcomes of separate fits, and those with shortcuts."""
    draws = np.random.default_rng(seed)
    n_rows = pick(draws, 12, 31, 80, 300)
    kind = pick(draws, Ridge, Ridge, LinearRegression, RidgeClassifier)
    X = awkward_features(draws, n_rows)
    y = awkward_target(draws, X, kind)
    model, grid = some_model(draws, kind)
    weights = pick(draws, draws.integers(0, 4, n_rows), draws.lognormal(0, 3, n_rows))
    fit_params = pick(draws, {}, {}, {"model__sample_weight": weights})
    scoring = pick(draws, "neg_mean_squared_error", "neg_mean_absolute_error")
    if kind is RidgeClassifier:
        scoring = pick(draws, "accuracy", "f1_macro", "roc_auc")
    X = pick(
        draws, X, X, np.asfortranarray(X), pd.DataFrame(X), X.clip(-1e18, 1e18).round().astype(int)
    )
    arguments = (model, grid, X, y, some_splits(draws, n_rows), get_scorer(scoring), fit_params)
    parts = pick(draws, ("test",), ("test",), ("test", "train"))
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        with dcv.options(shortcuts=False, n_jobs=1):
            want = run_grid(*arguments, parts=parts)
        with dcv.options(n_jobs=1):
            return want, run_grid(*arguments, parts=parts)


def assert_same_outcomes(want, got):
    assert_array_equal(got.status, want.status)
    assert {(row, w.text) for row, w in got.warnings} == {(row, w.text) for row, w in want.warnings}
    for (part, name), scores in want.scores.items():
        # A model that all but interpolates leaves only rounding in its training errors.
        floor = 1e-9 * np.nan_to_num(np.abs(want.scores["test", name])).max() * (part == "train")
        assert_allclose(got.scores[part, name], scores, rtol=1e-7, atol=floor)


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_every_trial_ends_as_its_separate_fit_does(seed):
    assert_same_outcomes(*both_ways(seed))
