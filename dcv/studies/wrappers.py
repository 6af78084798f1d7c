"""Estimators that wrap another while it is fitted, and taking them off again."""

import warnings
from collections.abc import Mapping
from operator import is_
from types import ModuleType
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.svm import SVC, NuSVC
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from dcv.core.anatomy import SCALARS
from dcv.core.sklearn_private import num_samples, rows_of_params
from dcv.data.rows import take
from dcv.splits.inner import InnerFolds, metadata_field, metadata_for
from dcv.splits.safe import DEFAULT_FOLDS, Pair
from dcv.studies.compat.routing import is_routing
from dcv.studies.platt import fit_with_probabilities
from dcv.worker.boosters import FitData, stopper_of
from dcv.worker.stopping import Stopping

# From this many rows on, histogram boosting stops early unless it is told not to.
_AUTOMATIC_STOPPING = 10_000


class Wrapper(BaseEstimator):
    """Passes all on to `wrapped`, whose parameters keep their names so that a grid applies."""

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


class OnDistinctRows(Wrapper):
    """Fits a model that splits its rows by itself on each row once, with its count as a weight."""

    __metadata_request__fit = {"groups": True, "sample_weight": True}  # noqa: RUF012

    def __init__(self, wrapped: Any, bound_metadata: np.ndarray) -> None:
        self.wrapped = wrapped
        self.bound_metadata = bound_metadata

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        model, metadata = clone(self.wrapped), metadata_for(X, groups, self.bound_metadata)
        rows = metadata_field(metadata, "row")
        if rows is not None and splits_by_itself(model, model.get_params(deep=False), len(rows)):
            _, firsts, original = np.unique(rows, return_index=True, return_inverse=True)
            if len(firsts) < len(rows):
                if getattr(model, "early_stopping", None) == "auto":
                    model.set_params(early_stopping=True)
                X, y, metadata = (take(part, firsts) for part in (X, y, metadata))
                X = X[:, firsts] if get_tags(model).input_tags.pairwise else X
                sample_weight = np.bincount(original, sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        model.fit(X, y, **weights, **routed_metadata(model, metadata))
        self.fitted_ = model
        return self


class OnSafeRows(OnDistinctRows):
    """Chooses the rows that a model would hold out by itself, keeping groups and time intact."""

    def __init__(self, wrapped: Any, bound_metadata: np.ndarray, inner_seed: int) -> None:
        super().__init__(wrapped, bound_metadata)
        self.inner_seed = inner_seed

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        model, n_rows = clone(self.wrapped), num_samples(X)
        metadata = self.bound_metadata if groups is None else groups
        params = model.get_params(deep=False)
        rows = FitData(X, y, {} if sample_weight is None else {"sample_weight": sample_weight})
        if not can_be_steered(model, params, n_rows):
            model.fit(X, y, **rows.params)
        elif len(metadata) != n_rows:
            # The study's own test rows stay apart, so its score is still this model's.
            warnings.warn(
                f"{type(model).__name__} holds out some of its rows, but a step around it changes "
                "them, so that split cannot keep groups and time apart.",
                stacklevel=1,
            )
            model.fit(X, y, **rows.params)
        elif stopping := own_stopping(model, params, self.inner_seed):
            rows, held = divided(rows, stopping.split(n_rows, y, metadata))
            with stopping.on(held, model):
                model.fit(rows.X, rows.y, **rows.params)
        else:
            units = metadata_field(metadata, "group")
            n_folds = DEFAULT_FOLDS if units is None else min(DEFAULT_FOLDS, len(set(units)))
            folds = InnerFolds(n_folds, True, self.inner_seed).split(X, y, metadata)
            fit_with_probabilities(model, X, y, sample_weight, list(folds))
        self.fitted_ = model
        return self


def divided(rows: FitData, sides: Pair | None) -> tuple[FitData, FitData]:
    """Cut rows into those to fit and those to validate on."""
    assert sides is not None
    fit, held = (
        FitData(take(rows.X, side), take(rows.y, side), rows_of_params(rows.X, rows.params, side))
        for side in sides
    )
    return fit, held


def can_be_steered(model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
    """Whether a model splits its rows by itself, and dcv can choose that split for it."""
    if not splits_by_itself(model, params, n_rows):
        return False
    if isinstance(model, SVC | NuSVC):
        return True
    return stopper_of(model) is not None and params.get("solver") != "lbfgs"


def own_stopping(model: Any, params: Mapping[str, Any], seed: int) -> Stopping | None:
    """Describe the early stopping that such a model is set to; None if it has none."""
    if "validation_fraction" not in params:
        return None
    fewest_rows = _AUTOMATIC_STOPPING if params.get("early_stopping") == "auto" else 0
    return Stopping(None, params["validation_fraction"], is_classifier(model), seed, fewest_rows)


def routed_metadata(model: Any, metadata: np.ndarray | None) -> dict[str, Any]:
    """Make the fit argument that takes row metadata to a model's splitters, while routing is on."""
    is_wanted = is_routing() and get_routing_for_object(model).consumes("fit", ["groups"])
    return {"groups": metadata} if is_wanted and metadata is not None else {}


def splits_by_itself(model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
    """Whether a model holds some of its rows out in a way that takes no splitter."""
    if "validation_fraction" in params:
        stops = params.get("early_stopping", params.get("n_iter_no_change") is not None)
        stops = n_rows > _AUTOMATIC_STOPPING if stops == "auto" else stops
        return bool(stops) and params["validation_fraction"] is not None
    return params.get("probability") is True or leaves_one_out(params)


def leaves_one_out(params: Mapping[str, Any]) -> bool:
    """Whether these are the parameters of a `RidgeCV` or `RidgeClassifierCV` without a `cv`."""
    return "store_cv_results" in params and params["cv"] is None


def unwrapped(wrapper: Wrapper, seconds: float = 0) -> Any:
    return getattr(wrapper, "fitted_", wrapper.wrapped)


def without_wrappers(model: Any) -> Any:
    """Put the user's own estimators and splitters back into a fitted model, in place.

    Every attribute is followed, and not only parameters, since fitted parts are clones of those.
    """
    seen: dict[int, Any] = {}
    pending = []

    def restored(thing: Any) -> Any:
        if isinstance(thing, InnerFolds):
            return thing.cv
        if isinstance(thing, Wrapper):
            return restored(unwrapped(thing))
        if type(thing) is tuple:
            parts = tuple(map(restored, thing))
            return thing if all(map(is_, parts, thing)) else parts
        if not isinstance(thing, (*SCALARS, type, ModuleType, FrozenEstimator)):
            if id(thing) not in seen:
                pending.append(thing)
            seen[id(thing)] = thing
        return thing

    model = restored(model)
    while pending:
        holder = pending.pop()
        if isinstance(holder, np.ndarray) and holder.dtype == object:
            holder = np.asarray(holder).flat
        elif not isinstance(holder, dict | list):
            holder = getattr(holder, "__dict__", {})
        for key, part in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
            if (own := restored(part)) is not part:
                holder[key] = own
    return model
