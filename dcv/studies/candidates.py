"""From a model and its parameters to a candidate that is seeded, weighted and guarded."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from dcv.core.anatomy import SCALARS, Anatomy, is_estimator
from dcv.core.errors import did_you_mean
from dcv.data.table import Table
from dcv.model_selection.searches import SEARCH_CLASSES
from dcv.splits.inner import InnerFolds
from dcv.studies.guard import (
    SWITCHES,
    Guarded,
    armed,
    folds_for,
    search_splits_inside,
    splits_inside,
)
from dcv.studies.models import seed_at, seeded, with_params
from dcv.studies.weights import weight_argument
from dcv.studies.wrappers import unwrapped
from dcv.worker.request import Candidate


class Candidates:
    """Makes the candidates of one model. They share objects wherever they agree."""

    def __init__(
        self,
        model: Any,
        name: str,
        table: Table,
        marks: np.ndarray | None,
        rows: np.ndarray,
        seed: int,
    ) -> None:
        """`rows` are some training rows, on which inner splitters are tried before any work."""
        self._model, self._name = seeded(model, seed), name
        self._table, self._marks, self._rows, self._seed = table, marks, rows, seed
        self._values: dict[tuple[str, int], tuple[Any, Any]] = {}
        self._needs_guard: dict[Any, bool] = {}
        self._anatomy = Anatomy()

    def make(self, params: Mapping[str, Any]) -> Candidate:
        params = {key: self._seeded(key, value) for key, value in params.items()}
        self._check_names(params)
        weights = self._table.weights
        argument = "" if weights is None else weight_argument(self._model, params)
        weighted = {} if weights is None else {"sample_weight": weights}
        is_guarded = self._is_guarded(params)
        if isinstance(self._model, tuple(SEARCH_CLASSES)) and (is_guarded or "__" in argument):
            return self._search(
                with_params(self._model, clone(params, safe=False)), argument, weighted
            )
        if is_guarded:
            fit_params = {"marks": self._marks, **weighted}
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
        """The search stays on the outside, so that its inner trials can be flattened."""
        marks, changes, fit_params = self._marks, {}, dict(weighted)
        if marks is not None:
            changes = folds_for(
                search, search.get_params(deep=False), marks, self._seed, bound=None
            )
            fit_params |= {"groups": marks} if changes else {}
            fit_params |= {"marks": marks} if search_splits_inside(search, marks) else {}
        # Weights under a step's name would reach the fits, but not the inner scores.
        if "marks" in fit_params or "__" in argument:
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
        marks = self._marks
        if marks is None:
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
            self._needs_guard[key] = splits_inside(model, marks)
            if self._needs_guard[key]:
                self._try_inner_folds(armed(model, marks[self._rows], self._seed))
        return self._needs_guard[key]

    def _try_inner_folds(self, model: Any) -> None:
        folds = [part for part in Anatomy().parts(model) if isinstance(part, InnerFolds)]
        some = self._table.of_rows(self._rows) if folds else self._table
        # A few rows of a resample say nothing about the others, and cannot leak.
        for each in folds if some.groups is not None or some.time is not None else ():
            try:
                list(each.split(some.X, some.y))
            except ValueError as error:
                raise ValueError(
                    f"The inner folds of {self._name!r} do not suit: {error}"
                ) from error
