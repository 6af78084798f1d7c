"""Lets the responses that a study only keeps reuse the work of those that it scores.

A classifier's methods mostly call one another, or one costly method such as `kneighbors`. So while
a model responds, those calls are recorded, and the same call is later answered from the record.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, NuSVC

from dcv.data.rows import are_equal, private_copy

_OF_ANY_MODEL = ("predict_proba", "decision_function", "transform", "_raw_predict")
# These are slow to predict, so they are looked for inside other models too.
_OF_SLOW_MODELS = {
    KNeighborsClassifier: ("kneighbors", "predict_proba"),
    SVC: ("_decision_function",),
    NuSVC: ("_decision_function",),
}


@dataclass
class Replay:
    """Says whether calls may be answered from the record. Those that are scored never are."""

    is_on: bool = False


@dataclass
class _Recorder:
    """A method that remembers its latest call."""

    method: Callable[..., Any]
    replay: Replay
    latest: list[Any] = field(default_factory=list)  # the rows, the keywords and the answer

    def __call__(self, *rows: Any, **keywords: Any) -> Any:
        if len(rows) != 1 or not all(type(value) is bool for value in keywords.values()):
            return self.method(*rows, **keywords)
        known = self.latest
        if not (self.replay.is_on and known and keywords == known[1] and _same(*rows, known[0])):
            known = self.latest = [private_copy(*rows), keywords, self.method(*rows, **keywords)]
        return copy.deepcopy(known[2])  # since callers work in place


def _same(rows: Any, other: Any) -> bool:
    return are_equal(rows, other) and not (sp.issparse(rows) and (rows != other).nnz)


@contextmanager
def recording_calls(model: Any, is_of_use: bool = True) -> Iterator[Replay]:
    """Context manager in which a fitted model records its costly calls."""
    replay, added = Replay(), []
    if not is_of_use:
        yield replay
        return
    parts = {id(part): (part, _OF_SLOW_MODELS[type(part)]) for part in _slow_parts(model, set())}
    if hasattr(model, "__dict__"):
        parts.setdefault(id(model), (model, _OF_ANY_MODEL))
    for part, names in parts.values():
        own: dict[str, Any] = {
            name: _Recorder(getattr(part, name), replay) for name in names if hasattr(part, name)
        }
        if type(part) in (SVC, NuSVC) and not part.break_ties:
            own["predict"] = partial(_vote, part)
        added += [(part, name, each) for name, each in own.items() if name not in vars(part)]
    try:
        for part, name, method in added:
            vars(part)[name] = method
        yield replay
    finally:
        for part, name, _ in added:
            vars(part).pop(name, None)


def _slow_parts(value: Any, seen: set[int]) -> Iterator[Any]:
    if not isinstance(value, list | tuple | BaseEstimator) or id(value) in seen:
        return
    seen.add(id(value))
    if type(value) in _OF_SLOW_MODELS:
        if hasattr(value, "classes_"):  # and not an unfitted one among the parameters
            yield value
    else:
        for inner in vars(value).values() if isinstance(value, BaseEstimator) else value:
            yield from _slow_parts(inner, seen)


def _vote(model: Any, X: Any) -> np.ndarray:
    """Predict as libsvm does, from the decision values of each pair of classes."""
    by_pair = copy.copy(model)
    by_pair.decision_function_shape = "ovo"
    values = type(model).decision_function(by_pair, X)
    if values.ndim == 1:  # scikit-learn turns a lone pair round
        values = -values[:, None]
    votes = np.zeros((len(values), len(model.classes_)), int)
    for pair, own in zip(combinations(range(votes.shape[1]), 2), values.T, strict=True):
        votes[np.arange(len(own)), np.where(own > 0, *pair)] += 1
    return model.classes_[votes.argmax(axis=1)]
