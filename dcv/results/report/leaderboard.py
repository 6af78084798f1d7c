"""The candidates' estimates, order and standing, written alike in plots, tables and sentences."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dcv.core.outcomes import Status
from dcv.results.display import cell, counted
from dcv.results.intervals import checked_method, default_estimate, estimate
from dcv.results.record import Record
from dcv.results.view import MetricScores, View

_BINS = 48
_TAIL = 0.0005  # of the replicates on each side, which a histogram leaves out
_MOST_CANDIDATES, _MOST_MODELS = 10, 30
_NARROWEST = 1e-6
_DUMMIES = ("DummyClassifier", "DummyRegressor")
_ESTIMATOR = re.compile(r"[A-Z]\w*\(|passthrough$")


class ScoreRow(NamedTuple):
    """One candidate's estimate and interval, as plain numbers."""

    number: int
    name: str
    estimate: float
    low: float
    high: float
    n_scores: int
    can_win: bool

    def in_words(self, level: float, width: float) -> str:
        return in_words(self.estimate, self.low, self.high, level, width)


def in_words(
    value: float, low: float, high: float, level: float, width: float | None = None
) -> str:
    """Write an estimate with its interval, if it has one, rounded to suit that or this width."""
    text, *ends = (rounded(each, width or high - low) for each in (value, low, high))
    return text if np.isnan(low) else f"{text} ({percent(level)} interval {' to '.join(ends)})"


def width_of(metric: MetricScores) -> float:
    """Give the width to which all of a metric's numbers are rounded: its leader's interval's."""
    if width_of not in metric.memo:
        value, low, high = default_estimate(metric, int(best_first(metric)[0]), 0.95)
        is_telling = _NARROWEST < high - low < np.inf
        metric.memo[width_of] = high - low if is_telling else abs(value) / 10 or 0.1
    return metric.memo[width_of]


def is_negligible(gap: float, width: float) -> bool:
    """Whether a gap is lost when it is rounded to suit this width."""
    return bool(abs(gap) < 10 ** (np.floor(np.log10(width)) - 2) / 2)


def rounded(value: float, width: float) -> str:
    """Write a value with the decimals that give an interval of this width three digits."""
    if not (_NARROWEST < width < 1e12 and abs(value) < 1e12):
        return cell(float(value))
    commas = "," if abs(value) >= 1e6 else ""
    return f"{value:z{commas}.{max(0, 2 - int(np.floor(np.log10(width))))}f}"


def heading_of(record: Record) -> str:
    """Write the heading of a study's page."""
    if record.design.kind == "fixed":
        return "Bootstrap intervals"
    models = "Model comparison" if len(record.params) > 1 else "Model evaluation"
    target = f": predicting {record.target}" if record.target else ""
    return (models if record.names else f"Parameter search for {tuned_model(record)}") + target


def tuned_model(record: Record) -> str:
    """Name the model that a search tuned: by its last step, unless the search exchanged steps."""
    steps = (record.models or ("a model",))[0].split(" + ")
    own = (v for each in record.params for k, v in each.items() if "__" not in k)
    if len(steps) > 1 and any(isinstance(v, str) and _ESTIMATOR.match(v) for v in own):
        return "a pipeline"
    return steps[-1]


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def winner(metric: MetricScores) -> int | None:
    """Return the number of the candidate that was chosen, or else of the best; None if none."""
    if metric.measure.is_statistic:
        return None
    return metric.view.winner if metric is metric.view.metrics[0] else metric.leader


def best_first(metric: MetricScores) -> np.ndarray:
    """Order the candidates: the winner, others that could have won, then the longest lasting."""
    numbers = np.arange(len(metric.estimates))
    if metric.measure.is_statistic:
        return numbers
    losses = -metric.gains(metric.estimates)
    reach = np.where(metric.eligible, np.inf, np.isfinite(metric.scores).sum(axis=1))
    reach[~np.isin(numbers, metric.view.listed)] = -1
    return np.lexsort((losses, -reach, numbers != winner(metric)))


def leaders(view: View, metric: MetricScores | None = None) -> np.ndarray:
    """List the candidates that a table or a plot has room for, best first."""
    most = _MOST_MODELS if view.record.names else _MOST_CANDIDATES
    return best_first(metric or view.metrics[0])[: min(most, len(view.listed))]


def worth_drawing(view: View, numbers: Iterable[int], dummies: bool = False) -> list[int]:
    """Pick, best first, those of these candidates that a plot should set side by side.

    One that lacks some splits was tested on other rows, and a dummy's curve shows only chance.
    """
    metric, record = view.metrics[0], view.record
    order = best_first(metric)
    order = order[np.isin(order, list(numbers))]
    models = () if dummies or not record.names else record.models
    blind = [number for number, model in enumerate(models) if model.endswith(_DUMMIES)]
    return (order[metric.eligible[order] & ~np.isin(order, blind)].tolist()) or order[:1].tolist()


def is_lost(metric: MetricScores) -> np.ndarray:
    """Mark the trials that were run, and did not give the score that they should have."""
    if metric.is_pooled_only:
        return metric.status > Status.OK
    return (metric.status >= Status.OK) & ~np.isfinite(metric.scores)


