"""The plots of held-out predictions: curves with bands, and their stability over refits."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from bokeh.palettes import Turbo256, interp_palette
from scipy.stats import rankdata

from dcv.findings.finding import listed
from dcv.results.curves import KINDS, curve_table, predicts_amounts
from dcv.results.display import cell, printable
from dcv.results.kept import RANKS, Predicted, Unavailable, held_out_of, leading, target_names
from dcv.results.record import Column
from dcv.results.report.breakdowns import BREAKDOWNS, plot_breakdown
from dcv.results.report.expectation import honest_score, is_flattered
from dcv.results.report.leaderboard import (
    finite,
    in_words,
    percent,
    sample_of,
    shortfall,
    shown_of,
    worth_drawing,
)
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
_Classes = dict[Any, tuple[np.ndarray, np.ndarray]]  # which rows are of each, and their scores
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
        "Calibration, in tenths of the rows. Below the dashed line, probabilities are too high.",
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


def default_curves(view: View, level: float) -> list[str | Chart]:
    """Say whose predictions are drawn, and draw the curves that suit the task, if any were kept."""
    if (honest := honest_score(view, level)) and honest.is_tested:
        with suppress(Unavailable):
            return _curves(view.on_test_rows(), [honest.row.number], level, "the test rows")
    rows = "these rows" if view.record.design.kind == "fixed" else "the held-out rows"
    if is_flattered(view):
        rows = "the held-out rows of the search. Those rows picked it, so they tend to flatter it"
    try:
        return _curves(view, _best(view, _MOST_IN_A_REPORT), level, rows)
    except Unavailable:
        return []


def _curves(view: View, best: list[int], level: float, rows: str) -> list[str | Chart]:
    """Introduce and draw these candidates' curves. `rows` says which rows they predicted."""
    held_out_of(view)
    classes = Predicted.of(view, best[0]).scores(RANKS)
    if predicts_amounts(view):
        kinds = [] if view.metrics[0].function == "ndcg" else ["residuals"]
    else:
        is_rare = (view.record.design.rarer_share or 1) < _RARE
        # One cost of a false alarm seldom suits several classes.
        kinds = ["roc", *["pr"] * is_rare, "calibration", *["decision"] * (len(classes) == 1)]
    charts, labels = [], _drawn_labels(view, classes)
    for kind in kinds:
        with suppress(Unavailable):
            charts.append(_curve_chart(view, kind, level, best, labels))
    if view.record.design.kind == "bootstrap" and not labels:
        with suppress(ValueError):  # there are only labels, or no row was left out twice
            charts.append(_stability_chart(stability_table(view, best[:1], level), level))
    if not charts:
        return []
    best = best[:1] if labels else best
    owners = f" of {listed([view.names[n] for n in best])}" * (len(view.names) > 1)
    about = f"These are the predictions{owners} for {rows}."
    if why := shortfall(view.metrics[0], best[0]):
        about += f" They are incomplete ({why}), and may lack the hardest rows."
    about += _about_labels(view, classes)
    about += f" A band holds the {percent(level)} interval of each point."
    return [printable(about), *(chart._replace(is_small=len(charts) > 1) for chart in charts)]


def _about_labels(view: View, classes: _Classes) -> str:
    if len(classes) == 1:  # the command line turns two classes into 0 and 1
        label = "named under “The data”" if view.record.remarks else next(iter(classes))
        return f" The positive class is {label}."
    targets = target_names(view) or ()
    if len(classes or targets) < 2:
        return ""
    some = shown_of("hardest" if classes else "first", len(SERIES), len(classes or targets))
    return f" Each line is one {'target' if targets else 'class against the rest'}.{some}"


def _best(view: View, most: int) -> list[int]:
    """List the best models, the best first; of a search, only its winner."""
    return worth_drawing(view, leading(view))[: most if view.record.names else 1]


def _drawn_labels(view: View, classes: _Classes) -> Sequence[Any] | None:
    """List the classes or targets that get a line each; None if a candidate has but one curve."""
    targets = target_names(view) or ()
    if len(classes or targets) < 2:
        return None
    return _hardest(classes) or targets[: len(SERIES)]


def _hardest(classes: _Classes) -> list[Any]:
    """List the classes with the least area under the ROC curve, as many as a plot has colours."""

    def area(label: Any) -> float:
        is_of, scores = classes[label]
        if is_of.all() or not is_of.any():
            return np.inf
        return (rankdata(scores)[is_of].mean() - (is_of.sum() + 1) / 2) / (~is_of).sum()

    return sorted(classes, key=area)[: len(SERIES)]


def _curve_chart(
    view: View, kind: str, level: float, best: list[int], labels: Any, by: Sequence[Column] = ()
) -> Chart:
    """Draw a line for each candidate, or else for the first one's subgroups and labels."""
    keys = ["subgroup"] * bool(by) + ["label"] * bool(labels)
    table = curve_table(view, kind, level, best[:1] if keys else best, labels=labels, by=by)
    parts = table.groupby(keys or ["candidate"], sort=False)
    lines = [(", ".join(map(str, key)), own) for key, own in parts]
    # A model keeps its colour in a plot that lacks another, such as one without probabilities.
    names = [name for name, _ in lines] if keys else [view.names[n] for n in best]
    colours = SERIES if len(names) <= len(SERIES) else interp_palette(Turbo256, len(names))
    x_label, y_label, caption = _TEXTS[kind]
    plot, items = new_figure(x_label, y_label, 380), []
    for name, own in lines:
        colour = colours[names.index(name)] if len(names) > 1 else BLUE
        x, y, low, high = (finite(own[c].to_numpy(float)) for c in ("x", "y", "low", "high"))
        tips = (
            f"{name}, at {cell(float(at))}: {in_words(value, lowest, highest, level)}"
            for at, value, lowest, highest in zip(x, y, low, high, strict=True)
        )
        data = source(tips, x=x, y=y, low=low, high=high)
        plot.varea("x", "low", "high", source=data, color=colour, alpha=0.2 / len(lines) ** 0.5)
        items.append((name, plot.line("x", "y", source=data, color=colour, line_width=2)))
        dots = plot.scatter("x", "y", source=data, color=colour, size=7, alpha=float(len(x) < 20))
        add_tips(plot, dots)
        if "apparent" in own:
            plot.line(x, own["apparent"].to_numpy(), color=colour, line_dash="dotted")
        if "treat_all" in own and (keys or len(items) == 1):
            flagging_all = {"color": colour if keys else GREY, "line_dash": "dashed"}
            plot.line(x, own["treat_all"].to_numpy(), line_width=2, **flagging_all)
    _add_reference(plot, table, kind)
    if len(names) > 1:
        add_legend(plot, items)
    if "apparent" in table:
        caption += " It is corrected for optimism; the dotted line is the curve before that."
    return Chart(plot, caption)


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


def plot_predictions(
    view: View, kind: str, metric: str | None, level: float, by: Sequence[Column] = ()
) -> Any:
    """Draw one of the `PLOTS` as a Bokeh figure. `by` gives a curve a line for each subgroup."""
    if kind in BREAKDOWNS:
        return plot_breakdown(view, kind, metric, level)
    best = _best(view, len(SERIES))
    labels = _drawn_labels(view, Predicted.of(view, best[0]).scores(RANKS))
    return _curve_chart(view, kind, level, best, labels, by).figure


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
    return Chart(plot, caption + sample_of(len(shown), len(table), "rows"))
