"""ROC, precision-recall, calibration, decision and residual curves of the held-out predictions."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dcv.core.errors import did_you_mean
from dcv.core.outcomes import ON_ALL_ROWS
from dcv.results.kept import (
    RANKS,
    Predicted,
    Unavailable,
    columns_of,
    held_out_of,
    lacking,
    leading,
    leading_view,
)
from dcv.results.record import APPARENT, Column
from dcv.results.rescoring import TestedRows
from dcv.results.row_errors import units_of
from dcv.results.subgroups import subgroups_of
from dcv.results.view import View
from dcv.stats import curves
from dcv.stats.optimism import optimism_corrected
from dcv.stats.scores import moments
from dcv.stats.variance import SHARED_TRAINING

_METHODS = {
    "roc": RANKS,
    "pr": RANKS,
    "calibration": RANKS[:1],
    "decision": RANKS[:1],
    "residuals": ("predict",),
}
KINDS = tuple(_METHODS)
_MOST_LABELS = 64


def curve_table(
    view: View,
    kind: str,
    level: float,
    candidates: list[int],
    method: str | None = None,
    labels: Collection[Any] | None = None,
    by: Sequence[Column] = (),
) -> pd.DataFrame:
    """Make the curves of these candidates and labels, but for those that lack the responses."""
    if kind not in KINDS:
        known = ", ".join(map(repr, KINDS))
        raise ValueError(f"kind must be one of {known}; got {kind!r}.{did_you_mean(kind, KINDS)}")
    if method not in (None, "held_out", "optimism"):
        raise ValueError(f"method must be 'held_out' or 'optimism'; got {method!r}.")
    corrects = kind == "calibration" and is_corrected(view) and method != "held_out" and not by
    if method == "optimism" and not corrects:
        raise Unavailable(
            "Only the calibration curve of all rows is corrected for optimism, and only after "
            "dcv.bootstrap(..., estimates=['optimism'], predictions=True) of a classifier."
        )
    frames, has_several = [], labels is not None
    for number in candidates:
        parts: Any
        if corrects:
            parts = [(None, _corrected(view, number, level, labels))]
        else:
            parts = _by_subgroup(leading_view(view), number, kind, level, labels, by)
        for subgroup, found in parts:
            has_several |= len(found) > 1
            for label, columns in found.items():
                keys = {"candidate": view.names[number], "subgroup": subgroup, "label": label}
                named = {key: [value] * len(columns["x"]) for key, value in keys.items()}
                frames.append(pd.DataFrame(named | columns).dropna(subset="y"))
    if not frames:
        raise lacking(view, f"The {kind} curve", _METHODS[kind])
    is_idle = {"subgroup": not by, "label": not has_several}
    return pd.concat(frames, ignore_index=True).drop(columns=list(filter(is_idle.get, is_idle)))


def is_corrected(view: View) -> bool:
    """Whether the study has kept what it takes to correct a calibration curve for optimism."""
    held_out = view.record.design.held_out
    has_fits = ON_ALL_ROWS in view.table().kept and "responses" in view.table(APPARENT).kept
    return held_out is not None and held_out.draws is not None and has_fits


def predicts_amounts(view: View) -> bool:
    """Whether the predictions are amounts, and not classes, clusters or risks in time."""
    predicted = Predicted.of(view, leading(view, most=1)[0])
    if not predicted.may_be_amounts:
        return False
    # Fixed predictions and clusterers do not name their classes, which are few whole numbers.
    labels, columns = np.unique(predicted.rows.targets), predicted.columns.values()
    if view.record.design.kind != "fixed" and all(own.dtype.kind == "f" for own in columns):
        return True
    return len(labels) > _MOST_LABELS or not all(np.isin(own, labels).all() for own in columns)


def _sampling(view: View, rows: TestedRows, inflation: float) -> curves.Sampling:
    if not len(rows.numbers) or not (units := units_of(view.record.design, rows)).any():
        raise Unavailable("A band needs at least two held-out rows, or two groups.")
    return curves.Sampling(rows.numbers, units, rows.weights, inflation, view.record.seed)


def _by_subgroup(
    view: View, number: int, kind: str, level: float, labels: Any, by: Sequence[Column]
) -> Iterator[tuple[Any, dict[Any, dict[str, Any]]]]:
    """Yield a candidate's curves in each subgroup that has enough rows and classes for them."""
    predicted, held_out = Predicted.of(view, number), held_out_of(view)
    if not by:
        yield None, _held_out(view, predicted, kind, level, labels)
        return
    reasons = []
    for name, is_in in (subgroups := list(subgroups_of(held_out, by))):
        try:
            yield name, _held_out(view, predicted.among(held_out.rows[is_in]), kind, level, labels)
        except Unavailable as reason:
            reasons.append(reason)
    if len(reasons) == len(subgroups):
        raise reasons[0]


