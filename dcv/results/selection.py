"""Choosing among candidates, and what the winner's score is worth without its luck."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.core.errors import did_you_mean
from dcv.results.distances import judged
from dcv.results.intervals import default_estimate
from dcv.results.notes import trouble_notes
from dcv.results.rescoring import Rescorer
from dcv.results.row_errors import units_of
from dcv.results.view import MetricScores, View
from dcv.stats.bootstrap import rows_per_block
from dcv.stats.intervals import Interval
from dcv.stats.scores import as_gains
from dcv.stats.selection import (
    CorrectedScore,
    mean_scorer,
    out_of_bag_corrected,
    selection_corrected,
    simplest_within_one_error,
)
from dcv.stats.variance import CountScorer

Stage = tuple[np.ndarray, np.ndarray]  # candidates, and the further splits that they all have

_DRAWS_OF_A_STAGE = 300
_TOO_LITTLE = (
    "best_estimate needs two or more splits that test different rows, or held-out "
    "predictions, and these results have neither. Set rows aside with "
    "dcv.search(test_size=...) and call final_test(), or use k-fold."
)


def winner_of(view: View) -> int:
    if (winner := view.winner) is None:
        reason = next((f" {note.message}" for note in trouble_notes(view)), "")
        raise ValueError(f"There is no winner: no candidate has a score on every split.{reason}")
    return winner


def simplest(view: View, simpler: Mapping[str, Any]) -> str:
    if not isinstance(simpler, Mapping) or not simpler:
        raise ValueError('Say what is simpler, such as simpler={"alpha": "high"}.')
    winner_of(view)
    metric = judged(view.metrics[0])
    if metric.is_pooled_only:
        raise ValueError(f"select needs a {metric.measure.name} for each split. Use k-fold.")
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
    view = view.leading
    record, metric, winner = view.record, view.metrics[0], winner_of(view)
    if record.first_contender:
        raise ValueError(
            "best_estimate needs candidates that were scored on the same splits, and these rounds "
            "used other rows. Use dcv.search(strategy='halving'), or nest this in dcv.evaluate."
        )
    candidates = np.flatnonzero(metric.eligible)
    own, low, high = default_estimate(metric, winner, level)
    value = own
    if (
        record.is_adaptive
        and len(stages := _stages(metric))
        and len(stages[0][0]) > len(candidates)
    ):
        luck, doubt = _luck_of_stages(judged(metric), stages, winner, level)
        value = own - luck if metric.ideal is None or own >= metric.ideal else own + luck
        wide = Interval(value - np.hypot(own - low, doubt), value + np.hypot(high - own, doubt))
        low, high = map(float, wide.clipped(*metric.measure.bounds))
    elif len(candidates) > 1:
        value, *ends = np.array(_corrected(metric, candidates, level)).mean(axis=0)
        # Only the noise of the draws could make a choice look unlucky.
        best = metric.estimates[metric.leader]
        value = float(min(value, best, key=lambda each: float(metric.gains(each))))
        # A few folds give too narrow a spread, and choosing makes no score surer than it was.
        moved = np.array([low, high]) + value - own
        wide = Interval(np.fmin(ends[0], moved[0]), np.fmax(ends[1], moved[1]))
        low, high = map(float, wide.clipped(*metric.measure.bounds))
    return pd.Series([value, low, high], ["estimate", "low", "high"], float, metric.measure.name)


def _stages(metric: MetricScores) -> list[Stage]:
    """Cut the splits where candidates were dropped. Only those that first test a row are used."""
    design = metric.view.record.design
    splits = np.flatnonzero(metric.counted)[: design.repeat_size or design.n_folds]
    is_in = np.logical_and.accumulate(np.isfinite(metric.scores[:, splits]), axis=1)
    cuts = np.flatnonzero(np.diff(is_in.sum(axis=0))) + 1
    parts = np.split(np.arange(len(splits)), cuts) if len(splits) else []
    return [(np.flatnonzero(is_in[:, part[0]]), splits[part]) for part in parts]


def _luck_of_stages(
    metric: MetricScores, stages: list[Stage], winner: int, level: float
) -> tuple[float, float]:
    """Estimate what luck added to the winner's score, and the margin of that estimate.

    A stage's rows had no say in who reached it. So a choice among those candidates, made on the
    earlier splits and a resample of the stage, is scored fairly by the rows left out. The winner's
    lead over that choice is its luck there.
    """
    greater, seed = metric.greater_is_better, metric.view.record.seed
    sizes = np.array([len(splits) for _, splits in stages])
    lucks, margins = np.zeros((2, len(stages)))
    earlier = np.empty(0, int)
    for place, (candidates, splits) in enumerate(stages):
        head_start = metric.scores[np.ix_(candidates, earlier)].sum(axis=1) / len(splits)
        earlier, scores = np.append(earlier, splits), metric.scores[np.ix_(candidates, splits)]
        position = int(candidates.searchsorted(winner))
        if len(candidates) == 1:
            break
        try:
            gap, low, high = selection_corrected(
                *_by_rows(metric, candidates, splits) or (mean_scorer(scores), len(splits)),
                level,
                greater_is_better=greater,
                n_replicates=_DRAWS_OF_A_STAGE,
                seed=seed,
                head_start=head_start,
                relative_to=position,
            )
            lucks[place], margins[place] = -gap, (high - low) / 2
        except ValueError:  # nothing to resample, so the earlier splits choose alone
            chosen = as_gains(head_start, greater).argmax()
            lucks[place] = (scores[position] - scores[chosen]).mean() if place else np.nan
    if np.isnan(lucks[0]):  # and the later stages stand for the first
        if len(stages) == 1:
            raise ValueError(_TOO_LITTLE)
        own = np.array([metric.scores[winner, splits].mean() for _, splits in stages])
        lucks[0] = own[0] - np.average((own - lucks)[1:], weights=sizes[1:])
    shares = sizes / sizes.sum()
    luck = (max if greater else min)(float(shares @ lucks), 0.0)
    return luck, float(np.linalg.norm(shares * margins))


def _corrected(metric: MetricScores, candidates: np.ndarray, level: float) -> list[CorrectedScore]:
    """Correct the winner's score for selection: once for each repeat of the folds, or once."""
    record, greater = metric.view.record, metric.greater_is_better
    by_rows = _by_rows(metric, candidates, np.flatnonzero(metric.counted | metric.is_pooled_only))
    best: dict[str, Any] = {"greater_is_better": greater, "ideal": metric.ideal}
    if by_rows is None and record.design.kind == "bootstrap":
        scores = metric.scores[np.ix_(candidates, metric.counted)]
        left_out = record.design.test_size / record.design.n_rows
        return [out_of_bag_corrected(scores, left_out, level, **best)]
    return [
        selection_corrected(*each, level, seed=record.seed, **best)
        for each in ([by_rows] if by_rows else _by_splits(metric, candidates))
    ]


def _by_rows(
    metric: MetricScores, candidates: np.ndarray, splits: np.ndarray
) -> tuple[CountScorer, int] | None:
    """Resample rows, or whole groups. A row that several repeats tested is drawn as one."""
    design = metric.view.record.design
    rescorer = metric.rescorer(candidates.tolist(), splits)
    if rescorer is None:
        return None
    # Pooled over splits, rows in time depend on each other, and a metric that is no mean shifts.
    prefers_splits = design.in_time or (design.repeat_size and rescorer.row_values is None)
    if len(splits) > 1 and prefers_splits and not metric.is_pooled_only:
        return None
    rows = rescorer.rows
    labels = rows.numbers if rows.groups is None else rows.groups
    if design.in_time and design.kind != "holdout":
        labels = units_of(design, rescorer.rows)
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
        raise ValueError(_TOO_LITTLE)
    return [
        (mean_scorer(metric.centred_scores[np.ix_(candidates, folds)]), len(folds))
        for folds in repeats
    ]
