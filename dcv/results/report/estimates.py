"""Pictures with a line for each estimate: its interval, or its whole bootstrap distribution."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dcv.results.display import cell
from dcv.results.report.canvas import (
    ACCENT,
    BLUE,
    GREY,
    INK,
    PALE,
    Picture,
    add_legend,
    add_tips,
    rows_canvas,
    source,
)
from dcv.results.report.leaderboard import (
    Standing,
    best_first,
    finite,
    histogram,
    metric_label,
    percent,
    standings,
    winner,
)
from dcv.results.view import MetricScores

_MOST_INTERVALS, _MOST_COMPONENTS, MOST_HISTOGRAMS, _MOST_DOTS = 20, 40, 6, 50
_INNER_LEVELS = (0.5, 0.8)


def intervals(board: MetricScores, levels: Sequence[float]) -> Picture:
    numbers = best_first(board)[:_MOST_INTERVALS]
    rows, best = standings(board, numbers, levels[0]), winner(board)
    plot = rows_canvas(metric_label(board), [row.name for row in rows], 40 if len(rows) < 7 else 24)
    caption = f"Each estimate with its {percent(levels[0])} interval."
    if 1 < board.scores.shape[1] <= _MOST_DOTS:
        scores = finite(board.scores[numbers])
        lines = np.indices(scores.shape)[0] + 0.25
        plot.scatter(scores.ravel(), lines.ravel(), size=4, color=GREY, alpha=0.7, line_color=None)
        caption += " The small dots are the scores on single splits."
    colours = [ACCENT if r.number == best else BLUE if r.can_win else GREY for r in rows]
    _draw_intervals(plot, rows, colours, levels[0])
    if GREY in colours:
        caption += " Candidates in grey were dropped, or lack a score on some split."
    return Picture(plot, caption + _of_how_many(len(rows), len(board.view.names), "best"))


def components(board: MetricScores, levels: Sequence[float]) -> Picture:
    """All the numbers that a statistic gave, such as coefficients."""
    view, rows = board.view, []
    boards = [each for each in view.boards if each.measure.is_statistic]
    found = [(b, n) for b in boards for n in np.flatnonzero(np.isfinite(b.estimates))]
    for each, number in found[:_MOST_COMPONENTS]:
        (row,) = standings(each, np.array([number]), levels[0])
        owner = f"{row.name}: " * (len(view.names) > 1)
        rows.append(row._replace(name=owner + each.measure.name))
    plot = rows_canvas("value", [row.name for row in rows], 26)
    _draw_intervals(plot, rows, [BLUE] * len(rows), levels[0])
    caption = f"Each component of the statistic, with its {percent(levels[0])} interval."
    return Picture(plot, caption + _of_how_many(len(rows), len(found), "first"))


def _draw_intervals(plot: Any, rows: list[Standing], colours: list[str], level: float) -> None:
    data = source(
        (f"{row.name}: {row.in_words(level)}" for row in rows),
        line=range(len(rows)),
        colour=colours,
        **{name: [getattr(row, name) for row in rows] for name in ("estimate", "low", "high")},
    )
    plot.segment("low", "line", "high", "line", source=data, color="colour", line_width=3)
    dots = plot.scatter("estimate", "line", source=data, color="colour", size=12)
    dots.glyph.line_color = "white"
    add_tips(plot, dots)


def distribution(board: MetricScores, levels: Sequence[float]) -> Picture:
    order = best_first(board)
    order = order[np.isfinite(board.scores).any(axis=1)[order]]
    numbers = order[:MOST_HISTOGRAMS]
    names = [board.view.names[number] for number in numbers]
    plot = rows_canvas(metric_label(board), names, 130 if len(names) < 3 else 90)
    for line, number in enumerate(numbers):
        counts, edges = histogram(board.scores[number])
        spans = zip(counts, edges[:-1].tolist(), edges[1:].tolist(), strict=True)
        data = source(
            (f"{n:,} from {cell(left)} to {cell(right)}" for n, left, right in spans),
            left=edges[:-1],
            right=edges[1:],
            top=line + 0.25 - 0.7 * counts / counts.max(),
        )
        bars = plot.quad("left", "right", "top", line + 0.25, source=data, color=PALE)
        add_tips(plot, bars)
    if len(levels) == 1:
        levels = [*levels, *(each for each in _INNER_LEVELS if each < levels[0])]
    items, lines = [], np.arange(len(numbers)) + 0.34
    widths = np.linspace(2, 10, len(levels))
    for level, width in zip(sorted(levels, reverse=True), widths, strict=True):
        rows = standings(board, numbers, level)
        data = source(
            (f"{row.name}: {row.in_words(level)}" for row in rows),
            line=lines,
            low=[row.low for row in rows],
            high=[row.high for row in rows],
        )
        bar = plot.segment("low", "line", "high", "line", source=data, color=BLUE, line_width=width)
        items.append((f"{percent(level)} interval", bar))
    add_tips(plot, items[0][1])
    estimates = finite(board.estimates[numbers])
    dots = plot.scatter(estimates, lines, size=10, fill_color="white", line_color=INK)
    add_legend(plot, [("estimate", dots), *items])
    n_resamples = board.view.table().finished.any(axis=0).sum()
    caption = f"How {board.measure.name} varies over {n_resamples:,} resamples."
    return Picture(plot, caption + _of_how_many(len(numbers), len(order), "best"))


def _of_how_many(n_shown: int, n_all: int, which: str) -> str:
    return f" These are the {which} {n_shown} of {n_all:,}." * (n_shown < n_all)
