"""One metric's estimates, in the small form that pictures and sentences need."""

from typing import NamedTuple

import numpy as np

from dcv.results.display import cell
from dcv.results.intervals import checked_method, estimate
from dcv.results.record import Record
from dcv.results.view import MetricScores
from dcv.stats.scores import as_gains

_BINS = 48
_TAIL = 0.0005  # of the replicates on each side, which a histogram leaves out


class Standing(NamedTuple):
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
    text, *ends = (rounded(each, high - low) for each in (value, low, high))
    return text if np.isnan(low) else f"{text} ({percent(level)} interval {' to '.join(ends)})"


def rounded(value: float, width: float) -> str:
    """To the decimals that give an interval of this width three digits."""
    if not (1e-6 < width < 1e12 and abs(value) < 1e12):
        return cell(float(value))
    return f"{value:z.{max(0, 2 - int(np.floor(np.log10(width))))}f}"


def heading_of(record: Record) -> str:
    if record.design.kind == "fixed":
        return "Bootstrap intervals"
    models = "Model comparison" if len(record.params) > 1 else "Model evaluation"
    target = f": predicting {record.target}" if record.target else ""
    return (models if record.names else "Parameter search") + target


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def winner(board: MetricScores) -> int | None:
    if board.measure.is_statistic:
        return None
    chosen = board.view.record.winner if board is board.view.boards[0] else None
    return board.leader if chosen is None else chosen


def best_first(board: MetricScores) -> np.ndarray:
    """The winner, the others that could have won, and then those that came furthest."""
    numbers = np.arange(len(board.estimates))
    if board.measure.is_statistic:
        return numbers
    losses = -as_gains(board.estimates, board.greater_is_better)
    reach = np.where(board.eligible, np.inf, np.isfinite(board.scores).sum(axis=1))
    return np.lexsort((losses, -reach, numbers != winner(board)))


def standings(board: MetricScores, numbers: np.ndarray, level: float) -> list[Standing]:
    if not len(numbers):
        return []
    found = estimate(board, checked_method(board, None), numbers, np.array([level]))
    columns = (
        numbers,
        board.view.name_index[numbers],
        *(finite(each).ravel() for each in (found.value, *found.interval[:2])),
        np.isfinite(board.scores[numbers]).sum(axis=1),
        board.eligible[numbers],
    )
    return [Standing(*row) for row in zip(*(each.tolist() for each in columns), strict=True)]


def finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def is_resampled(board: MetricScores) -> bool:
    return board.view.record.design.kind in ("bootstrap", "fixed")


def metric_label(board: MetricScores) -> str:
    if board.measure.is_statistic:
        return board.measure.name
    return f"{board.measure.name} ({'higher' if board.greater_is_better else 'lower'} is better)"


def histogram(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts and edges. At least one score must be finite."""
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
