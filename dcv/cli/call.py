"""From a study's plain values to the study that they describe: its splits, metrics and search."""

import re
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import sklearn.model_selection as sk
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor

from dcv.cli.dataset import Dataset, load_dataset
from dcv.cli.models import (
    build,
    default_models,
    grid_size,
    imported,
    own_models,
    read_space,
    reads_raw_columns,
    with_fit_params,
)
from dcv.cli.spec import (
    MOST_CANDIDATES,
    MOST_REPLICATES,
    MOST_SPLITS,
    MOST_TRIALS,
    DesignSection,
    Search,
    Spec,
    check_limit,
    given,
)
from dcv.metrics import resolve_metrics
from dcv.model_selection import GridSearchCV, KFold, RandomizedSearchCV, StratifiedKFold
from dcv.splits import Holdout, Rolling
from dcv.splits.safe import DEFAULT_FOLDS
from dcv.strategies.space import Space
from dcv.studies.bootstrap import BootstrapStudy
from dcv.studies.candidates import check_early_stopping
from dcv.studies.search import SearchStudy, checked_budget, checked_count
from dcv.studies.study import Study

_KEYS = {
    "folds": ("folds", "repeats"),
    "holdout": ("test_size",),
    "shuffle": ("test_size", "repeats"),
    "rolling": ("folds", "test_size", "train_size", "gap", "step", "horizon"),
    "bootstrap": ("replicates", "stratify", "estimates", "block"),
}
_TEST_SIZE, _SHUFFLES, _REPLICATES = 0.2, 10, 1000

_COLUMN = "column:"

_REGRESSION_METRIC = re.compile(r"^(r2|r?ms?[al]?p?e)$|error|deviance|variance")
_CHECKED_BY_STUDY = ("mase", "ndcg", "c_index")  # they read more than the target
_FOR_MANY_CLASSES = {
    "roc_auc": "roc_auc_ovr",
    **{name: f"{name}_macro" for name in ("f1", "precision", "recall", "jaccard")},
}


class Call(NamedTuple):
    study: Study
    n_candidates: dict[str, int]  # of the models that are tuned


def make_call(spec: Spec, notes: list[str]) -> Call:
    """Build the study. Whatever can be checked without the data is checked before it is read."""
    n_splits, scoring = count_splits(spec.design), read_metrics(spec.metrics)
    checked_budget(spec.search.time_budget)
    own = own_models(spec.models)
    if spec.data.event and (not own or len(own) < len(spec.models)):
        raise ValueError(
            "--event needs survival models of your own, such as "
            "--model sksurv.linear_model:CoxPHSurvivalAnalysis."
        )
    is_raw = any(reads_raw_columns(model, own.get(name)) for name, model in spec.models.items())
    hint, rolls = implied_task(spec, own.values()), spec.design.kind == "rolling"
    columns = {
        name: value.removeprefix(_COLUMN)
        for name, value in spec.fit_params.items()
        if isinstance(value, str) and value.startswith(_COLUMN)
    }
    dataset = load_dataset(spec.data, hint, is_raw, notes, rolls, [*columns.values()])
    scoring = checked_scoring(scoring, dataset)
    wanted = spec.models or default_models(spec, dataset)
    models = {
        name: build(name, model, own.get(name), dataset.features, dataset.classifies)
        for name, model in wanted.items()
    }
    of_rows = dict(zip(columns, dataset.for_fit, strict=True))
    fit_params = with_fit_params(models, spec.fit_params | of_rows)
    spaces = {name: read_space(m.space, models[name]) for name, m in wanted.items() if m.space}
    sizes = {name: _n_candidates(space, spec.search) for name, space in spaces.items()}
    common = {"X": dataset.table, **dataset.roles, "scoring": scoring, "random_state": spec.seed}
    asked: dict[str, Any] = {"epochs": spec.epochs, "max_train_rows": spec.max_train_rows}
    asked |= {"early_stopping": spec.early_stopping, "fit_params": fit_params}
    asked |= {"importance": spec.importance, "predictions": spec.predictions}
    asked |= {"subgroups": dataset.subgroups}
    check_early_stopping(spec.early_stopping, models.values())
    common |= {name: value for name, value in asked.items() if value}
    kind, arguments = _of_design(spec, dataset)
    if given(spec.search) and not spaces:
        raise ValueError("[search] has nothing to tune. Give a model a space.")
    is_search = kind is Study and len(models) == len(spaces) == 1
    if spec.importance and (is_search or kind is not Study):
        raise ValueError("--importance is for `dcv evaluate`, and not for a search or a bootstrap.")
    if is_search:
        ((space,), (n_trials,)) = spaces.values(), sizes.values()
        kind = SearchStudy
        arguments |= {
            "space": space,
            "strategy": _strategy(space, spec.search),
            "n_candidates": spec.search.candidates,
            "time_budget": spec.search.time_budget,
            "test_size": spec.search.test_size,
            "refit": False,
        }
    else:
        # Given a number, the study makes inner folds that heed its groups and time.
        folds = StratifiedKFold if dataset.classifies else KFold
        is_free = spec.data.groups is None and not dataset.in_time
        cv = folds(DEFAULT_FOLDS, shuffle=True) if is_free else DEFAULT_FOLDS
        for name, space in spaces.items():
            models[name] = _nested(models[name], space, sizes[name], spec.search, scoring, cv)
        n_trials = len(models) + sum(sizes.values()) * DEFAULT_FOLDS
    check_limit(n_trials * n_splits, MOST_TRIALS, "trials")
    return Call(kind(models=models, remarks=tuple(notes), **common, **arguments), sizes)


