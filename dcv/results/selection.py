"""Choosing among candidates, and what the winner's score is worth without its luck."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.core.errors import did_you_mean
from dcv.results.intervals import default_estimate
from dcv.results.notes import trouble_notes
from dcv.results.rescoring import Rescorer
from dcv.results.view import MetricScores, View
from dcv.stats.bootstrap import rows_per_block
from dcv.stats.intervals import Interval
from dcv.stats.selection import (
    CorrectedScore,
    mean_scorer,
    out_of_bag_corrected,
    selection_corrected,
    simplest_within_one_error,
)
from dcv.stats.variance import CountScorer


def winner_of(view: View) -> int:
    if (winner := view.winner) is None:
        reason = next((f" {note.message}" for note in trouble_notes(view)), "")
        raise ValueError(f"There is no winner: no candidate has a score on every split.{reason}")
    return winner


def simplest(view: View, simpler: Mapping[str, Any]) -> str:
    if not isinstance(simpler, Mapping) or not simpler:
        raise ValueError('Say what is simpler, such as simpler={"alpha": "high"}.')
    winner_of(view)
    metric = view.metrics[0]
    candidates = np.flatnonzero(metric.eligible)
    params = [view.record.params[number] for number in candidates]
    complexity = np.transpose([_complexity(params, *rule) for rule in simpler.items()])
    chosen = simplest_within_one_error(
        metric.centred_scores[np.ix_(candidates, metric.counted)],
        complexity,
        view.record.design.n_folds,
        greater_is_better=metric.greater_is_better,
    )
    return view.names[candidates[chosen]]


def _complexity(params: list[Mapping[str, Any]], name: str, rule: Any) -> list[float]:
    """Rate each candidate by one parameter. One that lacks it is the least simple."""
    known = list(dict.fromkeys(key for each in params for key in each))
    matches = [name] if name in known else [key for key in known if key.endswith(f"__{name}")]
    if len(matches) != 1:
        hint = did_you_mean(name, matches or known)
        raise ValueError(f"{name!r} does not name one parameter of the candidates.{hint}")
    (key,) = matches
    return [_place(key, each[key], rule) if key in each else np.inf for each in params]


def _place(name: str, value: Any, rule: Any) -> float:
    if isinstance(rule, list | tuple):
        return rule.index(value) if value in rule else np.inf
    if rule not in ("high", "low"):
        raise ValueError(
            f"simpler[{name!r}] must be 'high', 'low' or a list of values from the simplest on; "
            f"got {rule!r}."
        )
    sizes = value if isinstance(value, list | tuple) else [np.inf if value is None else value]
    if not all(isinstance(size, Real) for size in sizes):
        raise ValueError(
            f"{name}={value!r} is neither high nor low. List the values from the simplest on."
        )
    return float(sum(sizes)) * (1 if rule == "low" else -1)


def best_estimate(view: View, level: float) -> pd.Series:
    record, metric, winner = view.record, view.metrics[0], winner_of(view)
    if record.is_adaptive:
        raise ValueError(
            f"best_estimate needs a choice among candidates that were fixed beforehand and all "
            f"scored on every split, which strategy={record.strategy!r} does not give. Set rows "
            "aside with test_size and call final_test(), or nest a search in dcv.evaluate."
        )
    candidates = np.flatnonzero(metric.eligible)
    own, low, high = default_estimate(metric, winner, level)
    value = own
    if len(candidates) > 1:
        value, *ends = np.array(_corrected(metric, candidates, level)).mean(axis=0)
        # Only the noise of the draws could make a choice look unlucky.
        best = metric.estimates[metric.leader]
        value = float(min(value, best) if metric.greater_is_better else max(value, best))
        # A few folds give too narrow a spread, and choosing makes no score surer than it was.
        moved = np.array([low, high]) + value - own
        wide = Interval(np.fmin(ends[0], moved[0]), np.fmax(ends[1], moved[1]))
        low, high = map(float, wide.clipped(*metric.measure.bounds))
    return pd.Series([value, low, high], ["estimate", "low", "high"], float, metric.measure.name)


def _corrected(metric: MetricScores, candidates: np.ndarray, level: float) -> list[CorrectedScore]:
    """Correct the winner's score for selection: once for each repeat of the folds, or once."""
    record, greater = metric.view.record, metric.greater_is_better
    by_rows = _by_rows(metric, candidates)
    if by_rows is None and record.design.kind == "bootstrap":
        scores = metric.scores[np.ix_(candidates, metric.counted)]
        left_out = record.design.test_size / record.design.n_rows
        return [out_of_bag_corrected(scores, left_out, level, greater_is_better=greater)]
    return [
        selection_corrected(*each, level, greater_is_better=greater, seed=record.seed)
        for each in ([by_rows] if by_rows else _by_splits(metric, candidates))
    ]


def _by_rows(metric: MetricScores, candidates: np.ndarray) -> tuple[CountScorer, int] | None:
    """Resample rows, or whole groups. A row that several repeats tested is drawn as one."""
    design = metric.view.record.design
    rescorer = metric.rescorer(candidates.tolist(), np.flatnonzero(metric.counted))
    if rescorer is None:
        return None
    # Pooled over splits, rows in time depend on each other, and a metric that is no mean shifts.
    prefers_splits = design.in_time or (design.repeat_size and rescorer.row_values is None)
    if design.kind != "holdout" and prefers_splits:
        return None
    rows = rescorer.rows
    labels = rows.numbers if rows.groups is None else rows.groups
    distinct, units = np.unique(labels, return_inverse=True)
    if rescorer.row_values is None:
        return partial(_rescored, rescorer, units), len(distinct)
    weights = np.ones(len(units)) if rows.weights is None else rows.weights
    totals = np.bincount(units, weights)
    shares = weights / np.where(totals > 0, totals, 1)[units]
    means = rescorer.row_values @ sp.csr_array((shares, (np.arange(len(units)), units)))
    return mean_scorer(means, totals), len(distinct)


def _rescored(rescorer: Rescorer, units: np.ndarray, counts: np.ndarray) -> np.ndarray:
    step = rows_per_block(len(units))
    return np.hstack(
        [rescorer(counts[at : at + step, units]) for at in range(0, len(counts), step)]
    )


def _by_splits(metric: MetricScores, candidates: np.ndarray) -> list[tuple[CountScorer, int]]:
    """Resample the splits of each repeat. Splits that share rows would share the winner's luck."""
    design = metric.view.record.design
    if design.kind == "fixed":
        raise ValueError(
            "best_estimate is for models scored on splits; use summary() and compare()."
        )
    splits = np.flatnonzero(metric.counted)
    starts = np.flatnonzero(np.diff(splits // max(design.repeat_size, 1))) + 1
    repeats = [folds for folds in np.split(splits, starts) if len(folds) > 1]
    if not repeats:
        raise ValueError(
            "best_estimate needs two or more splits that test different rows, or held-out "
            "predictions, and these results have neither. Set rows aside with "
            "dcv.search(test_size=...) and call final_test(), or use k-fold."
        )
    return [
        (mean_scorer(metric.centred_scores[np.ix_(candidates, folds)]), len(folds))
        for folds in repeats
    ]
