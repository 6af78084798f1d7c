import numpy as np
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from dcv.stats.scores import autocorrelation


def test_by_hand():
    assert_allclose(autocorrelation([[1, 2, 3, 4], [1, -1, 1, -1]]), [0.25, -0.75])


def test_an_autoregression_gives_its_coefficient():
    series = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=20_000))
    assert_allclose(autocorrelation(series), 0.8, atol=0.02)


def test_constant_or_short_series_have_none():
    assert autocorrelation([0.1] * 7) == autocorrelation([1]) == 0
