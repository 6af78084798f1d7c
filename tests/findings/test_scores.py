import pickle

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv.findings.scores import edge_of_grid
from dcv.model_selection import GridSearchCV
from tests.findings.cases import classification, found, regression


@pytest.mark.parametrize(
    "scoring, dummy",
    [
        ("r2", DummyRegressor()),
        ("neg_mean_squared_error", DummyRegressor()),
        ("neg_root_mean_squared_error", DummyRegressor()),
        ("neg_mean_absolute_error", DummyRegressor(strategy="median")),
        ("accuracy", DummyClassifier()),
        ("balanced_accuracy", DummyClassifier()),
        ("roc_auc", DummyClassifier()),
        ("neg_log_loss", DummyClassifier()),
        ("neg_brier_score", DummyClassifier()),
        ("average_precision", DummyClassifier()),
        ("f1", DummyClassifier(strategy="constant", constant=1)),
    ],
)
def test_the_dummy_score_is_scikit_learns(scoring, dummy):
    X, y = regression()
    classifies = isinstance(dummy, DummyClassifier)
    y, weights = (y > 1) * 1 if classifies else y, np.abs(X[:, 4])
    model = LogisticRegression() if classifies else Ridge()
    results = dcv.evaluate(model, X[:, 3:], y, scoring=scoring, sample_weight=weights)
    expected = get_scorer(scoring)(dummy.fit(X, y, weights), X, y, sample_weight=weights)
    assert (
        f"the {round(expected, 12) + 0.0:.3g} of a dummy" in found(results)["no_better_than_dummy"]
    )
    assert found(dcv.evaluate(model, X, y, scoring=scoring, sample_weight=weights)) == {}


def test_a_loss_is_compared_as_it_is_reported():
    X, y = regression()
    results = dcv.evaluate(Ridge(), X[:, 3:], y, scoring="mse")
    assert f"the {y.var():.3g} of a dummy" in found(results)["no_better_than_dummy"]
    assert found(pickle.loads(pickle.dumps(results))) == found(results)
    assert "[no_better_than_dummy]" in repr(results)


def test_too_few_groups():
    X, y = regression()
    assert (
        "only 10," in found(dcv.evaluate(Ridge(), X, y, groups=np.arange(200) % 10))["few_groups"]
    )
    groups = np.arange(200) % 40
    assert found(dcv.evaluate(Ridge(), X, y, groups=groups)) == {}
    assert found(dcv.bootstrap(Ridge(), X, y, groups=groups, n_replicates=20)) == {}
    holdout = dcv.evaluate(Ridge(), X, y, groups=groups, cv=dcv.splits.Holdout(0.25))
    assert "only 10," in found(holdout)["few_groups"]


@pytest.mark.parametrize("scoring", ["r2", "mae"])
def test_a_large_gap_names_its_model(scoring):
    models = {"ridge": Ridge(), "tree": DecisionTreeRegressor()}
    results = dcv.evaluate(models, *regression(100, 30), scoring=scoring, train_score=True)
    assert results.notes.query("code == 'train_test_gap'")["candidate"].tolist() == ["tree"]


def test_scores_that_swing():
    X, y = regression()
    X[0, 0] = 300
    assert "unstable_scores" in found(dcv.evaluate(Ridge(), X, y))


def test_a_winner_on_the_edge():
    X, y = regression()
    grid = {"alpha": [100, 1000, 10_000]}
    for results in (
        dcv.search(Ridge(), grid, X, y),
        dcv.search(Ridge(), grid, X, y, strategy="race", cv=10),
        GridSearchCV(Ridge(), grid).fit(X, y).results_,
    ):
        assert "alpha=100 is the lowest value tried" in found(results)["edge_of_grid"]
    for levelled_off in ([1e-5, 1e-4, 1e-3], [0, 100, 1000]):
        assert found(dcv.search(Ridge(), {"alpha": levelled_off}, X, y)) == {}


@pytest.mark.parametrize(
    "name, values, is_edge",
    [
        ("max_depth", [8, 4, 2], True),
        ("max_depth", [8, 4, 2, None], False),
        ("max_depth", [8, 4], False),
        ("max_depth", [4, 8, 2], False),
        ("n_neighbors", [1, 3, 5], False),
        ("svc__C", [1, 10, 100], True),
        ("l1_ratio", [1.0, 0.5, 0.1], False),
        ("random_state", [7, 8, 9], False),
        ("kernel", ["a", "b", "c"], False),
    ],
)
def test_only_an_open_end_is_an_edge(name, values, is_edge):
    gains = np.array([0.0, 0.1, 0.2]) - np.arange(len(values))[:, None]
    assert bool(edge_of_grid([{name: value} for value in values], gains, 0)) == is_edge


@pytest.mark.parametrize("memory, fires", [(0.0, False), (0.3, False), (0.98, True)])
def test_autocorrelated_losses(memory, fires):
    X = regression(1000)[0]
    y = X[:, 0] + lfilter([1], [1, -memory], X[:, 4])
    X, time = X[:, :2], np.arange(1000)
    for results in (
        dcv.evaluate(Ridge(), X, y, time=time),
        dcv.evaluate(RidgeClassifier(), X, y > 0, time=time),
        dcv.evaluate(LogisticRegression(), X, y > 0, time=time, scoring="log_loss"),
        dcv.bootstrap_predictions(y, X[:, 0], n_replicates=20),
    ):
        assert ("autocorrelated_losses" in found(results)) == fires
    assert found(dcv.bootstrap_predictions(y, X[:, 0], n_replicates=20, block=100)) == {}


def test_predictions_sorted_by_class_are_no_series():
    y = np.sort(classification()[1])
    assert found(dcv.bootstrap_predictions(y, np.ones_like(y), n_replicates=20)) == {}
