"""Takes weights to a model's fit, and groups, time and copies of a row to the splits inside it."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import KFold
from sklearn.utils.metadata_routing import get_routing_for_object

from dcv.core.anatomy import Anatomy, is_estimator, is_splitter
from dcv.core.cloning import rebuilt, with_params
from dcv.core.sklearn_private import are_valid_params
from dcv.splits.inner import InnerFolds, metadata_field
from dcv.splits.safe import is_number, is_share
from dcv.studies.compat.routing import is_routing
from dcv.studies.wrappers import (
    OnDistinctRows,
    Wrapper,
    leaves_one_out,
    routed_metadata,
    splits_by_itself,
)

# Parameters that can make a model split its rows.
SWITCHES = frozenset(
    {"cv", "early_stopping", "n_iter_no_change", "probability", "validation_fraction"}
)
_GRIDS = ("param_grid", "param_distributions")


class Guarded(Wrapper):
    """Takes the metadata of its training rows, and hands it to whatever splits them."""

    __metadata_request__fit = {"row_metadata": True, "sample_weight": True}  # noqa: RUF012
    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

    def __init__(self, wrapped: Any, inner_seed: int) -> None:
        self.wrapped = wrapped
        self.inner_seed = inner_seed

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, row_metadata: Any = None
    ) -> Self:
        model = clone(self.wrapped)
        # Where the rows are cut more than once, only routing can tell each splitter which it has.
        routes = is_routing() or (
            row_metadata is not None and _splits_within_samples(model, row_metadata)
        )
        if row_metadata is not None:
            model = with_inner_cv(model, row_metadata, self.inner_seed, routes)
        params = {}
        if sample_weight is not None:
            params["sample_weight" if routes else weight_argument(model)] = sample_weight
        needs_requests = routes and sample_weight is not None and not is_routing()
        with config_context(enable_metadata_routing=routes):
            if needs_requests:
                request_weights(model)
            model.fit(X, y, **params, **routed_metadata(model, row_metadata))
        self.fitted_ = model
        return self


def with_inner_cv(model: Any, metadata: np.ndarray, seed: int, routes: bool = False) -> Any:
    """Copy a model, giving its splitters at any depth the metadata of its training rows."""
    switched = _switched_in_grids(model)

    def change(part: Any, path: str) -> Any:
        if not is_estimator(part):
            return part
        params = part.get_params(deep=False)
        changes = folds_for(part, params, metadata, seed, bound=metadata)
        if metadata_field(metadata, "row") is not None and "cv" not in changes:
            is_forced = splits_by_itself(part, params, len(metadata)) or _has_fixed_folds(
                part, params
            )
            if is_forced and not takes_weights(part):
                raise ValueError(
                    f"{type(part).__name__} splits its rows by itself and takes no weights, so "
                    "copies of a row would land on both sides. Use dcv.evaluate with "
                    "cv=ShuffleSplit(...) in place of a bootstrap."
                )
            if is_forced or (switched & params.keys() - {"cv"}):
                return OnDistinctRows(part, metadata)
        if "final_estimator" in params:
            changes["final_estimator"] = final_of(part, params["final_estimator"])
        return with_params(part, changes)

    def final_of(stack: Any, final: Any) -> Any:
        if final is None:
            final = change(LogisticRegression() if is_classifier(stack) else RidgeCV(), "")
        # A stack hands its last model all that was routed, asked for or not.
        return (
            OnDistinctRows(final, metadata) if routes and not isinstance(final, Wrapper) else final
        )

    return rebuilt(model, change)


def folds_for(
    owner: Any, params: Mapping[str, Any], metadata: np.ndarray, seed: int, bound: np.ndarray | None
) -> dict[str, Any]:
    """Give the parameters that make an estimator's own folds safe; none if it has no folds."""
    if not _takes_folds(owner, dict(params), metadata):
        return {}
    predicts_every_row = (
        "final_estimator" in params
        or "order" in params
        or "target_type" in params
        or params.get("ensemble") is False
        or type(params.get("estimator")).__name__ == "FrozenEstimator"
    )
    classifies = hasattr(owner, "__sklearn_tags__") and is_classifier(owner)
    return {"cv": InnerFolds(params["cv"], classifies, seed, predicts_every_row, bound)}


def _has_folds(params: Mapping[str, Any]) -> bool:
    cv = params.get("cv", "")
    is_off = cv is None and "order" in params  # a chain then uses the true labels
    return (is_number(cv) or is_share(cv) or is_splitter(cv)) and not is_off


def _has_fixed_folds(owner: Any, params: Mapping[str, Any]) -> bool:
    return _has_folds(params) and not are_valid_params(type(owner), {"cv": KFold()})


