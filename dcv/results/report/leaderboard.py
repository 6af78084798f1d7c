"""The candidates' estimates, order and varied parameters, as plots and sentences need them."""

from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dcv.results.display import cell
from dcv.results.intervals import checked_method, estimate
from dcv.results.record import Record
from dcv.results.view import MetricScores, View
from dcv.stats.scores import as_gains

_BINS = 48
_TAIL = 0.0005  # of the replicates on each side, which a histogram leaves out

RACES = ("race", "halving")


class ScoreRow(NamedTuple):
    """One candidate's estimate and interval, as plain numbers."""

    number: int
    name: str
    estimate: float
    low: float
    high: float
    n_scores: int
    can_win: bool

    def in_words(self, level: float) -> str:
        return in_words(self.estimate, self.low, self.high, level)


def in_words(value: float, low: float, high: float, level: float) -> str:
    """Write an estimate with its interval, if it has one."""
    text, *ends = (rounded(each, high - low) for each in (value, low, high))
    return text if np.isnan(low) else f"{text} ({percent(level)} interval {' to '.join(ends)})"


def rounded(value: float, width: float) -> str:
    """Write a value with the decimals that give an interval of this width three digits."""
    if not (1e-6 < width < 1e12 and abs(value) < 1e12):
        return cell(float(value))
    return f"{value:z.{max(0, 2 - int(np.floor(np.log10(width))))}f}"


def heading_of(record: Record) -> str:
    """Write the heading of a study's page."""
    if record.design.kind == "fixed":
        return "Bootstrap intervals"
    models = "Model comparison" if len(record.params) > 1 else "Model evaluation"
    target = f": predicting {record.target}" if record.target else ""
    return (models if record.names else "Parameter search") + target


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
    losses = -as_gains(metric.estimates, metric.greater_is_better)
    reach = np.where(metric.eligible, np.inf, np.isfinite(metric.scores).sum(axis=1))
    reach[~np.isin(numbers, metric.view.listed)] = -1
    return np.lexsort((losses, -reach, numbers != winner(metric)))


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


def finite(values: np.ndarray) -> np.ndarray:
    """Replace infinities with NaN, which plots leave out."""
    return np.where(np.isfinite(values), values, np.nan)


def is_resampled(metric: MetricScores) -> bool:
    return metric.view.record.design.kind in ("bootstrap", "fixed")


def metric_label(metric: MetricScores) -> str:
    if metric.measure.is_statistic:
        return metric.measure.name
    return f"{metric.measure.name} ({'higher' if metric.greater_is_better else 'lower'} is better)"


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


class Parameter(NamedTuple):
    """A parameter that differs among candidates, and each one's value of it."""

    name: str
    values: list[Any]  # the distinct ones, in order
    places: np.ndarray  # each candidate's value, as its place among them
    is_numeric: bool

    @property
    def positions(self) -> np.ndarray:
        return np.array(self.values, float)[self.places] if self.is_numeric else self.places

    @property
    def scale(self) -> str:
        """The kind of axis: logarithmic if that spreads the values more evenly."""
        if not self.is_numeric or not 0 < 20 * self.values[0] <= self.values[-1]:
            return "linear"
        values = np.array(self.values, float)
        evenly = np.linspace(0, 1, len(values))
        logged, plain = (np.corrcoef(each, evenly)[0, 1] for each in (np.log(values), values))
        return "log" if logged > plain else "linear"


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def varied(view: View) -> list[Parameter]:
    """List the parameters that have more than one value."""
    memo, params = view.metrics[0].memo, view.record.params
    if varied not in memo:
        names = () if view.record.names else dict.fromkeys(chain.from_iterable(params))
        found = (_parameter(name, [each.get(name, "not set") for each in params]) for name in names)
        memo[varied] = [each for each in found if len(each.values) > 1]
    return memo[varied]


def _parameter(name: str, own: list[Any]) -> Parameter:
    if set(map(type, own)) in ({float}, {int}):
        numbers, places = np.unique(own, return_inverse=True)
        return Parameter(
            name, numbers.tolist(), places, bool(np.isfinite(numbers.astype(float)).all())
        )
    texts = list(map(repr, own))
    distinct = dict(zip(texts, own, strict=True))
    order = sorted(distinct, key=lambda text: _place(distinct[text]))
    values, place = [distinct[text] for text in order], {text: n for n, text in enumerate(order)}
    is_numeric = all(_is_number(value) and np.isfinite(value) for value in values)
    return Parameter(name, values, np.array([place[text] for text in texts]), is_numeric)


def _place(value: Any) -> tuple[int, float]:
    return (0, value) if _is_number(value) else (1, 0)


def comparable(view: View) -> list[Parameter]:
    """List the varied parameters; none after a race, which scored on different splits."""
    return [] if view.record.strategy in RACES else varied(view)
