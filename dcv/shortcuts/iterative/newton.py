"""Newton's method for many logistic regressions that differ in the weights of their rows."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import expit, softmax

_MOST_STEPS = 60
# Of the loss for each unit of weight: what is left to gain at the end, and what is lost in noise.
_CONVERGED = 1e-12
_NOISE = 1e-14
# The Hessians cost most, so they are kept while each step leaves at most this share to gain.
_GOOD_PROGRESS = 0.03
# Up to this many, a matrix product for each problem beats one for each term.
_FEW_PROBLEMS = 8


def probabilities(logits: np.ndarray, axis: int) -> np.ndarray:
    """A single logit is that of the second of two classes, and gives only its probability."""
    return expit(logits) if logits.shape[axis] == 1 else softmax(logits, axis=axis)


def minimise(
    design: np.ndarray,
    wanted: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    start: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients as (problems, logits, terms), and which problems reached their optimum.

    `design` is (terms, rows); `wanted` is (problems or 1, logits, rows), true at a row's class;
    `weights` is (problems, rows); `penalties` is (problems, terms); `start` is (logits, terms).
    """
    coefs = np.tile(start, (len(weights), 1, 1))
    totals = weights.sum(axis=1)
    reached = np.zeros(len(weights), bool)
    active = np.arange(len(weights))

    def evaluate(coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own = wanted if len(wanted) == 1 else wanted[active]
        return _evaluate(design, own, weights[active], penalties[active], coef)

    loss, gradient, chances = evaluate(coefs)
    # All start at one point with like weights, so one Hessian serves until progress slows.
    mean_weights, mean_penalties = (part.mean(axis=0)[None] for part in (weights, penalties))
    inverses = np.linalg.inv(_hessians(design, chances[:1], mean_weights, mean_penalties))
    before, lengths = np.full(len(weights), np.inf), np.ones(len(weights))
    for _ in range(_MOST_STEPS):
        step, to_gain = _step(inverses, gradient)
        going = to_gain > _CONVERGED * totals[active]
        if (going & (to_gain > _GOOD_PROGRESS * before)).mean() > 0.3 * going.mean():
            hessians = _hessians(design, chances, weights[active], penalties[active])
            inverses = np.linalg.inv(hessians)
            step, to_gain = _step(inverses, gradient)
            going = to_gain > _CONVERGED * totals[active]
        reached[active] = np.abs(to_gain) <= _CONVERGED * totals[active]
        coefs[active[~going]] -= step[~going]
        if not going.any():
            break
        if not going.all():
            inverses = inverses if len(inverses) == 1 else inverses[going]
            active, step, to_gain, lengths, loss, gradient, chances = (
                part[going] for part in (active, step, to_gain, lengths, loss, gradient, chances)
            )
        tried = coefs[active] - lengths[:, None, None] * step
        new = evaluate(tried)
        worse = ~(new[0] <= loss - 1e-4 * lengths * to_gain + _NOISE * totals[active])
        for fresh, old in zip(new, (loss, gradient, chances), strict=True):
            fresh[worse] = old[worse]
        coefs[active[~worse]] = tried[~worse]
        loss, gradient, chances = new
        before, lengths = to_gain, np.where(worse, lengths / 4, np.minimum(1, 4 * lengths))
    return coefs, reached


def _evaluate(
    design: np.ndarray,
    wanted: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    coef: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The loss, its gradient and the probabilities."""
    logits = (coef.reshape(-1, len(design)) @ design).reshape(*coef.shape[:2], -1)
    is_binary = logits.shape[1] == 1
    top = np.maximum(logits, 0) if is_binary else logits.max(axis=1, keepdims=True)
    chances = np.exp(logits - top)
    sums = chances + np.exp(-top) if is_binary else chances.sum(axis=1, keepdims=True)
    chances /= sums
    by_row = (np.log(sums) + top)[:, 0] - (logits * wanted).sum(axis=1)
    pull = penalties[:, None] * coef
    loss = np.vecdot(by_row, weights) + (pull * coef).sum(axis=(1, 2)) / 2
    errors = (chances - wanted) * weights[:, None]
    gradient = (errors.reshape(-1, design.shape[1]) @ design.T).reshape(coef.shape) + pull
    return loss, gradient, chances


def _step(inverses: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat = gradient.reshape(len(gradient), -1)
    step = (inverses @ flat[:, :, None])[:, :, 0]
    return step.reshape(gradient.shape), np.vecdot(step, flat)


def _hessians(
    design: np.ndarray, chances: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    n_problems, n_logits, n_terms = *chances.shape[:2], len(design)
    hessians = np.empty((n_problems, n_logits, n_terms, n_logits, n_terms))
    for a, b in combinations_with_replacement(range(n_logits), 2):
        curvature = weights * chances[:, a] * ((a == b) - chances[:, b])
        if n_problems <= _FEW_PROBLEMS:
            for hessian, own in zip(hessians, curvature, strict=True):
                hessian[a, :, b] = hessian[b, :, a] = (design * own) @ design.T
            continue
        for term, column in enumerate(design):
            sums = (curvature * column) @ design[term:].T
            for left, right in ((a, b), (b, a)):
                hessians[:, left, term, right, term:] = hessians[:, left, term:, right, term] = sums
    terms = np.arange(n_terms)
    for a in range(n_logits):
        hessians[:, a, terms, a, terms] += penalties
    if n_logits > 1:
        # Shifting all intercepts alike changes nothing; this keeps their sum where it is.
        for term in np.flatnonzero(penalties[0] == 0).tolist():
            hessians[:, :, term, :, term] += 1
    return hessians.reshape(n_problems, n_logits * n_terms, -1)
