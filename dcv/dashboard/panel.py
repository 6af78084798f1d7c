"""One study as the live page shows it: progress, leaders, histograms and failures."""

from itertools import islice
from typing import Any

import numpy as np

from dcv.dashboard.leaders import in_order
from dcv.results.display import cell, title_of
from dcv.results.notes import trouble_notes
from dcv.results.report.leaderboard import (
    ScoreRow,
    histogram,
    is_resampled,
    metric_label,
    percent,
    rounded,
    score_rows,
)
from dcv.results.report.templating import render
from dcv.results.view import MetricScores, View
from dcv.scheduler.bars import ProgressState

_LEVEL = 0.95
_MOST_ROWS, _MOST_HISTOGRAMS, _MOST_NOTES = 12, 6, 6
_MOST_METRICS, _MOST_ROWS_OF_OTHERS = 8, 3
_TROUBLES = ("failed", "crashed", "timeout", "warning")


def panel(state: ProgressState, with_intervals: bool) -> dict[str, Any]:
    """Give what the page shows of a study. Of one without results, that is only its progress."""
    fields = ("done", "failed", "total", "parts", "left", "status", "message")
    shown = {name: getattr(state, name) for name in fields}
    shown |= {"heading": state.leaders.heading, "title": "", "html": ""}
    if (view := state.leaders.view) is not None:
        on_test_rows = f"the winner on {view.record.design.test_size:,.0f} rows that were set aside"
        shown["title"] = on_test_rows if state.leaders.is_final_test else title_of(view)
        with np.errstate(all="ignore"):
            shown["html"] = _html(view, with_intervals)
    return shown


def _html(view: View, with_intervals: bool) -> str:
    """Render the leaders by the first metric, then the first of them on each other metric."""
    first, *others = view.metrics[:_MOST_METRICS]
    leaders = in_order(first)
    shown = [(first, leaders[: _MOST_HISTOGRAMS if is_resampled(first) else _MOST_ROWS])]
    for metric in others:
        scored = leaders[np.isin(leaders, in_order(metric))]
        shown.append((metric, scored[:_MOST_ROWS_OF_OTHERS]))
    troubles = (note for note in trouble_notes(view) if note.code in _TROUBLES)
    return render(
        "panel.html",
        leaderboards=[_leaderboard(*each, with_intervals) for each in shown if len(each[1])],
        n_scored=len(leaders),
        n_metrics_left_out=len(view.metrics) - len(shown),
        notes=[note._asdict() for note in islice(troubles, _MOST_NOTES)],
    )


def _leaderboard(metric: MetricScores, numbers: np.ndarray, with_intervals: bool) -> dict[str, Any]:
    rows = _rows(metric, numbers, with_intervals)
    bins = [histogram(metric.scores[n]) for n in numbers] if is_resampled(metric) else []
    points = [(row.estimate, row.low, row.high) for row in rows]
    everything = np.concatenate([*points, *(edges for _, edges in bins)])
    low, high = np.nanmin(everything), np.nanmax(everything)
    margin = (high - low or abs(high) or 1) * 0.02
    low, high = low - margin, high + margin

    def across(values: Any) -> list[float]:
        return np.interp(values, [low, high], [0, 100]).round(2).tolist()

    n_splits = metric.scores.shape[1]
    lines = [
        {
            "name": row.name,
            "numbers": [cell(float(each)) for each in point],
            "places": across(point[:1] if np.isnan(row.low) else point),
            "n_scores": row.n_scores,
            "bars": [],
        }
        for row, point in zip(rows, points, strict=True)
    ]
    for line, row, (counts, edges) in zip(lines, rows, bins, strict=False):
        # It grows to its full height as the replicates come in.
        heights = 100 * counts / counts.max() * max(row.n_scores / n_splits, 0.04) ** 0.5
        line["bars"] = list(zip(across(edges), across(edges[1:]), heights.round(1), strict=False))
    return {
        "metric": metric_label(metric),
        "level": percent(_LEVEL),
        "lines": lines,
        "n_splits": n_splits,
        "ticks": [rounded(tick, high - low) for tick in np.linspace(low, high, 3)],
    }


def _rows(metric: MetricScores, numbers: np.ndarray, with_intervals: bool) -> list[ScoreRow]:
    # A holdout's interval takes a bootstrap, and would not tighten anyway.
    if with_intervals and metric.view.record.design.kind != "holdout":
        return score_rows(metric, numbers, _LEVEL)
    names, estimates = metric.view.names, metric.estimates
    n_scores = np.isfinite(metric.scores).sum(axis=1)
    return [ScoreRow(n, names[n], estimates[n], np.nan, np.nan, n_scores[n], True) for n in numbers]
