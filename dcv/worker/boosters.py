"""How each library's models stop on validation rows, and count and fix their rounds."""

import copy
import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import LabelEncoder

from dcv.core.anatomy import Anatomy, package_of
from dcv.core.sklearn_private import num_samples
from dcv.data.rows import stacked, take
from dcv.worker.config import Shared

Params = Mapping[str, Any]


class FitData(NamedTuple):
    """Rows, with the arguments of `fit` that are cut to them."""

    X: Any
    y: Any
    params: Params


class Stopper(ABC):
    """Fits one family of models with validation rows that it is given."""

    counts_rounds = True

    @abstractmethod
    def fit(self, model: Any, rows: FitData, held: FitData, patience: int | None) -> None:
        """Fit until `patience` rounds gain nothing on `held`; with None, as the model is set to."""

    def own_patience(self, params: Params) -> int | None:
        """Give the patience of a model that is set to stop, but takes no rows for it itself."""
        return None

    def n_rounds(self, fitted: Any) -> int:
        """Count the rounds that its predictions use."""
        raise NotImplementedError

    def fixed(self, params: Params, n_rounds: int) -> dict[str, Any]:
        """Give the parameters with which it runs just so many rounds, on all its rows."""
        raise NotImplementedError

    def chosen_rate(self, fitted: Any) -> float | None:
        """Give the learning rate, if it chose one that depends on the cap of its rounds."""
        return None


def _set(params: Params, names: str) -> list[str]:
    return [name for name in names.split() if params.get(name) is not None]


def _for_validation(rows: FitData, held: FitData, names: Mapping[str, str]) -> dict[str, Any]:
    """Rename the arguments that have a value for each row, as the library wants them."""
    return {names[name]: [held.params[name]] for name in _set(rows.params, " ".join(names))}


class _XGBoost(Stopper):
    def fit(self, model: Any, rows: FitData, held: FitData, patience: int | None) -> None:
        names = {name: f"{name}_eval_set" for name in ("sample_weight", "base_margin")}
        given = _for_validation(rows, held, names | {"qid": "eval_qid"})
        model.set_params(early_stopping_rounds=patience)
        given = {"verbose": False, **given, **rows.params}
        model.fit(rows.X, rows.y, eval_set=[(held.X, held.y)], **given)

    def own_patience(self, params: Params) -> int | None:
        return params.get("early_stopping_rounds") or None

    def n_rounds(self, fitted: Any) -> int:
        if fitted.booster == "gblinear":  # it cannot go back to its best round
            return fitted.get_booster().num_boosted_rounds()
        return fitted.best_iteration + 1

    def fixed(self, params: Params, n_rounds: int) -> dict[str, Any]:
        return {"n_estimators": n_rounds, **dict.fromkeys(_set(params, "early_stopping_rounds"))}


class _LightGBM(Stopper):
    _PATIENCE = "early_stopping_round early_stopping_rounds early_stopping n_iter_no_change"
    _ROUNDS = (
        "n_estimators num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds "
        "nrounds num_boost_round max_iter"
    )

    def fit(self, model: Any, rows: FitData, held: FitData, patience: int | None) -> None:
        names = {name: f"eval_{name}" for name in ("sample_weight", "init_score")}
        given = {**_for_validation(rows, held, names), **rows.params}
        takes = inspect.signature(model.fit).parameters
        if model.class_weight is not None and "eval_class_weight" in takes:
            given["eval_class_weight"] = [model.class_weight]
        if "eval_X" in takes:
            # Unlike those of `eval_set`, LightGBM does not number these labels itself.
            y = LabelEncoder().fit(rows.y).transform(held.y) if is_classifier(model) else held.y
            given |= {"eval_X": (held.X,), "eval_y": (y,)}
        else:
            given["eval_set"] = [(held.X, held.y)]
        params = model.get_params()
        model.set_params(**dict.fromkeys(_set(params, self._PATIENCE)))
        stop = sys.modules["lightgbm"].early_stopping(
            patience,
            first_metric_only=bool(params.get("first_metric_only")),
            verbose=False,
            min_delta=params.get("early_stopping_min_delta") or 0.0,
        )
        model.fit(rows.X, rows.y, **given | {"callbacks": [*(given.get("callbacks") or ()), stop]})

    def own_patience(self, params: Params) -> int | None:
        return next(
            (params[name] for name in _set(params, self._PATIENCE) if params[name] > 0), None
        )

    def n_rounds(self, fitted: Any) -> int:
        return fitted.best_iteration_ or fitted.booster_.current_iteration()

    def fixed(self, params: Params, n_rounds: int) -> dict[str, Any]:
        rounds = dict.fromkeys(_set(params, self._ROUNDS), n_rounds)
        return rounds | dict.fromkeys(_set(params, self._PATIENCE))


