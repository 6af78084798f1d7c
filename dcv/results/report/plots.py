"""The plots of a study's scores, and the choice of those that suit it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from bokeh.models import FixedTicker, LinearColorMapper
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import Blues256

from dcv.core.errors import did_you_mean
from dcv.results.display import cell
from dcv.results.intervals import checked_levels
from dcv.results.notes import trouble_notes
from dcv.results.record import brief
from dcv.results.report.leaderboard import (
    RACES,
    Parameter,
    ScoreRow,
    best_first,
    comparable,
    finite,
    histogram,
    is_resampled,
    metric_label,
    percent,
    score_rows,
    shown_of,
    varied,
    winner,
)
from dcv.results.report.style import (
    ACCENT,
    BLUE,
    FONT,
    GREY,
    INK,
    PALE,
    SERIES,
    Chart,
    add_legend,
    add_tips,
    label,
    name_ticks,
    new_figure,
    rows_figure,
    set_fonts,
    source,
)
from dcv.results.view import MetricScores, View

Plotter = Callable[[MetricScores, Sequence[float]], Chart]

_MOST_INTERVALS, _MOST_COMPONENTS, MOST_HISTOGRAMS, _MOST_DOTS = 20, 40, 6, 50
_INNER_LEVELS = (0.5, 0.8)

_MOST_TRAJECTORIES, _MOST_STEPS = 300, 100
_MOST_WINDOWS = 1000

# The candidate that it ends as, how far it had come at each step, and its score by then.
_Trajectory = tuple[int, np.ndarray, np.ndarray]

_MOST_POINTS, _MOST_CELLS, _MOST_TICKS = 2000, 20_000, 8
_MOST_NUMBERED_COLUMNS, _MOST_NUMBERED_ROWS = 12, 14
_DARK_IS_HIGH = Blues256[235:15:-1]


def plot(view: View, kind: str | None, metric: str | None, level: Any) -> Any:
    """Draw the plot of this kind, or else the most telling one, as a Bokeh figure."""
    levels = checked_levels(level).tolist()
    by_name = {scored.measure.name: scored for scored in view.metrics}
    if metric is not None and metric not in by_name:
        raise ValueError(f"This study has no metric {metric!r}.{did_you_mean(metric, by_name)}")
    scored = view.metrics[0] if metric is None else by_name[metric]
    if not (known := plotters(scored)):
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
    return known[kind](scored, levels).figure


def plotters(metric: MetricScores) -> dict[str, Plotter]:
    """List the plots that suit a metric by kind, the most telling first; none without a score."""
    view, record = metric.view, metric.view.record
    if not np.isfinite(metric.estimates).any():
        return {}
    varied = comparable(view)
    n_components = sum(each.measure.is_statistic for each in view.metrics)
    has_scores = np.isfinite(metric.scores).any()
    has_windows = record.design.in_time and record.design.kind == "folds"
    suits: dict[str, tuple[Any, Plotter]] = {
        "components": (metric.measure.is_statistic and n_components > 1, _plot_components),
        "race": (record.strategy in RACES, _plot_race),
        "curve": (len(varied) == 1 and _has_numbers(varied[0]), _plot_curve),
        "heatmap": (len(varied) == 2, _plot_heat_map),
        "distribution": (is_resampled(metric) and has_scores, _plot_distribution),
        "windows": (has_windows, _plot_windows),
        "intervals": (True, _plot_intervals),
    }
    return {kind: plotter for kind, (does_suit, plotter) in suits.items() if does_suit}


def _has_numbers(parameter: Parameter) -> bool:
    return isinstance(parameter.values[1], int | float) and len(parameter.values) > 2


def _plot_intervals(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot the best candidates' estimates, each with its interval."""
    numbers = best_first(metric)[: min(_MOST_INTERVALS, len(metric.view.listed))]
    rows, best = score_rows(metric, numbers, levels[0]), winner(metric)
    names = [row.name for row in rows]
    plot = rows_figure(metric_label(metric), names, 40 if len(rows) < 7 else 24)
    caption = f"Each estimate with its {percent(levels[0])} interval."
    if 1 < metric.scores.shape[1] <= _MOST_DOTS:
        scores = finite(metric.scores[numbers])
        lines = np.indices(scores.shape)[0] + 0.25
        plot.scatter(scores.ravel(), lines.ravel(), size=4, color=GREY, alpha=0.7, line_color=None)
        caption += " The small dots are the scores on single splits."
    colours = [ACCENT if r.number == best else BLUE if r.can_win else GREY for r in rows]
    _draw_intervals(plot, rows, colours, levels[0])
    if GREY in colours:
        caption += " Candidates in grey were dropped, or lack a score on some split."
    return Chart(plot, caption + shown_of("best", len(rows), len(metric.view.listed)))


