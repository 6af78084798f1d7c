"""Data and estimators that the tests of studies share."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.datasets import make_classification, make_regression

X, y = make_regression(120, 4, noise=30, random_state=0)
Xc, yc = make_classification(120, 5, flip_y=0.1, weights=[0.7], random_state=0)
GROUPS = np.arange(120) % 20
DAYS = np.datetime64("2024-01-01") + (np.random.default_rng(0).permutation(120) // 2).astype(
    "m8[D]"
)
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, 120)
# The first column names the row, so that a spy can tell which rows it was given.
NUMBERED = np.column_stack([np.arange(120), Xc])


class Spy(ClassifierMixin, BaseEstimator):
    """Notes the rows that it was fitted on, beside those that it is asked about."""

    seen = []  # noqa: RUF012

    def __init__(self, level=0):
        self.level = level

    def fit(self, X, y, sample_weight=None):
        self.classes_, self.rows_ = np.unique(y), np.asarray(X)[:, 0].astype(int)
        return self

    def predict_proba(self, X):
        X = np.asarray(X)
        Spy.seen.append((self.rows_, X[:, 0].astype(int)))
        chance = 1 / (1 + np.exp(-X[:, 1]))
        return np.column_stack([1 - chance, chance])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def spied(call, *arguments, **keywords):
    """The results of a call, and each pair of training and asked rows."""
    Spy.seen.clear()
    results = call(*arguments, **keywords)
    # One fit may be asked for both its labels and its probabilities.
    return results, list({(id(a), b.tobytes()): (a, b) for a, b in Spy.seen}.values())


class Offset(RegressorMixin, BaseEstimator):
    """Predicts the second column plus a constant. It fails when trained without a given row."""

    def __init__(self, offset=0.0, needs_row=None):
        self.offset = offset
        self.needs_row = needs_row

    def fit(self, X, y):
        if self.needs_row is not None and self.needs_row not in X[:, 0]:
            raise RuntimeError(f"row {self.needs_row} is <missing>")
        return self

    def predict(self, X):
        return X[:, 1] + self.offset
