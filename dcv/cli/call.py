"""From a study's plain values to the study that they describe."""

from typing import Any, NamedTuple

from dcv.cli.dataset import Dataset, load_dataset
from dcv.cli.design import count_splits, splitter
from dcv.cli.models import build, default_models, own_models, reads_raw_columns
from dcv.cli.scoring import checked_scoring, implied_task, read_metrics
from dcv.cli.spaces import grid_size, read_space
from dcv.cli.spec import MOST_CANDIDATES, MOST_TRIALS, Search, Spec, check_limit, given
from dcv.metrics import resolve_metrics
from dcv.model_selection import GridSearchCV, KFold, RandomizedSearchCV, StratifiedKFold
from dcv.splits.safe import DEFAULT_FOLDS
from dcv.strategies.space import Space
from dcv.studies.bootstrap import BootstrapStudy
from dcv.studies.search import SearchStudy, checked_count
from dcv.studies.study import Study


class Call(NamedTuple):
    study: Study
    n_candidates: dict[str, int]  # of the models that are tuned


def make_call(spec: Spec, notes: list[str]) -> Call:
    """Build the study. Whatever can be checked without the data is checked before it is read."""
    n_splits, scoring = count_splits(spec.design), read_metrics(spec.metrics)
    own = own_models(spec.models)
    is_raw = any(reads_raw_columns(model, own.get(name)) for name, model in spec.models.items())
    dataset = load_dataset(spec.data, implied_task(spec, own.values()), is_raw, notes)
    scoring = checked_scoring(scoring, dataset)
    wanted = spec.models or default_models(spec, dataset)
    models = {
        name: build(name, model, own.get(name), dataset.features, dataset.classifies)
        for name, model in wanted.items()
    }
    spaces = {name: read_space(m.space, models[name]) for name, m in wanted.items() if m.space}
    sizes = {name: _n_candidates(space, spec.search) for name, space in spaces.items()}
    common = {"X": dataset.table, **dataset.roles, "scoring": scoring, "random_state": spec.seed}
    fitting = {"epochs": spec.epochs, "max_train_rows": spec.max_train_rows}
    common |= {name: value for name, value in fitting.items() if value}
    kind, arguments = _of_design(spec, dataset)
    if given(spec.search) and not spaces:
        raise ValueError("[search] has nothing to tune. Give a model a space.")
    if kind is Study and len(models) == len(spaces) == 1:
        ((space,), (n_trials,)) = spaces.values(), sizes.values()
        kind = SearchStudy
        arguments |= {
            "space": space,
            "strategy": _strategy(space, spec.search),
            "n_candidates": spec.search.candidates,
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
        return Study, {"cv": cv}
    if design.stratify and not dataset.classifies:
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
    if strategy not in ("grid", "random") or search.test_size is not None:
        raise ValueError(
            "Models that are compared or bootstrapped are tuned inside each split, by the strategy "
            "'grid' or 'random' and without a test_size. For the others, keep just one model."
        )
    if strategy == "random":
        return RandomizedSearchCV(model, space, n_iter=n_candidates, scoring=scorer, cv=cv)
    return GridSearchCV(model, space, scoring=scorer, cv=cv)
