"""The look that all plots share, and the one way by which users' text gets into them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from bokeh.models import ColumnDataSource, FixedTicker, HoverTool
from bokeh.models.annotations.legends import Legend
from bokeh.plotting import figure

from dcv.results.display import printable

INK, GRID, GREY = "#1f2933", "#e9edf1", "#9aa5b1"
BLUE, PALE, ACCENT = "#2f6db5", "#c5d9f0", "#d9661f"
SERIES = (ACCENT, BLUE, "#2a9d78", "#8e5bb5", "#b8952a", "#52606d")
FONT = "system-ui, sans-serif"
_LONGEST_LABEL = 60


class Chart(NamedTuple):
    """A Bokeh figure and its caption."""

    figure: Any
    caption: str


def label(text: object, longest: int = _LONGEST_LABEL) -> str:
    """Make a user's text safe and short enough for a plot.

    Bokeh reads `$$`, `\\(` and `\\[` as TeX; an invisible joiner keeps them text.
    """
    shown = printable(text)
    if len(shown) > longest:  # names made of parameters differ at either end
        shown = f"{shown[: longest // 2]}…{shown[1 - longest // 2 :]}"
    return re.sub(r"(\$(?=\$)|\\(?=[(\[]))", "\\1\u2060", shown)


def new_figure(x_label: str, y_label: str = "", height: int = 340, **settings: Any) -> Any:
    """Make an empty figure in the shared style."""
    plot: Any = figure(
        height=height,
        sizing_mode="stretch_width",
        max_width=960,
        tools="box_zoom,reset,save",
        toolbar_location="right",
        outline_line_color=None,
        x_axis_label=label(x_label, 80),
        y_axis_label=label(y_label) or None,
        **settings,
    )
    plot.toolbar.update(logo=None, autohide=True, active_drag=None)
    plot.grid.grid_line_color = GRID
    for axis in plot.axis:
        axis.update(axis_line_color=GREY, major_tick_line_color=GREY, minor_tick_line_color=None)
        set_fonts(axis, "axis_label", "major_label")
    return plot


def set_fonts(model: Any, *parts: str) -> None:
    font = {"font": FONT, "font_size": "12px", "font_style": "normal", "color": INK}
    model.update(**{f"{part}_text_{key}": font[key] for part in parts for key in font})


def name_ticks(axis: Any, names: Sequence[object], most: int = 60) -> None:
    """Name the positions 0, 1, 2... Unlike Bokeh's factors, these names need not differ."""
    ticks = list(range(0, len(names), -(-len(names) // most) or 1))
    axis.ticker = FixedTicker(ticks=ticks)
    axis.major_label_overrides = {tick: label(names[tick]) for tick in ticks}


def rows_figure(x_label: str, names: Sequence[object], row_height: int, **settings: Any) -> Any:
    """Make an empty figure with a row for each name, from the top down."""
    span = (len(names) - 0.5, -0.5)
    plot = new_figure(
        x_label, height=64 + row_height * max(len(names), 2), y_range=span, **settings
    )
    name_ticks(plot.yaxis[0], names)
    plot.yaxis.major_tick_line_color = plot.yaxis.axis_line_color = None
    plot.ygrid.visible = False
    return plot


def source(tips: Iterable[str], **columns: Any) -> ColumnDataSource:
    """Make a data source of these columns, with a hover text for each entry."""
    # Bokeh sends an array of numbers whole, but checks and encodes a list item by item.
    data = {k: v if isinstance(v, np.ndarray) else list(v) for k, v in columns.items()}
    return ColumnDataSource(data | {"tip": list(map(printable, tips))})


def add_tips(plot: Any, *renderers: Any) -> None:
    """Show the source's hover texts. Bokeh escapes a column's text, but not a template."""
    plot.add_tools(HoverTool(tooltips="@tip", renderers=list(renderers), visible=False))


def add_legend(plot: Any, items: Sequence[tuple[str, Any]]) -> None:
    named: Any = [(label(name, 40), [renderer]) for name, renderer in items]
    n_columns = 6 if sum(len(name) for name, _ in items) < 70 else 2
    legend = Legend(items=named, ncols=n_columns, location="left", border_line_color=None)
    legend.update(padding=0, margin=4, spacing=10 if len(items) <= n_columns else 2)
    set_fonts(legend, "label")
    plot.add_layout(legend, "above")
