"""Checks that workers can do the work as the caller would, with errors that name the cause."""

import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from dcv.core.anatomy import Anatomy
from dcv.core.errors import ClusterError
from dcv.core.outcomes import Outcomes
from dcv.core.sklearn_private import callback_sockets, callbacks_of
from dcv.worker.plan import Plan

RUN_HERE = "or run in this process with dcv.options(n_jobs=1)."


def check_workers_have_modules(outcomes: Outcomes, worker: str) -> None:
    """Raise if a fit failed for a module that only the worker lacks: the model is not at fault."""
    for failure in outcomes.failures:
        found = re.match(r"ModuleNotFoundError: No module named '(\w+)'", failure.message)
        if found and (found[1] in sys.modules or importlib.util.find_spec(found[1])):
            raise ClusterError(
                f"The worker at {worker} lacks the module {found[1]!r}, which a fit imports. "
                f"Install it on the workers, {RUN_HERE}"
            )


def check_callbacks_reach_workers(client: Any, plans: Sequence[Plan]) -> None:
    """Raise if a callback reports through a socket that some worker cannot see."""

    def is_seen(path: str) -> bool:
        return all(client.run(os.path.exists, path).values())

    requests = [plan.request for plan in plans if plan.request is not None and plan.has_callbacks]
    holders = [(c.estimator, dict(c.params)) for r in requests for c in r.candidates]
    searches = [getattr(request.around_fit, "search", None) for request in requests]
    found = {id(c): c for part in Anatomy().parts([holders, searches]) for c in callbacks_of(part)}
    for callback in found.values():
        sockets = callback_sockets(callback)
        if sockets is None or not all(map(is_seen, sockets)):
            raise ClusterError(
                f"The callback {type(callback).__name__} cannot report back from this cluster's "
                f"workers, so what it records would be lost. Remove the callback, {RUN_HERE}"
            )