def _of_design(spec: Spec, dataset: Dataset) -> tuple[type[Study], dict[str, Any]]:
    design = spec.design
    if design.kind != "bootstrap":
        has_groups = spec.data.groups is not None
        cv = splitter(design, dataset.classifies, has_groups, dataset.in_time, spec.seed)
        return Study, {"cv": cv, "repeats": (design.kind == "folds" and design.repeats) or 1}
    if dataset.in_time:
        raise ValueError(
            "These rows are in time, and a model refitted on a resample would see the future. "
            "Use `dcv evaluate`, or pass --no-time if order does not matter."
        )
    if design.block:
        raise ValueError("--block is for --predicted. Models that are refitted draw single rows.")
    if design.stratify and not (dataset.classifies or spec.data.event):
        raise ValueError("Only classes can be stratified, and this is regression.")
    return BootstrapStudy, {
        "n_replicates": count_splits(design),
        "stratify": bool(design.stratify),
        "estimates": design.estimates or (),
    }


def _strategy(space: dict[str, Any], search: Search) -> str:
    return search.strategy or ("random" if search.candidates or not grid_size(space) else "grid")


def _n_candidates(space: dict[str, Any], search: Search) -> int:
    n_drawn = checked_count(_strategy(space, search), search.candidates, Space(space))
    if not n_drawn and not grid_size(space):
        raise ValueError("A range has no grid. Give it steps, as in 0..1:11, or draw at 'random'.")
    n_candidates = min(filter(None, [n_drawn, grid_size(space)]))
    check_limit(n_candidates, MOST_CANDIDATES, "candidates")
    return n_candidates


def _nested(
    model: Any, space: dict[str, Any], n_candidates: int, search: Search, scoring: Any, cv: Any
) -> Any:
    strategy, scorer = _strategy(space, search), resolve_metrics(scoring)[0].scorer
    if strategy not in ("grid", "random") or given(search).keys() & {"test_size", "time_budget"}:
        raise ValueError(
            "Models that are compared or bootstrapped are tuned inside each split, by the strategy "
            "'grid' or 'random' and without a test_size or time_budget. For those and for other "
            "strategies, keep just one model and do not bootstrap it."
        )
    if strategy == "random":
        return RandomizedSearchCV(model, space, n_iter=n_candidates, scoring=scorer, cv=cv)
    return GridSearchCV(model, space, scoring=scorer, cv=cv)


