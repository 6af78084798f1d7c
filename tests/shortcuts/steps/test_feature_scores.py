from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal
from sklearn import feature_selection as fs
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv
from tests.parity import answered_by, classification_data
from tests.shortcuts.separate_fits import reasons, run, same_responses, same_through_calls, warned

SELECTORS = [
    (fs.SelectKBest, {"s__k": [0, 1, 3, 99, "all"]}),
    (fs.SelectPercentile, {"s__percentile": [0, 20, 55.5, 100]}),
    *((kind, {"s__alpha": [1e-9, 0.3, 1]}) for kind in (fs.SelectFpr, fs.SelectFdr, fs.SelectFwe)),
    (fs.GenericUnivariateSelect, {"s__mode": ["k_best", "percentile"], "s__param": [2, 50]}),
]


def named(X):
    return pd.DataFrame(X).add_prefix("column ")


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1))
def test_responses_are_those_of_separate_fits(seed):
    draws = np.random.default_rng(seed)
    y = draws.integers(0, 3, 40)
    X = draws.poisson(1 + y[:, None] * draws.random(6)).astype(draws.choice(["f8", "f4", "i8"]))
    X[:, 0], X[:, 1] = X[:, 2], 1
    X = [np.asarray, sp.csr_array, named][draws.integers(3)](X)
    kind, grid = SELECTORS[draws.integers(len(SELECTORS))]
    functions = [fs.f_classif, fs.chi2, fs.f_regression]
    if "s__alpha" not in grid:
        functions += [fs.r_regression, partial(fs.mutual_info_classif, random_state=1)]
    model = Pipeline([("s", kind(draws.choice(functions))), ("nb", MultinomialNB())])
    outcomes = same_responses(model, grid, X, y, ("predict_proba",), cv=2)
    assert answered_by(outcomes, "feature scores") == outcomes.status.size


def test_an_unseeded_score_runs_once_and_draws_as_separate_trials_do():
    X, y = classification_data()
    model = make_pipeline(fs.SelectKBest(fs.mutual_info_classif), GaussianNB())
    arguments = (model, {"selectkbest__k": [1, 2, 3]}, X.round(), y)
    shared = run(*arguments, keep_models=True)
    with dcv.options(shortcuts=False):
        alone = run(*arguments, keep_models=True)
    assert (shared.n_fits, alone.n_fits) == (3 + 9, 9 + 9)
    assert shared.drew_random_numbers
    for got, want in zip(shared.kept["model"].flat, alone.kept["model"].flat, strict=True):
        assert_equal(vars(got[0]), vars(want[0]))


def test_warnings_go_to_the_members_that_would_give_them():
    X, y = classification_data()
    X[:, 0] = 1
    outcomes = run(
        make_pipeline(fs.SelectKBest(), GaussianNB()), {"selectkbest__k": [9, 1, 2]}, X, y
    )
    assert warned(outcomes, "are constant") == [0, 1, 2]
    assert warned(outcomes, "k=9 is greater") == [0]
    assert set(outcomes.warnings.values()) == {3}


def test_declines_a_score_that_writes_to_its_input():
    def squaring(X, y):
        return np.square(X, out=X).mean(axis=0)

    model = make_pipeline(fs.SelectKBest(squaring), GaussianNB())
    grid = {"selectkbest__k": [1, 2]}
    outcomes = same_responses(model, grid, *classification_data(), ("predict_proba",))
    assert "writes to its input" in reasons(outcomes)


def test_every_call_between_a_scaler_and_neighbours():
    model = make_pipeline(StandardScaler(), fs.SelectKBest(), KNeighborsClassifier())
    grid = {"selectkbest__k": [1, 2, 3], "kneighborsclassifier__n_neighbors": [1, 5]}
    assert run(model, grid, *classification_data()).n_fits == 3 * (1 + 1 + 3)
    same_through_calls(model, "selectkbest__k", [1, 2, 3], *classification_data())
