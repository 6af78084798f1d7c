"""Estimators that stand in for another, and pass all else on to it."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from dcv.data.rows import take
from dcv.model_selection.routing import is_routing
from dcv.splits.inner import mark, own_marks

# From this many rows on, histogram boosting stops early unless it is told not to.
_AUTOMATIC_STOPPING = 10_000


class Wrapper(BaseEstimator):
    """The parameters of `wrapped` keep their names, so that a grid over them still applies."""

    wrapped: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("wrapped", "fitted_"):
            raise AttributeError(name)
        return getattr(vars(self).get("fitted_", self.wrapped), name)

    def __getitem__(self, index: Any) -> Any:
        return self.fitted_[index]

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.wrapped)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return (self.wrapped.get_params() if deep else {}) | super().get_params(deep=False)

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() & super().get_params(deep=False).keys():
            setattr(self, name, params.pop(name))
        self.wrapped.set_params(**params)
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.fitted_.score(X, y, **weights)


class AlreadyFitted(Wrapper):
    """Lets a fitted model be scored as a trial."""

    def __init__(self, wrapped: Any) -> None:
        self.wrapped = self.fitted_ = wrapped

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"wrapped": self.wrapped}

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = False  # the columns are already those of its training rows
        return tags


class OnDistinctRows(Wrapper):
    """Fits a model that splits its rows by itself on each row once, with its count as a weight."""

    __metadata_request__fit = {"groups": True, "sample_weight": True}  # noqa: RUF012

    def __init__(self, wrapped: Any, bound_marks: np.ndarray) -> None:
        self.wrapped = wrapped
        self.bound_marks = bound_marks

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        model, marks = clone(self.wrapped), own_marks(X, groups, self.bound_marks)
        rows = mark(marks, "row")
        if rows is not None and splits_by_itself(model, model.get_params(deep=False), len(rows)):
            _, firsts, original = np.unique(rows, return_index=True, return_inverse=True)
            if len(firsts) < len(rows):
                if getattr(model, "early_stopping", None) == "auto":
                    model.set_params(early_stopping=True)
                X, y, marks = (take(part, firsts) for part in (X, y, marks))
                X = X[:, firsts] if get_tags(model).input_tags.pairwise else X
                sample_weight = np.bincount(original, sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        model.fit(X, y, **weights, **routed_marks(model, marks))
        self.fitted_ = model
        return self


def routed_marks(model: Any, marks: np.ndarray | None) -> dict[str, Any]:
    """The fit argument that takes marks to a model's splitters, while routing is on."""
    is_wanted = is_routing() and get_routing_for_object(model).consumes("fit", ["groups"])
    return {"groups": marks} if is_wanted and marks is not None else {}


def splits_by_itself(model: Any, params: dict[str, Any], n_rows: int) -> bool:
    """Whether a model holds some of its rows out in a way that no splitter can steer."""
    if "validation_fraction" in params:
        stops = params.get("early_stopping", params.get("n_iter_no_change") is not None)
        stops = n_rows > _AUTOMATIC_STOPPING if stops == "auto" else stops
        return bool(stops) and params["validation_fraction"] is not None
    return params.get("probability") is True or leaves_one_out(params)


def leaves_one_out(params: dict[str, Any]) -> bool:
    """`RidgeCV` and `RidgeClassifierCV` do, unless they are given a `cv`."""
    return "store_cv_results" in params and params["cv"] is None


def unwrapped(wrapper: Wrapper, seconds: float) -> Any:
    return getattr(wrapper, "fitted_", wrapper.wrapped)
