"""The table of paired comparisons."""

from typing import Any

import numpy as np
import pandas as pd

from dcv.results.distances import judged
from dcv.results.intervals import checked_levels, checked_method, units_df
from dcv.results.margins import row_deviations
from dcv.results.record import JACKKNIFE
from dcv.results.row_errors import resampled_holdout, row_errors, split_design
from dcv.results.view import MetricScores, View
from dcv.stats.comparisons import (
    Comparison,
    PairedRows,
    Rope,
    compare_deviations,
    compare_replicates,
    compare_splits,
)
from dcv.stats.variance import SHARED_TRAINING, jackknife_deviations

_USEFUL_REPEATS = 5
_MOST_TIMES_THE_DATA = 100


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
    metric = judged(metric.leading)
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
    metric = judged(metric.leading)
    names = metric.view.name_index
    numbers = {k: v for k, v in found._asdict().items() if v is not None and k not in ("a", "b")}
    is_clear = found.p_adjusted < 1 - level
    better = np.where((found.difference > 0) == metric.greater_is_better, found.a, found.b)
    winners, which = np.unique(better[is_clear], return_inverse=True)
    verdicts = ["within noise", "not tested", *(f"{name} is better" for name in names[winners])]
    verdict = np.isnan(found.p).astype(int)
    verdict[is_clear] = 2 + which
    columns = {"a": names[found.a], "b": names[found.b], "metric": metric.measure.name, **numbers}
    is_open = verdict == 0
    return pd.DataFrame(
        columns
        | {
            "verdict": pd.Index(verdicts)[verdict],
            "could_miss": np.where(is_open, np.maximum(-found.low, found.high), np.nan),
            "remedy": np.where(is_open, _remedies(metric, found), ""),
        },
        copy=False,
    )


def _remedies(metric: MetricScores, found: Comparison) -> np.ndarray:
    """Say what would settle a gap of the size that was seen."""
    design = metric.view.record.design
    is_repeatable = design.repeat_size == design.n_splits < (design.n_groups or design.n_rows)
    is_repeatable &= metric.view.record.call != "bootstrap"
    if design.kind == "folds" and is_repeatable and not design.in_time:
        return np.array(f"repeats={_USEFUL_REPEATS}" if design.is_default else "repeated folds")
    # Four studies in five find a gap of 2.8 errors, and a 95% interval is 4 errors wide.
    with np.errstate(divide="ignore", invalid="ignore"):
        times = np.square(0.7 * (found.high - found.low) / found.difference)
    times = np.ceil(np.fmin(times, _MOST_TIMES_THE_DATA).clip(min=2)).astype(int)
    units = "rows" if design.n_groups is None else "groups"
    texts = [f"about {n} times the {units}" for n in range(_MOST_TIMES_THE_DATA)]
    return np.array([*texts, f"over {_MOST_TIMES_THE_DATA} times the {units}"])[times]


def open_question(pair: Any) -> str:
    """Say, of a row of the table that is within noise, what is still possible."""
    gap = np.format_float_positional(pair["could_miss"], 2, fractional=False, trim="-")
    return (
        f"The study could have missed a gap of up to {gap} in {pair['metric']}; "
        f"to narrow that, use {pair['remedy']}."
    )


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
    if metric.is_pooled_only:
        found = row_errors(metric, candidates)
        estimates = np.where(metric.eligible[candidates], estimates, np.nan)
        widened, df = found.deviations * np.sqrt(SHARED_TRAINING), np.fmin.reduce(found.df)
        return compare_deviations(estimates, widened, df, level, **shared)
    if design.kind == "folds" and len(splits) > 1:
        step = 1 / design.test_size if metric.measure.is_proportion else 0
        scores, rows = _paired_rows(metric, candidates, splits, scores)
        return compare_splits(
            scores, split_design(design), level, rows=rows, resolution=step, **shared
        )
    if design.kind == "folds" and len(splits) and metric.view.record.is_adaptive:
        # Rivals were dropped after one split. Its rows miss what other training rows would change.
        deviations, df = row_deviations(metric, candidates, splits)
        widened = deviations * np.sqrt(SHARED_TRAINING)
        return compare_deviations(scores[:, 0], widened, df, level, **shared)
    jackknife = None
    if design.kind == "fixed":
        jackknife = metric.read(JACKKNIFE)[candidates]
    if design.kind == "holdout" and (both := resampled_holdout(metric, candidates)) is not None:
        scores, jackknife = both
    elif design.kind == "holdout":
        found = row_errors(metric, candidates)
        df = np.fmin.reduce(found.df, initial=np.nan)
        return compare_deviations(estimates, found.deviations, df, level, **shared)
    elif design.kind == "folds" or not len(splits):
        scores = np.full((len(candidates), 1), np.nan)
    elif design.kind == "bootstrap":
        # A candidate that failed on the hard draws must not be judged by the easy ones.
        scores[~np.isfinite(scores).all(axis=1)] = np.nan
        return compare_replicates(scores, level, **shared)
    if jackknife is not None and checked_method(metric, None) == "jackknife":
        deviations = jackknife_deviations(estimates, jackknife)
        df = units_df(design, jackknife)
        return compare_deviations(estimates, deviations, df, level, **shared)
    return compare_replicates(scores, level, estimates=estimates, n_rows=design.n_tested, **shared)


def _paired_rows(
    metric: MetricScores, candidates: np.ndarray, splits: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, PairedRows | None]:
    """Give the splits' values and the rows' errors, if the estimates are of just these splits."""
    if np.isfinite(metric.scores[candidates]).sum() > np.isfinite(scores).sum():
        return scores, None
    found = row_errors(metric, candidates)
    has_rows = metric.view.has_rows[candidates[np.isfinite(scores).all(axis=1)]]
    rows = PairedRows(found.deviations, np.fmin.reduce(found.df, initial=np.nan), found.suffice)
    values = np.where(np.isfinite(scores), found.split_values[:, splits], scores)
    return values, rows if (has_rows == has_rows[:1]).all() else None
