"""Runs the trials of a drop-in function."""

from collections.abc import Callable
from typing import Any

from dcv.core.outcomes import Outcomes
from dcv.model_selection.answers import use_up_global_seed, warn_again
from dcv.model_selection.nested import run_with_searches_flattened
from dcv.model_selection.partitioned import session_on
from dcv.model_selection.verbose import FitLog
from dcv.results.book import Book
from dcv.results.record import MAIN, Record
from dcv.worker.request import Request


def run_trials(
    X: Any,
    y: Any,
    request: Request,
    n_jobs: int | None,
    verbose: int = 0,
    describe: Callable[[], Record] | None = None,
) -> Outcomes:
    """With `describe`, the trials are also a study that `dcv.load` can show."""
    if not len(request.splits):
        raise ValueError("No fits were performed. Was the CV iterator empty?")
    listener = FitLog(request, verbose) if verbose > 1 else None
    with session_on(X, y, n_jobs) as session:
        rows = range(len(request.candidates))
        placement = Book(describe).place(session, request, MAIN, rows) if describe else None
        outcomes = run_with_searches_flattened(session, request, listener)
        if placement is not None:
            placement.outcomes = outcomes
    warn_again(outcomes)
    return use_up_global_seed(outcomes)
