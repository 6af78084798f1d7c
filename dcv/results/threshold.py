"""The best threshold for a metric, and its score on rows that had no part in the choice."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dcv.core.errors import did_you_mean
from dcv.core.outcomes import Outcomes, Status
from dcv.core.sklearn_private import scorer_parts
from dcv.metrics import Metric, resolve_metrics
from dcv.results.intervals import default_estimate
from dcv.results.kept import RANKS, Predicted, Unavailable, held_out_of, lacking, rescored
from dcv.results.record import APPARENT, MAIN
from dcv.results.recording import measure_of
from dcv.results.rescoring import Family, Rescorer, TestedRows, reads_responses
from dcv.results.row_errors import units_of
from dcv.results.view import View
from dcv.worker.scoring import Responses

_MOST_OF_A_CLASS, _N_PARTS = 128, 10
_UNSCORED_SHARE = 0.25  # of rows in time: the earliest, which only choose


def best_threshold(view: View, scoring: Any, number: int, label: Any, level: float) -> pd.Series:
    """Choose on all held-out rows. For the score, each part of them gets the others' choice."""
    metric, predicted = _metric_of_labels(scoring), Predicted.of(view, number)
    rows, (label, is_positive, scores) = predicted.rows, _one_class(view, predicted, label)
    # A metric that names its positive class is given the classes' own names.
    parts, named = scorer_parts(metric.scorer), predicted.classes
    assert parts is not None
    classes = np.arange(2)
    if parts.pos_label not in (None, 1) and not predicted.targets and len(named) == 2:
        classes = np.array(sorted(named, key=lambda each: each == label))

    def choice(is_used: np.ndarray) -> float:
        weights = None if rows.weights is None else rows.weights[is_used]
        return _choose(metric, classes, is_positive[is_used], scores[is_used], weights)

    threshold = choice(np.ones(len(scores), bool))
    if np.isnan(threshold):
        raise Unavailable(f"{metric.name} has no value at any threshold on these rows.")
    design, thresholds = view.record.design, np.full(len(scores), np.nan)
    units = units_of(design, rows)
    n_units = int(units.max()) + 1
    if design.in_time:
        for unit in range(max(1, round(_UNSCORED_SHARE * n_units)), n_units):
            thresholds[units == unit] = choice(units < unit)
    else:
        dealt = np.random.default_rng(view.record.seed).permutation(n_units)[units] % _N_PARTS
        for part in np.unique(dealt):
            thresholds[dealt == part] = choice(dealt != part)
    found: Any = np.full(3, np.nan)
    if (is_scored := ~np.isnan(thresholds)).any():
        y, labels = classes[is_positive.astype(int)], classes[(scores >= thresholds).astype(int)]
        study = _study_of_labels(view, number, rows, y, labels, np.sort(classes))
        own = rescored(study, [measure_of(metric)], {metric.name: metric.scorer}, is_scored)
        found = default_estimate(own.metrics[0], number, level)
    names = ["threshold", "estimate", "low", "high"]
    return pd.Series([threshold, *found], names, float, view.names[number])


def _metric_of_labels(scoring: Any) -> Metric:
    metric, *others = resolve_metrics(scoring)
    if others or reads_responses(metric.scorer) != ("predict",):
        raise ValueError(
            "A threshold is chosen for one metric of predicted classes, such as 'f1', "
            f"'balanced_accuracy' or make_scorer(cost); got {scoring!r}."
        )
    return metric


def _one_class(view: View, predicted: Predicted, label: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    if predicted.classes is None:
        raise Unavailable("A threshold is for the scores or probabilities of classes.")
    if not (found := predicted.scores(RANKS)):
        raise lacking(view, "A threshold", RANKS)
    if label is None and len(found) == 1:
        (label,) = found
    found = predicted.by_class(RANKS[0]) or found
    if label not in found:
        known = ", ".join(map(str, found))
        raise ValueError(f"Pass as label the class to flag: {known}.{did_you_mean(label, found)}")
    return label, *found[label]


def _choose(
    metric: Metric, classes: np.ndarray, is_positive: np.ndarray, scores: np.ndarray, weights: Any
) -> float:
    """Find the best threshold from the four counts of each, which are all that a metric can see."""
    if not 0 < is_positive.sum() < len(scores):
        return np.nan
    distinct, shares = np.unique(scores), np.linspace(0, 1, _MOST_OF_A_CLASS)
    cuts = distinct
    if len(distinct) > 2 * _MOST_OF_A_CLASS:
        sides = (
            np.quantile(scores[s], shares, method="lower") for s in (is_positive, ~is_positive)
        )
        cuts = np.unique(np.concatenate(list(sides)))
    cells = 2 * (cuts.searchsorted(scores, "right") - 1) + is_positive
    sums = np.bincount(cells, weights, 2 * len(cuts)).reshape(-1, 2)
    below = sums.cumsum(axis=0) - sums
    totals = np.hstack([below, np.maximum(sums.sum(axis=0) - below, 0)])
    # Each threshold has four rows, one of each kind, which count or weigh as much as its total.
    y, labels = (np.tile(classes[own], len(cuts)) for own in ([0, 1, 0, 1], [0, 0, 1, 1]))
    counts = np.eye(len(cuts), dtype=np.int32).repeat(4, axis=1)
    if weights is None:
        counts *= totals.ravel().astype(np.int32)
    one, own = np.zeros(1, int), None if weights is None else totals.ravel()
    rows = TestedRows(np.arange(len(y)), y, own, None, one, one + len(y), one + len(y), True)
    family = Family([0], "predict", tuple(np.sort(classes).tolist()), labels[None])
    (gains,) = Rescorer(metric.scorer, 1, rows, [family], 1)(counts)
    if np.isnan(gains).all():
        return np.nan
    best = distinct.searchsorted(cuts[np.nanargmax(gains)])
    return float(distinct[max(best - 1, 0) : best + 1].mean())


def _study_of_labels(
    view: View, number: int, rows: TestedRows, y: np.ndarray, labels: np.ndarray, classes: Any
) -> View:
    """Make the study in which only this candidate was tried, and predicted these labels."""
    starts, design = np.cumsum([0, *rows.sizes]), view.record.design
    table = Outcomes(len(view.names), len(rows.splits))
    table.status[number] = Status.OK
    for split, own in enumerate(np.split(labels, starts[1:-1])):
        table.kept_table("responses")[number, split] = Responses({"predict": own}, classes)
    columns = {"rows": rows.numbers, "weights": rows.weights, "groups": rows.groups}
    held_out = replace(held_out_of(view), starts=starts, targets=y, **columns)  # type: ignore[arg-type]
    design = replace(design, held_out=held_out, rarer_share=design.rarer_share or 0.5)
    name = APPARENT if design.kind == "fixed" else MAIN
    return View(replace(view.record, design=design, folds=None), {name: table})
