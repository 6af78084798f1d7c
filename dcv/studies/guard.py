"""Takes weights to a model's fit, and groups, time and copies of a row to the splits inside it."""

import inspect
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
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
from dcv.core.sklearn_private import are_valid_params, num_samples
from dcv.data.rows import take
from dcv.metrics.queries import query_argument
from dcv.splits.inner import InnerFolds, are_related, metadata_field
from dcv.splits.safe import is_number, is_share
from dcv.studies.compat.routing import is_routing
from dcv.studies.rankers import ranks_queries, sorted_by_query, with_queries
from dcv.studies.wrappers import (
    OnDistinctRows,
    OnSafeRows,
    Wrapper,
    can_be_steered,
    divided,
    leaves_one_out,
    routed_metadata,
    splits_by_itself,
)
from dcv.worker.boosters import FitData, is_boosted, keep_catboost_quiet
from dcv.worker.request import Candidate
from dcv.worker.stopping import Stopping, last_of, rounds_of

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
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        row_metadata: Any = None,
        **params: Any,
    ) -> Self:
        model, metadata, held = clone(self.wrapped), row_metadata, None
        keep_catboost_quiet(model)
        stopping = self._stopping_of(model)
        spared = last_of(model)[0] if stopping else None
        # Where the rows are cut more than once, only routing can tell each splitter which it has.
        routes = is_routing() or (metadata is not None and _splits_within_samples(model, metadata))
        if sample_weight is not None:
            params["sample_weight" if routes else weight_argument(model)] = sample_weight
        rows, by_queries = FitData(X, y, params), ranks_queries(model, X, params, metadata)
        if by_queries:
            rows, metadata = sorted_by_query(rows, metadata)
        held_metadata = None
        if stopping and (sides := stopping.split(num_samples(X), rows.y, metadata)):
            rows, held = divided(rows, sides)
            metadata, held_metadata = (take(metadata, side) for side in sides)
        if by_queries:
            rows, held = with_queries(model, rows, metadata, held, held_metadata)
        if metadata is not None:
            model = with_inner_cv(model, metadata, self.inner_seed, routes, spared)
        needs_requests = routes and sample_weight is not None and not is_routing()
        with config_context(enable_metadata_routing=routes):
            if needs_requests:
                request_weights(model)
            routed = routed_metadata(model, metadata)
            with stopping.on(held, model) if stopping and held else nullcontext():
                model.fit(rows.X, rows.y, **rows.params, **routed)
        self.fitted_ = model
        if stopping:
            self.stopped_rounds_ = rounds_of(model)
        return self

    def _stopping_of(self, model: Any) -> Stopping | None:
        return None


class Stopped(Guarded):
    """Also holds out validation rows, on which the model's last step stops."""

    def __init__(self, wrapped: Any, inner_seed: int, stopping: Stopping) -> None:
        super().__init__(wrapped, inner_seed)
        self.stopping = stopping

    def _stopping_of(self, model: Any) -> Stopping | None:
        # A search around it may have set another last step.
        applies = self.stopping.patience is None or is_boosted(last_of(model)[0])
        return self.stopping if applies else None


def without_stopped(candidate: Candidate) -> Candidate:
    """Have its trials stop a `Stopped` candidate where they can, so that its steps are shared."""
    wrapper, fit_params = candidate.estimator, dict(candidate.fit_params)
    if not isinstance(wrapper, Stopped) or any(map(may_change_splits, candidate.params.items())):
        return candidate
    model, metadata = wrapper.wrapped, fit_params.pop("row_metadata", None)
    last = last_of(model)[0]
    if not is_boosted(last) or (
        metadata is not None and splits_inside(model, Ties.of(metadata), last)
    ):
        return candidate
    if "sample_weight" in fit_params:
        fit_params[weight_argument(model)] = fit_params.pop("sample_weight")
    candidate = replace(candidate, estimator=model, fit_params=fit_params)
    return replace(candidate, stopping=wrapper.stopping, row_metadata=metadata)


def may_change_splits(param: tuple[str, Any]) -> bool:
    """Whether a parameter, as a name and a value, could change how a model splits its rows."""
    name, value = param
    return name.rpartition("__")[2] in SWITCHES or any(map(is_estimator, Anatomy().parts(value)))


