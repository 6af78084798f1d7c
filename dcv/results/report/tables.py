"""The report's tables, with every cell written as text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dcv.results.display import printable
from dcv.results.intervals import summary_table
from dcv.results.record import params_texts
from dcv.results.report.expectation import HonestScore, is_flattered
from dcv.results.report.leaderboard import (
    about_unranked,
    is_negligible,
    leaders,
    percent,
    rounded,
    shortfall,
    shown_of,
    width_of,
    winner,
)
from dcv.results.view import MetricScores, View

_MOST_RIVALS, _MOST_ROWS = 10, 60
_SMALLEST_P = 0.001


class Row(NamedTuple):
    cells: list[str]  # the first names the row
    remark: str = ""  # beneath that name
    is_marked: bool = False


class Table(NamedTuple):
    head: list[str]
    rows: list[Row]
    caption: str


def text_table(
    columns: Mapping[str, Any], caption: str = "", remarks: Any = "", marked: Any = False
) -> Table:
    """Make a table of the columns that are not None. `remarks` and `marked` are by row."""
    kept = {name: list(each) for name, each in columns.items() if each is not None}
    lines = list(zip(*kept.values(), strict=True))
    extras = (np.broadcast_to(each, len(lines)) for each in (remarks, marked))
    rows = [
        Row(list(map(printable, line)), str(remark), bool(is_marked))
        for line, remark, is_marked in zip(lines[:_MOST_ROWS], *extras, strict=False)
    ]
    caption += shown_of("first", len(rows), len(lines), "rows")
    return Table(list(map(printable, kept)), rows, caption)


def interval_texts(low: Any, high: Any, widths: Any) -> list[str]:
    """Write intervals as "1.0 to 2.5", rounded to one width, or one for each."""
    ends = np.broadcast(low, high, widths)
    return ["-" if np.isnan(a) else f"{rounded(a, w)} to {rounded(b, w)}" for a, b, w in ends]


def estimates_table(
    view: View, frame: pd.DataFrame, keys: Sequence[str], caption: str = "", **columns: Any
) -> Table:
    """Tabulate rows of a summary: a name made of the keys that vary, the estimate, each interval.

    The frame may have the columns `remark` and `is_marked`. `columns` name others to add.
    """
    by_level = dict(list(frame.groupby("level", sort=False)))
    rows = next(iter(by_level.values()))
    by_name = {metric.measure.name: metric for metric in view.metrics}
    widths = [width_of(by_name[name]) for name in rows["metric"]]
    keys = [key for key in keys if rows[key].nunique() > 1] or keys[:1]
    is_one = rows["metric"].nunique() == 1 and "metric" not in keys
    # The space keeps a metric apart from another column of the same name.
    texts = {
        keys[0].capitalize(): rows[keys].astype(str).agg(", ".join, axis=1),
        f"{rows['metric'].iloc[0]} " if is_one else "Estimate": map(
            rounded, rows["estimate"], widths
        ),
    }
    for level, own in by_level.items():
        texts[f"{percent(level)} interval"] = interval_texts(own["low"], own["high"], widths)
    if "train_estimate" in rows and rows["train_estimate"].notna().any():
        texts["In training"] = map(rounded, rows["train_estimate"], widths)
    texts |= {title: rows[name] for title, name in columns.items()}
    return text_table(texts, caption, rows.get("remark", ""), rows.get("is_marked", False))


def honest_table(view: View, honest: HonestScore, levels: Sequence[float]) -> Table:
    """Tabulate the score to expect of a search's choice above the one that it was chosen for."""
    chosen = [honest.row.number]
    if honest.is_tested:
        first = summary_table(view.on_test_rows(), levels, candidates=chosen)
        caption = "The test scores one model, fitted on all the rows searched."
    else:
        levels = levels[:1]
        ends = {name: [getattr(honest.row, name)] for name in ("estimate", "low", "high")}
        first = pd.DataFrame({"metric": view.metrics[0].measure.name, "level": levels, **ends})
        caption = "The first estimate takes out the luck that helped the winner to win."
    searched = summary_table(view, levels, candidates=chosen)
    parts = [
        first.assign(scored=honest.row.name, is_marked=True),
        searched[searched["metric"].isin(first["metric"])].assign(
            scored="in the search", is_marked=False, train_estimate=np.nan
        ),
    ]
    return estimates_table(view, _by_metric(pd.concat(parts)), ["metric", "scored"], caption)


