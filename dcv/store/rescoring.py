"""Answers trials from stored ones that fitted the same model, and kept its responses."""

from typing import Any

import numpy as np
from sklearn.base import clone

from dcv.core.outcomes import Outcomes, Status
from dcv.store.trials import Trials, as_resumed
from dcv.worker.kept import score_kept, uses_of_responses
from dcv.worker.request import Candidate, Job, Request


def rescored_trials(
    trials: Trials, name: str, job: Job, request: Request, is_missing: np.ndarray
) -> Outcomes:
    """Give those missing trials of a request whose scores need no fit, as `Trials.resume` would."""
    stored, found = trials.same_fits(name), Outcomes(*request.shape)
    is_usable = stored.finished & is_missing
    for row in np.flatnonzero((is_usable & (stored.status == Status.OK)).any(axis=1)).tolist():
        methods = _methods(request.candidates[row], request)
        for split in np.flatnonzero(is_usable[row] & (stored.status[row] == Status.OK)).tolist():
            kept = stored.kept_table("responses")[row, split]
            if methods is None or kept is None or not methods <= kept.by_method.keys():
                is_usable[row, split] = False
            else:
                by_method = {method: kept.by_method[method] for method in sorted(methods)}
                stored.kept["responses"][row, split] = kept._replace(by_method=by_method)
    if is_usable.any():
        rows = np.arange(request.shape[0])
        found.copy_missing(stored, is_usable, rows, rows, 0)
        score_kept(job, request, found, lambda split: request.splits[split].test)
    return as_resumed(found)


def _methods(candidate: Candidate, request: Request) -> set[str] | None:
    """Name the responses that a new trial would keep; None if a scorer would find none."""
    try:
        model: Any = clone(candidate.estimator).set_params(**clone(candidate.params, safe=False))
    except Exception:
        return None
    read = [use.method_of(model) for use in uses_of_responses(request.scorers)]
    kept = [method for method in request.keep_responses or () if hasattr(model, method)]
    return None if None in read else {*filter(None, read), *kept}
