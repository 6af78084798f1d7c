"""Which interval a design calls for, each method's end points, and the summary that lists them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dcv.core.errors import did_you_mean
from dcv.core.outcomes import Status
from dcv.results.leave_one_out import bias_of_ranks
from dcv.results.record import APPARENT, JACKKNIFE, MAIN, Design, no_information_name
from dcv.results.row_errors import resampled_holdout, row_errors, split_design
from dcv.results.view import MetricScores, View
from dcv.splits.bootstrap import Draws
from dcv.splits.samples import Samples
from dcv.stats import optimism
from dcv.stats.bootstrap import (
    acceleration,
    acceleration_of_replicates,
    basic_interval,
    bca_interval,
    percentile_interval,
    rows_per_block,
)
from dcv.stats.intervals import (
    Interval,
    bounded_interval,
    skewed_interval,
    t_interval,
    tail_share,
    wilson_interval,
)
from dcv.stats.scores import moments, present_mean, present_median
from dcv.stats.variance import SHARED_TRAINING, error_of_splits, jackknife_deviations

ESTIMATES = ("632", "632+", "optimism")
_METHODS_OF_DESIGN = {
    "folds": ("rows", "corrected_t", "quantile", "percentile"),
    "holdout": ("bca", "jackknife", "wilson", "rows", "percentile", "basic"),
    "bootstrap": ("percentile", "quantile", "basic", "bca", "cross_validation", *ESTIMATES),
    "fixed": ("bca", "jackknife", "percentile", "quantile", "basic"),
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
    if method is None:
        if metric.leading is not metric:
            return "cross_validation"
        if "jackknife" in known and (design.n_groups is not None or design.in_time):
            return "jackknife"
        return "wilson" if "wilson" in known and measure.is_proportion else known[0]
    name = str(method).lower().lstrip(".").replace(" ", "_")
    if name not in known:
        raise ValueError(
            f"method={method!r} does not apply to this study, which allows "
            f"{', '.join(map(repr, known))}.{did_you_mean(name, known)}"
        )
    if name in ESTIMATES and name not in record.estimates:
        raise ValueError(
            f"method={name!r} needs extra fits. Pass estimates=[{name!r}] to dcv.bootstrap. It "
            "corrects the study's own scoring, and neither subgroups nor metrics added by score()."
        )
    if name == "wilson" and not measure.is_proportion:
        raise ValueError(f"Wilson's interval is for a proportion, which {measure.name} is not.")
    if name == "cross_validation" and metric.view.on_folds is None:
        raise ValueError(
            "method='cross_validation' needs the folds that go with a bootstrap of 100 or more "
            "replicates, of 20 or more rows or groups in memory. Use dcv.evaluate."
        )
    is_bca_of_refits = name == "bca" and design.kind == "bootstrap"
    if is_bca_of_refits and design.drawn_by is None:
        raise ValueError(
            "With refits, method='bca' is for a statistic of the fitted model, on rows in memory. "
            "Pass statistic to dcv.bootstrap."
        )
    if measure.is_statistic:
        return "percentile" if name in ESTIMATES or name == "cross_validation" else name
    lacks_folds = name == "cross_validation" and metric.on_folds is None
    return "percentile" if is_bca_of_refits or lacks_folds else name


def estimate(
    metric: MetricScores, method: str, candidates: np.ndarray, levels: np.ndarray
) -> Estimate:
    if method == "cross_validation" and metric.on_folds is not None:
        return estimate(metric.on_folds, "rows", candidates, levels)._replace(method=method)
    if method == "rows":
        found = _by_rows(metric, candidates, levels)
    elif method == "corrected_t":
        found = _corrected_t(metric, candidates, levels)
    elif method == "wilson":
        found = Estimate(metric.estimates[candidates], _wilson(metric, candidates, levels), method)
    else:
        compute = _corrected if method in ESTIMATES else _resampled
        found = compute(metric, method, candidates, levels)
    interval = Interval(*found.interval[:2])
    if method in ("rows", *ESTIMATES) or method == checked_method(metric, None) != "wilson":
        interval = interval.covering(_unseen_errors(metric, found.value, candidates, levels))
    low, high = interval.clipped(*metric.measure.bounds)
    return found._replace(interval=found.interval._replace(low=low, high=high))


def default_estimate(
    metric: MetricScores, candidate: int, level: float
) -> tuple[float, float, float]:
    """Give one candidate's estimate and the ends of its default interval."""
    found = estimate(metric, checked_method(metric, None), np.array([candidate]), np.array([level]))
    return found.value[0], found.interval.low[0, 0], found.interval.high[0, 0]