def _by_metric(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[np.argsort(pd.factorize(frame["metric"])[0], kind="stable")]


def scores_tables(view: View, levels: Sequence[float]) -> Iterator[Table]:
    """Yield a table of the best candidates for each metric, or one of a lone candidate's."""
    shown, by_name = leaders(view), {metric.measure.name: metric for metric in view.metrics}
    frame = _by_metric(summary_table(view, levels, candidates=shown))
    numbers = dict(zip(view.name_index[shown], shown, strict=True))
    pairs = zip(frame["metric"], frame["candidate"], strict=True)
    frame = frame.assign(remark=[shortfall(by_name[m], numbers[c]) for m, c in pairs])
    if len(view.names) == 1:
        is_named = len(view.metrics) == 1 and view.metrics[0].measure.is_statistic
        yield estimates_table(view, frame, ["candidate" if is_named else "metric"])
        return
    best = winner(view.metrics[0])
    frame = frame.assign(
        is_marked=frame["candidate"].map(numbers) == best,
        rank=frame["rank"].map("{:.0f}".format).where(frame["remark"] == "", "-"),
    )
    caption = shown_of("best", len(shown), len(view.listed), "candidates")
    if is_flattered(view):
        caption += " These scores picked the winner, so the best of them are flattered."
    caption += about_unranked(view.metrics[0], shown)
    is_statistic = frame["metric"].map(lambda name: by_name[name].measure.is_statistic)
    for _, own in frame[~is_statistic].groupby("metric", sort=False):
        yield estimates_table(view, own, ["candidate"], caption, Rank="rank")
        caption = ""
    if is_statistic.any():
        own = frame[is_statistic].assign(is_marked=False)
        yield estimates_table(view, own, ["metric", "candidate"])


def differences_table(metric: MetricScores, rivals: pd.DataFrame, level: float) -> Table:
    """Tabulate the winner's differences from its closest rivals."""
    best, shown = rivals["a"].iloc[0], rivals.head(_MOST_RIVALS)
    width = width_of(metric)
    gap, low, high = (
        [0 if is_negligible(value, width) else value for value in shown[name]]
        for name in ("difference", "low", "high")
    )
    verdicts = shown["verdict"].where(shown["verdict"].isin(["within noise", "not tested"]))
    verdicts = verdicts.fillna(
        (shown["verdict"] == f"{best} is better").map({True: "winner leads", False: "rival leads"})
    )
    is_same = np.equal([gap, low, high], 0).all(axis=0)
    columns = {
        "Compared with": shown["b"],
        "Difference": [rounded(each, width) for each in gap],
        f"{percent(level)} interval": interval_texts(low, high, width),
        "Adjusted p": shown["p_adjusted"].map(_p_text).mask(is_same, "-"),
        "Verdict": verdicts.mask(is_same, "the same"),
    }
    what = metric.measure.name
    what = what if metric.ideal is None else f"distance from {metric.ideal:g} of the {what}"
    caption = (
        f"The {what} of {best} minus that of each rival. "
        "The p-values allow for the number of comparisons; the intervals do not."
    )
    reasons = [shortfall(metric, metric.view.number_of(name)) for name in shown["b"]]
    return text_table(columns, caption + shown_of("closest", len(shown), len(rivals)), reasons)


def _p_text(p: float) -> str:
    return "-" if np.isnan(p) else f"< {_SMALLEST_P}" if p < _SMALLEST_P else f"{p:#.2g}"


def corrected_tables(view: View, levels: Sequence[float]) -> Iterator[Table]:
    """Yield a table for each metric of the bootstrap's corrected estimates that were asked for."""
    parts = [
        summary_table(view, levels, name, leaders(view)).assign(method=name.replace("6", ".6"))
        for name in view.record.estimates
    ]
    caption = "Estimates of the score of a model fitted on all the rows."
    for metric in view.metrics if parts else ():
        if not metric.measure.is_statistic:
            own = pd.concat(part[part["metric"] == metric.measure.name] for part in parts)
            names = (
                own["method"] if len(view.names) == 1 else own["candidate"] + ", " + own["method"]
            )
            own = own.assign(method=names, train_estimate=np.nan)
            yield estimates_table(view, own, ["method"], caption)
            caption = ""


def tuning_tables(view: View) -> Iterator[Table]:
    """Yield, for each nested search, how often it made each choice."""
    for name, chosen in zip(view.names, view.table().kept.get("chosen", ()), strict=False):
        if texts := params_texts([params for params in chosen if params is not None]):
            choices, counts = zip(*Counter(texts).most_common(), strict=True)
            caption = f"What the search of {name} chose, and on how many splits."
            yield text_table({"Choice": choices, "Splits": counts}, caption)
