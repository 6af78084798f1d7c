"""Plots of a search: its scores against its parameters, and the course of a race."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh.models import FixedTicker, LinearColorMapper, NoOverlap, Range1d
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import Blues256

from dcv.results.distances import judged
from dcv.results.record import brief, short_names
from dcv.results.report.leaderboard import (
    best_first,
    finite,
    has_failed,
    metric_label,
    percent,
    rounded,
    score_rows,
    score_text,
    width_of,
    winner,
)
from dcv.results.report.parameters import Parameter, varied
from dcv.results.report.style import (
    ACCENT,
    BLUE,
    CROSS,
    FONT,
    GREY,
    INK,
    PALE,
    RED,
    Chart,
    add_legend,
    add_tips,
    label,
    mark_failures,
    name_ticks,
    new_figure,
    set_fonts,
    source,
)
from dcv.results.view import MetricScores

_MOST_TRAJECTORIES, _MOST_STEPS = 300, 100

# The candidate that it ends as, how far it had come at each step, and its score by then.
_Trajectory = tuple[int, np.ndarray, np.ndarray]

_MOST_POINTS, _MOST_CELLS, _MOST_TICKS = 2000, 20_000, 8
_MOST_NUMBERED_COLUMNS, _MOST_NUMBERED_ROWS = 12, 14
_FULL = 1.5  # cells for each candidate, up to which the values form a grid
_DARK_IS_HIGH = Blues256[235:15:-1]


def plot_race(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot each candidate's score so far, up to where it was dropped."""
    view, best = metric.view, winner(metric)
    if view.record.first_contender:
        # scikit-learn's halving lists a candidate again for each round, with its resource last.
        resource = list(view.record.params[0])[-1]
        trajectories = _trajectories_by_resource(metric, resource)
        name = short_names(view.record.params)[resource]
        plot = new_figure(name, metric_label(metric), 380, x_axis_type="log")
        _tick_at(plot.xaxis[0], sorted({each[resource] for each in view.record.params}))
    else:
        trajectories = _trajectories_by_splits(metric)
        plot = new_figure("splits scored", f"mean {metric_label(metric)}", 380)
        plot.xaxis.ticker.min_interval = 1
    colours = {"failed": RED, "dropped": GREY, "went the distance": BLUE, "winner": ACCENT}
    by_outcome: dict[str, list[_Trajectory]] = {outcome: [] for outcome in colours}
    failed = has_failed(metric)
    for each in trajectories[:_MOST_TRAJECTORIES]:
        lasted = "went the distance" if metric.eligible[each[0]] else "dropped"
        by_outcome["winner" if each[0] == best else "failed" if failed[each[0]] else lasted].append(
            each
        )
    items = []
    for outcome in filter(by_outcome.__getitem__, colours):
        numbers, steps, scores = zip(*by_outcome[outcome], strict=True)
        colour, width = colours[outcome], 3 if outcome == "winner" else 1.2
        plot.multi_line(list(steps), list(scores), color=colour, line_width=width, alpha=0.7)
        tips = _tips(metric, numbers)
        data = source(tips, x=[each[-1] for each in steps], y=[each[-1] for each in scores])
        marker = "x" if outcome in ("failed", "dropped") else "circle"
        style = {"color": colour, "size": 8, "line_width": 2}
        ends = plot.scatter("x", "y", source=data, marker=marker, **style)
        add_tips(plot, ends)
        items.append((outcome if outcome == "winner" else f"{outcome} ({len(numbers)})", ends))
    add_legend(plot, items[::-1])
    caption = "Each line is a candidate's score so far. A cross marks where it dropped out."
    if n_unseen := int((failed & ~np.isfinite(metric.scores).any(axis=1)).sum()):
        caption += f" {n_unseen:,} failed before any score, and have no line."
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


