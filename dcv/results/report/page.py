"""Writes the report, with its tables and plots, as one HTML file that needs no network."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from bokeh.embed import json_item
from bokeh.resources import Resources

from dcv.results.display import cell, printable, title_of
from dcv.results.intervals import checked_levels, summary_table
from dcv.results.notes import notes_table
from dcv.results.record import TESTED, Design, params_texts
from dcv.results.report.leaderboard import (
    best_first,
    comparable,
    heading_of,
    percent,
    rounded,
    shown_of,
    winner,
)
from dcv.results.report.plots import MOST_HISTOGRAMS, plot_marginal, plotters
from dcv.results.report.sentences import (
    against_winner,
    answer_sentences,
    how_to_read,
    methods_paragraph,
)
from dcv.results.report.style import ACCENT, BLUE, GRID, PALE, Chart, add_legend, rows_figure
from dcv.results.report.templating import render
from dcv.results.view import View

_MOST_NOTES, _MOST_PANELS = 40, 6
_LESSER_NOTES = {"failed": 1, "crashed": 1, "timeout": 1, "warning": 2}

_MOST_CANDIDATES, _MOST_MODELS, _MOST_ROWS = 10, 30, 60
_TEXT_COLUMNS = ("Candidate", "Metric", "Method", "Compared with", "Verdict", "Choice")


def write_report(view: View, path: str | os.PathLike[str], level: Any) -> Path:
    """Write the report to this path, and return the path."""
    levels = checked_levels(level).tolist()
    rivals = against_winner(view.metrics[0], levels[0])
    plots, splits = _plots(view, levels), plot_splits(view.record.design)
    notes = notes_table(view).fillna("").to_dict("records")
    # Many kinds of warning must not push a finding about the method off the page.
    notes.sort(key=lambda note: _LESSER_NOTES.get(note["code"], 0))
    html = render(
        "report.html",
        title=heading_of(view.record),
        subtitle=title_of(view),
        answer=answer_sentences(view, rivals, levels[0]),
        reading=how_to_read(view),
        scores=_scores_table(view, levels),
        further=list(_further_tables(view, rivals, levels)),
        captions=[each.caption for each in plots],
        splits=splits and splits.caption,
        figures=[json_item(each.figure) for each in filter(None, [*plots, splits])],
        notes=notes[:_MOST_NOTES],
        n_notes=len(notes),
        remarks=view.record.remarks,
        methods=methods_paragraph(view, levels[0], len(rivals)),
        bokeh=Resources(mode="inline", components=["bokeh"], log_level="warn").render_js(),
    )
    Path(path).write_text(html, encoding="utf-8")
    return Path(path)


def _plots(view: View, levels: list[float]) -> list[Chart]:
    """Draw every plot that suits the first metric, and one for each of the next few."""
    first, *others = view.metrics
    known = plotters(first)
    if "distribution" in known and len(view.names) <= MOST_HISTOGRAMS:
        del known["intervals"]
    plots = [plotter(first, levels) for plotter in known.values()]
    if known and len(parameters := comparable(view)) > 2:
        plots += [plot_marginal(first, each) for each in parameters[:_MOST_PANELS]]
    scored = [metric for metric in others if not metric.measure.is_statistic]
    statistics = [] if first.measure.is_statistic else others[len(scored) :]
    for metric in scored[:_MOST_PANELS] + statistics[:1]:
        plots += [plotter(metric, levels) for plotter in list(plotters(metric).values())[:1]]
    return plots


def plot_splits(design: Design) -> Chart | None:
    """Plot which rows each split trains and tests on; None if that was not recorded."""
    sketch = design.sketch
    if sketch is None:
        return None
    n_splits, n_columns = sketch.shape
    order = "as given" if design.n_groups is None else "by group"
    order = "in order of time" if design.in_time else order
    names = [f"split {number}" for number in range(n_splits)]
    plot = rows_figure(f"rows, {order}", names, 22, x_range=(0, design.n_rows))
    plot.height += 30
    plot.xgrid.visible = False
    plot.xaxis.formatter.use_scientific = False
    roles = {
        "trained on": (sketch == 1, PALE),
        "trained on more than once": (sketch > 1, BLUE),
        "tested": (sketch == TESTED, ACCENT),
        "not used": (sketch == 0, GRID),
    }
    items, width = [], design.n_rows / n_columns
    for role, (cells, colour) in roles.items():
        if cells.any():
            changes = np.diff(cells.astype(int), prepend=0, append=0)
            (lines, starts), (_, ends) = (changes > 0).nonzero(), (changes < 0).nonzero()
            runs = plot.hbar(
                lines, 0.75, ends * width, starts * width, color=colour, line_color=None
            )
            items.append((role, runs))
    add_legend(plot, items)
    caption = "What each split does with the rows."
    caption += shown_of("first", n_splits, design.n_splits, "splits")
    if n_columns < design.n_rows:
        caption += f" {n_columns} evenly spaced rows stand for all {design.n_rows:,}."
    return Chart(plot, caption)


class _TextTable(NamedTuple):
    """A table of the report, with every cell already written as text."""

    heading: str
    head: list[str]
    is_numeric: list[bool]
    rows: list[list[str]]
    caption: str
    marked: str | None  # rows that begin with this stand out


def _table(
    heading: str, frame: pd.DataFrame, caption: str, marked: str | None = None
) -> _TextTable:
    caption += shown_of("first", _MOST_ROWS, len(frame), "rows")
    rows = [list(map(cell, row)) for row in frame.head(_MOST_ROWS).itertuples(index=False)]
    head = list(frame.columns)
    is_numeric = [name not in _TEXT_COLUMNS for name in head]
    return _TextTable(heading, head, is_numeric, rows, caption, marked and printable(marked))


def _rounded_columns(table: pd.DataFrame, **columns: str) -> dict[str, list[str]]:
    """Write each metric's numbers with the decimals that suit its first interval."""
    widths = (table["high"] - table["low"]).groupby(table["metric"]).transform("first")
    return {
        title: list(map(rounded, table[name], widths))
        for name, title in {**columns, "low": "Low", "high": "High"}.items()
        if name in table
    }


