"""A model whose responses are already known, for scorers to read."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags


class Recorded(BaseEstimator):
    """A model whose "features" hold its responses.

    `X[method]` has the shape (rows, candidates, ...). If `candidate` is None, it is the response.
    It has the tags of the estimator `like`, if that is given.
    """

    def __init__(
        self, candidate: int | None, methods: tuple[str, ...], classes: Any, like: Any = None
    ) -> None:
        self.candidate = candidate
        self.methods = methods
        self.classes = classes
        self.like = like

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def __getattr__(self, name: str) -> Callable[[Any], np.ndarray] | np.ndarray:
        if name == "classes_" and self.classes is not None:
            return np.array(self.classes) if type(self.classes) is tuple else self.classes
        if name not in vars(self).get("methods", ()):
            raise AttributeError(name)

        def respond(X: Any) -> np.ndarray:
            return X[name] if self.candidate is None else X[name][:, self.candidate]

        respond.__name__ = name
        return respond

    def __sklearn_tags__(self) -> Any:
        if self.like is not None:
            return get_tags(self.like)
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes is None else "classifier"
        return tags
