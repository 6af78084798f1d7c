"""Finds the parameters of a search that made no difference."""

from collections.abc import Iterator

import numpy as np

from dcv.findings.finding import Finding, attempt
from dcv.results.view import View


def idle_parameters(view: View) -> Iterator[Finding]:
    """Find parameters such that all candidates that differ only in one gave the same answers."""
    for name in sorted(set().union(*view.record.params)):
        if what := attempt(_what_is_unchanged, view, name):
            yield Finding("idle_parameter", f"{name} changed no {what}.")


def _what_is_unchanged(view: View, name: str) -> str | None:
    params, metric, what = view.record.params, view.metrics[0], None
    firsts: dict[str, int] = {}
    for number in np.flatnonzero(np.isfinite(metric.means)).tolist():
        if name not in (own := params[number]):
            continue
        first = firsts.setdefault(repr(sorted({**own, name: None}.items())), number)
        if repr(params[first][name]) == repr(own[name]):
            continue
        pair = [first, number]
        splits = np.flatnonzero(view.table().finished[pair].all(axis=0))
        for each in view.metrics:
            one, other = each.scores[pair][:, splits]
            if not np.array_equal(one, other, equal_nan=True):
                return None
        rescorer = metric.rescorer(pair, splits)
        if rescorer and not all(np.array_equal(*each.responses) for each in rescorer.families):
            return None
        what = "prediction that was scored" if rescorer else "score"
    return what