def _wilson(
    metric: MetricScores, candidates: np.ndarray, levels: np.ndarray, share: float = 1
) -> Interval:
    design, value = metric.view.record.design, metric.estimates[candidates]
    n_scores = np.isfinite(metric.scores[candidates]).sum(axis=1)
    n_rows = design.n_tested * np.clip(n_scores / design.n_folds, 1 / design.n_folds, 1)
    lowest, highest = metric.measure.bounds
    ends = wilson_interval((value - lowest) / (highest - lowest), share * n_rows, levels)
    return Interval(*(lowest + (highest - lowest) * end for end in ends))


def _unseen_errors(
    metric: MetricScores, value: np.ndarray, candidates: np.ndarray, levels: np.ndarray
) -> Interval:
    """Give the scores that a few more wrong or right rows would make: the rule of three."""
    design, steps = metric.view.record.design, row_errors(metric, candidates).steps
    reach = -np.log(tail_share(levels))
    low, high = (value[:, None] + step[:, None] * reach for step in steps.T)
    bounds, lacks_rows = metric.measure.bounds, np.isnan(steps[:, :1])
    if design.kind in ("bootstrap", "fixed"):  # their replicates fail only at a bound
        lacks_rows &= np.isin(value, bounds)[:, None]
    if lacks_rows.any() and np.isfinite(bounds).all():
        # Without the rows, a share is taken to be no surer than one of the rarer class.
        share = 1 if metric.is_row_mean else design.rarer_share or 1
        least = _wilson(metric, candidates, levels, share)
        low, high = np.where(lacks_rows, least.low, low), np.where(lacks_rows, least.high, high)
    return Interval(low, high)


def _by_rows(metric: MetricScores, candidates: np.ndarray, levels: np.ndarray) -> Estimate:
    """Take the error from the held-out units, and from the splits where those do not suffice."""
    design, value = metric.view.record.design, metric.estimates[candidates]
    rows = row_errors(metric, candidates)
    error, df, has_rows = rows.error, _allowing_for_skew(metric, rows.df), np.isfinite(rows.error)
    if design.kind == "holdout":
        interval = bounded_interval(value, error, df, metric.measure.bounds, levels)
        return Estimate(value, interval, np.where(has_rows, "rows", "none"))
    if metric.is_pooled_only:
        error = np.fmax(error * np.sqrt(SHARED_TRAINING), rows.with_drift)
        interval = bounded_interval(value, error, df, metric.measure.bounds, levels)
        interval = interval.covering(skewed_interval(value, rows.with_drift, rows.steps, levels))
        interval = interval.covering(_without_bias(metric, candidates, error, df, levels))
        return Estimate(value, interval, np.where(has_rows, "rows", "none"))
    with np.errstate(invalid="ignore"):
        n, _, deviation = moments(rows.split_values)
        error, df = error_of_splits(deviation, n, split_design(design), error, df, rows.suffice)
        error = np.maximum(error, np.nan_to_num(rows.with_drift))
        interval = bounded_interval(value, error, df, metric.measure.bounds, levels)
        interval = interval.covering(skewed_interval(value, rows.with_drift, rows.steps, levels))
        # The mean of the splits may be biased, and the interval must cover all the same.
        bias = (metric.over_rows[candidates] - value)[:, None]
        interval = interval.covering(Interval(interval.low + bias, interval.high + bias))
    names = np.select([rows.suffice, has_rows], ["rows", "corrected_t + rows"], "corrected_t")
    return Estimate(value, interval, np.char.add(names, " (approximate)" if design.in_time else ""))


