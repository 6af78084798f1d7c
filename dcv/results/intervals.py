"""Which interval a design calls for, each method's end points, and the summary that lists them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dcv.core.errors import did_you_mean
from dcv.core.outcomes import Status
from dcv.results.record import APPARENT, JACKKNIFE, MAIN, no_information_name
from dcv.results.rescoring import Rescorer, resampled_holdout
from dcv.results.view import MetricScores, View
from dcv.stats import optimism
from dcv.stats.bootstrap import basic_interval, bca_interval, percentile_interval
from dcv.stats.intervals import (
    Interval,
    corrected_t_interval,
    f1_drift,
    rows_behind_auc,
    rows_behind_f1,
    tail_share,
    wilson_interval,
)
from dcv.stats.scores import moments, present_mean, present_median

ESTIMATES = ("632", "632+", "optimism")
_METHODS_OF_DESIGN = {
    "folds": ("corrected_t", "quantile", "percentile"),
    "holdout": ("wilson", "bca", "percentile", "basic"),
    "bootstrap": ("percentile", "quantile", "basic", *ESTIMATES),
    "fixed": ("bca", "percentile", "quantile", "basic"),
}


class Estimate(NamedTuple):
    value: np.ndarray  # for each candidate
    interval: Any  # an Interval or a BootstrapInterval, of candidates by levels
    method: Any  # one name, or one for each candidate


def checked_method(metric: MetricScores, method: Any) -> str:
    """Check that an interval's method suits the study. The default is that of the design."""
    record, measure = metric.view.record, metric.measure
    design = record.design
    known = _METHODS_OF_DESIGN[design.kind]
    is_binomial = measure.is_proportion and design.n_groups is None and not design.in_time
    if method is None:
        return known[1] if known[0] == "wilson" and not is_binomial else known[0]
    name = str(method).lower().lstrip(".").replace(" ", "_")
    if name not in known:
        raise ValueError(
            f"method={method!r} does not apply to this study, which allows "
            f"{', '.join(map(repr, known))}.{did_you_mean(name, known)}"
        )
    if name in ESTIMATES and name not in record.estimates:
        raise ValueError(
            f"method={name!r} needs extra fits. Pass estimates=[{name!r}] to dcv.bootstrap."
        )
    if name == "wilson" and not measure.is_proportion:
        raise ValueError(f"Wilson's interval is for a proportion, which {measure.name} is not.")
    return "percentile" if name in ESTIMATES and measure.is_statistic else name


def estimate(
    metric: MetricScores, method: str, candidates: np.ndarray, levels: np.ndarray
) -> Estimate:
    if method == "corrected_t":
        found = _corrected_t(metric, candidates, levels)
    elif method == "wilson":
        found = Estimate(metric.estimates[candidates], _wilson(metric, candidates, levels), method)
    elif method == "optimism":
        found = _optimism(metric, candidates, levels)
    else:
        compute = _point632 if method in ESTIMATES else _resampled
        found = compute(metric, method, candidates, levels)
    low, high = Interval(*found.interval[:2]).clipped(*metric.measure.bounds)
    return found._replace(interval=found.interval._replace(low=low, high=high))


def default_estimate(
    metric: MetricScores, candidate: int, level: float
) -> tuple[float, float, float]:
    """Give one candidate's estimate and the ends of its default interval."""
    found = estimate(metric, checked_method(metric, None), np.array([candidate]), np.array([level]))
    return found.value[0], found.interval.low[0, 0], found.interval.high[0, 0]


def _wilson(metric: MetricScores, candidates: np.ndarray, levels: np.ndarray) -> Interval:
    design, value = metric.view.record.design, metric.estimates[candidates]
    n_scores = np.isfinite(metric.scores[candidates]).sum(axis=1)
    n_rows = design.n_tested * np.clip(n_scores / design.n_folds, 1 / design.n_folds, 1)
    return wilson_interval(value, n_rows, levels)


def _corrected_t(metric: MetricScores, candidates: np.ndarray, levels: np.ndarray) -> Estimate:
    design = metric.view.record.design
    with np.errstate(invalid="ignore"):
        interval = corrected_t_interval(
            metric.scores[candidates], design.test_size / design.train_size, levels
        )
    if metric.measure.is_proportion:
        interval = interval.covering(_wilson(metric, candidates, levels))
    elif (n_rows := _rows_behind(metric, metric.estimates[candidates])) is not None:
        interval = interval.covering(wilson_interval(metric.estimates[candidates], n_rows, levels))
        if metric.measure.is_binary_f1:
            interval = interval.covering(_f1_under_drift(metric, candidates, levels))
    name = "corrected_t (approximate)" if design.in_time else "corrected_t"
    return Estimate(metric.estimates[candidates], interval, name)


