"""Grows the very trees of a scikit-learn forest. On small data, most of the time of its own `fit`
goes into cloning, seeding and dispatching each tree, so that is left out where it safely can be.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils import check_array, check_random_state

from dcv.data.rows import is_plain_frame
from dcv.shortcuts.protocol import Decline, Fold

# Up to these sizes of X, the overhead matters more than a second copy, or the forest's threads.
_SMALL_CELLS = 1_000_000
_TOO_SMALL_FOR_THREADS = 20_000


def grow_forest(fold: Fold, forest: Any, X: Any) -> list[Any]:
    """The `tree_` of each tree. `forest` ends up fitted, though maybe with only the first."""
    plain = _plain_rows(fold, forest, X)
    if plain is None:
        return [tree.tree_ for tree in forest.fit(X, fold.y, **fold.fit_params).estimators_]
    n_trees, draws = forest.n_estimators, check_random_state(forest.random_state)
    start = draws.get_state(legacy=False)
    # The first tree is the library's, which so checks the input, and shows how it draws.
    forest.set_params(n_estimators=1, random_state=draws).fit(X, fold.y)
    draws.set_state(start)
    seeds = draws.randint(np.iinfo(np.int32).max, size=n_trees).tolist()
    with config_context(skip_parameter_validation=True, assume_finite=True):
        return list(_trees(forest, plain, np.asarray(fold.y), seeds))


def _plain_rows(fold: Fold, forest: Any, X: Any) -> np.ndarray | None:
    """X as trees take it, if it is small, dense and finite, and all rows weigh the same."""
    options = (getattr(forest, "class_weight", None), forest.monotonic_cst)
    if fold.fit_params or forest.oob_score or any(option is not None for option in options):
        return None
    is_serial = effective_n_jobs(forest.n_jobs) == 1
    try:
        if np.prod(np.shape(X)) > (_SMALL_CELLS if is_serial else _TOO_SMALL_FOR_THREADS):
            return None
        # Checking each column of a wide frame takes longer than growing a tree.
        return check_array(X.to_numpy(np.float32) if is_plain_frame(X) else X, dtype=np.float32)
    except (TypeError, ValueError):
        return None


def _trees(forest: Any, X: np.ndarray, y: np.ndarray, seeds: list[int]) -> Iterator[Any]:
    first, first_rows = forest.estimators_[0], forest.estimators_samples_[0]
    y = np.unique(y.ravel(), return_inverse=True)[1] if is_classifier(forest) else y.astype(float)
    tree = copy.copy(first)
    # Seeding a generator again is far cheaper than making one.
    draws = tree.random_state = np.random.RandomState()

    def rows(seed: int) -> np.ndarray:
        draws.seed(seed)
        return draws.randint(0, len(X), len(first_rows))

    is_alike = not forest.bootstrap or np.array_equal(rows(seeds[0]), first_rows)
    if seeds[0] != first.random_state or not is_alike:
        raise Decline("this release of scikit-learn draws its trees in another way")
    yield first.tree_
    for seed in seeds[1:]:
        counts = np.bincount(rows(seed), minlength=len(X)) if forest.bootstrap else None
        draws.seed(seed)
        yield tree.fit(X, y, sample_weight=counts, check_input=False).tree_
