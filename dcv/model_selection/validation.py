"""scikit-learn's functions that cross-validate: scores, predictions, curves and permutations."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.model_selection as sk
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_random_state, indexable

from dcv.core.options import current_options
from dcv.core.seeds import peek_global_seed
from dcv.core.sklearn_private import (
    absolute_train_sizes,
    align_to_classes,
    check_groups,
    num_samples,
    shuffle_within_groups,
)
from dcv.data.rows import take
from dcv.model_selection.drop_in import drop_in_for, run_trials
from dcv.splits.derived import Growing, Permuted
from dcv.splits.drawn import Listed, draw_splits
from dcv.studies.compat.reporting import (
    error_handling,
    metric_names,
    raise_if_stopped,
    report_failures,
    scores_of,
)
from dcv.studies.compat.routing import UNNAMED, as_scorers, route
from dcv.worker.request import Candidate, Request, Scorer
from dcv.worker.sample import RowSample
from dcv.worker.scoring import Responses

_FIFTHS = np.linspace(0.1, 1.0, 5)

_BLIND_TO_THE_TARGET = (
    sk.GroupKFold,
    sk.GroupShuffleSplit,
    sk.KFold,
    sk.LeaveOneGroupOut,
    sk.LeaveOneOut,
    sk.PredefinedSplit,
    sk.RepeatedKFold,
    sk.ShuffleSplit,
    sk.TimeSeriesSplit,
)


@drop_in_for(sk.cross_validate)
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: Any = np.nan,
) -> dict[str, Any]:
    """This is dcv's drop-in. It gives the same numbers, runs where `dcv.options` says, and also
    takes a Dask collection or the path of Parquet files as `X`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> cross_validate(Ridge(), *load_diabetes(return_X_y=True), cv=3)["test_score"].round(2)
    array([0.37, 0.42, 0.44])
    """
    check_groups(groups)
    X, y = indexable(X, y)
    cv = sk.check_cv(cv, y, classifier=is_classifier(estimator))
    scorer = check_scoring(estimator, scoring=scoring, raise_exc=error_score == "raise")
    routed = route("cross_validate", estimator, cv, scorer, groups, params)
    pairs = list(cv.split(X, y, **routed.split)) if return_indices else []
    splits = (
        Listed(pairs, num_samples(X)) if return_indices else draw_splits(cv, X, y, **routed.split)
    )
    is_stored = current_options().store is not None  # then `dcv.load` can give intervals
    request = Request(
        [Candidate(estimator, fit_params=routed.fit)],
        splits,
        as_scorers(scorer, routed.score, y),
        seed=peek_global_seed(),
        parts=("test", "train") if return_train_score else ("test",),
        keep_models=return_estimator,
        sample=RowSample.of(1, splits, routed.split.get("groups")) if is_stored else None,
        **error_handling(error_score),
    )
    outcomes = run_trials(X, y, request, n_jobs, verbose, "cross_validate", cv)
    report_failures(outcomes, error_score)

    answer: dict[str, Any] = {
        "fit_time": outcomes.fit_time[0],
        "score_time": outcomes.score_time[0],
    }
    if return_estimator:
        models = outcomes.kept_table("model")[0]
        answer["estimator"] = [clone(estimator) if model is None else model for model in models]
    if return_indices:
        answer["indices"] = dict(zip(("train", "test"), zip(*pairs, strict=True), strict=True))
    for name in metric_names(scorer, [outcomes]) or [UNNAMED]:
        for part in request.parts:
            answer[f"{part}_{name or 'score'}"] = scores_of(outcomes, part, name, error_score)[0]
    return answer


@drop_in_for(sk.cross_val_score)
def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    error_score: Any = np.nan,
) -> np.ndarray:
    """This is dcv's drop-in. It gives the same numbers, runs where `dcv.options` says, and also
    takes a Dask collection or the path of Parquet files as `X`.
    """
    scoring = {"score": check_scoring(estimator, scoring=scoring)}
    return cross_validate(**locals())["test_score"]


@drop_in_for(sk.cross_val_predict)
def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    method: str = "predict",
) -> Any:
    """This is dcv's drop-in. It gives the same numbers, runs where `dcv.options` says, and also
    takes a Dask collection or the path of Parquet files as `X`.
    """
    check_groups(groups)
    X, y = indexable(X, y)
    routed = route("cross_val_predict", estimator, cv, None, groups, params)
    cv = sk.check_cv(cv, y, classifier=is_classifier(estimator))
    splits = draw_splits(cv, X, y, **routed.split)
    layout = splits.block(range(len(splits))).test
    tested = layout.rows.ravel() if layout.counts is None else layout.rows[layout.counts]
    n_rows = num_samples(X)
    if len(tested) != n_rows or len(np.unique(np.arange(n_rows)[tested])) != n_rows:
        raise ValueError("cross_val_predict only works for partitions")

    is_by_class = method != "predict" and y is not None
    if is_by_class:
        y = _encoded(np.asarray(y))
    request = Request(
        [Candidate(estimator, fit_params=routed.fit)],
        splits,
        scorers=(),
        seed=peek_global_seed(),
        raise_fit_errors=True,
        keep_responses=(method,),
    )
    outcomes = run_trials(X, y, request, n_jobs)
    raise_if_stopped(outcomes)
    kept = outcomes.kept["responses"][0]
    folds = _over_all_classes(kept, y, method) if is_by_class else [r[0][method] for r in kept]
    position = np.argsort(tested % n_rows)
    if sp.issparse(folds[0]):
        return sp.vstack(folds, format=folds[0].format)[position]
    if is_by_class and isinstance(folds[0], list):
        return [np.concatenate(label)[position] for label in zip(*folds, strict=True)]
    return np.concatenate(folds)[position]


def _checked(estimator: Any, X: Any, y: Any, groups: Any, cv: Any, scoring: Any) -> tuple[Any, ...]:
    """Check the arguments of a curve or a permutation test, in scikit-learn's order."""
    check_groups(groups)
    X, y, groups = indexable(X, y, groups)
    cv = sk.check_cv(cv, y, classifier=is_classifier(estimator))
    return X, y, groups, cv, check_scoring(estimator, scoring=scoring)