def _estimate_columns(summary: pd.DataFrame) -> pd.DataFrame:
    summary = summary.iloc[np.argsort(pd.factorize(summary["metric"])[0], kind="stable")]
    columns = {
        "Candidate": summary["candidate"],
        "Metric": summary["metric"],
        "Method": summary.get("asked"),
        **_rounded_columns(summary, train_estimate="On training rows", estimate="Estimate"),
        "Level": summary["level"].map(percent) if summary["level"].nunique() > 1 else None,
        "Rank": summary["rank"] if summary["candidate"].nunique() > 1 else None,
        "Splits": summary["n_splits"] if summary["n_splits"].nunique() > 1 else None,
        "Failed": summary["n_failed"] if summary["n_failed"].any() else None,
    }
    return pd.DataFrame({name: list(each) for name, each in columns.items() if each is not None})


def _shown(view: View) -> np.ndarray:
    most = _MOST_MODELS if view.record.names else _MOST_CANDIDATES
    return best_first(view.metrics[0])[: min(most, len(view.listed))]


def _scores_table(view: View, levels: list[float]) -> _TextTable:
    shown = _shown(view)
    caption = f"Low and high are the ends of the {' or '.join(map(percent, levels))} interval."
    caption += shown_of("best", len(shown), len(view.listed), "candidates")
    best = winner(view.metrics[0]) if len(view.names) > 1 else None
    frame = _estimate_columns(summary_table(view, levels, candidates=shown))
    return _table("Scores", frame, caption, None if best is None else view.names[best])


def _further_tables(view: View, rivals: pd.DataFrame, levels: list[float]) -> Iterator[_TextTable]:
    """Yield those that apply: the final test, differences, corrected estimates and tuning."""
    if len(tested := view.finally_tested()):
        frame = _estimate_columns(summary_table(view.on_test_rows(), levels, candidates=tested))
        caption = "Fitted on all the rows searched, and scored once on the rows set aside."
        yield _table("The final test", frame, caption)
    if len(rivals):
        yield _differences_table(rivals, levels[0])
    if view.record.estimates:
        parts = (
            summary_table(view, levels, name, _shown(view)).assign(asked=name.replace("6", ".6"))
            for name in view.record.estimates
        )
        frame = _estimate_columns(pd.concat(parts).dropna(subset="rank"))
        caption = "Estimates of the score of a model fitted on all the rows."
        yield _table("Corrected estimates", frame, caption)
    if tuning := list(_tuning_choices(view)):
        frame = pd.DataFrame(tuning, columns=["Candidate", "Choice", "Splits"])
        yield _table("Tuning", frame, "What each search chose, and on how many splits.")


def _tuning_choices(view: View) -> Iterator[tuple[str, str, int]]:
    for name, chosen in zip(view.names, view.table().kept.get("chosen", ()), strict=False):
        texts = params_texts([params for params in chosen if params is not None])
        yield from ((name, *choice) for choice in Counter(texts).most_common())


def _differences_table(rivals: pd.DataFrame, level: float) -> _TextTable:
    best, metric = rivals.iloc[0][["a", "metric"]]
    shown = rivals.head(_MOST_CANDIDATES)
    columns = {
        "Compared with": shown["b"],
        **_rounded_columns(shown, difference="Difference"),
        "Adjusted p": shown["p_adjusted"].map(lambda p: float(f"{p:.2g}")),
        "Verdict": shown["verdict"].replace(f"{best} is better", "the winner is better"),
    }
    caption = (
        f"The {metric} of {best} minus that of each rival, with its {percent(level)} interval. "
        "The p-values allow for the number of comparisons; the intervals do not."
    )
    caption += shown_of("closest", len(shown), len(rivals))
    return _table("Are the differences real?", pd.DataFrame(columns), caption)
