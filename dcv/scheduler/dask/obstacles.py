"""What keeps work from going to other processes, named for the user."""

import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from dcv.core.anatomy import Anatomy
from dcv.core.errors import ClusterError
from dcv.core.outcomes import Outcomes
from dcv.core.sklearn_private import callback_sockets, callbacks_of
from dcv.scheduler.dask.payload import Packed, pack
from dcv.worker.plan import Plan
from dcv.worker.request import Job

_RUN_HERE = "or run in this process with dcv.options(n_jobs=1)."


def packed_for_workers(thing: Job | Sequence[Plan], has_users_code: bool, must_go: bool) -> Packed:
    """Modules that hold something like a lock cannot go by value; workers must import those."""
    if has_users_code and must_go:
        with suppress(Exception):
            return pack(thing, with_users_modules=True)
    try:
        return pack(thing, has_users_code and not must_go)
    except Exception as error:
        culprit = next((name for name, part in _parts(thing) if not _pickles(part)), "The work")
        raise ClusterError(
            f"{culprit} cannot be pickled, so it cannot be sent to workers: {error}. "
            f"Make it picklable, {_RUN_HERE}"
        ) from error


def _parts(thing: Job | Sequence[Plan]) -> Iterator[tuple[str, Any]]:
    if isinstance(thing, Job):
        yield from (("X", thing.X), ("y", thing.y))
        return
    for request in (plan.request for plan in thing):
        for scorer in request.scorers:
            name = getattr(scorer.function, "__name__", None) or repr(scorer.function)
            yield f"The scorer {name}", scorer
        yield f"The statistic {request.statistic!r}", request.statistic
        for candidate in request.candidates:
            yield f"The estimator {type(candidate.estimator).__name__}", candidate.estimator
            for name, value in {**candidate.params, **candidate.fit_params}.items():
                yield f"The value of {name}", value


def _pickles(thing: Any) -> bool:
    try:
        pack(thing, with_users_modules=False)
    except Exception:
        return False
    return True


def check_workers_have_modules(outcomes: Outcomes, worker: str) -> None:
    """A module that a fit imports, and only the worker lacks, is no fault of the model."""
    for failure in outcomes.failures:
        found = re.match(r"ModuleNotFoundError: No module named '(\w+)'", failure.message)
        if found and (found[1] in sys.modules or importlib.util.find_spec(found[1])):
            raise ClusterError(
                f"The worker at {worker} lacks the module {found[1]!r}, which a fit imports. "
                f"Install it on the workers, {_RUN_HERE}"
            )


def check_callbacks_reach_workers(client: Any, plans: Sequence[Plan]) -> None:
    requests = [plan.request for plan in plans if plan.has_callbacks]
    holders = [(c.estimator, dict(c.params)) for r in requests for c in r.candidates]
    searches = [getattr(request.around_fit, "search", None) for request in requests]
    found = {id(c): c for part in Anatomy().parts([holders, searches]) for c in callbacks_of(part)}
    for callback in found.values():
        sockets = callback_sockets(callback)
        if sockets is None or not all(all(client.run(os.path.exists, s).values()) for s in sockets):
            raise ClusterError(
                f"The callback {type(callback).__name__} cannot report back from this cluster's "
                f"workers, so what it records would be lost. Remove the callback, {_RUN_HERE}"
            )
