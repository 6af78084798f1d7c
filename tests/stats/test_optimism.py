import numpy as np
import pytest
from numpy.testing import assert_allclose

from dcv.stats.no_information import (
    no_information_by_permutation,
    no_information_error_rate,
    no_information_squared_error,
)
from dcv.stats.optimism import (
    corrected_interval,
    optimism_corrected,
    out_of_bag_loss,
    point632,
    point632_plus,
)


def test_out_of_bag_loss_averages_within_rows_first():
    assert out_of_bag_loss([3, 0, 1], [3, 0, 2]) == 0.75
    assert out_of_bag_loss([3, 0, 1], [3, 0, 2], [3, 9, 1]) == 0.875


@pytest.mark.parametrize(
    "apparent, out_of_bag, chance, expected",
    [
        (0, 0.5, 0.5, 0.5),  # a memoriser on noise
        (0.1, 0.3, 0.5, 0.1 + 0.2 * 0.632 / (1 - 0.368 * 0.5)),  # the weighted-mean form
        (0, 0.6, 0.5, 0.632 * 0.6 + 0.368 * 0.5),  # worse than chance
        (0.3, 0.2, 0.5, 0.2368),  # no overfit
        (0.5, 0.6, 0.5, 0.5632),  # nothing learnt
    ],
)
def test_632_plus_by_hand(apparent, out_of_bag, chance, expected):
    losses = np.array([apparent, out_of_bag, chance])
    assert_allclose(point632_plus(*losses, greater_is_better=False), expected)
    assert_allclose(point632_plus(*(1 - losses), greater_is_better=True), 1 - expected)


def test_632_and_its_interval_by_hand():
    assert_allclose(point632([1, 0], [0.5, 1]), [0.684, 0.632])
    found = corrected_interval(0.7, 0.6, [0.5, 0.6, 0.7])
    assert_allclose(found, [0.6 - 0.1959964, 0.7 + 0.1959964], atol=1e-7)


def test_optimism_by_hand():
    assert_allclose(optimism_corrected(0.9, [0.8, 0.85, 0.7], [0.9, 0.95, 1]), 0.9 - 0.5 / 3)


@pytest.mark.parametrize("weights", [None, np.arange(1, 31)])
def test_no_information_values_are_means_over_all_pairs(weights):
    random = np.random.default_rng(0)
    y, predictions = random.integers(1, 4, size=30), random.integers(5, size=(2, 30))
    share = np.full(30, 1 / 30) if weights is None else weights / weights.sum()
    gaps = y[:, None] - predictions[:, None, :]
    rates = no_information_error_rate(y.astype(str), predictions.astype(str), weights)
    assert_allclose(rates, (gaps != 0) @ share @ share)
    assert_allclose(no_information_squared_error(y, predictions, weights), gaps**2 @ share @ share)


def test_permutation_approaches_the_closed_form():
    y = np.random.default_rng(0).normal(size=500)
    found = no_information_by_permutation(lambda order: np.mean((y[order] - y) ** 2), 500)
    assert_allclose(found, 2 * y.var(), rtol=0.02)
