"""The plots of held-out predictions: curves with bands, and their stability over refits."""

from contextlib import suppress
from typing import Any

import pandas as pd

from dcv.results.curves import KINDS, curve_table, predicts_amounts
from dcv.results.display import cell
from dcv.results.kept import Unavailable, leading
from dcv.results.report.breakdowns import BREAKDOWNS, plot_breakdown
from dcv.results.report.leaderboard import best_first, finite, in_words, percent, shown_of
from dcv.results.report.style import (
    BLUE,
    GREY,
    SERIES,
    Chart,
    add_legend,
    add_tips,
    new_figure,
    source,
)
from dcv.results.tables import stability_table
from dcv.results.view import View

PLOTS = (*KINDS, *BREAKDOWNS)
_MOST_IN_A_REPORT, _MOST_ROWS = 3, 300
_RARE = 0.25  # with a class this rare, precision says more than the ROC curve
# The axes, and how to read the curve.
_TEXTS = {
    "roc": (
        "false positive rate (1 - specificity)",
        "true positive rate (sensitivity)",
        "ROC curve. The nearer the top left corner, the better; the dashed line is chance.",
    ),
    "pr": (
        "recall (sensitivity)",
        "precision (positive predictive value)",
        "Precision-recall curve: of the rows flagged, the share that are positive.",
    ),
    "calibration": (
        "predicted probability",
        "observed share",
        "Calibration, in tenths of the rows. Below the dashed line, the risks given are too high.",
    ),
    "decision": (
        "threshold probability",
        "net benefit",
        "Decision curve. A model helps at the thresholds where it lies above both flagging every "
        "row (dashed) and flagging none (zero).",
    ),
    "residuals": (
        "prediction",
        "actual minus predicted",
        "The mean residual in tenths of the rows. Above the dashed line, predictions are too low.",
    ),
}


def default_charts(view: View, level: float) -> list[Chart]:
    """Draw the curves that suit the task, for the best few models; none without predictions."""
    charts: list[Chart] = []
    kinds = ["roc", "pr", "calibration", "decision"]
    try:
        best = _best(view, _MOST_IN_A_REPORT)
        if predicts_amounts(view):
            kinds = [] if view.metrics[0].function == "ndcg" else ["residuals"]
    except Unavailable:
        return charts
    for kind in kinds:
        if kind != "pr" or (view.record.design.rarer_share or 1) < _RARE:
            with suppress(Unavailable):
                table = curve_table(view, kind, level, best)
                # One cost of a false alarm seldom suits several classes.
                if kind != "decision" or "label" not in table:
                    charts.append(_curve_chart(table, kind, level))
    if view.record.design.kind == "bootstrap":
        with suppress(ValueError):  # there are only labels, or no row was left out twice
            if "label" not in (table := stability_table(view, best[:1], level)):
                charts.append(_stability_chart(table, level))
    return charts


def _best(view: View, most: int) -> list[int]:
    """List the best models, the best first; of a search, only its winner.

    One that lacks some splits was tested on other rows, so it is not drawn beside the rest.
    """
    numbers, metric = leading(view, most=most if view.record.names else 1), view.metrics[0]
    order = [number for number in best_first(metric).tolist() if number in numbers]
    return [number for number in order if metric.eligible[number]] or order[:1]


def _curve_chart(table: pd.DataFrame, kind: str, level: float) -> Chart:
    x_label, y_label, caption = _TEXTS[kind]
    key = "candidate"
    if "label" in table:  # a line for each class or target, of the best candidate
        key, best = "label", table["candidate"].iloc[0]
        table = table[table["candidate"] == best]
        caption += f" Each line is one class or target, as {best} predicts it."
    lines = list(table.groupby(key, sort=False))
    caption += shown_of("first", len(SERIES), len(lines))
    plot, items = new_figure(x_label, y_label, 380), []
    for (name, own), colour in zip(lines, SERIES if len(lines) > 1 else [BLUE], strict=False):
        x, y, low, high = (finite(own[c].to_numpy(float)) for c in ("x", "y", "low", "high"))
        tips = (
            f"{name}, at {cell(float(at))}: {in_words(value, lowest, highest, level)}"
            for at, value, lowest, highest in zip(x, y, low, high, strict=True)
        )
        data = source(tips, x=x, y=y, low=low, high=high)
        plot.varea("x", "low", "high", source=data, color=colour, alpha=0.2 / len(lines) ** 0.5)
        items.append((str(name), plot.line("x", "y", source=data, color=colour, line_width=2)))
        dots = plot.scatter("x", "y", source=data, color=colour, size=7, alpha=float(len(x) < 20))
        add_tips(plot, dots)
        if "apparent" in own:
            plot.line(x, own["apparent"].to_numpy(), color=colour, line_dash="dotted")
        if "treat_all" in own and (key == "label" or len(items) == 1):
            plot.line(x, own["treat_all"].to_numpy(), color=GREY, line_dash="dashed", line_width=2)
    _add_reference(plot, table, kind)
    if len(items) > 1:
        add_legend(plot, items)
    elif key == "candidate":
        caption += f" The model is {table['candidate'].iloc[0]}."
    if "apparent" in table:
        caption += " It is corrected for optimism; the dotted line is the curve before that."
    return Chart(plot, f"{caption} The band holds each point's {percent(level)} interval.")


def _add_reference(plot: Any, table: pd.DataFrame, kind: str) -> None:
    """Draw the line that a curve is judged against."""
    dashed: dict[str, Any] = {"color": GREY, "line_dash": "dashed", "line_width": 2}
    if kind in ("roc", "calibration"):
        end = float(table[["x", "high"]].max().max())
        plot.line([0, end], [0, end], **dashed)
    elif kind == "residuals":
        plot.line([table["x"].min(), table["x"].max()], [0, 0], **dashed)
    elif kind == "decision":
        plot.line([0, 1], [0, 0], color=GREY, line_width=2)
        top = max(float(table["high"].max()), 1e-3)
        plot.y_range.update(start=-0.2 * top, end=1.05 * top)  # harm has no lower limit
    else:
        plot.y_range.update(start=0, end=1.03)


def plot_predictions(view: View, kind: str, metric: str | None, level: float) -> Any:
    """Draw one of the `PLOTS` as a Bokeh figure."""
    if kind in BREAKDOWNS:
        return plot_breakdown(view, kind, metric, level)
    table = curve_table(view, kind, level, _best(view, len(SERIES)))
    return _curve_chart(table, kind, level).figure


def _stability_chart(table: pd.DataFrame, level: float) -> Chart:
    """Plot how far the predictions of single rows move between refits."""
    shown = table.sample(min(len(table), _MOST_ROWS), random_state=0)
    mean, low, high = (shown[column].to_numpy() for column in ("mean", "low", "high"))
    plot = new_figure("a row's mean prediction", "its predictions over the refits")
    plot.segment(mean, low, mean, high, color=BLUE, alpha=0.4, line_width=2)
    caption = (
        f"How far a row's prediction by {table['candidate'].iloc[0]} moves between refits. Each "
        f"line holds {percent(level)} of one row's predictions; the shorter, the more stable."
    )
    return Chart(plot, caption + shown_of("randomly drawn", len(shown), len(table), "rows"))
