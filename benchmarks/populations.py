"""Simulated populations for the coverage study. Each draws `n` fresh rows from a generator."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

SLOPES = np.array([1.0, 0.7, 0.5, 0.3, 0.0])
GROUP_SIZE = 8


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    known: dict[str, Any]  # groups or time, as arguments of a study


Population = Callable[[np.random.Generator, int], Sample]


def linear(random: np.random.Generator, n: int) -> Sample:
    X = random.normal(size=(n, len(SLOPES)))
    return Sample(X, X @ SLOPES + random.normal(size=n), {})


def heavy_tails(random: np.random.Generator, n: int) -> Sample:
    X = random.normal(size=(n, len(SLOPES)))
    return Sample(X, X @ SLOPES + random.standard_t(5, size=n), {})


def noise(random: np.random.Generator, n: int) -> Sample:
    return Sample(random.normal(size=(n, len(SLOPES))), random.normal(size=n), {})


def distant_classes(random: np.random.Generator, n: int) -> Sample:
    """The best AUC is 0.996."""
    y = random.integers(2, size=n)
    return Sample(random.normal(size=(n, len(SLOPES))) + 1.7 * y[:, None], y, {})


def grouped(random: np.random.Generator, n: int) -> Sample:
    """Half the variance of each feature, and of the noise, is shared within a group."""
    groups = np.arange(n) // GROUP_SIZE
    own, shared = random.normal(size=(2, n, len(SLOPES) + 1))
    both = (own + shared[groups]) / np.sqrt(2)
    return Sample(both[:, 1:], both[:, 1:] @ SLOPES + both[:, 0], {"groups": groups})


def series(random: np.random.Generator, n: int, memory: float = 0.5) -> Sample:
    """Features and noise are stationary AR(1) series of variance 1."""
    shocks = random.normal(size=(n, len(SLOPES) + 1))
    shocks[1:] *= np.sqrt(1 - memory**2)
    both = lfilter([1], [1, -memory], shocks, axis=0)
    return Sample(both[:, 1:], both[:, 1:] @ SLOPES + both[:, 0], {"time": np.arange(n)})


def _above(population: Population, cut: float, random: np.random.Generator, n: int) -> Sample:
    X, y, known = population(random, n)
    return Sample(X, (y > cut).astype(int), known)


POPULATIONS: dict[str, Population] = {
    "linear": linear,
    "heavy tails": heavy_tails,
    "grouped": grouped,
    "series": series,
    "slow series": partial(series, memory=0.98),
    "two classes": partial(_above, linear, 0.0),
    "20% positive": partial(_above, linear, 1.42),
    "random classes": partial(_above, noise, 0.0),
    "distant classes": distant_classes,
    "grouped classes": partial(_above, grouped, 0.0),
    "series of classes": partial(_above, series, 0.0),
}
