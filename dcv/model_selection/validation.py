"""`cross_validate`, `cross_val_score` and `cross_val_predict`."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.model_selection as sk
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import indexable

from dcv.core.seeds import peek_global_seed
from dcv.core.sklearn_private import align_to_classes, check_groups, num_samples
from dcv.model_selection.drop_in import drop_in_for, run_trials
from dcv.splits.drawn import Listed, draw_splits
from dcv.studies.compat.reporting import (
    error_handling,
    metric_names,
    raise_if_stopped,
    report_failures,
    scores_of,
)
from dcv.studies.compat.routing import UNNAMED, as_scorers, route
from dcv.worker.request import Candidate, Request
from dcv.worker.scoring import Responses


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
    request = Request(
        [Candidate(estimator, fit_params=routed.fit)],
        Listed(pairs, num_samples(X)) if return_indices else draw_splits(cv, X, y, **routed.split),
        as_scorers(scorer, routed.score, y),
        seed=peek_global_seed(),
        parts=("test", "train") if return_train_score else ("test",),
        keep_models=return_estimator,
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
    return cross_validate(
        estimator,
        X,
        y,
        groups=groups,
        scoring={"score": check_scoring(estimator, scoring=scoring)},
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        pre_dispatch=pre_dispatch,
        error_score=error_score,
    )["test_score"]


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
