import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from dcv.stats.intervals import Interval, bounded_interval, t_interval, wilson_interval
from dcv.stats.scores import moments
from dcv.stats.variance import SplitDesign, error_of_splits


def corrected_t_interval(scores, test_to_train, levels=0.95):
    n, mean, deviation = moments(scores)
    return t_interval(mean, *error_of_splits(deviation, n, SplitDesign(test_to_train)), levels)


def test_corrected_t_by_hand():
    # s = 0.1, sqrt(1/3 + 1/2) = 0.912871, t(2) = 4.302653
    assert_allclose(corrected_t_interval([0.7, 0.8, 0.9], 0.5), [0.407223, 1.192777], atol=1e-6)


def test_corrected_t_over_candidates_and_levels_with_missing_scores():
    scores = np.random.default_rng(0).normal(size=(4, 6))
    scores[1, :2] = scores[2, 1:] = scores[3] = np.nan
    low, high = corrected_t_interval(scores, 0.25, [0.8, 0.95])
    for row, kept in enumerate([scores[0], scores[1, 2:]]):
        scale = np.sqrt(stats.sem(kept) ** 2 + 0.25 * kept.var(ddof=1))
        expected = stats.t.interval([0.8, 0.95], len(kept) - 1, kept.mean(), scale)
        assert_allclose([low[row], high[row]], expected)
    assert np.isnan([low[2:], high[2:]]).all()


def test_wilson_matches_scipy():
    right, levels = np.array([0, 7, 30]), [0.9, 0.99]
    low, high = wilson_interval(right / 30, 30, levels)
    for i, j in np.ndindex(3, 2):
        expected = stats.binomtest(right[i], 30).proportion_ci(levels[j], "wilson")
        assert_allclose([low[i, j], high[i, j]], expected, atol=1e-12)
    assert (high[2] == 1).all()


def test_a_bounded_interval_is_wilsons_or_symmetric_in_logarithms():
    share = bounded_interval(0.9, np.sqrt(0.9 * 0.1 / 30), 1e9, (0, 1), 0.95)
    assert_allclose(share, stats.binomtest(27, 30).proportion_ci(method="wilson"))
    stretch = np.exp(stats.t.ppf(0.975, 9) * 0.1)
    assert_allclose(bounded_interval(2, 0.2, 9, (0, np.inf), 0.95), [2 / stretch, 2 * stretch])
    assert_allclose(
        bounded_interval(-1, 0.2, 9, (-np.inf, 1), 0.95), [1 - 2 * stretch, 1 - 2 / stretch]
    )
    assert_allclose(
        bounded_interval(2, 0.2, 9, (-np.inf, np.inf), 0.95), t_interval(2, 0.2, 9, 0.95)
    )


def test_widening_and_clipping():
    assert Interval(0.9, 1.1).covering(Interval(0.8, 0.95)).clipped(0, 1) == (0.8, 1)


@pytest.mark.parametrize("level", [0, 1, 95, np.nan, [0.9, 2]])
def test_a_bad_level_is_refused(level):
    with pytest.raises(ValueError, match="between 0 and 1"):
        corrected_t_interval([1, 2, 3], 0.5, level)