def _held_out(
    view: View, predicted: Predicted, kind: str, level: float, labels: Any
) -> dict[Any, dict[str, Any]]:
    """Make a candidate's curve for each class or target."""
    is_refitted = view.record.design.kind in ("folds", "bootstrap")
    sampling = _sampling(view, predicted.rows, SHARED_TRAINING if is_refitted else 1)
    y, pairs = predicted.rows.targets, {}
    if kind != "residuals":
        if predicted.classes is None:
            raise Unavailable(
                f"The {kind} curve is for the scores or probabilities of classes, which these "
                "predictions are not. Amounts have 'residuals'."
            )
        scores = predicted.scores(_METHODS[kind])
        needs_both = kind in ("roc", "pr")
        pairs = {c: own for c, own in scores.items() if not needs_both or 0 < own[0].mean() < 1}
        if scores and not pairs:
            raise Unavailable(f"The {kind} curve needs held-out rows of two classes.")
    elif not predicted.may_be_amounts:
        raise Unavailable("Residuals are for predicted amounts. Classes have 'calibration'.")
    else:
        named = zip(predicted.targets or [None], y.reshape(len(y), -1).T, strict=True)
        for target, actual in named:
            if (own := predicted.columns.get(("predict", target))) is not None:
                pairs[target] = actual.astype(float), own.astype(float)
    make = getattr(curves, kind)
    return {c: curves.banded(make(*pair), sampling, level) for c, pair in _only(labels, pairs)}


def _only(labels: Collection[Any] | None, found: dict[Any, Any]) -> list[tuple[Any, Any]]:
    return [item for item in found.items() if labels is None or item[0] in labels]


def _corrected(view: View, number: int, level: float, labels: Any) -> dict[Any, dict[str, Any]]:
    """Move the calibration curve of the fit on all rows by the replicates' mean optimism."""
    held_out, whole = view.record.design.held_out, view.table(APPARENT).kept["responses"][number, 0]
    assert held_out is not None and held_out.everyone is not None and held_out.draws is not None
    everyone, replicates = held_out.everyone, view.table().kept[ON_ALL_ROWS][number]
    splits = [split for split in range(len(held_out.draws)) if replicates[split] is not None]
    if whole is None or not splits:
        return {}
    sizes = np.full(1 + len(splits), len(everyone.rows))
    columns = everyone.rows, everyone.targets, everyone.weights, everyone.groups
    rows = TestedRows(*columns, np.zeros(1, int), sizes[:1], sizes[:1], True)  # type: ignore[arg-type]
    weights = np.ones(sizes[0]) if rows.weights is None else rows.weights
    stacked = columns_of([whole, *replicates[splits]], sizes, None)
    scores = Predicted(rows, stacked, whole.classes, None).scores(RANKS[:1])
    found = {}
    for label, (is_of, values) in _only(labels, scores):
        apparent, *refits = values.reshape(len(sizes), -1)
        edges = curves.quantile_edges(apparent)
        on_all = [curves.calibration_gaps(edges, is_of, own, weights) for own in refits]
        on_own = [
            curves.calibration_gaps(edges, is_of, own, weights * counts)
            for own, counts in zip(refits, held_out.draws[splits], strict=True)
        ]
        shift = np.nan_to_num(optimism_corrected(0, np.transpose(on_all), np.transpose(on_own)))
        curve, sampling = curves.calibration(is_of, apparent), _sampling(view, rows, 1)
        # The rows show the error of the apparent curve, and the replicates that of the fit.
        of_fit = np.nan_to_num(moments(np.transpose(on_all))[2])
        found[label] = curves.banded(curves.shifted(curve, shift), sampling, level, of_fit)
        found[label]["apparent"] = curves.banded(curve, sampling, level)["y"]
    return found
