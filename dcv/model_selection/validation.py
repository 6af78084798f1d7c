"""`cross_validate` and `cross_val_score`."""

from typing import Any

import numpy as np
import sklearn.model_selection as sk
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import indexable

from dcv.core.seeds import peek_global_seed
from dcv.core.sklearn_private import check_groups, num_samples
from dcv.model_selection.drop_in import drop_in_for, run_trials
from dcv.splits.drawn import Listed, draw_splits
from dcv.studies.compat.reporting import error_handling, metric_names, report_failures, scores_of
from dcv.studies.compat.routing import UNNAMED, as_scorers, route
from dcv.worker.request import Candidate, Request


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
    pre_dispatch: int | str = "2*n_jobs",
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
