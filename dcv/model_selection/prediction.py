"""`cross_val_predict`."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.model_selection as sk
from sklearn.base import is_classifier
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import indexable

from dcv.core.seeds import peek_global_seed
from dcv.core.sklearn_private import align_to_classes, check_groups, num_samples
from dcv.model_selection.drop_in import drop_in_for, run_trials
from dcv.splits.drawn import draw_splits
from dcv.studies.compat.reporting import raise_if_stopped
from dcv.studies.compat.routing import route
from dcv.worker.request import Candidate, Request
from dcv.worker.scoring import Responses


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
