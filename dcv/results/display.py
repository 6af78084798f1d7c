"""A study in a few lines, for a terminal or a notebook."""

import html
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dcv.results.comparison import compared, open_question, pairs_table
from dcv.results.intervals import summary_table
from dcv.results.notes import notes_table
from dcv.results.record import Design
from dcv.results.view import View

_MOST_CANDIDATES, _MOST_ROWS, _MOST_NOTES, _LONGEST_NOTE = 10, 40, 8, 400
_LEVEL = 0.95


def as_text(view: View) -> str:
    title, table, lines = _overview(view)
    filled = [textwrap.fill(line, 100, subsequent_indent="  ") for line in lines]
    return "\n".join([title, table.to_string(index=False), *filled])


def as_html(view: View) -> str:
    title, frame, lines = _overview(view)
    text = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
    table = frame.to_html(index=False, border=0, escape=True)
    # The classes keep a notebook from reading dollar signs as mathematics.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<p><b>{html.escape(title)}</b></p>{table}{text}</div>"


def printable(text: object) -> str:
    """Spell out control characters, so that they cannot act on a terminal."""
    if (shown := str(text)).isprintable():
        return shown
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in shown)


def _overview(view: View) -> tuple[str, pd.DataFrame, list[str]]:
    """Give a title, the first rows of the summary, and the lines below them."""
    metric, shown, n_candidates = view.metrics[0], view.listed, len(view.listed)
    if n_candidates > _MOST_CANDIDATES:
        losses = -metric.gains(metric.estimates)
        keys = losses, -np.isfinite(metric.scores).sum(axis=1), metric.ranks(metric.estimates)
        shown = shown[np.lexsort([key[shown] for key in keys])[:_MOST_CANDIDATES]]
    summary = summary_table(view, _LEVEL, candidates=shown)
    is_ranked = summary["candidate"].isin(view.name_index[metric.eligible])
    summary["rank"] = summary["rank"].where(is_ranked & summary["estimate"].notna())
    lines = []
    if len(shown) < n_candidates or len(summary) > _MOST_ROWS:
        lines.append(f"These are the first rows for the best {len(shown)}; summary() has all.")
    if summary["low"].notna().any():
        target = interval_target(view.leading.record.design)
        lines.append(f"{_LEVEL:.0%} intervals are for {target}.")
    lines += [*_corrected(view), *_verdict(view)]
    notes = notes_table(view)
    for note in notes.head(_MOST_NOTES).to_dict("records"):
        lines.append(f"{note_label(note)} {textwrap.shorten(note['message'], _LONGEST_NOTE)}")
    if len(notes) > _MOST_NOTES:
        lines.append(f"{len(notes) - _MOST_NOTES} more are in notes.")
    return printable(title_of(view)), _formatted(summary), list(map(printable, lines))


def note_label(note: dict[Any, Any]) -> str:
    """Write the code, count and candidate that come before a note's message."""
    who = f" {note['candidate']}:" if isinstance(note["candidate"], str) else ""
    times = f" x{note['count']}" if note["count"] > 1 else ""
    return f"[{note['code']}{times}]{who}"


def _formatted(summary: pd.DataFrame) -> pd.DataFrame:
    names = ["candidate", "metric", "estimate", "low", "high", "method", "rank"]
    is_telling = {
        "train_estimate": "train_estimate" in summary,
        "n_splits": summary["n_splits"].nunique() > 1,
        "n_failed": summary["n_failed"].any(),
    }
    names += [name for name, tells in is_telling.items() if tells]
    return summary[names].head(_MOST_ROWS).map(cell)


def cell(value: object) -> str:
    if not isinstance(value, float):
        return printable(value)
    return "-" if np.isnan(value) else format(value, ".0f" if 1e4 <= abs(value) < 1e12 else ".4g")


def title_of(view: View) -> str:
    record, design = view.record, view.record.design
    splits = {"folds": "split", "holdout": "holdout split"}.get(design.kind, "resample")
    rows = counted(design.n_rows, "weighted row" if design.is_weighted else "row")
    rows += "" if design.n_groups is None else f" in {counted(design.n_groups, 'group')}"
    rows += " in time" if design.in_time else ""
    aside = f"; {counted(record.test.n_rows, 'row')} set aside" if record.test else ""
    how = f" ({record.strategy})" if record.strategy else ""
    candidates = counted(len(view.names), "candidate")
    if len(view.listed) < len(view.names):
        candidates = f"{len(view.listed):,} of {candidates}"
    return (
        f"{record.call}{how}: {candidates} on {counted(design.n_splits, splits)} of {rows}{aside}"
    )


def counted(n: int, thing: str) -> str:
    return f"1 {thing}" if n == 1 else f"{n:,} {thing}s"


def interval_target(design: Design) -> str:
    if design.kind == "fixed":
        return "the value in the population that these rows were drawn from"
    if design.kind == "bootstrap":
        return "models trained on a resample, which see about 63% of the rows"
    new = "new rows" if design.n_groups is None else "new groups"
    if design.kind == "holdout":
        return f"the score of this one fitted model on {new}"
    if design.in_time:
        return "the mean score over these windows, and too narrow if errors outlast a window"
    return f"the expected score on {new} of a model trained on {design.train_size:,.0f} rows"


def _corrected(view: View) -> Iterator[str]:
    """Give the leader's corrected estimates that were asked for. They are of a fit on all rows."""
    metric = view.metrics[0]
    for method in view.record.estimates if metric.leader is not None else ():
        row = summary_table(view, _LEVEL, method, [metric.leader]).iloc[0]
        value, low, high = map(cell, row[["estimate", "low", "high"]].astype(float))
        yield (
            f"By method={method!r}, {row['candidate']} trained on all rows has {row['metric']} "
            f"{value} ({low} to {high})."
        )


def _verdict(view: View) -> list[str]:
    metric = view.metrics[0]
    if metric.measure.is_statistic or metric.eligible.sum() < 2:
        return []
    best, second = np.argsort(metric.ranks(metric.estimates), kind="stable")[:2]
    found = compared(metric, None, None, _LEVEL)
    is_pair = np.isin(found.a, (best, second)) & np.isin(found.b, (best, second))
    pairs = pairs_table(metric, found, _LEVEL)[is_pair].dropna(subset="p_adjusted")
    if not len(pairs):
        return []
    pair = pairs.iloc[0]
    is_clear = pair["p_adjusted"] < 1 - _LEVEL
    judged = "more than noise" if is_clear else "within noise"
    lead = f"The lead of {view.names[best]} over {view.names[second]}"
    verdict = f"{lead} is {judged} (adjusted p = {pair['p_adjusted']:.2g})."
    return [verdict if is_clear or not pair["could_miss"] else f"{verdict} {open_question(pair)}"]
