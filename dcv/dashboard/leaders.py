"""Who leads a study that is under way, and what the study is called."""

import numpy as np

from dcv.core.outcomes import Status
from dcv.results.display import cell, printable
from dcv.results.record import FINAL, MAIN, REFIT
from dcv.results.view import MetricScores, View
from dcv.scheduler.progress import Leaders

_ENOUGH_SCORES, _MOST_MODELS = 10, 3
_KINDS = {"search": "Search", "evaluate": "Evaluation", "bootstrap": "Bootstrap"}


def leaders_of(view: View, is_final_test: bool) -> Leaders:
    """Sum up a study as it stands, or its final test."""
    record, failure = view.record, _failure(view, FINAL if is_final_test else MAIN)
    kind = "Final test" if is_final_test else _KINDS.get(record.call, record.call)
    models = list(record.names or record.models)
    others = f" and {len(models) - _MOST_MODELS:,} more" if models[_MOST_MODELS:] else ""
    view = view.on_test_rows() if is_final_test else view
    metric, best = view.metrics[0], ""
    with np.errstate(all="ignore"):
        for number in in_order(metric)[:1]:
            label = "" if metric.measure.is_statistic or is_final_test else "best "
            best = f"{label}{printable(metric.measure.name)} {cell(metric.estimates[number])}"
    heading = f"{kind} of {', '.join(models[:_MOST_MODELS])}{others}"
    return Leaders(view, heading, best, failure, is_final_test)


def in_order(metric: MetricScores) -> np.ndarray:
    """Order the candidates, best first. One that has barely begun, or was dropped, comes later."""
    reach = np.isfinite(metric.scores).sum(axis=1)
    has_failed = (metric.status > Status.OK).any(axis=1)
    losses = -metric.gains(metric.estimates)
    is_earlier = np.arange(len(reach)) < metric.view.record.first_contender
    enough = reach.max(initial=0)
    if not metric.view.record.is_adaptive:
        enough = min(_ENOUGH_SCORES, enough // 2 + 1)
    order = np.lexsort((losses, -reach.clip(max=enough), has_failed, is_earlier))
    return order[(reach > 0)[order] & np.isfinite(metric.estimates)[order]]


def _failure(view: View, scored: str) -> str:
    for name, words in ((scored, "Every fit failed."), (REFIT, "The refit failed.")):
        table = view.table(name)
        if table.failures and not (table.status == Status.OK).any():
            cause = max(table.failures, key=lambda failure: len(table.failures[failure]))
            return f"{words} {cause.message}"
    return ""
