import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from dcv.splits.samples import Samples
from dcv.stats.bootstrap import (
    acceleration,
    basic_interval,
    bca_interval,
    jackknife_parts,
    percentile_interval,
)
from dcv.stats.selection import mean_scorer

SKEWED = np.random.default_rng(0).exponential(size=(3, 64))


def jackknife_counts(n_rows, groups):
    return Samples.jackknife(jackknife_parts(n_rows, groups)).all_counts(100)


def jackknife_means(values, groups=None):
    blocks = jackknife_counts(values.shape[-1], groups)
    return np.concatenate([mean_scorer(values)(counts) for counts in blocks], axis=-1)


def interval_of_mean(method, data, replicates, levels):
    if method == "percentile":
        return percentile_interval(replicates, levels)
    if method == "basic":
        return basic_interval(data.mean(axis=-1), replicates, levels)
    return bca_interval(data.mean(axis=-1), replicates, acceleration(jackknife_means(data)), levels)


@pytest.mark.parametrize(
    "data", [SKEWED, (SKEWED > 2) * 1.0, SKEWED[0]], ids=["real", "tied", "1d"]
)
@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_end_points_match_scipy(method, data):
    for column, level in enumerate([0.8, 0.95]):
        options = {"method": method, "confidence_level": level, "random_state": 0}
        theirs = stats.bootstrap((data,), np.mean, axis=-1, n_resamples=999, **options)
        one, both = (
            interval_of_mean(method, data, theirs.bootstrap_distribution, levels)
            for levels in (level, [0.8, 0.95])
        )
        assert_allclose(one[:2], theirs.confidence_interval)
        assert_allclose(np.array(both[:4])[..., column], one[:4])
        assert not one.fell_back.any()


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_monte_carlo_errors_match_the_spread_over_seeds(method):
    replicates = np.random.default_rng(0).gamma(64, SKEWED[0].mean() / 64, size=(600, 2000))
    found = interval_of_mean(method, SKEWED[0], replicates, 0.9)
    assert_allclose(found.low_error.mean(), found.low.std(), rtol=0.1)
    assert_allclose(found.high_error.mean(), found.high.std(), rtol=0.1)


@pytest.mark.filterwarnings("error")
def test_bca_falls_back_where_its_bias_is_undefined():
    ramp = np.linspace(0, 1, 101)
    replicates = [np.ones(101), ramp, ramp, ramp * np.nan]
    found = bca_interval([1, 2, 0.5, np.nan], replicates, acceleration(np.full((4, 7), 0.1)), 0.9)
    assert_array_equal(found.fell_back, [True, True, False, True])
    assert_allclose(found[:2], [[1, 0.05, 0.05, np.nan], [1, 0.95, 0.95, np.nan]])


def test_missing_replicates_are_left_out_and_infinite_ones_kept():
    assert_allclose(percentile_interval([np.nan, 3, 1, 2, np.nan], 0.5)[:2], [1.5, 2.5])
    assert percentile_interval([-np.inf, 1, 2, np.inf], 0.9)[:2] == (-np.inf, np.inf)


def test_a_grouped_jackknife_estimates_the_acceleration_of_the_full_one():
    data = np.random.default_rng(0).lognormal(sigma=2, size=(20, 2000))
    values = jackknife_means(data)
    assert values.shape == (20, 200)
    assert_allclose(acceleration(values), stats.skew(data, axis=1) / 6 / 2000**0.5, atol=0.015)


@pytest.mark.parametrize("n_groups, n_samples", [(300, 300), (1500, 200)])
def test_the_jackknife_leaves_each_group_out_once_and_whole(n_groups, n_samples):
    groups = np.tile(np.arange(n_groups) * 7, 2)
    counts = np.concatenate(list(jackknife_counts(2 * n_groups, groups)))
    assert len(counts) == n_samples
    assert_array_equal((counts == 0).sum(axis=0), 1)
    assert_array_equal(counts[:, :n_groups], counts[:, n_groups:])
