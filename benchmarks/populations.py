"""Simulated populations and quick models for the coverage study."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.signal import lfilter
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

SLOPES = np.array([1.0, 0.7, 0.5, 0.3, 0.0])
LEVEL = 30  # keeps amounts positive, for the metrics of ratios and logarithms
GROUP_SIZE = 8


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    known: dict[str, Any]  # groups or time, as arguments of a study


Population = Callable[[np.random.Generator, int], Sample]


def _signal(X: np.ndarray) -> np.ndarray:
    return LEVEL + X[:, : len(SLOPES)] @ SLOPES


def linear(random: np.random.Generator, n: int, n_features: int = len(SLOPES)) -> Sample:
    X = random.normal(size=(n, n_features))
    return Sample(X, _signal(X) + random.normal(size=n), {})


def heavy_tails(random: np.random.Generator, n: int) -> Sample:
    X = random.normal(size=(n, len(SLOPES)))
    return Sample(X, _signal(X) + random.lognormal(size=n), {})


def noise(random: np.random.Generator, n: int) -> Sample:
    return Sample(random.normal(size=(n, len(SLOPES))), LEVEL + random.normal(size=n), {})


def distant_classes(random: np.random.Generator, n: int) -> Sample:
    """The best AUC is 0.996."""
    y = random.integers(2, size=n)
    return Sample(random.normal(size=(n, len(SLOPES))) + 1.7 * y[:, None], y, {})


def grouped(
    random: np.random.Generator, n: int, size: int = GROUP_SIZE, spread: float = 0
) -> Sample:
    """Half the variance of each feature, and of the noise, is shared within a group.

    The logarithms of the groups' sizes deviate by `spread`.
    """
    shares = random.lognormal(0, spread, max(n // size, 1))
    sizes = 1 + random.multinomial(n - len(shares), shares / shares.sum()) if spread else size
    groups = np.arange(len(shares)).repeat(sizes)
    own, shared = random.normal(size=(2, len(groups), len(SLOPES) + 1))
    both = (own + shared[groups]) / np.sqrt(2)
    return Sample(both[:, 1:], _signal(both[:, 1:]) + both[:, 0], {"groups": groups})


def series(random: np.random.Generator, n: int, memory: float = 0.5) -> Sample:
    """Features and noise are stationary AR(1) series of variance 1."""
    shocks = random.normal(size=(n, len(SLOPES) + 1))
    shocks[1:] *= np.sqrt(1 - memory**2)
    both = lfilter([1], [1, -memory], shocks, axis=0)
    return Sample(both[:, 1:], _signal(both[:, 1:]) + both[:, 0], {"time": np.arange(n)})


def survival(random: np.random.Generator, n: int) -> Sample:
    """Proportional hazards, with about half the rows censored."""
    X = random.normal(size=(n, len(SLOPES)))
    event, censoring = random.exponential(np.exp(-X @ SLOPES)), random.exponential(size=n)
    y = np.rec.fromarrays([event < censoring, np.minimum(event, censoring)], names="event,time")
    return Sample(X, np.asarray(y), {})


def _cut(population: Population, cuts: list[float], random: np.random.Generator, n: int) -> Sample:
    X, y, known = population(random, n)
    return Sample(X, np.digitize(y - LEVEL, cuts), known)


AMOUNTS: dict[str, Population] = {
    "linear": linear,
    "40 features": partial(linear, n_features=40),
    "heavy tails": heavy_tails,
    "groups": grouped,
    "few groups": partial(grouped, size=30),
    "unequal groups": partial(grouped, spread=1.0),
    "series": series,
    "slow series": partial(series, memory=0.95),
}
CLASSES: dict[str, Population] = {
    "two classes": partial(_cut, linear, [0.0]),
    "three classes": partial(_cut, linear, [-0.7, 1.2]),
    "rare events": partial(_cut, linear, [2.77]),  # one row in twenty
    "random classes": partial(_cut, noise, [0.0]),
    "distant classes": distant_classes,
    "classes in groups": partial(_cut, grouped, [0.0]),
    "classes in few groups": partial(_cut, AMOUNTS["few groups"], [0.0]),
    "classes in unequal groups": partial(_cut, AMOUNTS["unequal groups"], [0.0]),
    "series of classes": partial(_cut, series, [0.0]),
}
OTHERS: dict[str, Population] = {
    "survival": survival,
    "queries": partial(_cut, grouped, [0.0, 1.0, 2.0]),
}
POPULATIONS = AMOUNTS | CLASSES | OTHERS


class Line(RegressorMixin, BaseEstimator):
    """Least squares. These models skip scikit-learn's checks, which would take most of the time."""

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def _design(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(X)), X[:, self.columns or slice(None)]])

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.coef_ = np.linalg.lstsq(self._design(X), y)[0]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._design(X) @ self.coef_


class Risk(Line):
    """A line through minus the logarithms of survival times, censored or not."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        return super().fit(X, -np.log(y["time"]))


class Nearest(Line):
    """The target of the nearest training row: as unstable as a model gets."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.rows_, self.targets_ = self._design(X), y
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        closeness = 2 * self._design(X) @ self.rows_.T - np.square(self.rows_).sum(axis=1)
        return self.targets_[closeness.argmax(axis=1)]


class Discriminant(ClassifierMixin, BaseEstimator):
    """Linear discriminant analysis."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        means = np.eye(len(counts))[codes].T @ X / counts[:, None]
        self.coef_ = np.linalg.solve(np.cov((X - means[codes]).T), means.T)
        self.intercept_ = np.log(counts) - (means * self.coef_.T).sum(axis=1) / 2
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return softmax(X @ self.coef_ + self.intercept_, axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class NearestClass(Discriminant):
    """Gives most of the probability to the class of the nearest training row."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.nearest_ = Nearest().fit(X, np.eye(len(self.classes_))[codes])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return 0.6 * self.nearest_.predict(X) + 0.4 / len(self.classes_)