def plot_curve(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot the estimate and its interval against the one parameter that varies."""
    (parameter,) = varied(metric.view)
    numbers = _shown(metric)
    numbers = numbers[np.argsort(parameter.places[numbers], kind="stable")]
    rows = score_rows(metric, numbers, levels[0])
    plot = _parameter_figure(metric, parameter)
    x = parameter.positions[numbers]
    ends = np.transpose([(row.estimate, row.low, row.high) for row in rows])
    middle, low, high = ends = np.where(has_failed(metric)[numbers], np.nan, ends)
    if parameter.is_numeric and np.isfinite(ends).all():
        plot.varea(x, low, high, color=PALE, alpha=0.6)
    else:
        plot.segment(x, low, x, high, color=PALE, line_width=4)
    if parameter.is_numeric:
        plot.line(x, middle, color=BLUE, line_width=2)
    _draw_points(plot, metric, parameter, numbers, ends)
    caption = f"The estimate at each value, with its {percent(levels[0])} interval."
    return Chart(plot, f"{caption} The winner is orange.{_spacing(parameter)}")


def _spacing(*parameters: Parameter) -> str:
    """Write the sentence that ends a caption if an axis is not to scale."""
    uneven = [each.name for each in parameters if each.is_numeric and each.scale is None]
    return f" The values of {' and '.join(uneven)} are spaced evenly, not to scale." * bool(uneven)


def plot_marginal(metric: MetricScores, parameter: Parameter) -> Chart:
    """Plot every candidate's estimate against one of several parameters."""
    plot = _parameter_figure(metric, parameter, height=260)
    _draw_points(plot, metric, parameter, _shown(metric), _estimates(metric))
    caption = f"The candidates by {parameter.name}, whatever their other parameters."
    return Chart(plot, caption + _spacing(parameter), is_small=True)


def plot_heat_map(metric: MetricScores, levels: Sequence[float]) -> Chart:
    """Plot the estimates as colours over the two parameters that vary."""
    across, up = sorted(varied(metric.view), key=lambda each: -len(each.values))
    numbers, best = _shown(metric, _MOST_CELLS), winner(metric)
    is_failed = has_failed(metric)[numbers]
    numbers, failed = numbers[~is_failed], numbers[is_failed]
    shaded = judged(metric)
    estimates, colours = finite(shaded.estimates[numbers]), _colours(shaded)
    height = int(np.clip(64 + 44 * len(up.values), 180, 480))
    is_grid = len(across.values) * len(up.values) <= _FULL * len(metric.view.names)
    if is_grid:
        x, y = across.places, up.places
        plot = new_figure(across.name, up.name, height)
        plot.grid.visible = False
    else:
        x, y = across.positions, up.positions
        scales = {"x_axis_type": across.scale or "linear", "y_axis_type": up.scale or "linear"}
        plot = new_figure(across.name, up.name, min(height, 420), **scales)
    for side, parameter, most in (("x", across, 12), ("y", up, 20)):
        if is_grid or parameter.scale is None:
            _name_values(getattr(plot, f"{side}axis")[0], parameter, most)
            setattr(plot, f"{side}_range", Range1d(start=-0.52, end=len(parameter.values) - 0.48))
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
    lost = source(_tips(metric, failed), x=x[failed], y=y[failed])
    add_tips(plot, marks, *([plot.scatter("x", "y", source=lost, **CROSS)] if len(failed) else []))
    has_room = (
        len(across.values) <= _MOST_NUMBERED_COLUMNS and len(up.values) <= _MOST_NUMBERED_ROWS
    )
    if is_grid and has_room:
        is_dark = (estimates > (colours.low + colours.high) / 2) == shaded.greater_is_better
        texts = [rounded(each, width_of(metric)) for each in metric.estimates[numbers]]
        inks = np.where(is_dark, "white", INK).tolist()
        style = {"text_align": "center", "text_baseline": "middle", "text_font_size": "12px"}
        plot.text(
            x[numbers], y[numbers], texts, text_color=inks, text_font={"value": FONT}, **style
        ).tags = ["cells"]
    title = metric_label(metric)
    if metric.ideal is not None:
        title = f"distance of {metric.measure.name} from {metric.ideal:g}"
    bar = ColorBar(color_mapper=colours, height=10, title=label(title), padding=2)
    bar.update(major_label_policy=NoOverlap(min_distance=8), margin=10, major_tick_in=0)
    set_fonts(bar, "major_label", "title")
    plot.add_layout(bar, "above")
    caption = "The estimate of each candidate. A stronger blue is better; the winner is ringed."
    caption += " A cross marks a candidate that failed." * bool(len(failed))
    return Chart(plot, caption + ("" if is_grid else _spacing(across, up)))


def _estimates(metric: MetricScores) -> np.ndarray:
    """Give the estimates, without those of candidates that failed on some split."""
    return np.where(has_failed(metric), np.nan, finite(metric.estimates))


def _colours(metric: MetricScores) -> Any:
    """Map estimates to colours. The worst tenth share one, lest a wild one hide the rest."""
    known = metric.estimates[np.isfinite(_estimates(metric))]
    ends = [0.1, 1] if metric.greater_is_better else [0, 0.9]
    low, high = np.quantile(known, ends, method="nearest")
    palette = _DARK_IS_HIGH if metric.greater_is_better else _DARK_IS_HIGH[::-1]
    return LinearColorMapper(palette=palette, low=low, high=high if high > low else low + 1e-9)


def _shown(metric: MetricScores, most: int = _MOST_POINTS) -> np.ndarray:
    """Pick the candidates tried, or a random sample: even steps would miss a grid's values."""
    numbers = np.flatnonzero(np.isfinite(metric.estimates) | has_failed(metric))
    is_drawn = np.random.default_rng(0).permutation(len(numbers)) < most
    return numbers[is_drawn | (numbers == winner(metric))]


def _tips(metric: MetricScores, numbers: Any) -> list[str]:
    return [score_text(metric, number) for number in numbers]


def _tick_at(axis: Any, values: list[Any]) -> None:
    """Put ticks at just these numbers. Unnamed, those of a log axis would read as powers of ten."""
    axis.ticker = FixedTicker(ticks=values)
    axis.major_label_overrides = {value: brief(value) for value in values}


def _name_values(axis: Any, parameter: Parameter, most: int) -> None:
    name_ticks(axis, list(map(brief, parameter.values)), most)


def _parameter_figure(metric: MetricScores, parameter: Parameter, height: int = 340) -> Any:
    """Make an empty figure of the metric against a parameter."""
    scale = parameter.scale or "linear"
    plot = new_figure(parameter.name, metric_label(metric), height, x_axis_type=scale)
    if parameter.scale is None:
        _name_values(plot.xaxis[0], parameter, 12 if parameter.is_numeric else 30)
        plot.x_range = Range1d(start=-0.5, end=len(parameter.values) - 0.5)
    elif len(parameter.values) <= _MOST_TICKS:
        _tick_at(plot.xaxis[0], parameter.values)
    return plot


def _draw_points(
    plot: Any, metric: MetricScores, parameter: Parameter, numbers: np.ndarray, drawn: np.ndarray
) -> None:
    """Draw the candidates' estimates, and mark those that failed beyond the scores `drawn`."""
    x, y, best = parameter.positions, metric.estimates, winner(metric)
    is_failed = has_failed(metric)[numbers]
    numbers, failed = numbers[~is_failed], numbers[is_failed]
    tips = _tips(metric, failed)
    if items := mark_failures(plot, x[failed], tips, drawn, metric.greater_is_better):
        add_legend(plot, items)
    colours = np.where(metric.eligible[numbers], BLUE, GREY).tolist()
    data = source(_tips(metric, numbers), x=x[numbers], y=y[numbers], colour=colours)
    size = 7 if len(numbers) < 100 else 3
    add_tips(plot, plot.scatter("x", "y", source=data, color="colour", size=size, alpha=0.8))
    if best is not None:
        plot.scatter([x[best]], [y[best]], size=13, color=ACCENT, line_color="white")
