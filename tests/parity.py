"""Run one call on dcv and on scikit-learn, and compare the answers."""

import warnings

import numpy as np
import sklearn.model_selection as sk
from numpy.testing import assert_allclose

import dcv.model_selection as ours
from dcv.core.options import current_options
from dcv.scheduler.session import Session
from dcv.worker.request import Candidate, Job, Request, Scorer


def both(call):
    """`call(module)` for scikit-learn, then for dcv, with warnings silenced."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return call(sk), call(ours)


def assert_same_scores(want, got, rtol=1e-9):
    """For the dicts of `cross_validate` and for `cv_results_`."""
    assert list(got) == list(want)
    for key in want:
        if ("test_" in key or "train_" in key) and not key.startswith("rank"):
            assert_allclose(got[key], want[key], rtol=rtol, atol=1e-12, err_msg=key)


def same_search(estimator, grid, X, y, fit_params=None, rtol=1e-9, **settings):
    """Assert that a grid search gives scikit-learn's scores. Returns both searches."""

    def search(module):
        arguments = {"cv": 3, "refit": False, **settings}
        return module.GridSearchCV(estimator, grid, **arguments).fit(X, y, **(fit_params or {}))

    want, got = both(search)
    assert_same_scores(want.cv_results_, got.cv_results_, rtol)
    return want, got


def run_grid(estimator, grid, X, y, splits, scorer, fit_params=None, **request):
    """The engine's outcomes for a grid, which tell the fits run and the shortcuts used."""
    candidates = [Candidate(estimator, p, fit_params or {}) for p in sk.ParameterGrid(grid)]
    with Session(Job(X, y), current_options().n_jobs or 1) as session:
        return session.run_one(
            Request(candidates, splits, [Scorer("score", scorer)], seed=0, **request)
        )


def answered_by(outcomes, shortcut):
    """How many trials a shortcut answered."""
    return outcomes.shortcuts[shortcut, None]


def n_twins(outcomes):
    """How many trials copied the outcome of the same model."""
    uses = outcomes.shortcuts.items()
    return sum(n for use, n in uses if use.shortcut.startswith("same model"))


def regression_data(n_rows=60, seed=0):
    draws = np.random.default_rng(seed)
    X = draws.normal(2, [1, 3, 0.5, 2], size=(n_rows, 4))
    return X, X @ [1.0, -0.5, 2.0, 0.0] + draws.normal(size=n_rows)


def classification_data(n_rows=60, n_classes=2, seed=0):
    X, y = regression_data(n_rows, seed)
    return X, y.argsort().argsort() * n_classes // n_rows