def _encoded(y: np.ndarray) -> np.ndarray:
    if y.ndim == 2:
        return np.column_stack([_encoded(column) for column in y.T])
    return LabelEncoder().fit_transform(y) if y.ndim == 1 else y


def _over_all_classes(kept: list[Responses], y: np.ndarray, method: str) -> list[Any]:
    """Give each fold's response a column for every class, seen in its training or not."""
    n_classes = np.max(y, axis=0) + 1
    folds: list[Any] = []
    for by_method, classes in kept:
        response = by_method[method]
        if isinstance(response, list):
            labels = zip(classes, response, n_classes, strict=True)
            folds.append([align_to_classes(*label, method) for label in labels])
        else:
            width = n_classes if y.ndim == 1 else y.shape[1]
            folds.append(align_to_classes(classes, response, width, method))
    return folds


@drop_in_for(sk.learning_curve)
def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    train_sizes: Any = _FIFTHS,
    cv: Any = None,
    scoring: Any = None,
    exploit_incremental_learning: bool = False,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    shuffle: bool = False,
    random_state: Any = None,
    error_score: Any = np.nan,
    return_times: bool = False,
    params: dict[str, Any] | None = None,
) -> tuple[np.ndarray, ...]:
    """This is dcv's drop-in. It gives the same numbers, runs where `dcv.options` says, and also
    takes a Dask collection or the path of Parquet files as `X`.
    """
    is_incremental = exploit_incremental_learning
    if is_incremental and not hasattr(estimator, "partial_fit"):
        raise ValueError(
            "An estimator must support the partial_fit interface to exploit incremental learning"
        )
    X, y, groups, cv, scorer = _checked(estimator, X, y, groups, cv, scoring)
    routed = route("learning_curve", estimator, cv, scorer, groups, params, ("fit", "partial_fit"))
    folds = draw_splits(cv, X, y, **routed.split)
    sizes = absolute_train_sizes(train_sizes, len(folds[0].train))
    if verbose > 0:
        print(f"[learning_curve] Training set sizes: {sizes}")
    if shuffle:
        generator = check_random_state(random_state)
        each = (folds[number] for number in range(len(folds)))
        folds = Listed(((generator.permutation(f.train), f.test) for f in each), folds.n_rows)

    fit_params = dict(routed.partial_fit if is_incremental else routed.fit)
    if is_incremental and is_classifier(estimator):
        fit_params["classes"] = np.unique(y)
    request = Request(
        [Candidate(estimator, fit_params=fit_params)],
        Growing(folds, tuple(sizes.tolist()), is_incremental, folds.n_rows),
        [Scorer(UNNAMED, scorer, routed.score)],
        seed=peek_global_seed(),
        parts=("test", "train"),
        raise_fit_errors=is_incremental or error_score == "raise",
        on_score_error=error_score,
        carry=len(sizes) if is_incremental else 1,
    )
    outcomes = run_trials(X, y, request, n_jobs, 0 if is_incremental else verbose)
    report_failures(outcomes, error_score)
    tables = [scores_of(outcomes, part, UNNAMED, error_score) for part in reversed(request.parts)]
    if return_times:
        tables += [outcomes.fit_time, outcomes.score_time]
    return sizes, *(table.reshape(-1, len(sizes)).T for table in tables)


