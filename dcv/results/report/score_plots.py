"""Plots of estimates, of the scores behind them, and of the splits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dcv.results.record import TESTED, Design
from dcv.results.report.expectation import HonestScore
from dcv.results.report.leaderboard import (
    ScoreRow,
    about_unranked,
    best_first,
    finite,
    histogram,
    is_lost,
    leaders,
    metric_label,
    percent,
    rounded,
    score_rows,
    shortfall,
    shown_of,
    width_of,
    winner,
)
from dcv.results.report.style import (
    ACCENT,
    BLUE,
    GREY,
    GRID,
    INK,
    PALE,
    SERIES,
    Chart,
    add_legend,
    add_tips,
    mark_failures,
    name_ticks,
    new_figure,
    rows_figure,
    source,
)
from dcv.results.view import MetricScores, View

_MOST_COMPONENTS, MOST_HISTOGRAMS, _MOST_DOTS, _MOST_WINDOWS = 40, 6, 50, 1000
_INNER_LEVELS = (0.5, 0.8)


def intervals_figure(
    x_label: str, rows: Sequence[ScoreRow], colours: Sequence[str], level: float, widths: Any
) -> Any:
    """Draw each row's estimate and interval. Hovers are rounded to one width, or one for each."""
    plot = rows_figure(x_label, [row.name for row in rows], 40 if len(rows) < 7 else 26)
    middles, lines = [row.estimate for row in rows], range(len(rows))
    data = _interval_source(rows, level, widths, estimate=middles, line=lines, colour=colours)
    plot.segment("low", "line", "high", "line", source=data, color="colour", line_width=3)
    dots = plot.scatter("estimate", "line", source=data, color="colour", size=12)
    dots.glyph.line_color = "white"
    add_tips(plot, dots)
    return plot


def _interval_source(rows: Sequence[ScoreRow], level: float, widths: Any, **columns: Any) -> Any:
    """Make a data source with the low and high ends of these intervals."""
    both = zip(rows, np.broadcast_to(widths, len(rows)), strict=True)
    tips = (f"{row.name}: {row.in_words(level, width)}" for row, width in both)
    return source(tips, low=[r.low for r in rows], high=[r.high for r in rows], **columns)


def plot_honest(view: View, honest: HonestScore, level: float) -> Chart:
    """Plot the score to expect of a search's choice above the one that it was chosen for."""
    metric = view.metrics[0]
    (searched,) = score_rows(metric, np.array([honest.row.number]), level)
    rows = [honest.row, searched._replace(name="in the search")]
    plot = intervals_figure(metric_label(metric), rows, [ACCENT, GREY], level, width_of(metric))
    return Chart(plot, f"Both estimates with their {percent(level)} intervals. Quote the first.")