def has_failed(metric: MetricScores) -> np.ndarray:
    """Mark the candidates that cannot win because a trial that was run gave them no score."""
    return ~metric.eligible & (is_lost(metric) & (metric.counted | metric.is_pooled_only)).any(
        axis=1
    )


def shortfall(metric: MetricScores, number: int) -> str:
    """Say why a candidate has no rank, as in "failed on 1 of 5 splits"; nothing if it has one."""
    if metric.eligible[number] or metric.measure.is_statistic:
        return ""
    record, status = metric.view.record, metric.status[number]
    splits = counted(len(status), "resample" if is_resampled(metric) else "split")
    n_run = int((status >= Status.OK).sum())
    if n_failed := int((status > Status.OK).sum()):
        verb = "timed out" if (status == Status.TIMEOUT).sum() == n_failed else "failed"
        return f"{verb} on {n_failed:,} of {splits}"
    if n_lost := 0 if metric.is_pooled_only else n_run - np.isfinite(metric.scores[number]).sum():
        return f"has no score on {n_lost:,} of {splits}"
    if number < record.first_contender:
        return "from an earlier round"
    return f"{'dropped after' if record.is_adaptive else 'so far only'} {n_run:,} of {splits}"


def score_text(metric: MetricScores, number: int) -> str:
    """Write a candidate's name and estimate, and why it has no rank if it has none."""
    value, why = metric.estimates[number], shortfall(metric, number)
    parts = ["" if np.isnan(value) else rounded(value, width_of(metric)), why]
    return f"{metric.view.names[number]}: {'; '.join(filter(None, parts))}"


def score_rows(metric: MetricScores, numbers: np.ndarray, level: float) -> list[ScoreRow]:
    """Compute these candidates' estimates, with the design's default interval."""
    if not len(numbers):
        return []
    found = estimate(metric, checked_method(metric, None), numbers, np.array([level]))
    columns = (
        numbers,
        metric.view.name_index[numbers],
        *(finite(each).ravel() for each in (found.value, *found.interval[:2])),
        np.isfinite(metric.scores[numbers]).sum(axis=1),
        metric.eligible[numbers],
    )
    return [ScoreRow(*row) for row in zip(*(each.tolist() for each in columns), strict=True)]


def shown_of(which: str, n_shown: int, n_all: int, noun: str = "") -> str:
    """Write the sentence that ends a caption if only some are shown, with its leading space."""
    whole = f"{n_all:,} {noun}".rstrip()
    return f" These are the {which} {n_shown} of {whole}." if n_shown < n_all else ""


def sample_of(n_shown: int, n_all: int, noun: str) -> str:
    """Write the sentence that ends a caption if a sample is shown, with its leading space."""
    return f" These are {n_shown:,} of the {n_all:,} {noun}, drawn at random." * (n_shown < n_all)


def about_unranked(metric: MetricScores, numbers: np.ndarray) -> str:
    """Write the sentence that ends a caption if some of these estimates are of fewer splits."""
    is_partial = ~metric.eligible[numbers] & np.isfinite(metric.estimates[numbers])
    if metric.measure.is_statistic or not is_partial.any():
        return ""
    return (
        " A candidate without a rank was scored on other rows than the winner, perhaps easier "
        "ones, so the two estimates cannot be compared."
    )


def finite(values: np.ndarray) -> np.ndarray:
    """Replace infinities with NaN, which plots leave out."""
    return np.where(np.isfinite(values), values, np.nan)


def is_resampled(metric: MetricScores) -> bool:
    return metric.view.record.design.kind in ("bootstrap", "fixed")


def metric_label(metric: MetricScores) -> str:
    if metric.measure.is_statistic:
        return metric.measure.name
    return f"{metric.measure.name} ({direction(metric)})"


def direction(metric: MetricScores) -> str:
    """Say which scores are better."""
    if metric.ideal is not None:
        return f"nearer {metric.ideal:g} is better"
    return f"{'higher' if metric.greater_is_better else 'lower'} is better"


def histogram(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the counts and edges of a histogram. At least one score must be finite."""
    scores = scores[np.isfinite(scores)]
    low, high = np.quantile(scores, [_TAIL, 1 - _TAIL], method="nearest")
    if high - low <= 1e-9 * abs(high):
        return np.array([len(scores)]), low + (abs(low) or 1) * np.array([-1e-3, 1e-3])
    width = step = (high - low) / min(_BINS, 2 * len(scores) ** 0.5)
    # Scores on a lattice, as accuracies are, would make a comb of bins that ignored it.
    steps = np.diff(np.unique(scores[:10_000]))
    steps = steps[steps > 1e-9 * (high - low)]
    if len(steps) and np.allclose(ratios := steps / steps.min(), ratios.round(), 0, 1e-3):
        step = steps.min()
        width = step * np.ceil(width / step)
    edges = low - step / 2 + width * np.arange(int((high - low + step / 2) / width) + 2)
    return np.histogram(scores, edges)
