import numpy as np
import pytest
import sklearn.model_selection as sk
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge

import dcv
from dcv.model_selection import GridSearchCV
from dcv.splits import Bootstrap, Holdout
from tests.studies.cases import DAYS, GROUPS, X, y

REPEATED = sk.RepeatedStratifiedKFold(n_splits=4, n_repeats=4, random_state=0)
SHUFFLED = sk.ShuffleSplit(12, test_size=0.4, random_state=0)
SPACE, LABELS = {"column": range(12)}, np.arange(60) % 2


class Column(ClassifierMixin, BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def decision_function(self, X):
        return X[:, self.column]

    def predict(self, X):
        return (X[:, self.column] > 0).astype(int)


def noise(seed):
    return np.random.default_rng(seed).normal(size=(60, 12))


@pytest.mark.parametrize(
    ("cv", "scoring"), [(REPEATED, "roc_auc"), (SHUFFLED, "f1_macro"), (Bootstrap(12), "accuracy")]
)
def test_overlapping_splits_do_not_keep_the_winners_luck(cv, scoring):
    found = []
    for seed in range(8):
        with dcv.options(n_jobs=1):
            results = dcv.search(Column(), SPACE, noise(seed), LABELS, cv=cv, scoring=scoring)
        found.append([results.summary()["estimate"].max(), results.best_estimate()["estimate"]])
    naive, corrected = np.mean(found, axis=0)
    assert naive > 0.58
    assert abs(corrected - 0.5) < 0.045


def test_overlapping_splits_without_their_rows_are_refused():
    search = GridSearchCV(Column(), SPACE, cv=SHUFFLED, scoring=lambda fit, X, y: fit.score(X, y))
    with pytest.raises(ValueError, match="test_size"):
        search.fit(noise(0), LABELS).results_.best_estimate()


def test_the_best_model_of_a_bootstrap_does_not_keep_its_luck():
    models, found = {column: Column(column) for column in range(12)}, []
    for seed in range(6):
        with dcv.options(n_jobs=1):
            results = dcv.bootstrap(models, noise(seed), LABELS, n_replicates=20)
        found.append([results.summary()["estimate"].max(), results.best_estimate()["estimate"]])
    naive, corrected = np.mean(found, axis=0)
    assert naive > 0.58
    assert abs(corrected - 0.5) < 0.045


@pytest.mark.parametrize("cv", [2, 3, 5])
def test_a_choice_is_neither_better_nor_surer_than_the_winners_own_score(cv):
    results = dcv.search(Ridge(), {"alpha": [1, 1e4]}, X, y, cv=cv, scoring="rmse")
    found, own = results.best_estimate(), results.summary().iloc[0]
    assert found["estimate"] >= own["estimate"]
    assert found["high"] - found["low"] >= own["high"] - own["low"] - 1e-9


def test_the_best_of_many_useless_candidates_is_worth_chance():
    naive, corrected = [], []
    for seed in range(8):
        space = {"random_state": range(50 * seed, 50 * seed + 50)}
        labels = np.random.default_rng(seed).permutation(100) % 2
        model = DummyClassifier(strategy="uniform")
        results = dcv.search(model, space, X[:100], labels, cv=sk.KFold(2), refit=False)
        naive.append(results.summary()["estimate"].max())
        corrected.append(results.best_estimate()["estimate"])
        assert len(results.compare()) == 49
    assert np.mean(naive) > 0.59
    assert abs(np.mean(corrected) - 0.5) < 0.035


@pytest.mark.parametrize("scoring", ["mae", "r2"])
@pytest.mark.parametrize("known", [{}, {"groups": GROUPS}, {"time": DAYS}, {"cv": Holdout(0.5)}])
def test_a_clear_winner_keeps_its_score(scoring, known):
    results = dcv.search(Ridge(), {"alpha": [1e4, 1]}, X, y, scoring=scoring, **known)
    found, own = results.best_estimate(), results.summary()["estimate"][1]
    assert_allclose(found["estimate"], own, rtol=0.02)
    assert found["low"] < own < found["high"]
