"""The shortcut that answers every `n_neighbors`, under both weightings, from one query."""

import copy
import functools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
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
from dcv.shortcuts.protocol import Answer, Decline, Fold, Params, Respond, Shortcut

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

# Weighted votes that are this close may be ranked by the order in which they were summed.
_CLOSE_VOTES = 1e-12


class NeighbourQuery:
    """One query for the neighbours of a fitted model, and so of all that want fewer."""

    def __init__(self, model: Any, train: Any, X: Any) -> None:
        self.model, self._train, self.X = model, train, X
        self._is_brute = search_method(model) == "brute"
        if not (self._is_brute or model.effective_metric_ in _TRUE_METRICS):
            raise Decline("what a tree finds under this metric depends on n_neighbors")
        if self._is_brute and self._scores_training_rows():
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

    def _scores_training_rows(self) -> bool:
        """Tell whether the query is of the training rows, under a metric where that matters.

        Given the very array that it was fitted on, a matrix of distances gets a diagonal of zeros.
        """
        metric = self.model.effective_metric_
        if metric in _PAIRWISE or (metric == "euclidean" and not sp.issparse(self.X)):
            return False
        return num_samples(self.X) == self.model.n_samples_fit_ and are_equal(self.X, self._train)

    def _faster_tree_pays(self) -> bool:
        """Tell whether SciPy's tree would save time, judging the ties by a few queries."""
        model, n_queries = self.model, num_samples(self.X)
        is_served = search_method(model) == "kd_tree" and model.effective_metric_ in _POWERS
        if not is_served or n_queries < 8 * _TRIAL_QUERIES or model.n_neighbors > _LARGE_K:
            return False
        some = take(self.X, np.arange(0, n_queries, n_queries // _TRIAL_QUERIES))
        distances, _ = model.kneighbors(some, min(model.n_neighbors + 1, model.n_samples_fit_))
        return self._are_tied(distances[:, -2:]).mean() < 0.2

    def _votes_without_a_query(self) -> bool:
        """Tell whether `predict` would vote in threads, which break ties in their own way."""
        model = self.model
        may_vote = is_classifier(model) and model.effective_metric_ not in ("euclidean", "cosine")
        return may_vote and self._is_brute and not _has_one_thread()

    def _are_tied(self, distances: np.ndarray) -> np.ndarray:
        """Tell whether each neighbour is as near as the next."""
        return np.diff(distances) <= (0 if self._is_brute else _TREE_ROUNDING) * distances[:, 1:]

    def _query_faster_tree(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Find so many neighbours with SciPy's tree, at scikit-learn's very distances."""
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

    def deciding_ties(self, targets: np.ndarray, n_places: int) -> np.ndarray:
        """Mark each query's neighbours that are tied with the next, in a tie that matters.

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

    def query_again(self, rows: np.ndarray, k: int) -> Callable[[str, str], np.ndarray]:
        """Let scikit-learn answer these queries. The result takes `weights` and a method."""
        X = take(self.X, rows) if self._is_row_by_row else self.X
        model = copy.copy(self.model)
        model.n_neighbors = k
        query = functools.cache(functools.partial(copy.copy(model).kneighbors, X))
        # Both weightings and all methods then share one query.
        model.kneighbors = lambda _, return_distance=True: (
            query() if return_distance else query()[1]
        )

        def respond(weights: str, method: str) -> np.ndarray:
            model.weights = weights
            return getattr(model, method)(X)[slice(None) if self._is_row_by_row else rows]

        return respond

    @functools.cached_property
    def _is_row_by_row(self) -> bool:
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
        """Tell whether threads would divide a smaller query as they divide this one.

        They divide the training rows for few queries, and the queries for many.
        """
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
    """Tell whether the values have so few digits that their products never round."""
    steps = np.asarray(X, dtype=np.float64) * 256
    return bool((steps == steps.round()).all() and np.square(steps).sum(axis=1).max() < 2.0**50)


class Neighbours(Shortcut):
    """Shortcut that queries once for the largest k, and averages or votes for the others."""

    name = "neighbours"
    estimators = ("sklearn.neighbors.KNeighborsRegressor", "sklearn.neighbors.KNeighborsClassifier")
    varies = frozenset({"n_neighbors", "weights"})
    knows = frozenset({"algorithm", "leaf_size", "metric", "metric_params", "n_jobs", "p"})

    def objection(self, kind: type, params: Params) -> str | None:
        if params["n_neighbors"] is None:
            return "n_neighbors is not set"
        if not isinstance(params["weights"], str):
            return "the weights are neither 'uniform' nor 'distance'"
        if not isinstance(params["metric"], str) or params["metric_params"] is not None:
            return "the metric is a function, or has parameters"
        return None

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        n_rows = num_samples(fold.X)
        # "auto" gives up its tree once k is half the rows, and each method has its own rounding.
        by_method: dict[bool, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for member, params in enumerate(members):
            if (k := params["n_neighbors"]) <= n_rows:
                by_method[params["algorithm"] == "auto" and k >= n_rows // 2][k].append(member)
        fitted = [(fold.fit(by_k[max(by_k)][0]), by_k) for by_k in by_method.values()]
        y = check_array(fold.y, ensure_2d=False, dtype=None)

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            for model, by_k in fitted:
                search = NeighbourQuery(model, fold.X, X)
                predictor = (_VotePredictor if is_classifier(model) else _MeanPredictor)(
                    search, y, sorted(by_k)
                )
                for k in sorted(by_k):
                    weights = {member: members[member]["weights"] for member in by_k[k]}
                    found = predictor.responses(k, product(set(weights.values()), methods))
                    for member in by_k[k]:
                        responses = {name: found[weights[member], name][None] for name in methods}
                        yield Answer([member], responses, getattr(model, "classes_", None))

        return respond


class _Predictor(ABC):
    """Responses for rising k, by the arithmetic of scikit-learn, from the first k of one query."""

    def __init__(self, search: NeighbourQuery, targets: np.ndarray, ks: list[int]) -> None:
        self.search = search
        self.near = targets[search.rows]  # queries, places, targets
        # The model's own query settles every tie at its own k.
        self._n_checked = max(ks[:-1] if search.is_own else ks, default=0)
        self._ties = search.deciding_ties(targets, self._n_checked)

    def has_deciding_tie(self, k: int, from_place: int) -> np.ndarray:
        """Tell which queries have a tie that matters between `from_place` and the kth place."""
        return np.any(self._ties[:, from_place : k if k <= self._n_checked else 0], axis=1)

    @cached_property
    def closeness(self) -> np.ndarray:
        """The weights of `weights="distance"`. Rows at no distance take all the weight."""
        with np.errstate(divide="ignore"):
            inverse = 1.0 / self.search.distances
        coincide = np.isinf(inverse)
        return np.where(coincide[:, :1], coincide, inverse)

    def responses(
        self, k: int, asked: Iterable[tuple[str, str]]
    ) -> dict[tuple[str, str], np.ndarray]:
        """Compute a response for each pair of a weighting and a method."""
        in_doubt = self.has_deciding_tie(k, from_place=k - 1)
        found = {key: self.response(k, *key, in_doubt) for key in asked}
        if in_doubt.any():
            respond = self.search.query_again(np.flatnonzero(in_doubt), k)
            for key, response in found.items():
                response[in_doubt] = respond(*key)
        return found

    @abstractmethod
    def response(self, k: int, weights: str, method: str, in_doubt: np.ndarray) -> np.ndarray:
        """Compute one response, and mark in `in_doubt` the queries that hang on rounding."""


class _MeanPredictor(_Predictor):
    """A regressor's predictions: the mean target of the first k neighbours."""

    def __init__(self, search: NeighbourQuery, y: np.ndarray, ks: list[int]) -> None:
        if y.dtype.kind not in "biuf":
            raise Decline("the targets are not numbers")
        super().__init__(search, y.reshape(len(y), -1), ks)
        self._shape = (-1, *y.shape[1:])
        self._is_coarse = y.dtype.kind == "f" and y.dtype.itemsize < 8

    def response(self, k: int, weights: str, method: str, in_doubt: np.ndarray) -> np.ndarray:
        near = self.near[:, :k]
        if self._is_coarse:  # the order of tied neighbours shows in a float32 sum
            in_doubt |= self.has_deciding_tie(k, from_place=0)
        if weights == "uniform":
            return near.mean(axis=1).reshape(self._shape)
        closeness = self.closeness[:, :k]
        sums = [(target * closeness).sum(axis=1) for target in near.transpose(2, 0, 1)]
        means = np.stack(sums, axis=1) / closeness.sum(axis=1, keepdims=True)
        return means.astype(np.float64).reshape(self._shape)


class _VotePredictor(_Predictor):
    """A classifier's responses, from running counts of the neighbours' votes."""

    def __init__(self, search: NeighbourQuery, y: np.ndarray, ks: list[int]) -> None:
        model = search.model
        self._classes = model.classes_ if model.outputs_2d_ else [model.classes_]
        columns = y.reshape(len(y), -1).T
        codes = np.column_stack(list(map(np.searchsorted, self._classes, columns)))
        super().__init__(search, codes, ks)
        self._running: dict[str, tuple[int, np.ndarray]] = {}
        if y.dtype.kind in "OSU":
            # Under some metrics scikit-learn 1.8 fails on such labels; then this raises too.
            some = take(search.X, np.arange(min(len(self.near), 16)))
            copy.copy(model).set_params(weights="uniform").predict_proba(some)

    def _count(self, k: int, weights: str) -> np.ndarray:
        """Add up the votes of the first k neighbours, as (targets, queries, classes)."""
        n_queries, _, n_targets = self.near.shape
        shape = (n_targets, n_queries, max(map(len, self._classes)))
        counted, votes = self._running.get(weights) or (0, np.zeros(shape))
        cells = (np.arange(n_targets)[:, None], np.arange(n_queries))
        for place in range(counted, k):
            weight = 1.0 if weights == "uniform" else self.closeness[:, place]
            votes[*cells, self.near[:, place].T] += weight
        self._running[weights] = (k, votes)
        return votes

    def response(self, k: int, weights: str, method: str, in_doubt: np.ndarray) -> np.ndarray:
        votes = self._count(k, weights)
        if method == "predict_proba" and len(votes) == 1:
            return votes[0] / votes[0].sum(axis=1, keepdims=True)
        if method != "predict":
            raise Decline(f"{method} does not give one array")
        if weights == "distance":
            leaders = votes >= votes.max(axis=2, keepdims=True) * (1 - _CLOSE_VOTES)
            in_doubt |= (leaders.sum(axis=2) > 1).any(axis=0)
        labels = list(map(np.take, self._classes, votes.argmax(axis=2)))
        return labels[0] if len(labels) == 1 else np.column_stack(labels)


SHORTCUTS = [Neighbours()]
