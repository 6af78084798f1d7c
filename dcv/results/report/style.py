"""The look that all plots share, and the one way by which users' text gets into them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from bokeh.models import ColumnDataSource, CustomJS, FixedTicker, HoverTool, NoOverlap
from bokeh.models.annotations.legends import Legend
from bokeh.plotting import figure

from dcv.results.display import printable
from dcv.results.report.templating import render

INK, GRID, GREY = "#1f2933", "#e9edf1", "#9aa5b1"
BLUE, PALE, ACCENT = "#2f6db5", "#c5d9f0", "#d9661f"
RED = "#c22f45"
SERIES = (ACCENT, BLUE, "#2a9d78", "#8e5bb5", "#b8952a", "#52606d")
CROSS = {"marker": "x", "color": RED, "size": 10, "line_width": 2}
FONT = "system-ui, sans-serif"
_LONGEST_LABEL, _LONGEST_NAME = 60, 200
_MARGINS = 64  # the pixels that axes usually add to the height of a plot's frame
_FLOWING = """
.bk-grid { display: flex !important; flex-wrap: wrap; gap: 0 12px !important;
  width: max-content; max-width: var(--frame-width, 280px); }
.bk-label { white-space: normal !important; overflow-wrap: anywhere; }
"""


class Chart(NamedTuple):
    """A Bokeh figure and its caption."""

    figure: Any
    caption: str
    is_small: bool = False  # two such stand side by side where there is room


def label(text: object, longest: int = _LONGEST_LABEL) -> str:
    """Make a user's text safe and short enough for a plot.

    Bokeh reads `$$`, `\\(` and `\\[` as TeX; an invisible joiner keeps them text.
    """
    shown = printable(text)
    if len(shown) > longest:  # names made of parameters differ at either end
        shown = f"{shown[: longest // 2]}…{shown[1 - longest // 2 :]}"
    return re.sub(r"(\$(?=\$)|\\(?=[(\[]))", "\\1\u2060", shown)


def distinct_labels(texts: Iterable[object], longest: int = _LONGEST_NAME) -> list[str]:
    """Make labels of these texts, and number those that would read the same."""
    labels = [label(text, longest) for text in texts]
    uses = Counter(labels)
    return [f"{each} ({n})" if uses[each] > 1 else each for n, each in enumerate(labels, 1)]


def new_figure(x_label: str, y_label: str = "", height: int = 340, **settings: Any) -> Any:
    """Make an empty figure in the shared style, which fits its labels to the width that it gets."""
    plot: Any = figure(
        height=None,
        frame_height=height - _MARGINS,
        sizing_mode="stretch_width",
        max_width=960,
        min_border_right=16,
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
        if hasattr(axis.formatter, "power_limit_high"):
            axis.formatter.update(power_limit_high=7, power_limit_low=-5)
    plot.xaxis.major_label_policy = NoOverlap(min_distance=5)
    fit = CustomJS(code=render("fit.js", font=FONT), module=False)
    plot.js_on_change("outer_width", fit)
    plot.js_on_change("inner_width", fit)
    return plot


def set_fonts(model: Any, *parts: str) -> None:
    font = {"font": FONT, "font_size": "12px", "font_style": "normal", "color": INK}
    model.update(**{f"{part}_text_{key}": font[key] for part in parts for key in font})


def name_ticks(axis: Any, names: Sequence[object], most: int = 60) -> None:
    """Name the positions 0, 1, 2... Unlike Bokeh's factors, these names need not differ."""
    ticks = list(range(0, len(names), -(-len(names) // most) or 1))
    labels = distinct_labels(names[tick] for tick in ticks)
    axis.update(ticker=FixedTicker(ticks=ticks), tags=["names"])
    axis.major_label_overrides = dict(zip(ticks, labels, strict=True))


def rows_figure(x_label: str, names: Sequence[object], row_height: int, **settings: Any) -> Any:
    """Make an empty figure with a row for each name, from the top down."""
    span = (len(names) - 0.5, -0.5)
    plot = new_figure(
        x_label, height=_MARGINS + row_height * max(len(names), 2), y_range=span, **settings
    )
    name_ticks(plot.yaxis[0], names)
    plot.yaxis.major_tick_line_color = plot.yaxis.axis_line_color = None
    plot.ygrid.ticker = FixedTicker(ticks=[line + 0.5 for line in range(len(names) - 1)])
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
    """Name these renderers above the plot, on as many lines as its width calls for."""
    labels = distinct_labels(name for name, _ in items)
    named: Any = [(text, [renderer]) for text, (_, renderer) in zip(labels, items, strict=True)]
    legend = Legend(items=named, orientation="horizontal", location="left", border_line_color=None)
    legend.update(padding=0, margin=4, stylesheets=[_FLOWING])
    set_fonts(legend, "label")
    plot.add_layout(legend, "above")


def mark_failures(
    plot: Any, x: np.ndarray, tips: Iterable[str], drawn: Any, greater_is_better: bool
) -> list[tuple[str, Any]]:
    """Put crosses beyond the worst of the scores drawn, and give their entry for the legend."""
    if not len(x):
        return []
    known = np.extract(np.isfinite(drawn), drawn)
    low, high = (known.min(), known.max()) if len(known) else (0, 1)
    margin = 0.12 * (high - low or abs(high) or 1)
    y = np.full(len(x), low - margin if greater_is_better else high + margin)
    crosses = plot.scatter("x", "y", source=source(tips, x=x, y=y), **CROSS)
    add_tips(plot, crosses)
    return [("failed (not a score)", crosses)]