def count_splits(design: DesignSection) -> int:
    """Count the splits, and check that the design's keys suit its kind and the limits."""
    keys = _KEYS[design.kind]
    if key := min(given(design).keys() - {"kind", *keys}, default=None):
        raise ValueError(f"A design of kind {design.kind!r} takes {', '.join(keys)}; not {key}.")
    if design.kind == "bootstrap":
        check_limit(n_splits := design.replicates or _REPLICATES, MOST_REPLICATES, "replicates")
        return n_splits
    n_folds = design.folds or (DEFAULT_FOLDS if "folds" in keys else 1)
    n_splits = n_folds * (design.repeats or (_SHUFFLES if design.kind == "shuffle" else 1))
    check_limit(n_splits, MOST_SPLITS, "splits")
    return n_splits


def splitter(
    design: DesignSection, classifies: bool, has_groups: bool, in_time: bool, seed: int
) -> Any:
    n_folds, n_splits = design.folds or DEFAULT_FOLDS, count_splits(design)
    if design.kind == "rolling":
        lengths = {k: v for k, v in given(design).items() if k not in ("kind", "folds")}
        return Rolling(n_folds, **lengths)
    if design.kind == "folds" and n_splits == n_folds:
        return n_folds
    if in_time:
        raise ValueError(
            "These rows are in time, and repeated or random splits would train on the future. "
            "Use plain folds or rolling windows, or pass --no-time if order does not matter."
        )
    test_size: Any = _TEST_SIZE if design.test_size is None else design.test_size
    if design.kind == "holdout":
        return Holdout(test_size, seed, stratify=classifies)
    if design.kind == "folds":
        return n_folds
    plain = sk.StratifiedShuffleSplit if classifies else sk.ShuffleSplit
    kind = sk.GroupShuffleSplit if has_groups else plain
    return kind(n_splits, test_size=test_size, random_state=seed)


def read_metrics(names: Iterable[str]) -> dict[str, Any]:
    scoring = {name: imported(name) if ":" in name else name.lower() for name in names}
    if scoring:
        resolve_metrics(scoring)
    return scoring


def implied_task(spec: Spec, own: Iterable[Any]) -> str | None:
    """The task that the models and metrics imply, for a target of whole numbers."""
    uses = {(model.use or name).lower() for name, model in spec.models.items()}
    metrics = [name.lower() for name in spec.metrics if ":" not in name]
    if "logistic" in uses or any(map(is_classifier, own)) or spec.data.positive is not None:
        return "classification"
    of_numbers = [name in _CHECKED_BY_STUDY or _REGRESSION_METRIC.search(name) for name in metrics]
    if any(map(is_regressor, own)) or (metrics and all(of_numbers)):
        return "regression"
    return None


def checked_scoring(scoring: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    """Try each named metric on a dummy model, so that one that cannot work costs no fits."""
    if not isinstance(dataset.roles["y"], str):
        return scoring or {"c_index": "c_index"}
    y = dataset.targets
    X = np.zeros((len(y), 1))
    model = (DummyClassifier() if dataset.classifies else DummyRegressor()).fit(X, y)
    for name in (name for name in scoring.values() if isinstance(name, str)):
        if name in _CHECKED_BY_STUDY:
            continue
        if not dataset.classifies and not _REGRESSION_METRIC.search(name):
            raise ValueError(
                f"{name} scores classes, but this is regression. Try mae, or see --task."
            )
        if name in _FOR_MANY_CLASSES and y.nunique() > 2:
            raise ValueError(
                f"{name} needs two classes, not {y.nunique()}. Use {_FOR_MANY_CLASSES[name]}."
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                resolve_metrics(name)[0].scorer(model, X, y)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} does not suit this target: {error}") from None
    default = "accuracy" if dataset.classifies else "r2"
    return scoring or {default: default}
