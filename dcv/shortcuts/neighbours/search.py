"""The nearest rows for every k at once, and where ties leave the choice among them open."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from scipy.spatial import KDTree
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data
from threadpoolctl import ThreadpoolController

from dcv.data.rows import take
from dcv.shortcuts.protocol import Decline

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
# These obey the triangle inequality, so a tree never prunes a true neighbour, whatever k is.
_TRUE_METRICS = {*_POWERS, "minkowski", "infinity", "hamming", "canberra", "haversine", "jaccard"}
# These are worked out pair by pair, so their digits do not depend on the other rows of a query.
_PAIRWISE = {"manhattan", "cityblock", "l1", "chebyshev", "minkowski", "hamming", "precomputed"}
# Trees prune by rounded bounds, so they may swap two neighbours that are this close.
_TREE_ROUNDING = 1e-9


class Search:
    """One query with a fitted model's method, for a few more neighbours than its own."""

    def __init__(self, model: Any, train: Any, X: Any) -> None:
        self._model, self._train, self._X = model, train, X
        self._is_brute = model._fit_method == "brute"
        if not (self._is_brute or model.effective_metric_ in _TRUE_METRICS):
            raise Decline("what a tree finds under this metric depends on n_neighbors")
        # The spare neighbours show where a tie ends. They cost more in a tree.
        width = min(model.n_neighbors + (12 if self._is_brute else 3), model.n_samples_fit_)
        if model._fit_method == "kd_tree" and model.effective_metric_ in _POWERS:
            self.distances, self.rows = self._query_faster_tree(width)
        else:
            self.distances, self.rows = model.kneighbors(X, width)
        if not np.isfinite(self.distances).all():
            raise Decline("some distances are not finite")

    def _query_faster_tree(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        X = validate_data(self._model, self._X, reset=False, dtype=np.float64)
        train = check_array(self._train, dtype=np.float64)
        power = _POWERS[self._model.effective_metric_]
        tree = KDTree(train, leafsize=32, balanced_tree=False)
        rows = np.reshape(tree.query(X, width, p=power)[1], (len(X), width))
        # Summed again in scikit-learn's order, since the last digit of a weight can turn a vote.
        distances = np.zeros(rows.shape)
        combine = np.maximum if power == np.inf else np.add
        for ours, theirs in zip(X.T, train.T, strict=True):
            gaps = theirs.take(rows) - ours[:, None]
            combine(distances, gaps * gaps if power == 2 else np.abs(gaps), out=distances)
        order = distances.argsort(axis=1, kind="stable")
        distances, rows = (np.take_along_axis(part, order, axis=1) for part in (distances, rows))
        return np.sqrt(distances) if power == 2 else distances, rows

    def open_ties(self, targets: np.ndarray) -> np.ndarray:
        """For each query and place: whether it is tied with the next, in a tie that matters.

        A tie does not matter if it is exact, ends within the query, and has one target.
        """
        distances, near = self.distances, targets[self.rows]
        gaps = np.diff(distances, axis=1)
        tied = np.zeros(distances.shape, bool)
        tied[:, :-1] = gaps <= (0 if self._is_brute else _TREE_ROUNDING) * distances[:, 1:]
        tied[:, -1] = distances.shape[1] < len(targets)
        matters = tied.copy()
        matters[:, :-1] &= (gaps > 0) | (near[:, 1:] != near[:, :-1]).any(axis=2)
        begins = ~tied
        begins[:, 0] = True
        run = begins.cumsum().reshape(tied.shape)
        return tied & np.isin(run, run[matters], kind="table")

    def ask_again(self, rows: np.ndarray, k: int) -> Callable[[str, str], np.ndarray]:
        """scikit-learn's own response for these queries, given the weights and the method."""
        X = take(self._X, rows) if self._rows_stand_alone else self._X
        model = copy.copy(self._model)
        model.n_neighbors = k
        query = functools.cache(functools.partial(copy.copy(model).kneighbors, X))
        # Both weightings and all methods then share one query.
        model.kneighbors = lambda _, return_distance=True: (
            query() if return_distance else query()[1]
        )

        def respond(weights: str, method: str) -> np.ndarray:
            model.weights = weights
            return getattr(model, method)(X)[slice(None) if self._rows_stand_alone else rows]

        return respond

    @functools.cached_property
    def _rows_stand_alone(self) -> bool:
        """Whether a query breaks its ties in the same way when other queries are left out."""
        if not self._is_brute:
            return True
        if sp.issparse(self._X) or not self._threads_divide_alike():
            return False
        if self._model.effective_metric_ == "euclidean":
            # A matrix product rounds a row according to its place, unless it never rounds.
            return _multiplies_exactly(self._X) and _multiplies_exactly(self._train)
        return self._model.effective_metric_ in _PAIRWISE

    def _threads_divide_alike(self) -> bool:
        """Threads divide the training rows for few queries, and the queries for many."""
        if all(library["num_threads"] == 1 for library in _openmp().info()):
            return True
        chunk = sklearn.get_config()["pairwise_dist_chunk_size"]
        keeps_layout = not isinstance(self._X, np.ndarray) or self._X.flags.c_contiguous
        return keeps_layout and len(self.rows) <= min(self._model.n_samples_fit_, 4 * chunk)


@functools.cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _multiplies_exactly(X: Any) -> bool:
    steps = np.asarray(X, dtype=np.float64) * 256
    return bool((steps == steps.round()).all() and np.square(steps).sum(axis=1).max() < 2.0**50)
