"""The table of paired comparisons."""

from typing import Any

import numpy as np
import pandas as pd

from dcv.results.intervals import checked_levels
from dcv.results.rescoring import resampled_holdout
from dcv.results.view import MetricScores, View
from dcv.stats.comparisons import Comparison, Rope, compare_replicates, compare_splits


def comparison_table(
    view: View, baseline: Any = None, rope: Rope | None = None, level: float = 0.95
) -> pd.DataFrame:
    if len(checked_levels(level)) > 1 or np.ndim(level):
        raise ValueError(f"compare takes one level, such as 0.95; got {level!r}.")
    number = None if baseline is None else view.number_of(baseline)
    metrics = [metric for metric in view.metrics if not metric.measure.is_statistic] or view.metrics
    tables = [
        pairs_table(metric, compared(metric, number, rope, level), level) for metric in metrics
    ]
    return pd.concat(tables, ignore_index=True)


def compared(
    metric: MetricScores, baseline: int | None, rope: Rope | None, level: float
) -> Comparison:
    """Compare pairs of candidates, which are given by their numbers."""
    candidates, splits = _common_ground(metric, baseline)

    def place(number: int | None) -> int | None:
        is_listed = number is not None and number in candidates
        return int((candidates == number).argmax()) if is_listed else None

    shared = {
        "greater_is_better": metric.greater_is_better,
        "baseline": place(baseline),
        "leader": place(metric.leader) or 0,
        "rope": rope,
    }
    found = _compare(metric, candidates, splits, level, shared)
    return found._replace(a=candidates[found.a], b=candidates[found.b])


def pairs_table(metric: MetricScores, found: Comparison, level: float) -> pd.DataFrame:
    names = metric.view.name_index
    numbers = {k: v for k, v in found._asdict().items() if v is not None and k not in ("a", "b")}
    is_clear = found.p_adjusted < 1 - level
    better = np.where((found.difference > 0) == metric.greater_is_better, found.a, found.b)
    winners, which = np.unique(better[is_clear], return_inverse=True)
    verdicts = ["within noise", "not tested", *(f"{name} is better" for name in names[winners])]
    verdict = np.isnan(found.p).astype(int)
    verdict[is_clear] = 2 + which
    columns = {"a": names[found.a], "b": names[found.b], "metric": metric.measure.name, **numbers}
    return pd.DataFrame(columns | {"verdict": pd.Index(verdicts)[verdict]}, copy=False)


def _common_ground(metric: MetricScores, baseline: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Pick candidates and splits whose trials were all run: every split, if two reached them."""
    first = metric.view.record.first_contender
    if baseline is not None and baseline < first:
        raise ValueError("The baseline was scored on other splits than the last round's.")
    finished = metric.view.table().finished & metric.counted
    finished[:first] = False
    reached = finished.sum(axis=1)
    needed = np.sort(reached)[-2:].min()
    needed = needed if baseline is None else min(needed, reached[baseline])
    candidates = first + np.flatnonzero(reached[first:] >= needed)
    return candidates, np.flatnonzero(finished[candidates].all(axis=0))


def _compare(
    metric: MetricScores,
    candidates: np.ndarray,
    splits: np.ndarray,
    level: float,
    shared: dict[str, Any],
) -> Comparison:
    design = metric.view.record.design
    scores, estimates = metric.scores[np.ix_(candidates, splits)], metric.estimates[candidates]
    if design.kind == "folds" and len(splits) > 1:
        step = 1 / design.test_size if metric.measure.is_proportion else 0
        ratio = design.test_size / design.train_size
        return compare_splits(scores, ratio, level, resolution=step, **shared)
    if design.kind == "holdout" and (both := resampled_holdout(metric, candidates)) is not None:
        scores = both[0]
    elif design.kind in ("folds", "holdout") or not len(splits):
        scores = np.full((len(candidates), 1), np.nan)
    elif design.kind == "bootstrap":
        # A candidate that failed on the hard draws must not be judged by the easy ones.
        scores[~np.isfinite(scores).all(axis=1)] = np.nan
        return compare_replicates(scores, level, **shared)
    return compare_replicates(scores, level, estimates=estimates, **shared)
