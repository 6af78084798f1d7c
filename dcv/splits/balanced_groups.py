"""Whole groups in parts with like shares of the classes, by systematic sampling.

Groups and classes come as a number for each row. Every group has the same chance of each part.
"""

import numpy as np


def balanced_sample(
    groups: np.ndarray, classes: np.ndarray, size: int, random: np.random.RandomState
) -> np.ndarray:
    """Draw `size` groups, with about the shares of the classes that all rows have."""
    ordered = _ordered(groups, classes, random)
    return ordered[(random.randint(len(ordered)) + np.arange(size) * len(ordered)) // size]


def balanced_folds(
    groups: np.ndarray, classes: np.ndarray, n_folds: int, random: np.random.RandomState
) -> np.ndarray:
    """Assign each group a fold. Each run of like groups gives one to every fold."""
    ordered = _ordered(groups, classes, random)
    hands = random.random((-(-len(ordered) // n_folds), n_folds)).argsort(axis=1)
    folds = np.empty(len(ordered), np.intp)
    folds[ordered] = hands.ravel()[: len(ordered)]
    return folds


def _ordered(groups: np.ndarray, classes: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Sort the groups by their rarest class, and then by its share."""
    sizes = np.bincount(groups)
    commonness = np.argsort(np.argsort(np.bincount(classes), kind="stable"))[classes]
    rarest = np.full(len(sizes), commonness.max())
    np.minimum.at(rarest, groups, commonness)
    share = np.bincount(groups, commonness == rarest[groups]) / sizes
    return np.lexsort((random.permutation(len(sizes)), share, rarest))
