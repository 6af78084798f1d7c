"""Chooses the plots that suit a study."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dcv.core.errors import did_you_mean
from dcv.results.intervals import checked_levels
from dcv.results.notes import trouble_notes
from dcv.results.report.leaderboard import has_failed, is_resampled
from dcv.results.report.parameters import RACES, Parameter, comparable
from dcv.results.report.score_plots import (
    plot_components,
    plot_distribution,
    plot_intervals,
    plot_windows,
)
from dcv.results.report.search_plots import plot_curve, plot_heat_map, plot_race
from dcv.results.report.style import Chart
from dcv.results.view import MetricScores, View

Plotter = Callable[[MetricScores, Sequence[float]], Chart]


def plot(view: View, kind: str | None, metric: str | None, level: Any) -> Any:
    """Draw the plot of this kind, or else the most telling one, as a Bokeh figure."""
    levels = checked_levels(level).tolist()
    by_name = {scored.measure.name: scored for scored in view.metrics}
    if metric is not None and metric not in by_name:
        raise ValueError(f"This study has no metric {metric!r}.{did_you_mean(metric, by_name)}")
    scored = view.metrics[0] if metric is None else by_name[metric]
    if not (known := plotters(scored)):
        reason = next((f" {note.message}" for note in trouble_notes(view)), "")
        raise ValueError(f"There is nothing to plot: no candidate has a score.{reason}")
    if kind is None:
        # Whoever names one component wants to see that one.
        kind = next(each for each in known if metric is None or each != "components")
    if kind not in known:
        raise ValueError(
            f"kind={kind!r} does not suit this study, which allows "
            f"{', '.join(map(repr, known))}.{did_you_mean(kind, known)}"
        )
    return known[kind](scored, levels).figure


def plotters(metric: MetricScores) -> dict[str, Plotter]:
    """List the plots that suit a metric by kind, the most telling first; none without a score."""
    view, record = metric.view, metric.view.record
    if not np.isfinite(metric.estimates).any():
        return {}
    varied = [] if has_failed(metric)[view.listed].all() else comparable(view)
    n_components = sum(each.measure.is_statistic for each in view.metrics)
    has_scores = np.isfinite(metric.scores).any()
    has_windows = record.design.in_time and record.design.kind == "folds" and has_scores
    suits: dict[str, tuple[Any, Plotter]] = {
        "components": (metric.measure.is_statistic and n_components > 1, plot_components),
        "race": (record.strategy in RACES and has_scores, plot_race),
        "curve": (len(varied) == 1 and _has_numbers(varied[0]), plot_curve),
        "heatmap": (len(varied) == 2, plot_heat_map),
        "distribution": (is_resampled(metric) and has_scores, plot_distribution),
        "windows": (has_windows, plot_windows),
        "intervals": (True, plot_intervals),
    }
    return {kind: plotter for kind, (does_suit, plotter) in suits.items() if does_suit}


def _has_numbers(parameter: Parameter) -> bool:
    return isinstance(parameter.values[1], int | float) and len(parameter.values) > 2