def _plot_components(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot all the numbers that a statistic gave, such as coefficients, with intervals."""
    view, rows = metric.view, []
    metrics = [each for each in view.metrics if each.measure.is_statistic]
    found = [(m, n) for m in metrics for n in np.flatnonzero(np.isfinite(m.estimates))]
    for each, number in found[:_MOST_COMPONENTS]:
        (row,) = score_rows(each, np.array([number]), levels[0])
        owner = f"{row.name}: " if len(view.names) > 1 else ""
        rows.append(row._replace(name=owner + each.measure.name))
    plot = rows_figure("value", [row.name for row in rows], 26)
    _draw_intervals(plot, rows, [BLUE] * len(rows), levels[0])
    caption = f"Each component of the statistic, with its {percent(levels[0])} interval."
    return Chart(plot, caption + shown_of("first", len(rows), len(found)))


def _interval_source(rows: list[ScoreRow], level: float, **columns: Any) -> Any:
    """Make a data source with the low and high ends of these intervals."""
    tips = (f"{row.name}: {row.in_words(level)}" for row in rows)
    return source(tips, low=[r.low for r in rows], high=[r.high for r in rows], **columns)


def _draw_intervals(plot: Any, rows: list[ScoreRow], colours: list[str], level: float) -> None:
    middles = [row.estimate for row in rows]
    data = _interval_source(rows, level, estimate=middles, line=range(len(rows)), colour=colours)
    plot.segment("low", "line", "high", "line", source=data, color="colour", line_width=3)
    dots = plot.scatter("estimate", "line", source=data, color="colour", size=12)
    dots.glyph.line_color = "white"
    add_tips(plot, dots)


def _plot_distribution(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot a histogram of the replicates of each of the best candidates."""
    order = best_first(metric)
    order = order[np.isfinite(metric.scores).any(axis=1)[order]]
    numbers = order[:MOST_HISTOGRAMS]
    names = [metric.view.names[number] for number in numbers]
    plot = rows_figure(metric_label(metric), names, 130 if len(names) < 3 else 90)
    for line, number in enumerate(numbers):
        counts, edges = histogram(metric.scores[number])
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
        data = _interval_source(score_rows(metric, numbers, level), level, line=lines)
        bar = plot.segment("low", "line", "high", "line", source=data, color=BLUE, line_width=width)
        items.append((f"{percent(level)} interval", bar))
    add_tips(plot, items[0][1])
    estimates = finite(metric.estimates[numbers])
    dots = plot.scatter(estimates, lines, size=10, fill_color="white", line_color=INK)
    add_legend(plot, [("estimate", dots), *items])
    n_resamples = metric.view.table().finished.any(axis=0).sum()
    caption = f"How {metric.measure.name} varies over {n_resamples:,} resamples."
    return Chart(plot, caption + shown_of("best", len(numbers), len(order)))


def _plot_windows(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot the best candidates' scores on each test window, in order of time."""
    view, design = metric.view, metric.view.record.design
    names = design.window_starts or range(design.n_splits)
    x_label = "start of the test window" if design.window_starts else "split"
    plot = new_figure(x_label, metric_label(metric))
    name_ticks(plot.xaxis[0], names, 7)
    splits = np.arange(0, design.n_splits, -(-design.n_splits // _MOST_WINDOWS))
    items = []
    for number, colour in zip(best_first(metric), SERIES, strict=False):
        name, scores = view.names[number], finite(metric.scores[number, splits])
        tips = (f"{name}, {names[n]}: {cell(s)}" for n, s in zip(splits, scores, strict=True))
        data = source(tips, split=splits, score=scores)
        items.append((name, plot.line("split", "score", source=data, color=colour, line_width=2)))
        size = 7 if len(splits) < 50 else 2
        add_tips(plot, plot.scatter("split", "score", source=data, color=colour, size=size))
    add_legend(plot, items)
    which = f" for the best {len(items)} candidates" if len(items) < len(view.names) else ""
    return Chart(plot, f"The score on each test window{which}.")


def _plot_race(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot each candidate's score so far, up to where it was dropped."""
    view, best = metric.view, winner(metric)
    if view.record.first_contender:
        # scikit-learn's halving lists a candidate again for each round, with its resource last.
        resource = list(view.record.params[0])[-1]
        trajectories = _trajectories_by_resource(metric, resource)
        plot = new_figure(resource, metric_label(metric), 380, x_axis_type="log")
        plot.xaxis.ticker = FixedTicker(ticks=sorted({p[resource] for p in view.record.params}))
        plot.xaxis.formatter.min_exponent = 9
    else:
        trajectories = _trajectories_by_splits(metric)
        plot = new_figure("splits scored", f"mean {metric_label(metric)}", 380)
        plot.xaxis.ticker.min_interval = 1
    colours = {"dropped": GREY, "went the distance": BLUE, "winner": ACCENT}
    by_outcome: dict[str, list[_Trajectory]] = {outcome: [] for outcome in colours}
    for each in trajectories[:_MOST_TRAJECTORIES]:
        lasted = "went the distance" if metric.eligible[each[0]] else "dropped"
        by_outcome["winner" if each[0] == best else lasted].append(each)
    items = []
    for outcome in filter(by_outcome.__getitem__, colours):
        numbers, steps, scores = zip(*by_outcome[outcome], strict=True)
        colour, width = colours[outcome], 3 if outcome == "winner" else 1.2
        plot.multi_line(list(steps), list(scores), color=colour, line_width=width, alpha=0.7)
        tips = (f"{view.names[n]}: {cell(float(metric.estimates[n]))}" for n in numbers)
        data = source(tips, x=[each[-1] for each in steps], y=[each[-1] for each in scores])
        marker = "x" if outcome == "dropped" else "circle"
        style = {"color": colour, "size": 8, "line_width": 2}
        ends = plot.scatter("x", "y", source=data, marker=marker, **style)
        add_tips(plot, ends)
        items.append((outcome if outcome == "winner" else f"{outcome} ({len(numbers)})", ends))
    add_legend(plot, items[::-1])
    caption = "Each line is a candidate's score so far. A cross marks where it dropped out."
    if (n_all := len(trajectories)) > _MOST_TRAJECTORIES:
        caption += f" These are the {_MOST_TRAJECTORIES} of {n_all:,} that came furthest."
    return Chart(plot, caption)


def _trajectories_by_splits(metric: MetricScores) -> list[_Trajectory]:
    trajectories = []
    for number in best_first(metric).tolist():
        scores = metric.centred_scores[number]
        if len(splits := np.flatnonzero(np.isfinite(scores))):
            means = scores[splits].cumsum() / np.arange(1, len(splits) + 1)
            steps = np.linspace(0, len(splits) - 1, min(len(splits), _MOST_STEPS)).astype(int)
            trajectories.append((number, splits[steps] + 1, means[steps]))
    return trajectories


def _trajectories_by_resource(metric: MetricScores, resource: str) -> list[_Trajectory]:
    params, rounds = metric.view.record.params, defaultdict(list)
    for number, each in enumerate(params):
        rounds[repr({**each, resource: None})].append(number)
    best, estimates = winner(metric), finite(metric.estimates)
    trajectories = []
    for own in sorted(rounds.values(), key=lambda own: -own[-1]):
        steps = np.array([params[n][resource] for n in own])
        trajectories.append((best if best in own else own[-1], steps, estimates[own]))
    return trajectories


def _plot_curve(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot the estimate and its interval against the one parameter that varies."""
    (parameter,) = varied(metric.view)
    numbers = _shown(metric)
    numbers = numbers[np.argsort(parameter.places[numbers], kind="stable")]
    rows = score_rows(metric, numbers, levels[0])
    plot = _parameter_figure(metric, parameter)
    x = parameter.positions[numbers]
    middle, low, high = np.transpose([(row.estimate, row.low, row.high) for row in rows])
    if parameter.is_numeric and np.isfinite([low, high]).all():
        plot.varea(x, low, high, color=PALE, alpha=0.6)
    else:
        plot.segment(x, low, x, high, color=PALE, line_width=4)
    if parameter.is_numeric:
        plot.line(x, middle, color=BLUE, line_width=2)
    _draw_points(plot, metric, parameter, numbers)
    caption = f"The estimate at each value, with its {percent(levels[0])} interval."
    return Chart(plot, f"{caption} The winner is orange.")


def plot_marginal(metric: MetricScores, parameter: Parameter) -> Chart:
    """Plot every candidate's estimate against one of several parameters."""
    plot = _parameter_figure(metric, parameter, height=260)
    _draw_points(plot, metric, parameter, _shown(metric))
    return Chart(plot, f"The candidates by {parameter.name}, whatever their other parameters.")


def _plot_heat_map(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot the estimates as colours over the two parameters that vary."""
    across, up = sorted(varied(metric.view), key=lambda each: -len(each.values))
    numbers, best = _shown(metric, _MOST_CELLS), winner(metric)
    estimates, colours = finite(metric.estimates[numbers]), _colours(metric)
    is_grid = len(across.values) * len(up.values) <= 2 * len(metric.view.names)
    if is_grid:
        x, y = across.places, up.places
        plot = new_figure(
            across.name, up.name, height=int(np.clip(80 + 44 * len(up.values), 240, 480))
        )
        plot.x_range.range_padding = plot.y_range.range_padding = 0.01
        plot.grid.visible = False
    else:
        x, y = across.positions, up.positions
        plot = new_figure(across.name, up.name, 420, x_axis_type=across.scale, y_axis_type=up.scale)
    for axis, parameter, most in ((plot.xaxis[0], across, 12), (plot.yaxis[0], up, 20)):
        if is_grid or not parameter.is_numeric:
            _name_values(axis, parameter, most)
    data = source(_tips(metric, numbers), x=x[numbers], y=y[numbers], estimate=estimates)
    fill = {"field": "estimate", "transform": colours}
    outline = {"fill_color": None, "line_color": ACCENT, "line_width": 3}
    marked = [] if best is None else [best]
    if is_grid:
        marks = plot.rect("x", "y", 1, 1, source=data, color=fill)
        plot.rect(x[marked], y[marked], 1, 1, **outline)
    else:
        marks = plot.scatter("x", "y", source=data, size=12, fill_color=fill, line_color=GREY)
        plot.scatter(x[marked], y[marked], size=20, **outline)
    add_tips(plot, marks)
    has_room = (
        len(across.values) <= _MOST_NUMBERED_COLUMNS and len(up.values) <= _MOST_NUMBERED_ROWS
    )
    if is_grid and has_room:
        is_dark = (estimates > (colours.low + colours.high) / 2) == metric.greater_is_better
        texts, inks = list(map(cell, estimates.tolist())), np.where(is_dark, "white", INK).tolist()
        style = {"text_align": "center", "text_baseline": "middle", "text_font_size": "12px"}
        plot.text(
            x[numbers], y[numbers], texts, text_color=inks, text_font={"value": FONT}, **style
        )
    bar = ColorBar(color_mapper=colours, width=12)
    set_fonts(bar, "major_label")
    plot.title.update(text=label(metric_label(metric)), text_font=FONT, text_font_style="normal")
    plot.add_layout(bar, "right")
    return Chart(plot, "The estimate of each candidate. Darker is better; the winner is ringed.")


def _colours(metric: MetricScores) -> Any:
    """Map estimates to colours. The worst tenth share one, lest a wild one hide the rest."""
    known = metric.estimates[np.isfinite(metric.estimates)]
    ends = [0.1, 1] if metric.greater_is_better else [0, 0.9]
    low, high = np.quantile(known, ends, method="nearest")
    palette = _DARK_IS_HIGH if metric.greater_is_better else _DARK_IS_HIGH[::-1]
    return LinearColorMapper(palette=palette, low=low, high=high if high > low else low + 1e-9)


def _shown(metric: MetricScores, most: int = _MOST_POINTS) -> np.ndarray:
    """Pick the scored candidates, or a random sample: even steps would miss a grid's values."""
    numbers = np.flatnonzero(np.isfinite(metric.estimates))
    is_drawn = np.random.default_rng(0).permutation(len(numbers)) < most
    return numbers[is_drawn | (numbers == winner(metric))]


def _tips(metric: MetricScores, numbers: np.ndarray) -> list[str]:
    return [f"{metric.view.names[n]}: {cell(float(metric.estimates[n]))}" for n in numbers]


def _name_values(axis: Any, parameter: Parameter, most: int) -> None:
    name_ticks(axis, list(map(brief, parameter.values)), most)


def _parameter_figure(metric: MetricScores, parameter: Parameter, height: int = 340) -> Any:
    """Make an empty figure of the metric against a parameter."""
    plot = new_figure(parameter.name, metric_label(metric), height, x_axis_type=parameter.scale)
    if not parameter.is_numeric:
        _name_values(plot.xaxis[0], parameter, 12)
        plot.x_range.range_padding = 0.4
    elif len(parameter.values) <= _MOST_TICKS and parameter.scale == "log":
        plot.xaxis.ticker = FixedTicker(ticks=parameter.values)
        plot.xaxis.major_label_overrides = {value: brief(value) for value in parameter.values}
    return plot


def _draw_points(
    plot: Any, metric: MetricScores, parameter: Parameter, numbers: np.ndarray
) -> None:
    x, y, best = parameter.positions, metric.estimates, winner(metric)
    colours = np.where(metric.eligible[numbers], BLUE, GREY).tolist()
    data = source(_tips(metric, numbers), x=x[numbers], y=y[numbers], colour=colours)
    size = 7 if len(numbers) < 100 else 3
    add_tips(plot, plot.scatter("x", "y", source=data, color="colour", size=size, alpha=0.8))
    if best is not None:
        plot.scatter([x[best]], [y[best]], size=13, color=ACCENT, line_color="white")
