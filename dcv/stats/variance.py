"""The error of any score, from the units that it was computed on: rows, groups or blocks.

A score's *deviations* are numbers whose squares sum to its variance. Those of two scores on the
same units subtract to give the deviations of the difference.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtri, ndtr, ndtri

from dcv.stats.bootstrap import rows_per_block
from dcv.stats.scores import present_mean

# From (samples, rows) counts to (scores, samples). A score may be any number, or a curve's point.
CountScorer = Callable[[np.ndarray], np.ndarray]

_FEW_UNITS = 32
_BLOCKS_IN_TIME = 16
# Each row trains the models that score the others, which can double the variance of the folds' mean
# (Bengio and Grandvalet, 2004, "No unbiased estimator of the variance of k-fold cross-validation").
SHARED_TRAINING = 2.0
SPLITS_DIFFER = 0.95


def effective_number(sizes: ArrayLike) -> float:
    """Count how many equal units are worth as much as units of these sizes (Kish, 1965)."""
    sizes = np.asarray(sizes, float)
    return float(sizes.sum() ** 2 / np.square(sizes).sum()) if sizes.any() else 0.0


def blocks_in_time(order: np.ndarray) -> np.ndarray:
    """Cut rows into a few runs of neighbours. `order` rises with their time."""
    return order.argsort().argsort() * min(_BLOCKS_IN_TIME, len(order)) // len(order)


def jackknife_deviations(score: ArrayLike, left_out: np.ndarray) -> np.ndarray:
    """Make deviations of the scores without each unit in turn."""
    n_units = left_out.shape[-1]
    return _without_gaps(np.asarray(score)[..., None] - left_out) * np.sqrt(1 - 1 / n_units)


def mean_deviations(values: np.ndarray, weights: ArrayLike | None, units: np.ndarray) -> np.ndarray:
    """Make the jackknife's deviations for weighted means of (scores, rows) values, in one pass."""
    weights = np.ones(len(units)) if weights is None else np.asarray(weights, float)
    totals = np.bincount(units, weights)
    centred = values - (values @ weights / totals.sum())[:, None]
    cells = units + len(totals) * np.arange(len(values))[:, None]
    sums = np.bincount(cells.ravel(), (centred * weights).ravel()).reshape(len(values), -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return jackknife_deviations(0, -sums / (totals.sum() - totals))


def without_each(score: CountScorer, units: np.ndarray) -> np.ndarray:
    """Score the rows without each unit in turn."""
    return _on_samples(score, units, ~np.eye(int(units.max()) + 1, dtype=bool))


def unit_deviations(score: CountScorer, units: np.ndarray, n_halves: int, seed: int) -> np.ndarray:
    """Make deviations for any score. `units` numbers each row's unit, from 0 on.

    A few units are left out one at a time. Of more, random halves are scored, which also suits
    scores that are not smooth, such as a median (Shao and Wu, 1989, "A general theory for
    jackknife variance estimation").
    """
    n_units = int(units.max()) + 1
    if n_units <= _FEW_UNITS:
        whole = score(np.ones((1, len(units)), np.uint8))[:, 0]
        return jackknife_deviations(whole, without_each(score, units))
    bits = np.random.default_rng(seed).integers(
        256, size=(n_halves, n_units // 8 + 1), dtype=np.uint8
    )
    scores = _on_samples(score, units, np.unpackbits(bits, axis=1))
    return _without_gaps(scores - present_mean(scores)[:, None]) / np.sqrt(n_halves - 1)


def _on_samples(score: CountScorer, units: np.ndarray, holds_unit: np.ndarray) -> np.ndarray:
    step = rows_per_block(len(units))
    starts = range(0, len(holds_unit), step)
    return np.hstack(
        [score(holds_unit[at : at + step].take(units, axis=1).view(np.uint8)) for at in starts]
    )


def _without_gaps(deviations: np.ndarray) -> np.ndarray:
    """Let the samples that have a score stand for those that have none; NaN if none has."""
    present = np.isfinite(deviations)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(present, deviations, 0) / np.sqrt(present.mean(axis=-1, keepdims=True))


def share_that_flips(share: float, error: float, predicted: np.ndarray, hits: np.ndarray) -> Any:
    """Estimate the share of labels that flip when the share of a class is off by one `error`.

    `predicted` and `hits` are each model's shares of rows predicted as the class, and rightly so.
    The error shifts every probability, and the less skill a model has, the more rows that takes
    across its threshold. Rows are taken to have a normal score, and a chance that is linear in it.
    """
    cut = ndtri(np.clip(predicted, 1e-9, 1 - 1e-9))
    # The skill and the distance from a tie are themselves uncertain, so each loses an error.
    skill = hits - share * predicted - error * np.sqrt(predicted * (1 - predicted))
    slope = skill * np.exp(cut**2 / 2) * np.sqrt(2 * np.pi) * (abs(cut) < 5)
    slope = np.maximum(slope, max(abs(share - 0.5) - error, 1e-9) / np.maximum(abs(cut), 1))
    # A model takes its level only from the part of the targets that it cannot explain.
    spreads = share * (1 - share) * np.maximum(predicted * (1 - predicted), 1e-9)
    shift = error * (1 - (hits - share * predicted) ** 2 / spreads) / slope
    return (ndtr(cut + shift) - ndtr(cut - shift)) / 2


class SplitDesign(NamedTuple):
    """What the error of a mean over splits depends on."""

    test_to_train: float  # the mean test size over the mean training size
    n_windows: float = np.inf  # of overlapping windows: as many as would fit side by side


def error_of_splits(
    deviation: ArrayLike,
    n_splits: ArrayLike,
    design: SplitDesign,
    row_error: ArrayLike = np.nan,
    row_df: ArrayLike = np.nan,
    rows_suffice: ArrayLike = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Give the error of a mean of split scores with this deviation, and its degrees of freedom.

    From the splits alone it is `s sqrt(1/J + rho)`: Nadeau and Bengio (2003), "Inference for the
    generalization error". `row_error`, from the held-out units, is a floor for that. Where the
    rows suffice it takes over, unless the splits differ by significantly more than it explains.
    """
    n_splits = np.asarray(n_splits)
    n_apart = np.minimum(n_splits, max(design.n_windows, 2))
    df, row_error = n_apart - 1, np.asarray(row_error)
    with np.errstate(divide="ignore", invalid="ignore"):
        plain = deviation * np.sqrt((n_splits - 1) / n_splits / df)
        explained = plain**2 <= fdtri(df, row_df, SPLITS_DIFFER) * row_error**2
    corrected = plain * np.sqrt(1 + n_apart * design.test_to_train)
    by_rows = explained & np.asarray(rows_suffice)
    error = np.where(by_rows, row_error * np.sqrt(SHARED_TRAINING), np.fmax(corrected, row_error))
    return error, np.where(by_rows, row_df, np.fmin(df, row_df))
