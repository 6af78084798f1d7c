"""One neighbour query answers every `n_neighbors`, under both weightings."""

import copy
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array

from dcv.core.sklearn_private import num_samples
from dcv.data.rows import take
from dcv.shortcuts.neighbours.search import Search
from dcv.shortcuts.protocol import Answer, Decline, Fold, Params, Respond, Shortcut

# Weighted votes that are this close may be ranked by the order in which they were summed.
_CLOSE_VOTES = 1e-12


class Neighbours(Shortcut):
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
                search = Search(model, fold.X, X)
                tally = (_Votes if is_classifier(model) else _Means)(search, y, sorted(by_k))
                for k in sorted(by_k):
                    weights = {member: members[member]["weights"] for member in by_k[k]}
                    found = tally.responses(k, product(set(weights.values()), methods))
                    for member in by_k[k]:
                        responses = {name: found[weights[member], name][None] for name in methods}
                        yield Answer([member], responses, getattr(model, "classes_", None))

        return respond


class _Tally(ABC):
    """Responses for rising k, by the arithmetic of scikit-learn, from the first k of one query."""

    def __init__(self, search: Search, targets: np.ndarray, ks: list[int]) -> None:
        self.search = search
        self.near = targets[search.rows]  # queries, places, targets
        # The model's own query leaves no tie open at its own k.
        self._n_open = max(ks[:-1] if search.is_own else ks, default=0)
        self._open_ties = search.open_ties(targets, self._n_open)

    def has_open_tie(self, k: int, from_place: int) -> np.ndarray:
        return np.any(self._open_ties[:, from_place : k if k <= self._n_open else 0], axis=1)

    @cached_property
    def closeness(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            inverse = 1.0 / self.search.distances
        coincide = np.isinf(inverse)
        return np.where(coincide[:, :1], coincide, inverse)

    def responses(
        self, k: int, asked: Iterable[tuple[str, str]]
    ) -> dict[tuple[str, str], np.ndarray]:
        """A response for each pair of a weighting and a method."""
        in_doubt = self.has_open_tie(k, from_place=k - 1)
        found = {key: self.response(k, *key, in_doubt) for key in asked}
        if in_doubt.any():
            respond = self.search.ask_again(np.flatnonzero(in_doubt), k)
            for key, response in found.items():
                response[in_doubt] = respond(*key)
        return found

    @abstractmethod
    def response(self, k: int, weights: str, method: str, in_doubt: np.ndarray) -> np.ndarray:
        """Also marks, in `in_doubt`, the queries whose response hangs on rounding."""


class _Means(_Tally):
    def __init__(self, search: Search, y: np.ndarray, ks: list[int]) -> None:
        if y.dtype.kind not in "biuf":
            raise Decline("the targets are not numbers")
        super().__init__(search, y.reshape(len(y), -1), ks)
        self._shape = (-1, *y.shape[1:])
        self._is_coarse = y.dtype.kind == "f" and y.dtype.itemsize < 8

    def response(self, k: int, weights: str, method: str, in_doubt: np.ndarray) -> np.ndarray:
        near = self.near[:, :k]
        if self._is_coarse:  # the order of tied neighbours shows in a float32 sum
            in_doubt |= self.has_open_tie(k, from_place=0)
        if weights == "uniform":
            return near.mean(axis=1).reshape(self._shape)
        closeness = self.closeness[:, :k]
        sums = [(target * closeness).sum(axis=1) for target in near.transpose(2, 0, 1)]
        means = np.stack(sums, axis=1) / closeness.sum(axis=1, keepdims=True)
        return means.astype(np.float64).reshape(self._shape)


class _Votes(_Tally):
    def __init__(self, search: Search, y: np.ndarray, ks: list[int]) -> None:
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
        """The votes of the first k neighbours: (targets, queries, classes)."""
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


SHORTCUTS = (Neighbours(),)