def _takes_folds(owner: Any, params: dict[str, Any], metadata: np.ndarray) -> bool:
    if leaves_one_out(params):
        needs_no_cv = params["store_cv_results"] or params.get("alpha_per_target")
        return metadata.dtype.names != ("row",) and not needs_no_cv
    return _has_folds(params) and not _has_fixed_folds(owner, params)


def _switched_in_grids(thing: Any) -> set[str]:
    anatomy = Anatomy()
    estimators = filter(is_estimator, anatomy.parts(thing))
    grids = [anatomy.params(each).get(name) or [] for each in estimators for name in _GRIDS]
    parts = (part for grid in grids for part in ([grid] if isinstance(grid, Mapping) else grid))
    return {key.rpartition("__")[2] for part in parts for key in part} & SWITCHES


def splits_inside(thing: Any, n_resampled: int) -> bool:
    """Whether an estimator, or a container of them, has splits that row metadata bears on.

    `n_resampled` is the number of training rows if some are copies, and otherwise 0.
    """
    anatomy = Anatomy()
    return any(
        _has_folds(params := anatomy.params(part))
        or (n_resampled and splits_by_itself(part, params, n_resampled))
        for part in filter(is_estimator, anatomy.parts(thing))
    )


def search_splits_inside(search: Any, n_resampled: int) -> bool:
    """Whether anything that a search tries has such splits."""
    params = search.get_params(deep=False)
    return splits_inside(params, n_resampled) or bool(_switched_in_grids(search))


def _splits_within_samples(model: Any, metadata: np.ndarray) -> bool:
    anatomy, n_resampled = (
        Anatomy(),
        0 if metadata_field(metadata, "row") is None else len(metadata),
    )
    return any(
        (_has_folds(params := anatomy.params(part)) or "max_samples" in params)
        and search_splits_inside(part, n_resampled)
        for part in filter(is_estimator, anatomy.parts(model))
    )


def is_search(model: Any) -> bool:
    return hasattr(model, "refit") and hasattr(model, "cv") and hasattr(model, "estimator")


class LastStep(NamedTuple):
    """The estimator at the end of a model's pipelines and searches."""

    estimator: Any
    params: Mapping[str, Any]
    prefix: str  # of its parameters' names in the model


def last_step_of(model: Any, params: Mapping[str, Any], anatomy: Anatomy) -> LastStep:
    """Find a model's last step as it will be once `params` are set, without setting them."""
    prefix = ""
    while is_search(model) or hasattr(type(model), "named_steps"):
        is_tuned = is_search(model)
        steps = [("estimator", model.estimator)] if is_tuned else model.steps
        if not (steps := params.get(f"{prefix}steps", steps)):
            break
        name, step = steps[-1]
        model, prefix = params.get(prefix + name, step), f"{prefix}{name}__"
    own = {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
    return LastStep(model, (anatomy.params(model) if is_estimator(model) else {}) | own, prefix)


def takes_weights(model: Any) -> bool:
    arguments = inspect.signature(model.fit).parameters.values()
    return any(a.name == "sample_weight" or a.kind is a.VAR_KEYWORD for a in arguments)


def weight_argument(model: Any, params: Mapping[str, Any] | None = None) -> str:
    """Find the name under which `fit` takes weights for the last step, once `params` are set."""
    if is_routing():
        if not get_routing_for_object(model).consumes("fit", ["sample_weight"]):
            raise ValueError(
                f"Metadata routing is on, and nothing in {type(model).__name__} asks for "
                "sample_weight. Call set_fit_request(sample_weight=True) on the steps that should."
            )
        return "sample_weight"
    prefix = ""
    while is_search(model) or hasattr(type(model), "named_steps"):
        if is_search(model):
            model = model.estimator
        else:
            name, step = model.steps[-1]
            model, prefix = (params or {}).get(prefix + name, step), f"{prefix}{name}__"
    if is_estimator(model) and not takes_weights(model):
        raise ValueError(
            f"sample_weight is given, but {type(model).__name__}.fit takes no weights."
        )
    return f"{prefix}sample_weight"


def request_weights(model: Any) -> None:
    """Under routing, have weights go where they would without: to predictors and scorers.

    This changes `model` in place, apart from its frozen parts, which are the user's own objects.
    """

    def request(part: Any, path: str) -> Any:
        for method in ("fit", "score"):
            setter = getattr(part, f"set_{method}_request", None)
            if setter and "sample_weight" in inspect.signature(setter).parameters:
                setter(sample_weight=hasattr(part, "predict"))
        if is_estimator(part) and hasattr(part, "cv") and vars(part).get("scoring") in names:
            part.scoring = get_scorer(part.scoring).set_score_request(sample_weight=True)
        return part

    names = get_scorer_names()
    rebuilt(model, request)
