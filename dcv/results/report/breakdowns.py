"""A score broken down by subgroup, by group and by column, as plots and tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dcv.results.display import counted
from dcv.results.importance import importance_table
from dcv.results.kept import (
    Unavailable,
    can_be_rescored,
    held_out_of,
    leading,
    leading_view,
    rescored,
    scorable,
)
from dcv.results.report.expectation import is_flattered
from dcv.results.report.leaderboard import (
    finite,
    in_words,
    metric_label,
    percent,
    rounded,
    sample_of,
    shown_of,
    width_of,
    worth_drawing,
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
from dcv.results.report.tables import Table, estimates_table, text_table
from dcv.results.subgroups import group_table, new_group_table, subgroup_tables
from dcv.results.view import MetricScores, View

_MOST_MODELS, _MOST_ROWS, _MOST_WORST = 3, 20, 10
_MOST_GROUPS = 2000  # each is scored by itself, which takes time
_NEEDS = {
    "subgroups": "by, or a study with subgroups",
    "groups": "a study with groups that kept its predictions",
}
BREAKDOWNS = ("importance", *_NEEDS)


def plot_breakdown(view: View, kind: str, metric: str | None, level: float) -> Any:
    """Draw one of the `BREAKDOWNS` as a Bokeh figure."""
    if kind == "importance":
        return importance_chart(view, level).figure
    view = scorable(view)
    names = [measure.name for measure in can_be_rescored(view)]
    if metric not in (None, *names):
        raise ValueError(f"metric must be one of {names} for this plot; got {metric!r}.")
    if kind == "groups":
        chart, _ = by_group(view, level, metric) or (None, None)
    else:
        chart = next((own for _, own, _ in by_subgroup(view, [level], metric)), None)
    if chart is None:
        raise ValueError(f"kind={kind!r} needs {_NEEDS[kind]}.")
    return chart.figure


def _metric(view: View, name: str | None) -> MetricScores:
    """Give the metric of this name, or else the first that the predictions suffice for."""
    name = name or can_be_rescored(view)[0].name
    return next(each for each in view.metrics if each.measure.name == name)


def _best_first(view: View, table: pd.DataFrame, dummies: bool) -> pd.DataFrame:
    """Keep the rows of the best few candidates."""
    numbers = view.name_index.get_indexer(pd.Index(table["candidate"].unique()))
    best = worth_drawing(view, numbers, dummies)[:_MOST_MODELS]
    places = view.name_index[best].get_indexer(pd.Index(table["candidate"]))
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
) -> Iterator[tuple[str, Chart, list[Table]]]:
    """Yield each column that was asked for, with a plot of one metric and a table of each."""
    if view.record.row_labels and view.record.row_labels.subgroups:
        with suppress(Unavailable):
            view = scorable(view)
    for column, found in subgroup_tables(view, levels).items():
        table = _best_first(view, found, dummies=True)
        sizes = table.drop_duplicates("subgroup").set_index("subgroup")["n_rows"]
        table = table.assign(line=sizes.index.get_indexer(table["subgroup"]))
        metric = _metric(view, name)
        own = table[(table["level"] == levels[0]) & (table["metric"] == metric.measure.name)]
        names = [f"{_name(each)} ({counted(n, 'row')})" for each, n in sizes.items()]
        plot = _interval_rows(own, names, metric_label(metric), levels[0], width_of(metric))
        caption = (
            f"The {metric.measure.name} in each subgroup, with its {percent(levels[0])} interval. "
            f"Among many subgroups, some will differ by chance.{_about_search(view)}"
        )
        best = table[table["candidate"] == table["candidate"].iloc[0]]
        best = best.assign(
            subgroup=[f"{column}: {_name(each)}" for each in best["subgroup"]],
            n_rows=best["n_rows"].map("{:,}".format),
        )
        tables, words = [], f"The scores of {best['candidate'].iloc[0]}." * (len(view.names) > 1)
        for _, part in best.groupby("metric", sort=False):
            if part[["estimate", "low"]].isna().any(axis=None):
                words += " A dash means too few rows or classes."
            tables.append(estimates_table(view, part, ["subgroup"], words, Rows="n_rows"))
            words = ""
        yield column, Chart(plot, caption), tables


def _name(value: object) -> str:
    """Name a subgroup or a group. A column with gaps holds even whole numbers as floats."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _about_search(view: View) -> str:
    return " These rows picked the winner, so they tend to flatter it." * bool(is_flattered(view))


