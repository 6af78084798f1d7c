"""The calibration slope and intercept: logistic regressions of events on predicted logits.

Cox (1958), "Two further applications of a model for binary regression".
"""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from dcv.metrics.block import Block, once_per_rows
from dcv.metrics.classification import scores_by_class, true_codes
from dcv.metrics.sums import of_splits, row_weights, runs_of_splits

_MOST_STEPS, _LONGEST_STEP, _CONVERGED = 60, 2.0, 1e-7


def calibration_slope(
    y_true: Any, y_proba: Any, *, labels: Any = None, sample_weight: Any = None
) -> float:
    """Compute the slope of the events on the predicted logits. Below 1, they are too extreme."""
    return _of_rows(y_true, y_proba, labels, sample_weight, fits_slope=True)


def calibration_intercept(
    y_true: Any, y_proba: Any, *, labels: Any = None, sample_weight: Any = None
) -> float:
    """Compute what must be added to the predicted logits. Above 0, the risks are too low."""
    return _of_rows(y_true, y_proba, labels, sample_weight, fits_slope=False)


def _of_rows(y_true: Any, y_proba: Any, labels: Any, weights: Any, fits_slope: bool) -> float:
    """Score the greater of two classes, or average over several classes or labels."""
    y = np.asarray(y_true).reshape(len(y_true), -1)
    logits = _logits(np.asarray(y_proba).reshape(len(y), -1).T)
    classes = np.unique(y) if labels is None else np.asarray(labels)
    positives = classes[-1:] if len(classes) <= 2 else classes
    events = np.equal(y.T, 1 if y.shape[1] > 1 else positives[:, None])
    if events.shape != logits.shape:
        raise ValueError(
            f"Calibration needs {len(events)} probabilities for each row; got {len(logits)}."
        )
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    with np.errstate(all="ignore"):
        return float(_recalibrated(logits, events, weights[None], fits_slope).mean())


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.asarray(probabilities, float))


@once_per_rows
def _logits_of_class(block: Block, code: int) -> np.ndarray:
    return _logits(scores_by_class(block, "predict_proba")[..., code])


def of_block(block: Block, fits_slope: bool) -> np.ndarray:
    """Compute the slope or the intercept in each cell of a block."""
    n_classes, weights = len(block.targets.labels), row_weights(block)
    weights = np.ones((1, 1, block.rows.shape[1])) if weights is None else weights[None]
    codes = range(1 if n_classes == 2 else 0, n_classes)
    n_candidates, n_lines, n_rows = _logits_of_class(block, codes[0]).shape
    totals = np.zeros((n_candidates, max(n_lines, block.n_splits)))
    for code in codes:
        logits, events = _logits_of_class(block, code), true_codes(block) == code
        for run in runs_of_splits(totals.shape[1], n_rows):
            shared = of_splits(events, run)[0], of_splits(weights, run)[0]
            for candidate, own in enumerate(of_splits(logits, run)):
                totals[candidate, run] += _recalibrated(own, *shared, fits_slope)
    return totals / len(codes)


def _recalibrated(
    logits: np.ndarray, events: np.ndarray, weights: np.ndarray, fits_slope: bool
) -> np.ndarray:
    """Fit each line of rows by Newton's method. NaN where no finite value fits best."""
    x, events, weights = np.broadcast_arrays(logits, events, weights.astype(float))
    # A probability of 0 or 1 has no logit, and any stand-in for one would decide the whole fit.
    if (is_certain := np.isinf(x)).any():
        x, weights = np.where(is_certain, 0, x), np.where(is_certain, 0, weights)
    total, n_events = weights.sum(axis=1), (weights * events).sum(axis=1)
    (lowest, highest), (least, most) = (_range(x, (weights > 0) & e) for e in (events, ~events))
    if fits_slope:
        has_optimum = (lowest < most) & (least < highest)
        x = x - ((weights * x).sum(axis=1) / total)[:, None]
        unit = np.sqrt((weights * x * x).sum(axis=1) / total)
        x = x / unit[:, None]
        coefs = np.stack([logit(n_events / total), np.zeros(len(x))])
    else:
        has_optimum = (lowest <= highest) & (least <= most)
        coefs = np.stack([np.zeros(len(x)), np.ones(len(x))])
    found, active = np.full(len(x), np.nan), np.arange(len(x))
    going = has_optimum
    for _ in range(_MOST_STEPS):
        if not going.all():
            active, x, events, weights = (part[going] for part in (active, x, events, weights))
        if not len(active):
            break
        step = _newton_step(coefs[:, active], x, events, weights, fits_slope)
        size = np.abs(step).max(axis=0)
        # A slope that is already steep may grow in proportion.
        longest = np.maximum(_LONGEST_STEP, np.abs(coefs[1, active]))
        coefs[:, active] += step * np.minimum(1, longest / np.maximum(size, _CONVERGED))
        going, done = size > _CONVERGED, active[size <= _CONVERGED]
        found[done] = coefs[1, done] / unit[done] if fits_slope else coefs[0, done]
    return found


def _range(values: np.ndarray, marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.where(marked, values, np.inf).min(axis=1), np.where(marked, values, -np.inf).max(1)


def _newton_step(
    coefs: np.ndarray, x: np.ndarray, events: np.ndarray, weights: np.ndarray, fits_slope: bool
) -> np.ndarray:
    chances = expit(coefs[0, :, None] + coefs[1, :, None] * x)
    errors, curvature = weights * (events - chances), weights * chances * (1 - chances)
    level = errors.sum(axis=1) / (total := curvature.sum(axis=1))
    if not fits_slope:
        return np.stack([level, np.zeros_like(level)])
    centred = x - (centre := (curvature * x).sum(axis=1) / total)[:, None]
    slope = (errors * centred).sum(axis=1) / (curvature * centred * centred).sum(axis=1)
    return np.stack([level - slope * centre, slope])
