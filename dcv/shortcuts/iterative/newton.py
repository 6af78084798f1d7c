"""Newton's method for many logistic regressions that differ in the weights of their rows."""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

_MOST_STEPS = 60
# Of the loss for each unit of weight: what is left to gain at the end, and what is lost in noise.
_CONVERGED = 1e-12
_NOISE = 1e-14
_LARGEST_LOGIT = 700  # its exponential is still finite
# The Hessians cost most, so they are kept while each step leaves at most this share to gain.
_GOOD_PROGRESS = 0.03
# Up to this many, a matrix product for each problem beats one for each term.
_FEW_PROBLEMS = 8


def probabilities(logits: np.ndarray, axis: int) -> np.ndarray:
    """Turn logits into probabilities. A single logit gives that of the second class only."""
    return expit(logits) if logits.shape[axis] == 1 else softmax(logits, axis=axis)


class Terms(NamedTuple):
    """The terms of all problems' rows. Each problem may fill some gaps with values of its own."""

    shared: np.ndarray  # (terms, rows)
    with_gaps: list[int]  # some of the terms
    gaps: np.ndarray  # (those terms, rows): 1 in a gap, else 0
    shifts: np.ndarray  # (problems, those terms): what each adds in the gaps

    def of(self, problems: Any) -> "Terms":
        return self._replace(shifts=self.shifts[problems])

    def logits(self, coefs: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Apply (..., problems, logits, terms) to all rows, or to (problems or 1, some) of them."""
        logits = _product(coefs, self.shared, rows)
        if not self.with_gaps:
            return logits
        return logits + _product(coefs[..., self.with_gaps] * self.shifts[:, None], self.gaps, rows)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum (problems, logits, rows) values times each term."""
        sums = _product(values, self.shared.T)
        if self.with_gaps:
            sums[..., self.with_gaps] += _product(values, self.gaps.T) * self.shifts[:, None]
        return sums


def _product(left: np.ndarray, right: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    if columns is not None and len(columns) > 1:
        return left @ right[:, columns].transpose(1, 0, 2)
    right = right if columns is None else right.take(columns[0], axis=1)
    # One large product is far faster than a stack of thin ones.
    return (left.reshape(-1, len(right)) @ right).reshape(*left.shape[:-1], -1)


def minimise(
    terms: Terms,
    one_hot: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    start: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients as (problems, logits, terms), and which reached their optimum.

    `one_hot` is (problems or 1, logits, rows), true at a row's class; `weights` is (problems,
    rows); `penalties` is (problems, terms); `start` is (logits, terms).
    """
    design = terms.shared  # near enough for the Hessians, which only guide the steps
    coefs = np.tile(start, (len(weights), 1, 1))
    weights = weights.astype(float, copy=False)
    totals = weights.sum(axis=1)
    reached = np.zeros(len(weights), bool)
    active = np.arange(len(weights))

    def evaluate(coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own = one_hot if len(one_hot) == 1 else one_hot[active]
        own_weights = weights if len(active) == len(weights) else weights[active]
        return _evaluate(terms.of(active), own, own_weights, penalties[active], coef)

    loss, gradient, probs = evaluate(coefs[:1])
    probs = np.broadcast_to(probs, (len(weights), *probs.shape[1:]))
    # All start at one point with like weights, so one Hessian serves until progress slows.
    mean_weights, mean_penalties = (part.mean(axis=0)[None] for part in (weights, penalties))
    inverses = np.linalg.inv(_hessians(design, probs[:1], mean_weights, mean_penalties))
    before, lengths = np.full(len(weights), np.inf), np.ones(len(weights))
    for _ in range(_MOST_STEPS):
        step, to_gain = _step(inverses, gradient)
        going = to_gain > _CONVERGED * totals[active]
        if (going & (to_gain > _GOOD_PROGRESS * before)).mean() > 0.3 * going.mean():
            hessians = _hessians(design, probs, weights[active], penalties[active])
            inverses = np.linalg.inv(hessians)
            step, to_gain = _step(inverses, gradient)
            going = to_gain > _CONVERGED * totals[active]
        reached[active] = np.abs(to_gain) <= _CONVERGED * totals[active]
        coefs[active[~going]] -= step[~going]
        if not going.any():
            break
        if not going.all():
            inverses = inverses if len(inverses) == 1 else inverses[going]
            active, step, to_gain, lengths, loss, gradient, probs = (
                part[going] for part in (active, step, to_gain, lengths, loss, gradient, probs)
            )
        tried = coefs[active] - lengths[:, None, None] * step
        new = evaluate(tried)
        worse = ~(new[0] <= loss - 1e-4 * lengths * to_gain + _NOISE * totals[active])
        for fresh, old in zip(new, (loss, gradient, probs), strict=True):
            fresh[worse] = old[worse]
        coefs[active[~worse]] = tried[~worse]
        loss, gradient, probs = new
        before, lengths = to_gain, np.where(worse, lengths / 4, np.minimum(1, 4 * lengths))
    return coefs, reached


def least_curvature(terms: Terms, weights: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    """Find the least curvature of each loss of two classes, for a unit of weight."""
    probs = expit(terms.logits(coefs))
    hessians = _hessians(terms.shared, probs, weights, np.zeros_like(coefs[:, 0]))
    return np.linalg.eigvalsh(hessians)[:, 0] / weights.sum(axis=1)


def _evaluate(
    terms: Terms,
    one_hot: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    coef: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the loss, its gradient and the probabilities. One `coef` may serve all problems."""
    logits = terms.logits(coef)
    of_rows = _of_two_classes if logits.shape[1] == 1 else _of_classes
    by_row, errors, probs = of_rows(logits, one_hot)
    pull = penalties[:, None] * coef
    loss = np.vecdot(by_row, weights) + (pull * coef).sum(axis=(1, 2)) / 2
    return loss, terms.sums(errors * weights[:, None]) + pull, probs


def _of_two_classes(logits: np.ndarray, one_hot: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give each row's loss, error, and chance of the wrong class, which a Hessian takes as well."""
    signs = 1.0 - 2.0 * one_hot
    odds = logits * signs
    np.exp(np.minimum(odds, _LARGEST_LOGIT, out=odds), out=odds)
    sums = odds + 1
    wrong = np.divide(odds, sums, out=odds)
    return np.log(sums, out=sums)[:, 0], wrong * signs, wrong


def _of_classes(logits: np.ndarray, one_hot: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give each row's loss, errors and probabilities."""
    top = logits.max(axis=1, keepdims=True)
    probs = np.exp(logits - top)
    sums = probs.sum(axis=1, keepdims=True)
    probs /= sums
    return (np.log(sums) + top)[:, 0] - (logits * one_hot).sum(axis=1), probs - one_hot, probs


def _step(inverses: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute each Newton step, and twice the fall in the loss that it promises."""
    flat = gradient.reshape(len(gradient), -1)
    step = (inverses @ flat[:, :, None])[:, :, 0]
    return step.reshape(gradient.shape), np.vecdot(step, flat)


def _hessians(
    design: np.ndarray, probs: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Compute each problem's Hessian, over all logits and terms."""
    n_problems, n_logits, n_terms = *probs.shape[:2], len(design)
    hessians = np.empty((n_problems, n_logits, n_terms, n_logits, n_terms))
    for a, b in combinations_with_replacement(range(n_logits), 2):
        curvature = weights * probs[:, a] * ((a == b) - probs[:, b])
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