def with_inner_cv(
    model: Any, metadata: np.ndarray, seed: int, routes: bool = False, spared: Any = None
) -> Any:
    """Copy a model, giving its splitters at any depth the metadata of its training rows.

    The part `spared` gets its validation rows by other means.
    """
    switched = _switched_in_grids(model)

    def change(part: Any, path: str) -> Any:
        if not is_estimator(part) or part is spared:
            return part
        params = part.get_params(deep=False)
        # A grid may switch such a split on later.
        may_split = switched & params.keys() - {"cv"}
        if are_related(metadata) and (
            can_be_steered(part, params, len(metadata))
            or (
                may_split
                and can_be_steered(part, params | dict.fromkeys(may_split, True), len(metadata))
            )
        ):
            return OnSafeRows(part, metadata, seed)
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
            if is_forced or may_split:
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
        return are_related(metadata) and not needs_no_cv
    return _has_folds(params) and not _has_fixed_folds(owner, params)


def _switched_in_grids(thing: Any) -> set[str]:
    anatomy = Anatomy()
    estimators = filter(is_estimator, anatomy.parts(thing))
    grids = [anatomy.params(each).get(name) or [] for each in estimators for name in _GRIDS]
    parts = (part for grid in grids for part in ([grid] if isinstance(grid, Mapping) else grid))
    return {key.rpartition("__")[2] for part in parts for key in part} & SWITCHES


class Ties(NamedTuple):
    """What binds training rows together. Each is their number if it holds, and otherwise 0."""

    n_resampled: int  # some are copies
    n_related: int  # they have groups or time

    @classmethod
    def of(cls, metadata: np.ndarray | None) -> Self:
        if metadata is None:
            return cls(0, 0)
        holds = metadata_field(metadata, "row") is not None, are_related(metadata)
        return cls(*(len(metadata) if each else 0 for each in holds))


def splits_inside(thing: Any, ties: Ties, spared: Any = None) -> bool:
    """Whether an estimator, or a container of them, has splits that row metadata bears on."""
    anatomy = Anatomy()
    if ties.n_related and any(map(query_argument, anatomy.parts(thing))):
        return True  # a ranker divides its rows into queries
    return any(
        _has_folds(params := anatomy.params(part))
        or (ties.n_resampled and splits_by_itself(part, params, ties.n_resampled))
        or (ties.n_related and can_be_steered(part, params, ties.n_related))
        for part in filter(is_estimator, anatomy.parts(thing))
        if part is not spared
    )


def search_splits_inside(search: Any, ties: Ties) -> bool:
    """Whether anything that a search tries has such splits."""
    params = search.get_params(deep=False)
    return splits_inside(params, ties) or bool(_switched_in_grids(search))


def _splits_within_samples(model: Any, metadata: np.ndarray) -> bool:
    anatomy, ties = Anatomy(), Ties.of(metadata)
    return any(
        (_has_folds(params := anatomy.params(part)) or "max_samples" in params)
        and search_splits_inside(part, ties)
        for part in filter(is_estimator, anatomy.parts(model))
    )


def is_search(model: Any) -> bool:
    return hasattr(model, "refit") and hasattr(model, "cv") and hasattr(model, "estimator")


class LastStep(NamedTuple):
    """The estimator at the end of a model's pipelines and searches."""

    estimator: Any
    params: Mapping[str, Any]
    prefix: str  # of its parameters' names in the model
    is_tuned: bool  # a search lies around it


def last_step_of(model: Any, params: Mapping[str, Any], anatomy: Anatomy) -> LastStep:
    """Find a model's last step as it will be once `params` are set, without setting them."""
    prefix, is_tuned = "", False
    while is_search(model) or hasattr(type(model), "named_steps"):
        is_tuned |= is_search(model)
        steps = [("estimator", model.estimator)] if is_search(model) else model.steps
        if not (steps := params.get(f"{prefix}steps", steps)):
            break
        name, step = steps[-1]
        model, prefix = params.get(prefix + name, step), f"{prefix}{name}__"
    own = {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
    known = anatomy.params(model) if is_estimator(model) else {}
    return LastStep(model, known | own, prefix, is_tuned)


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
