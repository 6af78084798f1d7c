"""Writes the report, with its tables and plots, as one HTML file that needs no network."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from bokeh.document import Document
from bokeh.resources import Resources

from dcv.results.display import printable, title_of
from dcv.results.importance import has_importance
from dcv.results.intervals import checked_levels
from dcv.results.notes import notes_table
from dcv.results.report import tables
from dcv.results.report.breakdowns import by_group, by_subgroup, importance_chart
from dcv.results.report.curves import default_curves
from dcv.results.report.expectation import honest_score
from dcv.results.report.leaderboard import heading_of
from dcv.results.report.methods import methods_paragraph
from dcv.results.report.parameters import comparable
from dcv.results.report.paths import without_paths
from dcv.results.report.plots import plotters
from dcv.results.report.score_plots import MOST_HISTOGRAMS, plot_honest, plot_splits
from dcv.results.report.search_plots import plot_marginal
from dcv.results.report.sentences import against_winner, answer_sentences, how_to_read
from dcv.results.report.style import Chart
from dcv.results.report.templating import render
from dcv.results.view import View
from dcv.results.wording import with_short_names

_MOST_NOTES, _MOST_PANELS = 40, 6
_LESSER_NOTES = {"failed": 1, "crashed": 1, "timeout": 1, "warning": 2}

_Section = tuple[str, Sequence[str | Chart | tables.Table]]


def write_report(view: View, path: str | os.PathLike[str], level: Any) -> Path:
    """Write the report to this path, and return the path."""
    levels = checked_levels(level).tolist()
    rivals = against_winner(view.metrics[0], levels[0])
    sections = [each for each in _sections(view, rivals, levels) if each[1]]
    charts = [part for _, parts in sections for part in parts if isinstance(part, Chart)]
    notes = _notes(view)
    html = render(
        "report.html",
        title=printable(heading_of(view.record)),
        subtitle=title_of(view),
        answer=list(map(printable, answer_sentences(view, rivals, levels[0]))),
        reading=how_to_read(view),
        sections=sections,
        figures=list(map(_embedded, charts)),
        notes=notes[:_MOST_NOTES],
        n_notes=len(notes),
        remarks=list(map(without_paths, view.record.remarks)),
        methods=printable(methods_paragraph(view, levels[0], len(rivals))),
        bokeh=Resources(mode="inline", components=["bokeh"], log_level="warn").render_js(),
    )
    Path(path).write_text(html, encoding="utf-8")
    return Path(path)


def _embedded(chart: Chart) -> dict[str, Any]:
    """Serialize a plot for `embed_item`. Bokeh's `json_item` would walk its models twice more."""
    document = Document(title="")
    document.add_root(chart.figure)
    return {"doc": document.to_json(deferred=False), "root_id": chart.figure.id}


def _sections(view: View, rivals: pd.DataFrame, levels: list[float]) -> Iterator[_Section]:
    """Yield each heading with its paragraphs, tables and plots, of which there may be none."""
    level, plots = levels[0], _plots(view, levels)
    if honest := honest_score(view, level):
        heading = "The final test" if honest.is_tested else "What to expect"
        yield heading, [tables.honest_table(view, honest, levels), plot_honest(view, honest, level)]
    first, *others = tables.scores_tables(view, levels)
    heading = "Estimates" if view.metrics[0].measure.is_statistic else "Scores"
    yield heading if view.record.names else "Scores in the search", [first, *plots[:1], *others]
    yield "Corrected estimates", list(tables.corrected_tables(view, levels))
    if len(rivals):
        differences = tables.differences_table(view.metrics[0], rivals, level)
        yield "Are the differences real?", [differences]
    yield "Tuning", list(tables.tuning_tables(view))
    yield "A closer look at the scores", plots[1:]
    yield "The predictions", default_curves(view, level)
    for column, chart, own in by_subgroup(view, levels):
        yield f"By {printable(column)}", [chart, *own]
    yield "By group", list(by_group(view, level) or ())
    if has_importance(view):
        yield "What the predictions rely on", [importance_chart(view, level)]
    yield "The splits", list(filter(None, [plot_splits(view.record.design)]))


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


def _notes(view: View) -> list[dict[Any, Any]]:
    """List the notes as the page quotes them."""
    notes = notes_table(view).fillna("").to_dict("records")
    # Many kinds of warning must not push a finding about the method off the page.
    notes.sort(key=lambda note: _LESSER_NOTES.get(note["code"], 0))
    for note in notes[:_MOST_NOTES]:
        message = with_short_names(view.record, note["code"], note["message"])
        note.update(message=without_paths(message), traceback=without_paths(note["traceback"]))
    return notes
