"""The report: one HTML file that needs no network."""

import os
from pathlib import Path
from typing import Any

from bokeh.embed import json_item
from bokeh.resources import Resources

from dcv.results.display import title_of
from dcv.results.notes import notes_table
from dcv.results.report import tables
from dcv.results.report.answer import against_winner, answer, reading
from dcv.results.report.canvas import Picture
from dcv.results.report.estimates import MOST_HISTOGRAMS
from dcv.results.report.leaderboard import heading_of
from dcv.results.report.methods import methods
from dcv.results.report.parameters import marginal
from dcv.results.report.plots import painters
from dcv.results.report.splits import splits_picture
from dcv.results.report.templating import render
from dcv.results.report.varied import comparable
from dcv.results.summary import checked_levels
from dcv.results.view import View

_MOST_NOTES, _MOST_PANELS = 40, 6
_LESSER_NOTES = {"failed": 1, "crashed": 1, "timeout": 1, "warning": 2}


def write_report(view: View, path: str | os.PathLike[str], level: Any) -> Path:
    levels = checked_levels(level).tolist()
    rivals = against_winner(view.boards[0], levels[0])
    pictures, splits = _pictures(view, levels), splits_picture(view.record.design)
    notes = notes_table(view).fillna("").to_dict("records")
    # Many kinds of warning must not push a finding about the method off the page.
    notes.sort(key=lambda note: _LESSER_NOTES.get(note["code"], 0))
    html = render(
        "report.html",
        title=heading_of(view.record),
        subtitle=title_of(view),
        answer=answer(view, rivals, levels[0]),
        reading=reading(view),
        scores=tables.scores(view, levels),
        further=list(tables.further(view, rivals, levels)),
        captions=[picture.caption for picture in pictures],
        splits=splits and splits.caption,
        figures=[json_item(each.figure) for each in filter(None, [*pictures, splits])],
        notes=notes[:_MOST_NOTES],
        n_notes=len(notes),
        remarks=view.record.remarks,
        methods=methods(view, levels[0], len(rivals)),
        bokeh=Resources(mode="inline", components=["bokeh"], log_level="warn").render_js(),
    )
    Path(path).write_text(html, encoding="utf-8")
    return Path(path)


def _pictures(view: View, levels: list[float]) -> list[Picture]:
    first, *others = view.boards
    known = painters(first)
    if "distribution" in known and len(view.names) <= MOST_HISTOGRAMS:
        del known["intervals"]
    pictures = [painter(first, levels) for painter in known.values()]
    if known and len(parameters := comparable(view)) > 2:
        pictures += [marginal(first, each) for each in parameters[:_MOST_PANELS]]
    metrics = [board for board in others if not board.measure.is_statistic]
    statistics = [] if first.measure.is_statistic else others[len(metrics) :]
    for board in metrics[:_MOST_PANELS] + statistics[:1]:
        pictures += [painter(board, levels) for painter in list(painters(board).values())[:1]]
    return pictures
