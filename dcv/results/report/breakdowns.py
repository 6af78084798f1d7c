"""A score broken down by subgroup, by group and by column, as plots and tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dcv.results.display import counted
from dcv.results.importance import importance_table
from dcv.results.kept import Unavailable, can_be_rescored, leading
from dcv.results.report.leaderboard import (
    best_first,
    finite,
    in_words,
    metric_label,
    percent,
    rounded,
    shown_of,
    width_of,
)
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
from dcv.results.report.tables import Table, by_metric, estimates_table, text_table
from dcv.results.subgroups import group_table, new_group_table, subgroup_tables
from dcv.results.view import MetricScores, View

_MOST_MODELS, _MOST_ROWS, _MOST_DOTS, _MOST_WORST = 3, 20, 2000, 10
_NEEDS = {
    "subgroups": "by, or a study with subgroups",
    "groups": "a study with groups that kept its predictions",
}
BREAKDOWNS = ("importance", *_NEEDS)


def plot_breakdown(view: View, kind: str, metric: str | None, level: float) -> Any:
    """Draw one of the `BREAKDOWNS` as a Bokeh figure."""
    if kind == "importance":
        return importance_chart(view, level).figure
    names = [measure.name for measure in can_be_rescored(view)]
    if metric not in (None, *names):
        raise ValueError(f"metric must be one of {names} for this plot; got {metric!r}.")
    if kind == "groups":
        found = by_group(view, level, metric)
    else:
        found = next((own for _, own in by_subgroup(view, [level], metric)), None)
    if found is None:
        raise ValueError(f"kind={kind!r} needs {_NEEDS[kind]}.")
    return found[0].figure


def _of_metric(view: View, table: pd.DataFrame, name: str | None) -> tuple[MetricScores, Any]:
    """Give the metric of this name, or else the table's first, and its rows."""
    name = name or table["metric"].iloc[0]
    metric = next(each for each in view.metrics if each.measure.name == name)
    return metric, table[table["metric"] == name]


