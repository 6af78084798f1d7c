"""The nearest rows for every k at once, and where ties leave the choice among them open."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from scipy.spatial import KDTree
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data
from threadpoolctl import ThreadpoolController

from dcv.core.sklearn_private import num_samples, search_method
from dcv.data.rows import are_equal, take
from dcv.shortcuts.protocol import Decline

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
# These obey the triangle inequality, so a tree never prunes a true neighbour, whatever k is.
_TRUE_METRICS = {*_POWERS, "minkowski", "infinity", "hamming", "canberra", "haversine", "jaccard"}
# These are worked out pair by pair, so their digits do not depend on the other rows of a query.
_PAIRWISE = {"manhattan", "cityblock", "l1", "chebyshev", "minkowski", "hamming", "precomputed"}
# Trees prune by rounded bounds, so they may swap two neighbours that are this close.
_TREE_ROUNDING = 1e-9
# Spare neighbours show where a tie ends. They cost more in a tree.
_SPARE, _SPARE_IN_TREE = 12, 3
# SciPy's faster tree breaks ties otherwise. So many queries show whether they are rare enough.
_TRIAL_QUERIES = 64
_LARGE_K = 100  # beyond it, that tree is no faster


class Search:
    """One query for the neighbours of a fitted model, and so of all that want fewer."""

    def __init__(self, model: Any, train: Any, X: Any) -> None:
        self.model, self._train, self.X = model, train, X
        self._is_brute = search_method(model) == "brute"
        if not (self._is_brute or model.effective_metric_ in _TRUE_METRICS):
            raise Decline("what a tree finds under this metric depends on n_neighbors")
        if self._is_brute and self._may_know_its_own_rows():
            raise Decline("the training rows are scored, whose distances depend on being a copy")
        k, n_rows = model.n_neighbors, model.n_samples_fit_
        self.is_own = False  # whether it is the very query that the model would make
        if self._faster_tree_pays():
            self.distances, self.rows = self._query_faster_tree(min(k + _SPARE_IN_TREE, n_rows))
        elif self._votes_without_a_query():
            self.distances, self.rows = model.kneighbors(X, min(k + _SPARE, n_rows))
        else:
            self.is_own, (self.distances, self.rows) = True, model.kneighbors(X)
        if not np.isfinite(self.distances).all():
            raise Decline("some distances are not finite")

    def _may_know_its_own_rows(self) -> bool:
        """Given the very array it was fitted on, a matrix of distances gets a diagonal of zeros."""
        metric = self.model.effective_metric_
        if metric in _PAIRWISE or (metric == "euclidean" and not sp.issparse(self.X)):
            return False
        return num_samples(self.X) == self.model.n_samples_fit_ and are_equal(self.X, self._train)

    def _faster_tree_pays(self) -> bool:
        model, n_queries = self.model, num_samples(self.X)
        is_served = search_method(model) == "kd_tree" and model.effective_metric_ in _POWERS
        if not is_served or n_queries < 8 * _TRIAL_QUERIES or model.n_neighbors > _LARGE_K:
            return False
        some = take(self.X, np.arange(0, n_queries, n_queries // _TRIAL_QUERIES))
        distances, _ = model.kneighbors(some, min(model.n_neighbors + 1, model.n_samples_fit_))
        return self._are_tied(distances[:, -2:]).mean() < 0.2

    def _votes_without_a_query(self) -> bool:
        """Such a vote divides the rows among threads in its own way, and so breaks ties."""
        model = self.model
        may_vote = is_classifier(model) and model.effective_metric_ not in ("euclidean", "cosine")
        return may_vote and self._is_brute and not _has_one_thread()

    def _are_tied(self, distances: np.ndarray) -> np.ndarray:
        """Each place with the next."""
        return np.diff(distances) <= (0 if self._is_brute else _TREE_ROUNDING) * distances[:, 1:]

    def _query_faster_tree(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        X = validate_data(self.model, self.X, reset=False, dtype=np.float64)
        train = check_array(self._train, dtype=np.float64)
        power = _POWERS[self.model.effective_metric_]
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

    def open_ties(self, targets: np.ndarray, n_places: int) -> np.ndarray:
        """For each query and place: whether it is tied with the next, in a tie that matters.

        A tie does not matter if it is exact, is seen to end, and has one target.
        """
        seen = np.s_[:, : n_places + _SPARE]
        distances, near = self.distances[seen], targets[self.rows[seen]]
        tied = np.zeros(distances.shape, bool)
        tied[:, :-1] = self._are_tied(distances)
        tied[:, -1] = distances.shape[1] < len(targets)
        if not tied[:, :n_places].any():
            return tied
        matters = tied.copy()
        matters[:, :-1] &= (np.diff(distances) > 0) | (near[:, 1:] != near[:, :-1]).any(axis=2)
        begins = ~tied
        begins[:, 0] = True
        run = begins.cumsum().reshape(tied.shape)
        return tied & np.isin(run, run[matters], kind="table")

    def ask_again(self, rows: np.ndarray, k: int) -> Callable[[str, str], np.ndarray]:
        """scikit-learn's own response for these queries, given the weights and the method."""
        X = take(self.X, rows) if self._rows_stand_alone else self.X
        model = copy.copy(self.model)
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
        if sp.issparse(self.X) or not self._threads_divide_alike():
            return False
        if self.model.effective_metric_ == "euclidean":
            # A matrix product rounds a row according to its place, unless it never rounds.
            return _multiplies_exactly(self.X) and _multiplies_exactly(self._train)
        return self.model.effective_metric_ in _PAIRWISE

    def _threads_divide_alike(self) -> bool:
        """Threads divide the training rows for few queries, and the queries for many."""
        if _has_one_thread():
            return True
        chunk = sklearn.get_config()["pairwise_dist_chunk_size"]
        keeps_layout = not isinstance(self.X, np.ndarray) or self.X.flags.c_contiguous
        return keeps_layout and len(self.rows) <= min(self.model.n_samples_fit_, 4 * chunk)


@functools.cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _has_one_thread() -> bool:
    return all(library["num_threads"] == 1 for library in _openmp().info())


def _multiplies_exactly(X: Any) -> bool:
    steps = np.asarray(X, dtype=np.float64) * 256
    return bool((steps == steps.round()).all() and np.square(steps).sum(axis=1).max() < 2.0**50)
