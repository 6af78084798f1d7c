"""The table of estimates and intervals."""

from typing import Any

import numpy as np
import pandas as pd

from dcv.core.outcomes import Status
from dcv.results.intervals import ESTIMATES, checked_method, estimate
from dcv.results.record import MAIN
from dcv.results.view import View
from dcv.stats.intervals import tail_share
from dcv.stats.scores import moments, present_mean, present_median


def summary_table(
    view: View, level: Any = 0.95, method: Any = None, candidates: Any = None
) -> pd.DataFrame:
    """Make a row for each candidate, metric and level. `candidates` picks some by number."""
    levels = checked_levels(level)
    numbers = np.arange(len(view.names)) if candidates is None else np.asarray(candidates)
    parts = [_columns(view, place, method, numbers, levels) for place in range(len(view.metrics))]
    shape = (len(numbers), len(levels))
    stacked = {
        name: np.stack([np.broadcast_to(part.get(name, np.nan), shape) for part in parts], axis=1)
        for name in dict.fromkeys(name for part in parts for name in part)
    }
    # A statistic that only other candidates have, such as a longer list of coefficients.
    is_statistic = np.array([metric.measure.is_statistic for metric in view.metrics])[:, None]
    is_foreign = is_statistic & (stacked["n_splits"] == 0)
    is_foreign &= (is_statistic & ~is_foreign).any(axis=1, keepdims=True)
    columns: dict[str, Any] = {name: values[~is_foreign] for name, values in stacked.items()}
    columns["candidate"] = view.name_index[columns["candidate"]]
    columns["metric"] = pd.Index([metric.measure.name for metric in view.metrics])[
        columns["metric"]
    ]
    return pd.DataFrame(columns, copy=False)


def checked_levels(level: Any) -> np.ndarray:
    if not tail_share(level).size:
        raise ValueError("level is an empty list. Pass a number such as 0.95, or several.")
    return np.atleast_1d(np.asarray(level, float))


def _columns(
    view: View, place: int, method: Any, numbers: np.ndarray, levels: np.ndarray
) -> dict[str, Any]:
    """Make one metric's columns, each of which can be broadcast to candidates by levels."""
    metric = view.metrics[place]
    scores = metric.scores[numbers]
    method = checked_method(metric, method)
    found = estimate(metric, method, numbers, levels)
    n_scores, _, deviation = moments(scores)
    ranked = metric.estimates.copy()
    if method in ESTIMATES:
        ranked[numbers] = found.value
    is_missing = np.isnan(scores) & (metric.status[numbers] >= Status.OK)
    columns = {
        "candidate": numbers[:, None],
        "metric": place,
        "estimate": found.value[:, None],
        "std": deviation[:, None],
        "median": present_median(scores)[:, None],
        "low": found.interval.low,
        "high": found.interval.high,
        "level": levels,
        "method": np.array(found.method, object).reshape(-1, 1),
        "rank": np.nan if metric.measure.is_statistic else metric.ranks(ranked)[numbers, None],
        "n_splits": n_scores[:, None],
        "n_failed": is_missing.sum(axis=1)[:, None],
    }
    if view.record.train_score:
        columns["train_estimate"] = present_mean(metric.read(MAIN, "train")[numbers])[:, None]
    if hasattr(found.interval, "low_error"):
        columns |= {"low_error": found.interval.low_error, "high_error": found.interval.high_error}
    return columns