def importance_chart(view: View, level: float) -> Chart:
    """Plot the importance of the columns to the best few models."""
    table = _best_first(view, importance_table(view, level).dropna(subset="estimate"), False)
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
    if table["candidate"].nunique() == 1 < len(view.names):
        caption += f" The model is {table['candidate'].iloc[0]}."
    return Chart(plot, caption + shown_of("most important", _MOST_ROWS, len(names), "columns"))


def _sample_of_groups(view: View, metric: MetricScores) -> tuple[pd.DataFrame, int]:
    """Score the best candidate in each group, or in a sample of many, and count all the groups."""
    best, view = leading(view, most=1), leading_view(view)
    if (groups := held_out_of(view).groups) is None:
        raise Unavailable("The study has no groups.")
    every = np.unique(groups)
    view = replace(view, record=replace(view.record, measures=(metric.measure,)))
    if len(every) > _MOST_GROUPS:
        drawn = np.random.default_rng(0).choice(every, _MOST_GROUPS, replace=False)
        view = rescored(view, [metric.measure], view.scorers, np.isin(groups, drawn), best)
    return group_table(view, best), len(every)


def by_group(view: View, level: float, name: str | None = None) -> tuple[Chart, Table] | None:
    """Plot each group's score against its size, and list the worst; None without groups."""
    if view.record.design.n_groups is None:
        return None
    try:
        view = scorable(view)
        metric = _metric(view, name)
        found, n_groups = _sample_of_groups(view, metric)
    except Unavailable:
        return None
    if len(table := found.dropna(subset="score")) < 2:
        return None
    new = new_group_table(view, table, level).iloc[0]
    width = float(np.fmax(width_of(metric), new["high"] - new["low"]))
    labels = view.record.row_labels
    column = labels.names.get("groups", "group") if labels else "group"
    table = table.assign(group=[f"{column}: {_name(each)}" for each in table["group"]])
    table = table.iloc[np.argsort(metric.gains(table["score"].to_numpy()), kind="stable")]
    x, x_label = table["n_rows"].to_numpy(), "rows in the group"
    if x.max() < 2 * x.min():  # groups of much the same size would hide each other
        x, x_label = np.arange(1, len(x) + 1), "groups, from the worst to the best"
    plot = new_figure(x_label, metric_label(metric), 300)
    plot.xaxis.ticker.min_interval = 1
    plot.varea([0, 1.05 * x.max()], [new["low"]] * 2, [new["high"]] * 2, color=PALE, alpha=0.4)
    tips = (
        f"{g}, {new['metric']} {rounded(s, width)}"
        for g, s in zip(table["group"], table["score"], strict=True)
    )
    data = source(tips, x=x, y=finite(table["score"].to_numpy()))
    add_tips(plot, plot.scatter("x", "y", source=data, color=BLUE, size=8, alpha=0.7))
    caption = f"The {new['metric']} of {new['candidate']} in each group."
    caption += sample_of(_MOST_GROUPS, n_groups, "groups")
    if n_lacking := len(found) - len(table):
        caption += f" It has no value in {n_lacking:,} of them."
    caption += (
        f" In {percent(level)} of new groups like these, expect it within the band: "
        f"{rounded(new['low'], width)} to {rounded(new['high'], width)}.{_about_search(view)}"
    )
    worst = table.head(_MOST_WORST) if len(table) > _MOST_ROWS else table
    columns = {
        "Group": worst["group"],
        f"{new['metric']} ": [rounded(score, width) for score in worst["score"]],
        "Rows": worst["n_rows"].map("{:,}".format),
    }
    order = shown_of("worst", len(worst), len(table), "groups in the plot")
    order = order or "The worst group comes first."
    order += " A small group can be among the worst by chance."
    return Chart(plot, caption), text_table(columns, order)
