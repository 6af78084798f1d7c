"""The report's tables, as text."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from dcv.results.display import cell, printable
from dcv.results.params import params_texts
from dcv.results.report.answer import finally_tested
from dcv.results.report.leaderboard import best_first, percent, rounded, winner
from dcv.results.summary import summary_table
from dcv.results.view import View

_MOST_CANDIDATES, _MOST_MODELS, _MOST_ROWS = 10, 30, 60
_WORDS = ("Candidate", "Metric", "Method", "Compared with", "Verdict", "Choice")


class Table(NamedTuple):
    heading: str
    head: list[str]
    is_numeric: list[bool]
    rows: list[list[str]]
    caption: str
    marked: str | None  # rows that begin with this stand out


def _table(heading: str, frame: pd.DataFrame, caption: str, marked: str | None = None) -> Table:
    if len(frame) > _MOST_ROWS:
        caption += f" These are the first {_MOST_ROWS} of {len(frame):,} rows."
    rows = [list(map(cell, row)) for row in frame.head(_MOST_ROWS).itertuples(index=False)]
    head = list(frame.columns)
    is_numeric = [name not in _WORDS for name in head]
    return Table(heading, head, is_numeric, rows, caption, marked and printable(marked))


def _aligned(table: pd.DataFrame, **columns: str) -> dict[str, list[str]]:
    """Each metric's numbers get the decimals that suit its first interval."""
    widths = (table["high"] - table["low"]).groupby(table["metric"]).transform("first")
    return {
        title: list(map(rounded, table[name], widths))
        for name, title in {**columns, "low": "Low", "high": "High"}.items()
        if name in table
    }


def _estimates(summary: pd.DataFrame) -> pd.DataFrame:
    summary = summary.iloc[np.argsort(pd.factorize(summary["metric"])[0], kind="stable")]
    columns = {
        "Candidate": summary["candidate"],
        "Metric": summary["metric"],
        "Method": summary.get("asked"),
        **_aligned(summary, train_estimate="On training rows", estimate="Estimate"),
        "Level": summary["level"].map(percent) if summary["level"].nunique() > 1 else None,
        "Rank": summary["rank"] if summary["candidate"].nunique() > 1 else None,
        "Splits": summary["n_splits"] if summary["n_splits"].nunique() > 1 else None,
        "Failed": summary["n_failed"] if summary["n_failed"].any() else None,
    }
    return pd.DataFrame({name: list(each) for name, each in columns.items() if each is not None})


def _shown(view: View) -> np.ndarray:
    return best_first(view.boards[0])[: _MOST_MODELS if view.record.names else _MOST_CANDIDATES]


def scores(view: View, levels: list[float]) -> Table:
    shown = _shown(view)
    caption = f"Low and high are the ends of the {' or '.join(map(percent, levels))} interval."
    if len(shown) < len(view.names):
        caption += f" These are the best {len(shown)} of {len(view.names):,} candidates."
    best = winner(view.boards[0]) if len(view.names) > 1 else None
    frame = _estimates(summary_table(view, levels, candidates=shown))
    return _table("Scores", frame, caption, None if best is None else view.names[best])


def further(view: View, rivals: pd.DataFrame, levels: list[float]) -> Iterator[Table]:
    if len(tested := finally_tested(view)):
        frame = _estimates(summary_table(view.on_test_rows(), levels, candidates=tested))
        caption = "Fitted on all the rows searched, and scored once on the rows set aside."
        yield _table("The final test", frame, caption)
    if len(rivals):
        yield _differences(rivals, levels[0])
    if view.record.estimates:
        parts = (
            summary_table(view, levels, name, _shown(view)).assign(asked=name.replace("6", ".6"))
            for name in view.record.estimates
        )
        frame = _estimates(pd.concat(parts).dropna(subset="rank"))
        caption = "Estimates of the score of a model fitted on all the rows."
        yield _table("Corrected estimates", frame, caption)
    if tuning := list(_choices(view)):
        frame = pd.DataFrame(tuning, columns=["Candidate", "Choice", "Splits"])
        yield _table("Tuning", frame, "What each search chose, and on how many splits.")


def _choices(view: View) -> Iterator[tuple[str, str, int]]:
    for name, chosen in zip(view.names, view.table().kept.get("chosen", ()), strict=False):
        texts = params_texts([params for params in chosen if params is not None])
        yield from ((name, *choice) for choice in Counter(texts).most_common())


def _differences(rivals: pd.DataFrame, level: float) -> Table:
    best, metric = rivals.iloc[0][["a", "metric"]]
    shown = rivals.head(_MOST_CANDIDATES)
    columns = {
        "Compared with": shown["b"],
        **_aligned(shown, difference="Difference"),
        "Adjusted p": shown["p_adjusted"].map(lambda p: float(f"{p:.2g}")),
        "Verdict": shown["verdict"].replace(f"{best} is better", "the winner is better"),
    }
    caption = (
        f"The {metric} of {best} minus that of each rival, with its {percent(level)} interval. "
        "The p-values allow for the number of comparisons; the intervals do not."
    )
    if len(shown) < len(rivals):
        caption += f" These are the closest {len(shown)} of {len(rivals):,}."
    return _table("Are the differences real?", pd.DataFrame(columns), caption)