def _without_bias(
    metric: MetricScores, candidates: np.ndarray, error: Any, df: Any, levels: np.ndarray
) -> Interval:
    """Move the interval of a pooled score by the bias that leave-one-out gives to ranks."""
    design, bias = metric.view.record.design, bias_of_ranks(metric, candidates)
    value, bounds = metric.estimates[candidates] + bias, metric.measure.bounds
    interval = bounded_interval(value, error, df, bounds, levels)
    if bounds != (0, 1) or not design.rarer_share:
        return interval
    # Ranks that the bias has pushed to a bound show too small an error.
    high = wilson_interval(value, design.rarer_share * design.n_tested, levels).high
    return interval.covering(Interval(interval.low, np.where(bias[:, None] > 0, high, np.nan)))


def _corrected_t(metric: MetricScores, candidates: np.ndarray, levels: np.ndarray) -> Estimate:
    design = metric.view.record.design
    with np.errstate(invalid="ignore"):
        n, mean, deviation = moments(metric.scores[candidates])
        interval = t_interval(mean, *error_of_splits(deviation, n, split_design(design)), levels)
    return Estimate(
        mean, interval, "corrected_t (approximate)" if design.in_time else "corrected_t"
    )


def _resampled(
    metric: MetricScores, method: str, candidates: np.ndarray, levels: np.ndarray
) -> Estimate:
    design, value = metric.view.record.design, metric.estimates[candidates]
    if design.kind == "bootstrap" and not metric.measure.is_statistic:
        value = metric.means[candidates]
    if design.kind != "holdout":
        replicates, jackknife = metric.scores[candidates], metric.read(JACKKNIFE)[candidates]
    elif (both := resampled_holdout(metric, candidates)) is not None:
        replicates, jackknife = both
    elif method == checked_method(metric, None):
        return _by_rows(metric, candidates, levels)
    else:
        nothing = np.full((len(candidates), len(levels)), np.nan)
        return Estimate(value, Interval(nothing, nothing), "none")
    if method == "basic":
        return Estimate(value, basic_interval(value, replicates, levels), method)
    if method not in ("bca", "jackknife"):
        interval = percentile_interval(replicates, levels)
        is_spread = method == "quantile" or design.kind == "folds"
        return Estimate(value, Interval(*interval[:2]) if is_spread else interval, method)
    skew = (
        _skew_of_refits(metric)[candidates]
        if design.kind == "bootstrap"
        else acceleration(jackknife)
    )
    interval = bca_interval(value, replicates, skew, levels)
    if method == "bca":
        return Estimate(value, interval, np.where(interval.fell_back, "percentile", method))
    error = np.linalg.norm(jackknife_deviations(value, jackknife), axis=1)
    df = _allowing_for_skew(metric, np.full(len(value), units_df(design, jackknife)))
    wide = Interval(*interval[:2]).covering(
        bounded_interval(value, error, df, metric.measure.bounds, levels)
    )
    return Estimate(value, interval._replace(low=wide.low, high=wide.high), method)


def _skew_of_refits(metric: MetricScores) -> np.ndarray:
    """Find BCa's acceleration for each candidate. One pass over the draws serves all components."""
    if acceleration not in metric.memo:
        record, statistics = (
            metric.view.record,
            [m for m in metric.view.metrics if m.measure.is_statistic],
        )
        strata, groups = record.design.drawn_by or (None, None)
        drawn = Samples(
            Draws(record.design.n_rows, record.seed, strata, groups), record.design.n_splits
        )
        # The rows of a group are drawn together, so its first stands for it.
        units = slice(None) if groups is None else np.unique(groups, return_index=True)[1]
        counts = (each[:, units] for each in drawn.all_counts(rows_per_block(drawn.n_rows)))
        found = acceleration_of_replicates(np.array([m.scores for m in statistics]), counts)
        for each, own in zip(statistics, found, strict=True):
            each.memo[acceleration] = own
    return metric.memo[acceleration]


