"""Lets the drop-ins take partitioned tables. They keep scikit-learn's folds and fits."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from dcv.partitions import is_partitioned
from dcv.scheduler.session import Session
from dcv.studies.opening import open_session
from dcv.worker.request import Job

P = ParamSpec("P")
T = TypeVar("T")


def takes_partitions(function: Callable[P, T]) -> Callable[P, T]:
    """For a function whose second argument is X."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if not is_partitioned(args[1] if len(args) > 1 else kwargs.get("X")):
            return function(*args, **kwargs)
        from dcv.partitions.drop_in import with_columns

        bound = inspect.signature(function).bind(*args, **kwargs)
        given = bound.arguments
        given |= with_columns(given, getattr(given.get("self"), "n_jobs", given.get("n_jobs")))
        return function(*bound.args, **bound.kwargs)

    return call


def session_on(X: Any, y: Any, n_jobs: int | None, refits: bool = False) -> Session:
    fitting = {"refits": refits, "is_drop_in": True}
    return open_session(Job(X, y, mirrors_sklearn=True), fitting, n_jobs)
