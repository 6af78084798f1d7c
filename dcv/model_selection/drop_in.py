"""What the drop-ins share: scikit-learn's checks and help, and the running of their trials."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from dcv.core.outcomes import Outcomes
from dcv.core.sklearn_private import validated_like
from dcv.results.record import MAIN
from dcv.studies.compat.record import record_of_call
from dcv.studies.compat.reporting import fit_log, use_up_global_seed, warn_again
from dcv.studies.opening import takes_partitions
from dcv.studies.runner import Runner, StudyStep
from dcv.worker.request import Job, Request
from dcv.worker.seeding import resumable

T = TypeVar("T")

_PARAMETERS, _EXAMPLES = "Parameters\n----------\n", "Examples\n--------\n"
# Only the halving searches begin with a note, on how to enable them in scikit-learn.
_NOTE = re.compile(r"^\.\. note::\n(?:(?: +.*)?\n)+", re.MULTILINE)


def documented_like(original: Any) -> Callable[[T], T]:
    """Give a drop-in the help of scikit-learn's `original`, around its own docstring.

    Its paragraph comes before the parameters. Its examples, if any, replace scikit-learn's,
    which would import and run the original.
    """

    def document(ours: T) -> T:
        if original.__doc__ and ours.__doc__:  # `python -OO` leaves neither
            theirs = inspect.cleandoc(original.__doc__).partition(_EXAMPLES)[0]
            summary, *rest = theirs.partition(_PARAMETERS)
            paragraph, *examples = inspect.cleandoc(ours.__doc__).partition(_EXAMPLES)
            sections = (_NOTE.sub("", summary), paragraph, "".join(rest), "".join(examples))
            ours.__doc__ = "\n\n".join(section.strip() for section in sections if section)
        return ours

    return document


def drop_in_for(original: Callable[..., Any]) -> Callable[[T], T]:
    """Give a function the checks and help of `original`, resuming, and partitioned data."""

    def decorate(function: Any) -> Any:
        checked = validated_like(original)(resumable(function))
        return documented_like(original)(takes_partitions(checked))

    return decorate


def run_trials(
    X: Any,
    y: Any,
    request: Request,
    n_jobs: int | None,
    verbose: int = 0,
    call: str | None = None,
    cv: Any = None,
) -> Outcomes:
    """Run a drop-in function's trials. Given its name and `cv`, `dcv.load` can show them."""
    if not len(request.splits):
        raise ValueError("No fits were performed. Was the CV iterator empty?")
    runner = Runner(partial(record_of_call, call, request, cv) if call else None)
    step = StudyStep(MAIN, range(len(request.candidates)), request)
    with runner.opened(Job(X, y, mirrors_sklearn=True), n_jobs):
        outcomes = runner.run(step, fit_log(request, verbose))
    warn_again(outcomes)
    return use_up_global_seed(outcomes)