def _best_first(view: View, table: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of the best few candidates; of those with a rank, if there are any."""
    metric = view.metrics[0]
    order = best_first(metric)
    order = order[view.name_index[order].isin(table["candidate"])]
    order = order[metric.eligible[order] | ~metric.eligible[order].any()]
    places = view.name_index[order[:_MOST_MODELS]].get_indexer(table["candidate"])
    return table[places >= 0].iloc[np.argsort(places[places >= 0], kind="stable")]


def _interval_rows(
    table: pd.DataFrame, names: Sequence[str], x_label: str, level: float, width: float
) -> Any:
    """Plot a table's intervals by its column `line`, with a colour for each candidate."""
    owners = list(table.groupby("candidate", sort=False))
    plot, items = rows_figure(x_label, names, 18 + 10 * len(owners)), []
    colours = SERIES if len(owners) > 1 else [BLUE]
    for place, ((name, own), colour) in enumerate(zip(owners, colours, strict=False)):
        values = {c: finite(own[c].to_numpy(float)) for c in ("estimate", "low", "high")}
        tips = (
            f"{name}, {names[line]}: {in_words(value, lowest, highest, level, width)}"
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


def by_subgroup(
    view: View, levels: Sequence[float], name: str | None = None
) -> Iterator[tuple[str, tuple[Chart, Table]]]:
    """Yield each column that was asked for, with a plot of one metric and a table of all."""
    for column, found in subgroup_tables(view, levels).items():
        table = _best_first(view, found)
        metric, own = _of_metric(view, table[table["level"] == levels[0]], name)
        lines, subgroups = pd.factorize(own["subgroup"])
        sizes = own.drop_duplicates("subgroup")["n_rows"]
        names = [f"{each} ({counted(n, 'row')})" for each, n in zip(subgroups, sizes, strict=True)]
        shown = own.assign(line=lines)[lines < _MOST_ROWS]
        axis = metric_label(metric)
        plot = _interval_rows(shown, names[:_MOST_ROWS], axis, levels[0], width_of(metric))
        caption = (
            f"The {metric.measure.name} in each subgroup, with its {percent(levels[0])} interval. "
            "Among many subgroups, some will differ by chance."
        )
        chart = Chart(plot, caption + shown_of("first", _MOST_ROWS, len(names)))
        best = by_metric(table[table["candidate"] == table["candidate"].iloc[0]])
        best = best.assign(n_rows=best["n_rows"].map("{:,}".format))
        caption = (
            f"The scores of {best['candidate'].iloc[0]}. A dash means too few rows or classes."
        )
        keys = ["subgroup"] if best["metric"].nunique() == 1 else ["metric", "subgroup"]
        yield column, (chart, estimates_table(view, best, keys, caption, Rows="n_rows"))


def importance_chart(view: View, level: float) -> Chart:
    """Plot the importance of the columns to the best few models."""
    table = _best_first(view, importance_table(view, level).dropna(subset="estimate"))
    lines, features = pd.factorize(table["feature"])
    metric = view.metrics[0]
    shown, names = table.assign(line=lines)[lines < _MOST_ROWS], list(map(str, features))
    axis = f"worsening of {metric.measure.name}"
    plot = _interval_rows(shown, names[:_MOST_ROWS], axis, level, width_of(metric))
    plot.line([0, 0], [-0.5, _MOST_ROWS], color=GREY, line_dash="dashed")
    caption = (
        f"How much worse {metric.measure.name} gets when one column is shuffled in the held-out "
        f"rows, with {percent(level)} intervals. Columns that carry the same information share "
        "it. This is what the model relies on, and need not be a cause."
    )
    return Chart(plot, caption + shown_of("first", _MOST_ROWS, len(names), "columns"))


def by_group(view: View, level: float, name: str | None = None) -> tuple[Chart, Table] | None:
    """Plot each group's score against its size, and list the worst; None without groups."""
    try:
        metric, found = _of_metric(view, group_table(view, leading(view, most=1)), name)
    except Unavailable:
        return None
    if len(table := found.dropna(subset="score")) < 2:
        return None
    new, width = new_group_table(view, table, level).iloc[0], width_of(metric)
    shown = table.sample(min(len(table), _MOST_DOTS), random_state=0)
    plot = new_figure("rows in the group", metric_label(metric), 300)
    span = [0, 1.05 * table["n_rows"].max()]
    plot.varea(span, [new["low"]] * 2, [new["high"]] * 2, color=PALE, alpha=0.4)
    tips = (
        f"{g}: {rounded(s, width)}" for g, s in zip(shown["group"], shown["score"], strict=True)
    )
    data = source(tips, x=shown["n_rows"].to_numpy(), y=finite(shown["score"].to_numpy()))
    add_tips(plot, plot.scatter("x", "y", source=data, color=BLUE, size=8, alpha=0.7))
    caption = (
        f"The {new['metric']} of {new['candidate']} in each of {counted(len(table), 'group')}. "
        f"In {percent(level)} of new groups like these, expect it within the band: "
        f"{rounded(new['low'], width)} to {rounded(new['high'], width)}."
    )
    if n_lacking := len(found) - len(table):
        caption += f" It has no value in {counted(n_lacking, 'other group')}."
    worst = table.iloc[np.argsort(metric.gains(table["score"].to_numpy()), kind="stable")]
    worst = worst.head(_MOST_WORST) if len(worst) > _MOST_ROWS else worst
    columns = {
        "Group": worst["group"],
        f"{new['metric']} ": [rounded(score, width) for score in worst["score"]],
        "Rows": worst["n_rows"].map("{:,}".format),
    }
    order = "The worst group comes first." + shown_of("worst", len(worst), len(table))
    return Chart(plot, caption), text_table(columns, order)
