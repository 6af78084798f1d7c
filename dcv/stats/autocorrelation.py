"""How far each loss in a series resembles the ones before it."""

import numpy as np
from numpy.typing import ArrayLike

from dcv.stats.scores import present_mean, rounding_noise


def autocorrelation(losses: ArrayLike) -> np.ndarray:
    """The lag-1 autocorrelation of losses in time order; 0 if they are constant or too few.

    Products of deviations of neighbours are summed, over the sum of all squared deviations.
    Box and Jenkins (1970), "Time Series Analysis: Forecasting and Control".
    """
    losses = np.asarray(losses, float)
    losses = np.where(np.isfinite(losses), losses, np.nan)
    centred = np.nan_to_num(losses - present_mean(losses)[..., None])
    varies = np.abs(centred).max(axis=-1, initial=0) > rounding_noise(losses)
    products = np.vecdot(centred[..., 1:], centred[..., :-1])
    return products / np.where(varies, np.vecdot(centred, centred), np.inf)
