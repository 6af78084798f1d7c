import numpy as np
import pytest
import sklearn.model_selection as sk
from sklearn.base import BaseEstimator, ClassifierMixin

import dcv
from dcv.model_selection import GridSearchCV
from dcv.splits import Bootstrap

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
    search = GridSearchCV(Column(), SPACE, cv=SHUFFLED, n_jobs=1).fit(noise(0), LABELS)
    with pytest.raises(ValueError, match="test_size"):
        search.results_.best_estimate()