def _allowing_for_skew(metric: MetricScores, df: np.ndarray) -> np.ndarray:
    """Cut the degrees of freedom of groups to suit a kurtosis of 6 (Satterthwaite, 1946).

    Groups' losses are skewed, so a few that lack a bad one seem both better and more alike.
    """
    if metric.view.record.design.n_groups is None or metric.measure.is_statistic:
        return df
    return np.maximum(0.4 * df, np.minimum(df, 2))


def units_df(design: Design, jackknife: np.ndarray) -> float:
    """Count the degrees of freedom that the groups or blocks of a jackknife leave."""
    return max(1, min(jackknife.shape[1], design.n_effective_groups or np.inf) - 1)


def _corrected(
    metric: MetricScores, method: str, candidates: np.ndarray, levels: np.ndarray
) -> Estimate:
    """Correct the apparent score."""
    apparent = metric.read(APPARENT)[candidates, 0]
    out_of_bag = np.array([_out_of_bag(metric, candidate) for candidate in candidates])
    if method == "optimism":
        on_all, on_own = (metric.read(MAIN, part)[candidates] for part in ("all", "train"))
        value = optimism.optimism_corrected(apparent, on_all, on_own)
    elif method == "632":
        value = optimism.point632(apparent, out_of_bag)
    else:
        chance = metric.read(APPARENT, name=no_information_name(metric.measure.name))[candidates, 0]
        value = optimism.point632_plus(
            apparent, out_of_bag, chance, greater_is_better=metric.greater_is_better
        )
    interval = optimism.corrected_interval(value, out_of_bag, metric.scores[candidates], levels)
    return Estimate(value, interval, method)


def _out_of_bag(metric: MetricScores, candidate: int) -> float:
    """Give the out-of-bag score: row by row if the losses were kept, else by replicates."""
    splits = np.flatnonzero(np.isfinite(metric.scores[candidate]))
    rescorer = metric.rescorer([candidate], splits) if metric.is_row_mean else None
    if rescorer is None or rescorer.row_values is None:
        return metric.means[candidate]
    rows, weights = rescorer.rows.numbers, rescorer.rows.weights
    times = np.bincount(rows)
    weights = None if weights is None else np.bincount(rows, weights) / times.clip(1)
    return float(
        optimism.out_of_bag_loss(np.bincount(rows, rescorer.row_values[0]), times, weights)
    )


def summary_table(
    view: View, level: Any = 0.95, method: Any = None, candidates: Any = None
) -> pd.DataFrame:
    """Make a row for each candidate, metric and level. `candidates` picks some by number."""
    levels = checked_levels(level)
    numbers = view.listed if candidates is None else np.asarray(candidates)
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


def one_level(level: Any) -> float:
    """Check the level of a table that has room for one interval."""
    first, *others = checked_levels(level)
    if others:
        raise ValueError(f"Pass one level, such as 0.95; got {level!r}.")
    return float(first)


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
    n_scores, mean, deviation = moments(scores)
    ranked = metric.estimates.copy()
    if method == "corrected_t" or view.record.design.kind == "bootstrap":
        ranked = metric.means.copy()
    if method == "cross_validation" and metric.on_folds is not None:
        ranked = metric.on_folds.estimates
    elif method in ESTIMATES:
        ranked[numbers] = found.value
    is_missing = np.isnan(scores) & (metric.status[numbers] >= Status.OK)
    if metric.is_pooled_only:
        is_scored = metric.status[numbers] == Status.OK
        n_scores, is_missing = is_scored.sum(axis=1), is_missing & ~is_scored
    columns = {
        "candidate": numbers[:, None],
        "metric": place,
        "estimate": found.value[:, None],
        "mean": mean[:, None],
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
