"""Which pictures fit a study."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dcv.core.errors import did_you_mean
from dcv.results.notes import trouble_notes
from dcv.results.report import estimates, parameters, trajectories
from dcv.results.report.canvas import Picture
from dcv.results.report.leaderboard import is_resampled
from dcv.results.report.varied import RACES, Parameter, comparable
from dcv.results.summary import checked_levels
from dcv.results.view import MetricScores, View

Painter = Callable[[MetricScores, Sequence[float]], Picture]


def painters(board: MetricScores) -> dict[str, Painter]:
    """By kind, the most telling first. There are none until there is a score."""
    view, record = board.view, board.view.record
    if not np.isfinite(board.estimates).any():
        return {}
    varied = comparable(view)
    n_components = sum(each.measure.is_statistic for each in view.boards)
    has_scores = np.isfinite(board.scores).any()
    has_windows = record.design.in_time and record.design.kind == "folds"
    suits: dict[str, tuple[Any, Painter]] = {
        "components": (board.measure.is_statistic and n_components > 1, estimates.components),
        "race": (record.strategy in RACES, trajectories.race),
        "curve": (len(varied) == 1 and _has_numbers(varied[0]), parameters.curve),
        "heatmap": (len(varied) == 2, parameters.heat_map),
        "distribution": (is_resampled(board) and has_scores, estimates.distribution),
        "windows": (has_windows, trajectories.windows),
        "intervals": (True, estimates.intervals),
    }
    return {kind: painter for kind, (does_suit, painter) in suits.items() if does_suit}


def _has_numbers(parameter: Parameter) -> bool:
    return isinstance(parameter.values[1], int | float) and len(parameter.values) > 2


def plot(view: View, kind: str | None, metric: str | None, level: Any) -> Any:
    levels = checked_levels(level).tolist()
    boards = {board.measure.name: board for board in view.boards}
    if metric is not None and metric not in boards:
        raise ValueError(f"This study has no metric {metric!r}.{did_you_mean(metric, boards)}")
    board = view.boards[0] if metric is None else boards[metric]
    if not (known := painters(board)):
        reason = next((f" {note.message}" for note in trouble_notes(view)), "")
        raise ValueError(f"There is nothing to plot: no candidate has a score.{reason}")
    if kind is None:
        # Whoever names one component wants to see that one.
        kind = next(each for each in known if metric is None or each != "components")
    if kind not in known:
        raise ValueError(
            f"kind={kind!r} does not suit this study, which allows "
            f"{', '.join(map(repr, known))}.{did_you_mean(kind, known)}"
        )
    return known[kind](board, levels).figure
