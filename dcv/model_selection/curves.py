"""`learning_curve` and `validation_curve`."""

from typing import Any

import numpy as np
import sklearn.model_selection as sk
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state, indexable

from dcv.core.seeds import peek_global_seed
from dcv.core.sklearn_private import absolute_train_sizes, check_groups
from dcv.model_selection.drop_in import drop_in_for, run_trials
from dcv.splits.derived import Growing
from dcv.splits.drawn import Listed, draw_splits
from dcv.studies.compat.reporting import (
    error_handling,
    raise_if_stopped,
    report_failures,
    scores_of,
)
from dcv.studies.compat.routing import UNNAMED, route
from dcv.worker.request import Candidate, Request, Scorer

_FIFTHS = np.linspace(0.1, 1.0, 5)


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
    check_groups(groups)
    X, y, groups = indexable(X, y, groups)
    cv = sk.check_cv(cv, y, classifier=is_classifier(estimator))
    scorer = check_scoring(estimator, scoring=scoring)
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
    check_groups(groups)
    X, y, groups = indexable(X, y, groups)
    cv = sk.check_cv(cv, y, classifier=is_classifier(estimator))
    scorer = check_scoring(estimator, scoring=scoring)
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
    return (
        scores_of(outcomes, "train", UNNAMED, error_score),
        scores_of(outcomes, "test", UNNAMED, error_score),
    )