def _f1_under_drift(metric: MetricScores, candidates: np.ndarray, levels: np.ndarray) -> Interval:
    """Give the range of an F1 whose threshold drifts; a point if predictions were not kept."""
    value = metric.estimates[candidates, None]
    rescorer = Rescorer.of(metric, candidates.tolist(), np.flatnonzero(metric.counted))
    if rescorer is None:
        return Interval(value, value)
    fall, rise = f1_drift(*rescorer.positive_shares(), metric.view.record.design.train_size, levels)
    return Interval(value + np.nan_to_num(fall), value + np.nan_to_num(rise))


def is_widened(metric: MetricScores) -> bool:
    """Whether its corrected t interval is made to contain a Wilson interval."""
    return metric.measure.is_proportion or _rows_behind(metric, metric.estimates) is not None


def _rows_behind(metric: MetricScores, value: np.ndarray) -> np.ndarray | None:
    """Find the size of a proportion that is at least as sure as this AUC or F1 of two classes."""
    design, recipe = metric.view.record.design, metric.measure.recipe
    if recipe is None or metric.measure.bounds != (0, 1):
        return None
    if recipe["function"] == "roc_auc_score" and design.rarer_share:
        return rows_behind_auc(value, design.n_tested * design.rarer_share)
    if metric.measure.is_binary_f1 and design.positive_share:
        return rows_behind_f1(value, design.n_tested * design.positive_share)
    return None


def _resampled(
    metric: MetricScores, method: str, candidates: np.ndarray, levels: np.ndarray
) -> Estimate:
    design, value = metric.view.record.design, metric.estimates[candidates]
    if design.kind != "holdout":
        replicates, jackknife = metric.scores[candidates], metric.read(JACKKNIFE)[candidates]
    elif (both := resampled_holdout(metric, candidates)) is not None:
        replicates, jackknife = both
    else:
        nothing = np.full((len(candidates), len(levels)), np.nan)
        return Estimate(value, Interval(nothing, nothing), "none")
    if method == "basic":
        return Estimate(value, basic_interval(value, replicates, levels), method)
    if method != "bca":
        interval = percentile_interval(replicates, levels)
        is_spread = method == "quantile" or design.kind == "folds"
        return Estimate(value, Interval(*interval[:2]) if is_spread else interval, method)
    interval = bca_interval(value, replicates, jackknife, levels)
    if design.kind == "holdout" and metric.measure.is_proportion:
        # Dependent rows say no more than independent ones would.
        wide = Interval(*interval[:2]).covering(_wilson(metric, candidates, levels))
        interval = interval._replace(low=wide.low, high=wide.high)
    return Estimate(value, interval, np.where(interval.fell_back, "percentile", method))


def _point632(
    metric: MetricScores, method: str, candidates: np.ndarray, levels: np.ndarray
) -> Estimate:
    apparent = metric.read(APPARENT)[candidates, 0]
    out_of_bag = np.array([_out_of_bag(metric, candidate) for candidate in candidates])
    if method == "632":
        value = optimism.point632(apparent, out_of_bag)
    else:
        chance = metric.read(APPARENT, name=no_information_name(metric.measure.name))[candidates, 0]
        value = optimism.point632_plus(
            apparent, out_of_bag, chance, greater_is_better=metric.greater_is_better
        )
    interval = optimism.point632_interval(value, out_of_bag, metric.scores[candidates], levels)
    return Estimate(value, interval, method)


def _out_of_bag(metric: MetricScores, candidate: int) -> float:
    """Give the out-of-bag score: row by row if the losses were kept, else by replicates."""
    rescorer = Rescorer.of(
        metric, [candidate], np.flatnonzero(np.isfinite(metric.scores[candidate]))
    )
    if rescorer is None or rescorer.row_values is None:
        return metric.estimates[candidate]
    rows = rescorer.rows
    times = np.bincount(rows)
    weights = (
        None if rescorer.weights is None else np.bincount(rows, rescorer.weights) / times.clip(1)
    )
    return float(
        optimism.out_of_bag_loss(np.bincount(rows, rescorer.row_values[0]), times, weights)
    )


def _optimism(metric: MetricScores, candidates: np.ndarray, levels: np.ndarray) -> Estimate:
    on_all, on_own = metric.read(MAIN, "all")[candidates], metric.read(MAIN, "train")[candidates]
    apparent = metric.read(APPARENT)[candidates, 0]
    return Estimate(*optimism.optimism_corrected(apparent, on_all, on_own, levels), "optimism")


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
