"""Pictures of a search: the score against one parameter, or over two."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh.models import FixedTicker, LinearColorMapper
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import Blues256

from dcv.results.display import cell
from dcv.results.params import brief
from dcv.results.report.canvas import (
    ACCENT,
    BLUE,
    FONT,
    GREY,
    INK,
    PALE,
    Picture,
    add_tips,
    canvas,
    label,
    name_ticks,
    set_fonts,
    source,
)
from dcv.results.report.leaderboard import finite, metric_label, percent, standings, winner
from dcv.results.report.varied import Parameter, varied
from dcv.results.view import MetricScores

_MOST_POINTS, _MOST_CELLS, _MOST_TICKS = 2000, 20_000, 8
_MOST_NUMBERED_COLUMNS, _MOST_NUMBERED_ROWS = 12, 14
_DARK_IS_HIGH = Blues256[235:15:-1]


def curve(board: MetricScores, levels: Sequence[float]) -> Picture:
    (parameter,) = varied(board.view)
    numbers = _shown(board)
    numbers = numbers[np.argsort(parameter.places[numbers], kind="stable")]
    rows = standings(board, numbers, levels[0])
    plot = _against(board, parameter)
    x = parameter.positions[numbers]
    middle, low, high = np.transpose([(row.estimate, row.low, row.high) for row in rows])
    if parameter.is_numeric and np.isfinite([low, high]).all():
        plot.varea(x, low, high, color=PALE, alpha=0.6)
    else:
        plot.segment(x, low, x, high, color=PALE, line_width=4)
    if parameter.is_numeric:
        plot.line(x, middle, color=BLUE, line_width=2)
    _draw_points(plot, board, parameter, numbers)
    caption = f"The estimate at each value, with its {percent(levels[0])} interval."
    return Picture(plot, f"{caption} The winner is orange.")


def marginal(board: MetricScores, parameter: Parameter) -> Picture:
    """Every candidate against one of several parameters."""
    plot = _against(board, parameter, height=260)
    _draw_points(plot, board, parameter, _shown(board))
    return Picture(plot, f"The candidates by {parameter.name}, whatever their other parameters.")


def heat_map(board: MetricScores, levels: Sequence[float]) -> Picture:
    across, up = sorted(varied(board.view), key=lambda each: -len(each.values))
    numbers, best = _shown(board, _MOST_CELLS), winner(board)
    estimates, colours = finite(board.estimates[numbers]), _colours(board)
    is_grid = len(across.values) * len(up.values) <= 2 * len(board.view.names)
    if is_grid:
        x, y = across.places, up.places
        plot = canvas(across.name, up.name, height=int(np.clip(80 + 44 * len(up.values), 240, 480)))
        plot.x_range.range_padding = plot.y_range.range_padding = 0.01
        plot.grid.visible = False
    else:
        x, y = across.positions, up.positions
        plot = canvas(across.name, up.name, 420, x_axis_type=across.scale, y_axis_type=up.scale)
    for axis, parameter, most in ((plot.xaxis[0], across, 12), (plot.yaxis[0], up, 20)):
        if is_grid or not parameter.is_numeric:
            _name_values(axis, parameter, most)
    data = source(_tips(board, numbers), x=x[numbers], y=y[numbers], estimate=estimates)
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
        is_dark = (estimates > (colours.low + colours.high) / 2) == board.greater_is_better
        texts, inks = list(map(cell, estimates.tolist())), np.where(is_dark, "white", INK).tolist()
        style = {"text_align": "center", "text_baseline": "middle", "text_font_size": "12px"}
        plot.text(
            x[numbers], y[numbers], texts, text_color=inks, text_font={"value": FONT}, **style
        )
    bar = ColorBar(color_mapper=colours, width=12)
    set_fonts(bar, "major_label")
    plot.title.update(text=label(metric_label(board)), text_font=FONT, text_font_style="normal")
    plot.add_layout(bar, "right")
    return Picture(plot, "The estimate of each candidate. Darker is better; the winner is ringed.")


def _colours(board: MetricScores) -> Any:
    """The worst tenth share one colour, or a wild candidate would hide all other differences."""
    known = board.estimates[np.isfinite(board.estimates)]
    ends = [0.1, 1] if board.greater_is_better else [0, 0.9]
    low, high = np.quantile(known, ends, method="nearest")
    palette = _DARK_IS_HIGH if board.greater_is_better else _DARK_IS_HIGH[::-1]
    return LinearColorMapper(palette=palette, low=low, high=high if high > low else low + 1e-9)


def _shown(board: MetricScores, most: int = _MOST_POINTS) -> np.ndarray:
    """The candidates with a score, or a sample: even steps through a grid would miss values."""
    numbers = np.flatnonzero(np.isfinite(board.estimates))
    is_drawn = np.random.default_rng(0).permutation(len(numbers)) < most
    return numbers[is_drawn | (numbers == winner(board))]


def _tips(board: MetricScores, numbers: np.ndarray) -> list[str]:
    return [f"{board.view.names[n]}: {cell(float(board.estimates[n]))}" for n in numbers]


def _name_values(axis: Any, parameter: Parameter, most: int) -> None:
    name_ticks(axis, list(map(brief, parameter.values)), most)


def _against(board: MetricScores, parameter: Parameter, height: int = 340) -> Any:
    plot = canvas(parameter.name, metric_label(board), height, x_axis_type=parameter.scale)
    if not parameter.is_numeric:
        _name_values(plot.xaxis[0], parameter, 12)
        plot.x_range.range_padding = 0.4
    elif len(parameter.values) <= _MOST_TICKS and parameter.scale == "log":
        plot.xaxis.ticker = FixedTicker(ticks=parameter.values)
        plot.xaxis.major_label_overrides = {value: brief(value) for value in parameter.values}
    return plot


def _draw_points(plot: Any, board: MetricScores, parameter: Parameter, numbers: np.ndarray) -> None:
    x, y, best = parameter.positions, board.estimates, winner(board)
    colours = np.where(board.eligible[numbers], BLUE, GREY).tolist()
    data = source(_tips(board, numbers), x=x[numbers], y=y[numbers], colour=colours)
    size = 7 if len(numbers) < 100 else 3
    add_tips(plot, plot.scatter("x", "y", source=data, color="colour", size=size, alpha=0.8))
    if best is not None:
        plot.scatter([x[best]], [y[best]], size=13, color=ACCENT, line_color="white")