@drop_in_for(sk.validation_curve)
def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    param_name: str,
    param_range: Any,
    groups: Any = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    error_score: Any = np.nan,
    params: dict[str, Any] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """This is dcv's drop-in. It gives the same numbers, runs where `dcv.options` says, and also
    takes a Dask collection or the path of Parquet files as `X`.
    """
    X, y, groups, cv, scorer = _checked(estimator, X, y, groups, cv, scoring)
    routed = route("validation_curve", estimator, cv, scorer, groups, params)
    request = Request(
        [Candidate(estimator, {param_name: value}, routed.fit) for value in param_range],
        draw_splits(cv, X, y, **routed.split),
        [Scorer(UNNAMED, scorer, routed.score)],
        seed=peek_global_seed(),
        parts=("test", "train"),
        **error_handling(error_score),
    )
    outcomes = run_trials(X, y, request, n_jobs, verbose, "validation_curve", cv)
    if error_score == "raise":
        raise_if_stopped(outcomes)
    test, train = (scores_of(outcomes, part, UNNAMED, error_score) for part in request.parts)
    return train, test


@drop_in_for(sk.permutation_test_score)
def permutation_test_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
) -> tuple[float, np.ndarray, float]:
    """This is dcv's drop-in. It gives the same numbers, runs where `dcv.options` says, and also
    takes a Dask collection or the path of Parquet files as `X`.
    """
    X, y, groups, cv, scorer = _checked(estimator, X, y, groups, cv, scoring)
    generator = check_random_state(random_state)
    routed = route("permutation_test_score", estimator, cv, scorer, groups, params)

    rows = np.arange(num_samples(y))
    orders: list[np.ndarray | None] = [None]
    folds = [draw_splits(cv, X, y, **routed.split)]
    for _ in range(n_permutations):
        order = shuffle_within_groups(rows, groups, generator)
        orders.append(order.astype(np.min_scalar_type(len(rows))))
        is_same = _always_splits_alike(cv)
        folds.append(folds[0] if is_same else draw_splits(cv, X, take(y, order), **routed.split))
    splits = Permuted(orders, folds)
    is_regular = len({len(each) for each in folds}) == 1
    request = Request(
        [Candidate(estimator, fit_params=routed.fit)],
        splits,
        [Scorer(UNNAMED, scorer, routed.score)],
        seed=peek_global_seed(),
        # scikit-learn refits one estimator on all the folds of a permutation.
        carry=len(folds[0]) if is_regular and _remembers_fits(estimator) else 1,
        **error_handling("raise"),
    )
    outcomes = run_trials(X, y, request, n_jobs)
    raise_if_stopped(outcomes)
    by_order = np.split(outcomes.scores["test", UNNAMED][0], splits.starts[1:-1])
    score, *others = (scores.mean() for scores in by_order)
    shuffled = np.array(others)
    return score, shuffled, (np.sum(shuffled >= score) + 1.0) / (n_permutations + 1)


def _always_splits_alike(cv: Any) -> bool:
    shuffles = getattr(cv, "shuffle", hasattr(cv, "random_state"))
    is_repeatable = not shuffles or isinstance(cv.random_state, int | np.integer)
    return type(cv) in _BLIND_TO_THE_TARGET and is_repeatable


def _remembers_fits(estimator: Any) -> bool:
    return any(
        isinstance(value, np.random.RandomState | np.random.Generator)
        or (name.endswith("warm_start") and value)
        for name, value in estimator.get_params().items()
    )
