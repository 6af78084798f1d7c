"""From a model and its parameters to a candidate that is seeded, weighted and guarded."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from sklearn.base import clone

from dcv.core.anatomy import SCALARS, Anatomy, is_estimator
from dcv.core.cloning import with_params
from dcv.core.errors import did_you_mean
from dcv.core.seeds import seed_at, seeded
from dcv.splits.inner import InnerFolds
from dcv.studies.compat.tuning import SKLEARN_SEARCHES
from dcv.studies.design import SplitRows
from dcv.studies.guard import (
    SWITCHES,
    Guarded,
    folds_for,
    last_step_of,
    search_splits_inside,
    splits_inside,
    weight_argument,
    with_inner_cv,
)
from dcv.studies.wrappers import unwrapped
from dcv.worker.request import Candidate


class Candidates:
    """Makes the candidates of one model. They share objects wherever they agree."""

    def __init__(
        self,
        name: str,
        model: Any,
        rows: SplitRows,
        fit_params: Mapping[str, Any],
        early_stopping: int | None,
    ) -> None:
        self._name, self._given, self._model = name, model, seeded(model, rows.seed)
        self._rows, self._seed = rows, rows.seed
        self._n_resampled = rows.design.n_rows if rows.has_copies else 0
        self._values: dict[tuple[str, int], tuple[Any, Any]] = {}
        self._needs_guard: dict[Any, bool] = {}
        self._anatomy = Anatomy()

    def make(self, params: Mapping[str, Any]) -> Candidate:
        seeded_params = {key: self._seeded(key, value) for key, value in params.items()}
        self._check_names(seeded_params)
        last = last_step_of(self._given, params, self._anatomy)
        has_free_seed = last.params.get("random_state", 0) is None
        return replace(self._make(seeded_params), has_free_seed=has_free_seed)

    def _make(self, params: Mapping[str, Any]) -> Candidate:
        weights = self._rows.data.table.weights
        argument = "" if weights is None else weight_argument(self._model, params)
        weighted = {} if weights is None else {"sample_weight": weights}
        is_guarded = self._is_guarded(params)
        if isinstance(self._model, SKLEARN_SEARCHES) and (is_guarded or "__" in argument):
            return self._search(
                with_params(self._model, clone(params, safe=False)), argument, weighted
            )
        if is_guarded:
            fit_params = {"row_metadata": self._rows.metadata, **weighted}
            return Candidate(self._guarded, params, fit_params, unwrapped, self._name)
        return Candidate(
            self._model, params, {argument: weights} if argument else {}, name=self._name
        )

    @cached_property
    def _guarded(self) -> Guarded:
        return Guarded(self._model, self._seed)

    @cached_property
    def _known(self) -> dict[str, Any]:
        return self._model.get_params()

    def _search(self, search: Any, argument: str, weighted: dict[str, Any]) -> Candidate:
        """Guard a search from within, so that its inner trials can still be flattened."""
        rows, changes, fit_params = self._rows, {}, dict(weighted)
        if rows.has_metadata:
            params = search.get_params(deep=False)
            if changes := folds_for(search, params, rows.metadata, self._seed, bound=None):
                fit_params["groups"] = rows.metadata
            if search_splits_inside(search, self._n_resampled):
                fit_params["row_metadata"] = rows.metadata
        # Weights under a step's name would reach the fits, but not the inner scores.
        if "row_metadata" in fit_params or "__" in argument:
            changes["estimator"] = Guarded(search.estimator, self._seed)
        return Candidate(with_params(search, changes), {}, fit_params, name=self._name)

    def _seeded(self, key: str, value: Any) -> Any:
        path, _, name = key.rpartition("__")
        if isinstance(value, SCALARS):
            return seed_at(self._seed, path) if value is None and name == "random_state" else value
        if (key, id(value)) not in self._values:
            self._values[key, id(value)] = (value, seeded(value, self._seed, key))
        return self._values[key, id(value)][1]

    def _check_names(self, params: Mapping[str, Any]) -> None:
        for key in params:
            if key not in self._known and not any(key.startswith(f"{other}__") for other in params):
                endings = [known for known in self._known if known.endswith(f"__{key}")]
                hint = did_you_mean(endings[0] if endings else key, self._known)
                # Some libraries take parameters that they do not list.
                try:
                    clone(self._model).set_params(**{key: params[key]})
                except (ValueError, AttributeError):
                    raise ValueError(f"The model has no parameter {key!r}.{hint}") from None
                self._known[key] = None

    def _is_guarded(self, params: Mapping[str, Any]) -> bool:
        if not self._rows.has_metadata:
            return False
        telling = {
            key: value
            for key, value in params.items()
            if key.rpartition("__")[2] in SWITCHES
            or any(map(is_estimator, self._anatomy.parts(value)))
        }
        key = self._anatomy.key(telling)
        if key not in self._needs_guard:
            model = with_params(self._model, clone(telling, safe=False))
            self._needs_guard[key] = splits_inside(model, self._n_resampled)
            if self._needs_guard[key]:
                self._try_inner_folds(model)
        return self._needs_guard[key]

    def _try_inner_folds(self, model: Any) -> None:
        """Refuse, before any work, inner splitters that do not suit the first training rows."""
        labels, train = self._rows.labels, self._rows.splits[0].train
        model = with_inner_cv(model, self._rows.metadata[train], self._seed)
        # A few rows of a resample say nothing about the others, and cannot leak.
        if labels.groups is None and labels.time is None:
            return
        some = labels.of_rows(train)
        for each in (part for part in Anatomy().parts(model) if isinstance(part, InnerFolds)):
            try:
                list(each.split(some.X, some.y))
            except ValueError as error:
                raise ValueError(
                    f"The inner folds of {self._name!r} do not suit: {error}"
                ) from error
