"""The plots of held-out predictions: curves with bands, subgroups, groups and importance."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from dcv.results.curves import KINDS, curve_table, predicts_amounts
from dcv.results.display import cell, counted
from dcv.results.importance import has_importance, importance_table
from dcv.results.kept import Unavailable, can_be_rescored, leading
from dcv.results.report.leaderboard import best_first, finite, in_words, percent, shown_of
from dcv.results.report.style import (
    BLUE,
    GREY,
    PALE,
    SERIES,
    Chart,
    add_legend,
    add_tips,
    new_figure,
    rows_figure,
    source,
)
from dcv.results.subgroups import group_table, new_group_table, subgroup_tables
from dcv.results.view import View

_MOST_IN_A_REPORT, _MOST_ROWS, _MOST_DOTS = 3, 20, 2000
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
    return charts


def _best(view: View, most: int) -> list[int]:
    """List the best models, the best first; of a search, only its winner."""
    numbers = leading(view, most=most if view.record.names else 1)
    return [number for number in best_first(view.metrics[0]).tolist() if number in numbers]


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


def _interval_rows(table: pd.DataFrame, names: Sequence[str], x_label: str, level: float) -> Any:
    """Plot a table's intervals by its column `line`, with a colour for each candidate."""
    owners = list(table.groupby("candidate", sort=False))
    plot, items = rows_figure(x_label, names, 16 + 12 * len(owners)), []
    colours = SERIES if len(owners) > 1 else [BLUE]
    for place, ((name, own), colour) in enumerate(zip(owners, colours, strict=False)):
        values = {c: finite(own[c].to_numpy(float)) for c in ("estimate", "low", "high")}
        tips = (
            f"{name}, {names[line]}: {in_words(value, lowest, highest, level)}"
            for line, value, lowest, highest in zip(own["line"], *values.values(), strict=True)
        )
        lines = own["line"].to_numpy() + 0.7 * ((place + 0.5) / len(owners) - 0.5)
        data = source(tips, line=lines, **values)
        plot.segment("low", "line", "high", "line", source=data, color=colour, line_width=3)
        items.append((name, plot.scatter("estimate", "line", source=data, color=colour, size=9)))
        add_tips(plot, items[-1][1])
    if len(items) > 1:
        add_legend(plot, items)
    return plot


def _best_first(view: View, table: pd.DataFrame) -> pd.DataFrame:
    names = view.name_index[best_first(view.metrics[0])]
    return table.iloc[np.argsort(names.get_indexer(table["candidate"]), kind="stable")]


def subgroup_charts(view: View, level: float, metric: str | None = None) -> list[Chart]:
    """Draw a metric, by default the first, in the subgroups of each column that was asked for."""
    charts = []
    for column, table in subgroup_tables(view, level).items():
        metric = metric or str(table["metric"].iloc[0])
        table = _best_first(view, table[table["metric"] == metric])
        table = table.assign(line=pd.factorize(table["subgroup"])[0])
        firsts = table.drop_duplicates("line")
        names = [f"{s} ({n:,})" for s, n in zip(firsts["subgroup"], firsts["n_rows"], strict=True)]
        plot = _interval_rows(table[table["line"] < _MOST_ROWS], names[:_MOST_ROWS], metric, level)
        caption = (
            f"{metric} by {column}, with {percent(level)} intervals and, in brackets, the number "
            "of rows. Among many subgroups, some will differ by chance."
        )
        charts.append(Chart(plot, caption + shown_of("first", _MOST_ROWS, len(names))))
    return charts


def importance_charts(view: View, level: float) -> list[Chart]:
    """Draw the importance of the columns, if it was measured."""
    return [_importance_chart(view, level)] if has_importance(view) else []


def _importance_chart(view: View, level: float) -> Chart:
    table = _best_first(view, importance_table(view, level).dropna(subset="estimate"))
    table = table[pd.factorize(table["candidate"])[0] < _MOST_IN_A_REPORT]
    lines, features = pd.factorize(table["feature"])
    metric = view.metrics[0].measure.name
    shown, names = table.assign(line=lines)[lines < _MOST_ROWS], list(map(str, features))
    plot = _interval_rows(shown, names[:_MOST_ROWS], f"worsening of {metric}", level)
    plot.line([0, 0], [-0.5, _MOST_ROWS], color=GREY, line_dash="dashed")
    caption = (
        f"Importance: how much worse {metric} gets when one column is shuffled in the held-out "
        f"rows, with {percent(level)} intervals. Columns that carry the same information share it."
    )
    return Chart(plot, caption + shown_of("first", _MOST_ROWS, len(names), "columns"))


def group_charts(view: View, level: float, metric: str | None = None) -> list[Chart]:
    """Draw each group's score against its size, if the study has groups."""
    try:
        table = group_table(view, leading(view, most=1))
    except Unavailable:
        return []
    table = table[table["metric"] == (metric or table["metric"].iloc[0])].dropna(subset="score")
    if len(table) < 2:
        return []
    found = new_group_table(view, table, level).iloc[0]
    shown = table.sample(min(len(table), _MOST_DOTS), random_state=0)
    plot = new_figure("rows in the group", found["metric"], 300)
    span = [0, 1.05 * table["n_rows"].max()]
    plot.varea(span, [found["low"]] * 2, [found["high"]] * 2, color=PALE, alpha=0.4)
    tips = (f"{g}: {cell(float(s))}" for g, s in zip(shown["group"], shown["score"], strict=True))
    data = source(tips, x=shown["n_rows"].to_numpy(), y=finite(shown["score"].to_numpy()))
    add_tips(plot, plot.scatter("x", "y", source=data, color=BLUE, size=8, alpha=0.7))
    caption = (
        f"The {found['metric']} of {found['candidate']} in each of {counted(len(table), 'group')}. "
        f"In {percent(level)} of new groups like these, expect it within the band: "
        f"{cell(float(found['low']))} to {cell(float(found['high']))}."
    )
    return [Chart(plot, caption)]


_NEEDS = {
    "subgroups": "by, or a study with subgroups",
    "groups": "a study with groups that kept its predictions",
}
PLOTS = (*KINDS, "importance", *_NEEDS)


def plot_predictions(view: View, kind: str, metric: str | None, level: float) -> Any:
    """Draw one of the `PLOTS` as a Bokeh figure."""
    if kind in KINDS:
        table = curve_table(view, kind, level, _best(view, len(SERIES)))
        return _curve_chart(table, kind, level).figure
    if kind == "importance":
        return _importance_chart(view, level).figure
    names = [measure.name for measure in can_be_rescored(view)]
    if metric not in (None, *names):
        raise ValueError(f"metric must be one of {names} for this plot; got {metric!r}.")
    if not (
        charts := (subgroup_charts if kind == "subgroups" else group_charts)(view, level, metric)
    ):
        raise ValueError(f"kind={kind!r} needs {_NEEDS[kind]}.")
    return charts[0].figure
