import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from dcv.shortcuts.neighbours import NeighbourQuery
from dcv.splits.bootstrap import Draws, Resamples
from dcv.splits.drawn import Listed
from tests.parity import answered_by, classification_data, regression_data, same_search
from tests.shortcuts.separate_fits import reasons, run, same_responses, same_through_calls

GRID = {"n_neighbors": [1, 2, 5, 10], "weights": ["uniform", "distance"]}
CONTAINERS = [np.asarray, np.asfortranarray, np.float32, sp.csr_array, pd.DataFrame]
METRICS = [{}, {}, {"p": 1}, {"p": 3}, *({"metric": m} for m in ("chebyshev", "cosine", "hamming"))]


def awkward_rows(draws, n_rows):
    shape = (n_rows, draws.choice([1, 3, 20]))
    lattice = draws.integers(0, 3, shape)
    repeated = draws.normal(size=shape)[draws.integers(0, n_rows // 3, n_rows)]
    choices = [lattice, lattice * 1.0, lattice / 10 + 7, repeated, draws.normal(size=shape)]
    return choices[draws.integers(len(choices))]


@given(st.integers(0, 2**32 - 1))
def test_responses_are_those_of_separate_fits(seed):
    draws = np.random.default_rng(seed)
    n_rows = draws.choice([24, 90, 700])
    X = CONTAINERS[draws.integers(len(CONTAINERS))](awkward_rows(draws, n_rows))
    shape = [(n_rows,), (n_rows,), (n_rows, 1), (n_rows, 2)][draws.integers(4)]
    settings = {
        "algorithm": str(draws.choice(["auto", "auto", "brute", "kd_tree", "ball_tree"])),
        "leaf_size": int(draws.choice([2, 30])),
        **METRICS[draws.integers(len(METRICS))],
    }
    grid = {**GRID, "n_neighbors": draws.choice(np.arange(1, 22), 3, replace=False).tolist()}
    cv = Resamples(Draws(n_rows), 2, n_rows) if draws.random() < 0.3 else 2
    if draws.random() < 0.5:
        y = draws.normal(size=shape).astype(draws.choice(["f8", "f4", "i8"]))
        same_responses(KNeighborsRegressor(**settings), grid, X, y, cv=cv, within=1e-13)
    else:
        y = draws.choice(["a", "b", "rare"], shape, p=[0.5, 0.45, 0.05])
        methods = ("predict",) if shape[1:] == (2,) else ("predict", "predict_proba")
        same_responses(KNeighborsClassifier(**settings), grid, X, y, methods, cv)


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("p", [1, 2])
def test_ties_break_alike_however_threads_divide_the_rows(n_threads, p):
    draws = np.random.default_rng(0)
    X, y = draws.integers(0, 2, (1300, 16)) * 1.0, draws.integers(0, 3, 1300)
    splits = Listed([(np.arange(600), np.arange(600, 1300))], 1300)
    with threadpool_limits(n_threads, "openmp"):
        outcomes = same_responses(KNeighborsClassifier(p=p), GRID, X, y, ("predict_proba",), splits)
    assert answered_by(outcomes, "neighbours") == 8


def test_digits_need_few_rows_asked_again(monkeypatch):
    X, y = load_digits(return_X_y=True)
    sizes, query_again = [], NeighbourQuery.query_again

    def counted(search, rows, k):
        sizes.append(len(rows) if search._is_row_by_row else len(search.X))
        return query_again(search, rows, k)

    monkeypatch.setattr(NeighbourQuery, "query_again", counted)
    outcomes = same_responses(KNeighborsClassifier(), GRID, X, y, ("predict", "predict_proba"))
    assert (answered_by(outcomes, "neighbours"), outcomes.n_fits) == (24, 3)
    assert 0 < sum(sizes) < 50


@pytest.mark.parametrize("decimals", [0, 2, 9], ids=["many ties", "a few", "none"])
@pytest.mark.parametrize("p", [1, 2])
def test_many_queries_of_a_tree(decimals, p):
    X, y = regression_data(1100)
    model, X = KNeighborsRegressor(p=p), X[:, :3].round(decimals)
    outcomes = same_responses(model, GRID, X, y, cv=2, within=1e-13)
    assert answered_by(outcomes, "neighbours") == 16


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_ties_never_take_more_queries_than_separate_fits(algorithm, monkeypatch):
    X, y = classification_data(300)
    sizes, kneighbors = [], KNeighborsClassifier.kneighbors

    def counted(model, X, *arguments, **keywords):
        sizes.append(len(X))
        return kneighbors(model, X, *arguments, **keywords)

    monkeypatch.setattr(KNeighborsClassifier, "kneighbors", counted)
    run(KNeighborsClassifier(algorithm=algorithm), {"n_neighbors": [3, 5]}, X.round() // 2 / 10, y)
    assert 300 < sum(sizes) <= 600


def test_auto_gets_a_fit_for_each_method_and_too_many_neighbours_their_own():
    grid = {"n_neighbors": [1, 19, 20, 40, 41]}
    outcomes = same_responses(KNeighborsRegressor(), grid, *regression_data(), within=1e-13)
    assert (answered_by(outcomes, "neighbours"), outcomes.n_fits) == (12, 9)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_training_scores_of_repeated_rows(metric, container):
    X, y = regression_data(90)
    X = container(X[np.arange(90) % 20])
    model = KNeighborsRegressor(metric=metric, algorithm="brute")
    same_search(model, GRID, X, y, return_train_score=True)


def test_precomputed_distances():
    X, y = classification_data()
    distances = np.abs(X[:, None] - X).sum(axis=2).round()
    model = KNeighborsClassifier(metric="precomputed")
    assert answered_by(run(model, GRID, distances, y), "neighbours") == 24
    same_through_calls(model, "n_neighbors", [1, 4, 6], distances, y)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"weights": np.exp}, "weights"),
        ({"metric": "seuclidean", "metric_params": {"V": np.ones(4)}}, "has parameters"),
        ({"metric": "braycurtis"}, "depends on n_neighbors"),
    ],
)
def test_declines(settings, reason):
    outcomes = run(KNeighborsRegressor(**settings), {"n_neighbors": [1, 3]}, *regression_data())
    assert reason in reasons(outcomes)
    assert outcomes.n_fits >= 6


def test_every_call_behind_a_scaler():
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(weights="distance"))
    name, (X, y) = "kneighborsclassifier__n_neighbors", classification_data()
    assert run(model, {name: [1, 4, 7]}, X, y).n_fits == 6
    same_through_calls(model, name, [1, 4, 7], X, y, "roc_auc")
