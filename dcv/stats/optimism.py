"""Estimates that correct the apparent score: that of the all-rows model on all rows."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from dcv.stats.intervals import Interval, for_levels, tail_share
from dcv.stats.scores import as_gains, moments, present_mean

_DRAWN = 0.632  # the share of distinct rows in a resample, rounded as published
_LEFT_OUT = 0.368


def out_of_bag_loss(
    loss_sums: ArrayLike, times_left_out: ArrayLike, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Average each row's loss over the replicates that left it out, and then over the rows.

    Efron's (1983) leave-one-out bootstrap. Rows that were never left out do not count.
    """
    times = np.asarray(times_left_out)
    weights = (times > 0) * (1.0 if sample_weight is None else np.asarray(sample_weight))
    row_means = np.asarray(loss_sums) / np.maximum(times, 1)
    with np.errstate(invalid="ignore"):
        return (row_means * weights).sum(axis=-1) / weights.sum(axis=-1)


def point632(apparent: ArrayLike, out_of_bag: ArrayLike) -> np.ndarray:
    """Compute `0.368 apparent + 0.632 out_of_bag` (Efron, 1983). A memoriser fools it."""
    return _LEFT_OUT * np.asarray(apparent, float) + _DRAWN * np.asarray(out_of_bag, float)


def point632_plus(
    apparent: ArrayLike,
    out_of_bag: ArrayLike,
    no_information: ArrayLike,
    *,
    greater_is_better: bool,
) -> np.ndarray:
    """Move the .632 estimate towards the out-of-bag score, as far as the model overfits.

    Efron and Tibshirani (1997), "Improvements on cross-validation: the .632+ bootstrap method".
    """
    fitted, held_out, chance = (
        -as_gains(score, greater_is_better) for score in (apparent, out_of_bag, no_information)
    )
    excess = np.maximum(np.minimum(held_out, chance) - fitted, 0)
    overfit = excess / np.where(excess > 0, chance - fitted, 1)
    correction = excess * _LEFT_OUT * _DRAWN * overfit / (1 - _LEFT_OUT * overfit)
    return point632(apparent, out_of_bag) - as_gains(correction, greater_is_better)


def optimism_corrected(
    apparent: ArrayLike, on_all_rows: ArrayLike, on_own_sample: ArrayLike
) -> np.ndarray:
    """Add to the apparent score the replicates' mean change from their sample to all rows.

    Harrell, Lee and Mark (1996), "Multivariable prognostic models". A memoriser fools it.
    """
    return np.asarray(apparent, float) + present_mean(np.subtract(on_all_rows, on_own_sample))


def corrected_interval(
    estimate: ArrayLike, out_of_bag: ArrayLike, replicates: ArrayLike, levels: ArrayLike = 0.95
) -> Interval:
    """Span a corrected estimate and the out-of-bag one, with a margin on both sides.

    The first may be too kind and the second is too harsh. The margin is z deviations of the
    replicates' out-of-bag scores. This is dcv's own rule: published intervals take their spread
    from apparent scores, which hardly vary where a model fits its training rows closely.
    """
    margin = -ndtri(tail_share(levels)) * for_levels(moments(replicates)[2], levels)
    ends = for_levels(estimate, levels), for_levels(out_of_bag, levels)
    return Interval(np.minimum(*ends) - margin, np.maximum(*ends) + margin)