class _CatBoost(Stopper):
    COLUMNS = "cat_features text_features embedding_features"

    def fit(self, model: Any, rows: FitData, held: FitData, patience: int | None) -> None:
        given = {**model.get_params(), **rows.params}
        kinds = _set(given, self.COLUMNS)
        names = {"sample_weight": "weight", "baseline": "baseline", "group_id": "group_id"}
        by_row = {name: each for name, (each,) in _for_validation(rows, held, names).items()}
        pool = sys.modules["catboost"].Pool(
            held.X, held.y, **by_row, **{kind: given[kind] for kind in kinds}
        )
        model.fit(rows.X, rows.y, eval_set=pool, early_stopping_rounds=patience, **rows.params)

    def n_rounds(self, fitted: Any) -> int:
        return fitted.tree_count_

    def fixed(self, params: Params, n_rounds: int) -> dict[str, Any]:
        names = _set(params, "iterations n_estimators num_boost_round num_trees") or ["iterations"]
        return {names[0]: n_rounds, **dict.fromkeys(_set(params, "use_best_model"), False)}

    def chosen_rate(self, fitted: Any) -> float | None:
        return None if _set(fitted.get_params(), "learning_rate eta") else fitted.learning_rate_


class _HistogramBoosting(Stopper):
    def fit(self, model: Any, rows: FitData, held: FitData, patience: int | None) -> None:
        model.set_params(early_stopping=True, n_iter_no_change=patience or model.n_iter_no_change)
        weights = held.params["sample_weight"] if _set(rows.params, "sample_weight") else None
        given = {"X_val": held.X, "y_val": held.y, "sample_weight_val": weights}
        model.fit(rows.X, rows.y, **given, **rows.params)

    def n_rounds(self, fitted: Any) -> int:
        return fitted.n_iter_

    def fixed(self, params: Params, n_rounds: int) -> dict[str, Any]:
        return {"max_iter": n_rounds, "early_stopping": False}


class _SplitsItself(Stopper):
    """A model of scikit-learn's that takes no validation rows: its own split is answered."""

    counts_rounds = False

    def fit(self, model: Any, rows: FitData, held: FitData, patience: int | None) -> None:
        params = dict(rows.params)
        for name in _set(params, "sample_weight"):
            params[name] = stacked(params[name], held.params[name])
        X, y = stacked(rows.X, held.X), stacked(rows.y, held.y)
        with _holding_out(model, np.arange(num_samples(X)) >= num_samples(rows.X)):
            model.fit(X, y, **params)


class _GradientBoosting(_SplitsItself):
    counts_rounds = True

    def fit(self, model: Any, rows: FitData, held: FitData, patience: int | None) -> None:
        model.set_params(n_iter_no_change=patience or model.n_iter_no_change)
        super().fit(model, rows, held, patience)

    def n_rounds(self, fitted: Any) -> int:
        return fitted.n_estimators_

    def fixed(self, params: Params, n_rounds: int) -> dict[str, Any]:
        return {"n_estimators": n_rounds, **dict.fromkeys(_set(params, "n_iter_no_change"))}


# By the package and name of a base class, so that no library is imported.
_STOPPERS: dict[tuple[str, str], Stopper | None] = {
    ("xgboost", "XGBRFClassifier"): None,
    ("xgboost", "XGBRFRegressor"): None,
    ("xgboost", "XGBModel"): _XGBoost(),
    ("lightgbm", "LGBMModel"): _LightGBM(),
    ("catboost", "CatBoost"): _CatBoost(),
    ("sklearn", "BaseHistGradientBoosting"): _HistogramBoosting(),
    ("sklearn", "BaseGradientBoosting"): _GradientBoosting(),
    ("sklearn", "BaseMultilayerPerceptron"): _SplitsItself(),
    ("sklearn", "BaseSGD"): _SplitsItself(),
}


