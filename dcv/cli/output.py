"""What a finished study prints, and the files that it leaves in its folder."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import click
import pandas as pd

from dcv.cli.terminal import FAILED, say, stop
from dcv.results.display import cell, note_label, printable, title_of
from dcv.results.report.leaderboard import best_first, winner
from dcv.results.report.sentences import against_winner, answer_sentences, how_to_read
from dcv.results.results import Results

_MOST_CANDIDATES, _MOST_NOTES, _MOST_FEATURES = 20, 12, 10
_OF_SUBGROUPS = ["by", "subgroup", "n_rows"]
_SCORES = ["candidate", "metric", "estimate", "low", "high", "level"]


@contextmanager
def printing_aside() -> Iterator[None]:
    """Send what models print, here or in new workers, to standard error."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def deliver(results: Results, folder: Path, levels: Sequence[float], form: str) -> None:
    """Write the tables and report.html, and print the summary, the answer and the notes."""
    view, levels = results._view, list(levels) or [0.95]
    has_scores, labels = winner(view.metrics[0]) is not None, view.record.row_labels
    methods = (None, *view.record.estimates)
    summary = pd.concat([results.summary(levels, each) for each in methods], ignore_index=True)
    names = labels.subgroups if labels and has_scores else ()
    parts = [results.summary(levels, by=name).assign(by=name) for name in names]
    whole = pd.concat([summary, *parts], ignore_index=True)
    (folder / "summary.csv").write_text(as_csv(whole), encoding="utf-8")
    results.report(folder / "report.html", level=levels)
    say(f"{title_of(view)}.")
    if form == "table":
        shown = [view.names[number] for number in best_first(view.metrics[0])[:_MOST_CANDIDATES]]
        print_table(_brief(summary, shown if len(shown) < len(view.names) else view.names), form)
        for part in parts:
            click.echo()
            print_table(part[_OF_SUBGROUPS + _SCORES], form)
    else:
        print_table(whole, form)
    if view.record.features and has_scores:
        _deliver_importance(results.importance, folder / "importance.csv", form)
    if form == "table" and len(view.listed) > _MOST_CANDIDATES:
        say(f"These are the best {_MOST_CANDIDATES}; summary.csv has all {len(view.listed):,}.")
    say(how_to_read(view))
    say(" ".join(answer_sentences(view, against_winner(view.metrics[0], levels[0]), levels[0])))
    _print_notes(results.notes)
    say(f"Report: {folder / 'report.html'}")
    if not has_scores and view.table().failures:
        stop("The run failed: no candidate has a score on every split.", FAILED)


def _deliver_importance(table: pd.DataFrame, path: Path, form: str) -> None:
    path.write_text(as_csv(table), encoding="utf-8")
    if form == "table":
        click.echo()
        ranked = table.sort_values(["candidate", "estimate"], ascending=[True, False])
        print_table(ranked.groupby("candidate").head(_MOST_FEATURES), form)
    say(f"Importance of each column: {path}")


def print_table(table: pd.DataFrame, form: str) -> None:
    if form == "csv":
        click.echo(as_csv(table), nl=False)
    elif form == "json":
        finite = table.replace([float("inf"), -float("inf")], float("nan"))
        rows = finite.astype(object).where(finite.notna(), None).to_dict("records")
        click.echo(json.dumps(rows, indent=2))
    else:
        click.echo(table.map(cell).to_string(index=False))


def as_csv(table: pd.DataFrame) -> str:
    return table.map(_not_a_formula).to_csv(index=False, lineterminator="\n")


def _not_a_formula(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _brief(summary: pd.DataFrame, candidates: Sequence[str]) -> pd.DataFrame:
    places = summary["candidate"].map({name: place for place, name in enumerate(candidates)})
    rows = summary.loc[places.dropna().sort_values(kind="stable").index].copy()
    names = _SCORES + [name for name in ("method", "rank", "n_splits") if rows[name].nunique() > 1]
    rows["rank"] = rows["rank"].astype(object).where(rows["n_failed"] == 0, "-")  # it cannot win
    return rows[[*names, "n_failed"] if rows["n_failed"].any() else names]


def _print_notes(notes: pd.DataFrame) -> None:
    for note in notes.head(_MOST_NOTES).to_dict("records"):
        say(f"{note_label(note)} {note['message']}")
    if len(notes) > _MOST_NOTES:
        say(f"{len(notes) - _MOST_NOTES} more notes are in the report.")
