"""`permutation_test_score`."""

from typing import Any

import numpy as np
import sklearn.model_selection as sk
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state, indexable

from dcv.core.seeds import peek_global_seed
from dcv.core.sklearn_private import check_groups, num_samples, shuffle_within_groups
from dcv.data.rows import take
from dcv.model_selection.drop_in import drop_in_for, run_trials
from dcv.splits.derived import Permuted
from dcv.splits.drawn import draw_splits
from dcv.studies.compat.reporting import error_handling, raise_if_stopped
from dcv.studies.compat.routing import UNNAMED, route
from dcv.worker.request import Candidate, Request, Scorer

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
    check_groups(groups)
    X, y, groups = indexable(X, y, groups)
    cv = sk.check_cv(cv, y, classifier=is_classifier(estimator))
    scorer = check_scoring(estimator, scoring=scoring)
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
