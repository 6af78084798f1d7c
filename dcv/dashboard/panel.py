"""One study as the live page shows it: progress, leaders, histograms and failures."""

from itertools import islice
from typing import Any

import numpy as np

from dcv.core.outcomes import Status
from dcv.results.display import title_of
from dcv.results.notes import trouble_notes
from dcv.results.report.leaderboard import (
    ScoreRow,
    heading_of,
    histogram,
    is_resampled,
    metric_label,
    percent,
    rounded,
    score_rows,
)
from dcv.results.report.templating import render
from dcv.results.results import Results
from dcv.results.view import MetricScores
from dcv.scheduler import bars
from dcv.stats.scores import as_gains

_LEVEL, _ENOUGH_SCORES = 0.95, 10
_MOST_ROWS, _MOST_HISTOGRAMS, _MOST_NOTES = 12, 6, 6
_TROUBLES = ("failed", "crashed", "timeout", "warning")


def panel(standing: bars.ProgressState, results: Results | None, is_over: bool) -> str:
    """Render a study as HTML. Without results, as for a learning curve, it shows only progress."""
    shown: dict[str, Any] = {
        "heading": "Fitting models",
        "title": "",
        "leaderboard": None,
        "notes": [],
    }
    if results is not None:
        view = results._view
        troubles = (note for note in trouble_notes(view) if note.code in _TROUBLES)
        with np.errstate(all="ignore"):
            shown = {
                "heading": heading_of(view.record),
                "title": title_of(view),
                "leaderboard": _leaderboard(view.metrics[0]),
                "notes": [note._asdict() for note in islice(troubles, _MOST_NOTES)],
            }
    ended = "ended" if standing.done == standing.total else "stopped"
    return render("panel.html", standing=standing, state=ended if is_over else "running", **shown)


def _leaders(metric: MetricScores) -> np.ndarray:
    """Order the candidates, best first. One that has barely begun, or was dropped, comes later."""
    reach = np.isfinite(metric.scores).sum(axis=1)
    has_failed = (metric.status > Status.OK).any(axis=1)
    losses = -as_gains(metric.estimates, metric.greater_is_better)
    is_earlier = np.arange(len(reach)) < metric.view.record.first_contender
    enough = reach.max(initial=0)
    if not metric.view.record.is_adaptive:
        enough = min(_ENOUGH_SCORES, enough // 2 + 1)
    order = np.lexsort((losses, -reach.clip(max=enough), has_failed, is_earlier))
    return order[(reach > 0)[order] & np.isfinite(metric.estimates)[order]]


def _leaderboard(metric: MetricScores) -> dict[str, Any] | None:
    leaders = _leaders(metric)
    numbers = leaders[: _MOST_HISTOGRAMS if is_resampled(metric) else _MOST_ROWS]
    if not len(numbers):
        return None
    rows = _rows(metric, numbers)
    bins = [histogram(metric.scores[n]) for n in numbers] if is_resampled(metric) else []
    points = [(row.estimate, row.low, row.high) for row in rows]
    everything = np.concatenate([*points, *(edges for _, edges in bins)])
    low, high = np.nanmin(everything), np.nanmax(everything)
    margin = (high - low or abs(high) or 1) * 0.02
    low, high = low - margin, high + margin

    def across(values: Any) -> list[float]:
        return np.interp(values, [low, high], [0, 100]).round(2).tolist()

    n_splits, width = metric.scores.shape[1], rows[0].high - rows[0].low
    lines = [
        {
            "name": row.name,
            "numbers": [rounded(each, width) for each in point],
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
        "n_scored": len(leaders),
        "ticks": [rounded(tick, high - low) for tick in np.linspace(low, high, 3)],
    }


def _rows(metric: MetricScores, numbers: np.ndarray) -> list[ScoreRow]:
    if metric.view.record.design.kind != "holdout":
        return score_rows(metric, numbers, _LEVEL)
    # A holdout's interval takes a bootstrap, and would not tighten anyway.
    names, estimates = metric.view.names, metric.estimates
    return [ScoreRow(n, names[n], estimates[n], np.nan, np.nan, 1, True) for n in numbers]
