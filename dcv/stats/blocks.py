"""The length of a block bootstrap's runs, chosen from the series.

Politis and White (2004), "Automatic block-length selection for the dependent bootstrap", with the
correction of Patton, Politis and White (2009).
"""

from collections.abc import Iterable

import numpy as np
from scipy import fft


def block_length(series: Iterable[np.ndarray], n_rows: int) -> int:
    """Choose the length of circular blocks that suits the most persistent of several series."""
    lengths = (_best_length(np.asarray(each, float)) for each in series)
    return int(np.clip(np.ceil(max(lengths, default=1)), 1, max(1, n_rows // 3)))


def _best_length(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    if (n := len(values)) < 3 or not np.ptp(values):
        return 1
    run = max(5, int(np.log10(n)))
    most_lags = min(int(np.ceil(np.sqrt(n))) + run, n - 1)
    size = fft.next_fast_len(n + most_lags + run, real=True)
    power = np.abs(fft.rfft(values - values.mean(), size)) ** 2
    covariances = fft.irfft(power, size)[: most_lags + run]
    # The window reaches to twice the first lag from which a run of correlations is like noise.
    is_noise = np.abs(covariances / covariances[0]) < 2 * np.sqrt(np.log10(n) / n)
    starts = np.flatnonzero(np.convolve(is_noise, np.ones(run), "valid") == run)
    width = min(2 * starts[0], most_lags) if len(starts) else most_lags
    lags = np.arange(1, width + 1)
    weighted = np.minimum(1, 2 * (1 - lags / width)) * covariances[lags]
    bias, spectrum = 2 * lags @ weighted, covariances[0] + 2 * weighted.sum()
    with np.errstate(divide="ignore"):
        return min((1.5 * n * (bias / spectrum) ** 2) ** (1 / 3), np.ceil(3 * np.sqrt(n)))
