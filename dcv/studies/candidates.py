"""From a model and its parameters to a candidate that is seeded, weighted and guarded."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from dcv.core.anatomy import SCALARS, Anatomy, is_splitter
from dcv.core.cloning import with_params
from dcv.core.errors import did_you_mean
from dcv.core.seeds import seed_at, seeded
from dcv.splits.inner import InnerFolds, with_cutoffs
from dcv.studies.compat.tuning import SKLEARN_SEARCHES
from dcv.studies.design import SplitRows
from dcv.studies.drawing import draws_from_seed
from dcv.studies.guard import (
    Guarded,
    LastStep,
    Stopped,
    Ties,
    folds_for,
    is_search,
    last_step_of,
    may_change_splits,
    search_splits_inside,
    splits_inside,
    weight_argument,
    with_inner_cv,
)
from dcv.studies.wrappers import can_be_steered, own_stopping, unwrapped
from dcv.worker.boosters import is_boosted, stopper_of, with_clonable_catboost
from dcv.worker.request import Candidate
from dcv.worker.stopping import Stopping, last_of

# With fewer rows or groups than this, a tenth of them is too noisy a guide, so a fifth validates.
_FEW_UNITS = 10_000
_OWN_VALIDATION = {"eval_set", "eval_X", "X_val"}
_BOOSTERS = "XGBoost, LightGBM, CatBoost or scikit-learn's gradient boosting"


def has_booster(things: Any) -> bool:
    return any(map(is_boosted, Anatomy().parts(things)))


def check_early_stopping(patience: Any, models: Iterable[Any]) -> None:
    """Refuse a patience that is no count, or that none of these models and grids could use."""
    if patience is None:
        return
    if isinstance(patience, bool) or not isinstance(patience, Integral) or int(patience) < 1:
        raise ValueError(
            f"early_stopping must be a number of rounds above 0, such as 20; got {patience!r}."
        )
    if not has_booster(list(models)):
        raise ValueError(f"early_stopping needs a model that ends in {_BOOSTERS}.")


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
        model = with_clonable_catboost(model)
        self._name, self._given, self._model = name, model, seeded(model, rows.seed)
        self._rows, self._seed, self._patience = rows, rows.seed, early_stopping
        self._fit_params = checked_fit_params(fit_params, early_stopping)
        design = rows.design
        are_related = design.in_time or design.n_groups is not None
        self._ties = Ties(*(design.n_rows if tie else 0 for tie in (rows.has_copies, are_related)))
        self._values: dict[tuple[str, int], tuple[Any, Any]] = {}
        self._needs_guard: dict[Any, bool] = {}
        self._guards: dict[Stopping | None, Guarded] = {}
        self._anatomy = Anatomy()

    def make(self, params: Mapping[str, Any]) -> Candidate:
        seeded_params = self._with_seeds(params)
        self._check_names(seeded_params)
        last = last_step_of(self._given, params, self._anatomy)
        candidate = self._make(seeded_params, self._stopping(last), last)
        return replace(candidate, has_free_seed=last.params.get("random_state", 0) is None)

    def fixed_rounds(self, params: Mapping[str, Any], kept: Mapping[str, Any]) -> dict[str, Any]:
        """Give the parameters that replace a candidate's stopping by the median of its rounds.

        `kept` holds what its trials kept, by split.
        """
        last = last_step_of(self._given, params, self._anatomy)
        rounds, rates = (
            [value for value in kept.get(name, ()) if value is not None]
            for name in ("n_rounds", "learning_rate")
        )
        if last.is_tuned or not rounds or (stopper := stopper_of(last.estimator)) is None:
            return {}
        fixed = stopper.fixed(last.params, int(np.ceil(np.median(rounds))))
        if rates:
            fixed["learning_rate"] = float(np.median(rates))
        return {last.prefix + name: value for name, value in fixed.items()}

    def seeds(self, params: Mapping[str, Any], fitted: Any) -> dict[str, Any]:
        """Give the seeds that dcv chose for a candidate, where its fit draws from them."""
        given = with_params(self._given, clone(dict(params), safe=False)).get_params()
        model = with_params(self._model, clone(self._with_seeds(params), safe=False))
        chosen, parts = model.get_params(), {"": model} | model.get_params()
        if fitted is not None:  # some facts show only once a step is fitted
            parts |= {"": fitted} | fitted.get_params()
        found = {}
        for key, value in given.items():
            path, _, name = key.rpartition("__")
            if name == "random_state" and value is None and chosen[key] is not None:
                if draws_from_seed(parts[path], self._rows.design.n_rows):
                    found[key] = chosen[key]
            elif is_splitter(value) and repr(value) != repr(chosen[key]):
                found[key] = chosen[key]
        return found

    def _make(
        self, params: Mapping[str, Any], stopping: Stopping | None, last: LastStep
    ) -> Candidate:
        weights = self._rows.data.table.weights
        argument = "" if weights is None else weight_argument(self._model, params)
        if argument in self._fit_params:
            raise ValueError(f"Give weights as sample_weight or as {argument!r}, not as both.")
        weighted = {} if weights is None else {"sample_weight": weights}
        is_guarded = self._is_guarded(params, stopping is not None and not last.is_tuned)
        if isinstance(self._model, SKLEARN_SEARCHES) and (
            is_guarded or stopping or "__" in argument
        ):
            search = with_params(self._model, clone(params, safe=False))
            return self._search(search, argument, weighted, stopping)
        if is_guarded:
            fit_params = {"row_metadata": self._metadata, **weighted, **self._fit_params}
            if stopping not in self._guards:
                self._guards[stopping] = self._guarded(self._model, stopping)
            return Candidate(self._guards[stopping], params, fit_params, unwrapped, self._name)
        fit_params = {**({argument: weights} if argument else {}), **self._fit_params}
        candidate = Candidate(self._model, params, fit_params, name=self._name, stopping=stopping)
        return replace(candidate, row_metadata=self._metadata) if stopping else candidate

    def _stopping(self, last: LastStep) -> Stopping | None:
        """Decide whether dcv gives a candidate's last step its validation rows."""
        model, stopper = last.estimator, stopper_of(last.estimator)
        patience = self._patience
        if patience is None and stopper and not _has_own_validation(self._fit_params):
            patience = stopper.own_patience(last.params)
        if patience is not None and self._can_stop(last):
            design = self._rows.design
            share = 0.2 if (design.n_groups or design.n_rows) < _FEW_UNITS else 0.1
            size = last.params.get("validation_fraction") or share
            return Stopping(int(patience), size, is_classifier(self._model), self._seed)
        if last.is_tuned or _has_own_validation(self._fit_params):
            return None
        n_related = self._ties.n_related
        is_steered = n_related and can_be_steered(model, last.params, n_related)
        return own_stopping(model, last.params, self._seed) if is_steered else None

    def _can_stop(self, last: LastStep) -> bool:
        """Whether the last step is boosted. Refuse a boosted model that lies out of reach."""
        model = self._model
        is_searched = isinstance(model, SKLEARN_SEARCHES)
        inner = last_of(model.estimator)[0] if is_searched else model
        if not last.is_tuned or (is_searched and not is_search(inner)):
            if is_boosted(last.estimator):
                return True
            if not has_booster(last.estimator):
                return is_searched and has_booster(model)  # its grid may set one
        if self._patience is not None and has_booster([last.estimator]):
            raise ValueError(
                f"early_stopping cannot reach the boosted model in {self._name!r}. It must be the "
                "model itself or a pipeline's last step, with any search around the whole."
            )
        return False

    @cached_property
    def _metadata(self) -> Any:
        rows = self._rows
        return with_cutoffs(rows.metadata, rows.cv) if rows.has_metadata else None

    def _guarded(self, model: Any, stopping: Stopping | None) -> Guarded:
        return Stopped(model, self._seed, stopping) if stopping else Guarded(model, self._seed)

    @cached_property
    def _known(self) -> dict[str, Any]:
        return self._model.get_params()

    def _search(
        self, search: Any, argument: str, weighted: dict[str, Any], stopping: Stopping | None
    ) -> Candidate:
        """Guard a search from within, so that its inner trials can still be flattened."""
        metadata, changes, fit_params = self._metadata, {}, {**weighted, **self._fit_params}
        if metadata is not None:
            params = search.get_params(deep=False)
            if changes := folds_for(search, params, metadata, self._seed, bound=None):
                fit_params["groups"] = metadata
            if stopping or search_splits_inside(search, self._ties):
                fit_params["row_metadata"] = metadata
        # Weights under a step's name would reach the fits, but not the inner scores.
        if stopping or "row_metadata" in fit_params or "__" in argument:
            changes["estimator"] = self._guarded(search.estimator, stopping)
        return Candidate(with_params(search, changes), {}, fit_params, name=self._name)

    def _with_seeds(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self._seeded(key, value) for key, value in params.items()}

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

    def _is_guarded(self, params: Mapping[str, Any], spares_last: bool) -> bool:
        if not self._rows.has_metadata:
            return False
        telling = dict(filter(may_change_splits, params.items()))
        key = self._anatomy.key(telling), spares_last
        if key not in self._needs_guard:
            model = with_params(self._model, clone(telling, safe=False))
            spared = last_of(model)[0] if spares_last else None
            self._needs_guard[key] = splits_inside(model, self._ties, spared)
            if self._needs_guard[key]:
                self._try_inner_folds(model, spared)
        return self._needs_guard[key]

    def _try_inner_folds(self, model: Any, spared: Any) -> None:
        """Refuse, before any work, inner splitters that do not suit the first training rows."""
        labels, train = self._rows.labels, self._rows.splits[0].train
        model = with_inner_cv(model, self._metadata[train], self._seed, spared=spared)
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


def _has_own_validation(fit_params: Mapping[str, Any]) -> bool:
    return any(name.rpartition("__")[2] in _OWN_VALIDATION for name in fit_params)


def checked_fit_params(fit_params: Any, patience: int | None) -> dict[str, Any]:
    fit_params = {} if fit_params is None else fit_params
    if not isinstance(fit_params, Mapping) or not all(isinstance(k, str) for k in fit_params):
        raise TypeError(f"fit_params must be a dict of arguments by name; got {fit_params!r}.")
    if patience is not None and _has_own_validation(fit_params):
        raise ValueError(
            "early_stopping takes its own validation rows, so fit_params must not bring any."
        )
    return dict(fit_params)