def stopper_of(model: Any) -> Stopper | None:
    bases = ((package_of(base), base.__name__) for base in type(model).__mro__)
    return next((_STOPPERS[base] for base in bases if base in _STOPPERS), None)


def is_boosted(model: Any) -> bool:
    return (stopper := stopper_of(model)) is not None and stopper.counts_rounds


def _catboosts_in(model: Any) -> list[Any]:
    parts = Anatomy().parts(model) if "catboost" in sys.modules else ()
    return [p for p in parts if isinstance(stopper_of(p), _CatBoost) and not p.is_fitted()]


def keep_catboost_quiet(model: Any) -> None:
    """Stop any CatBoost in an unfitted model from printing and writing files unasked."""
    for part in _catboosts_in(model):
        params = part.get_params()
        if not _set(params, "allow_writing_files train_dir save_snapshot"):
            part.set_params(allow_writing_files=False)
        if not _set(params, "verbose silent logging_level verbose_eval metric_period"):
            part.set_params(verbose=False)


def with_clonable_catboost(model: Any) -> Any:
    """Copy a model with tuples for CatBoost's lists of columns, on which `clone` would fail."""
    if not _catboosts_in(model):
        return model
    model = copy.deepcopy(model)
    for part in _catboosts_in(model):
        params = part.get_params()
        part.set_params(**{name: tuple(params[name]) for name in _set(params, _CatBoost.COLUMNS)})
    return model


# Gives the mask of the validation rows to the one split that this thread's fit is about to make.
_next_split: ContextVar[list[np.ndarray] | None] = ContextVar("next_split", default=None)


def _split_as_told(*arrays: Any, **settings: Any) -> list[Any]:
    if not (waiting := _next_split.get()):
        return train_test_split(*arrays, **settings)
    is_held = waiting.pop()
    return [take(array, np.flatnonzero(side)) for array in arrays for side in (~is_held, is_held)]


def _replacing_split(module: str) -> Callable[[], Any]:
    @contextmanager
    def replaced() -> Iterator[None]:
        names = vars(sys.modules[module])
        original, names["train_test_split"] = names["train_test_split"], _split_as_told
        try:
            yield
        finally:
            names["train_test_split"] = original

    return replaced


_SPLITTING_MODULES = {
    module: Shared(_replacing_split(module))
    for module in ("sklearn.ensemble._gb", "sklearn.neural_network._multilayer_perceptron")
}


@contextmanager
def _holding_out(model: Any, is_held: np.ndarray) -> Iterator[None]:
    """Have a model hold out these rows in its next fit. Other threads' fits are not affected."""
    waiting = [is_held]
    with ExitStack() as stack:
        if hasattr(model, "_make_validation_split"):
            model._make_validation_split = lambda *_, **__: waiting.pop()
            stack.callback(delattr, model, "_make_validation_split")
        for module in {base.__module__ for base in type(model).__mro__} & _SPLITTING_MODULES.keys():
            stack.enter_context(_SPLITTING_MODULES[module])
            stack.callback(_next_split.reset, _next_split.set(waiting))
        yield
    if waiting:
        raise RuntimeError(f"{type(model).__name__} did not take the validation rows it was given.")


def reads_only_predictions(score: Any, step: Any) -> bool:
    """Whether this is CatBoost's `score`, for a model that predicts one number for a target."""
    if getattr(score, "__module__", None) != "catboost.core" or step.is_users_code:
        return False
    params = {**step.estimator.get_params(), **step.overrides}
    return not any(
        "Uncertainty" in str(params.get(name)) for name in ("loss_function", "objective")
    )


def score_of_predictions(score: Any, model: Any, X: Any, y: Any) -> float:
    """Have CatBoost's own `score` judge what any model's `predict` gives."""
    stand_in = SimpleNamespace(
        _predict=lambda *args, **kwargs: model.predict(X),
        _get_default_prediction_type=str,
        _object=SimpleNamespace(_get_loss_function_name=str),
    )
    return score(stand_in, None, y)