def plot_intervals(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot the best candidates' estimates, each with its interval."""
    numbers, best = leaders(metric.view, metric), winner(metric)
    rows = [
        row._replace(name=f"{row.name} ({why})") if (why := shortfall(metric, row.number)) else row
        for row in score_rows(metric, numbers, levels[0])
    ]
    colours = [ACCENT if r.number == best else BLUE if r.can_win else GREY for r in rows]
    plot = intervals_figure(metric_label(metric), rows, colours, levels[0], width_of(metric))
    caption = f"Each estimate with its {percent(levels[0])} interval."
    scores = finite(metric.leading.scores[numbers])
    if 1 < scores.shape[1] <= _MOST_DOTS and not metric.is_pooled_only:
        lines = np.indices(scores.shape)[0] + 0.25
        plot.scatter(scores.ravel(), lines.ravel(), size=4, color=GREY, alpha=0.7, line_color=None)
        caption += " The small dots are the scores on single splits."
    if any(not row.can_win and np.isfinite(row.estimate) for row in rows):
        caption += " Candidates in grey have no rank." + about_unranked(metric, numbers)
    return Chart(plot, caption + shown_of("best", len(rows), len(metric.view.listed)))


def plot_components(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot all the numbers that a statistic gave, such as coefficients, with intervals."""
    view, rows = metric.view, []
    metrics = [each for each in view.metrics if each.measure.is_statistic]
    found = [(m, n) for m in metrics for n in np.flatnonzero(np.isfinite(m.estimates))]
    for each, number in found[:_MOST_COMPONENTS]:
        (row,) = score_rows(each, np.array([number]), levels[0])
        owner = f"{row.name}: " if len(view.names) > 1 else ""
        rows.append(row._replace(name=owner + each.measure.name))
    widths = [width_of(each) for each, _ in found[:_MOST_COMPONENTS]]
    plot = intervals_figure("value", rows, [BLUE] * len(rows), levels[0], widths)
    caption = f"Each component of the statistic, with its {percent(levels[0])} interval."
    return Chart(plot, caption + shown_of("first", len(rows), len(found)))


def plot_distribution(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot a histogram of the replicates of each of the best candidates."""
    order = best_first(metric)
    order = order[np.isfinite(metric.scores).any(axis=1)[order]]
    numbers = order[:MOST_HISTOGRAMS]
    reasons = {metric.view.names[number]: shortfall(metric, number) for number in numbers}
    names = [f"{name} ({why})" if why else name for name, why in reasons.items()]
    digits = width_of(metric)
    plot = rows_figure(metric_label(metric), names, 130 if len(names) < 3 else 90)
    for line, number in enumerate(numbers):
        counts, edges = histogram(metric.scores[number])
        spans = zip(counts, edges[:-1].tolist(), edges[1:].tolist(), strict=True)
        data = source(
            (f"{n:,} from {rounded(a, digits)} to {rounded(b, digits)}" for n, a, b in spans),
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
        data = _interval_source(score_rows(metric, numbers, level), level, digits, line=lines)
        bar = plot.segment("low", "line", "high", "line", source=data, color=BLUE, line_width=width)
        items.append((f"{percent(level)} interval", bar))
    add_tips(plot, items[0][1])
    estimates = finite(metric.estimates[numbers])
    dots = plot.scatter(estimates, lines, size=10, fill_color="white", line_color=INK)
    add_legend(plot, [("estimate", dots), *items])
    n_resamples = metric.view.table().finished.any(axis=0).sum()
    caption = f"How the {metric.measure.name} varies over {n_resamples:,} resamples."
    if metric.leading is not metric:
        caption += " Those are too harsh, so the estimates and intervals are from folds."
    return Chart(plot, caption + shown_of("best", len(numbers), len(order)))


def plot_windows(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot the best candidates' scores on each test window, in order of time."""
    view, design = metric.view, metric.view.record.design
    names = design.window_starts or range(design.n_splits)
    x_label = "start of the test window" if design.window_starts else "split"
    margin = max(0.5, len(names) / 16)  # for the first and last labels
    plot = new_figure(x_label, metric_label(metric), x_range=(-margin, len(names) - 1 + margin))
    name_ticks(plot.xaxis[0], names, 9)
    splits = np.arange(0, design.n_splits, -(-design.n_splits // _MOST_WINDOWS))
    items, width = [], width_of(metric)
    numbers = best_first(metric)[: len(SERIES)]
    for number, colour in zip(numbers, SERIES, strict=False):
        name, scores = view.names[number], finite(metric.scores[number, splits])
        both = zip(splits, scores, strict=True)
        tips = (f"{name}, {names[split]}: {rounded(score, width)}" for split, score in both)
        data = source(tips, split=splits, score=scores)
        items.append((name, plot.line("split", "score", source=data, color=colour, line_width=2)))
        size = 7 if len(splits) < 50 else 2
        add_tips(plot, plot.scatter("split", "score", source=data, color=colour, size=size))
    which = f" for the best {len(items)} candidates" if len(items) < len(view.names) else ""
    shown = np.ix_(numbers, splits)
    lost, at = is_lost(metric)[shown].nonzero()
    tips = (f"{view.names[numbers[n]]}: no score" for n in lost)
    items += mark_failures(plot, splits[at], tips, metric.scores[shown], metric.greater_is_better)
    add_legend(plot, items)
    return Chart(plot, f"The score on each test window{which}.")


def plot_splits(design: Design) -> Chart | None:
    """Plot which rows each split trains and tests on; None if that was not recorded."""
    sketch = design.sketch
    if sketch is None:
        return None
    n_splits, n_columns = sketch.shape
    order = "as given" if design.n_groups is None else "by group"
    order = "in order of time" if design.in_time else order
    names = [f"split {number}" for number in range(n_splits)]
    plot = rows_figure(f"rows, {order}", names, 22, x_range=(0, design.n_rows))
    plot.grid.visible = False
    roles = {
        "trained on": (sketch == 1, PALE),
        "trained on more than once": (sketch > 1, BLUE),
        "tested": (sketch == TESTED, ACCENT),
        "not used": (sketch == 0, GRID),
    }
    items, width = [], design.n_rows / n_columns
    for role, (cells, colour) in roles.items():
        if cells.any():
            changes = np.diff(cells.astype(int), prepend=0, append=0)
            (lines, starts), (_, ends) = (changes > 0).nonzero(), (changes < 0).nonzero()
            runs = plot.hbar(
                lines, 0.75, ends * width, starts * width, color=colour, line_color=None
            )
            items.append((role, runs))
    add_legend(plot, items)
    caption = "What each split does with the rows."
    caption += shown_of("first", n_splits, design.n_splits, "splits")
    if n_columns < design.n_rows:
        caption += f" {n_columns} evenly spaced rows stand for all {design.n_rows:,}."
    return Chart(plot, caption)
