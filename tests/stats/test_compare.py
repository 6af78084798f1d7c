import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from dcv.stats.comparisons import compare_replicates, compare_splits, holm, holm_within
from dcv.stats.variance import SplitDesign

pytestmark = pytest.mark.filterwarnings("error")


def scores_of(n_candidates, n_splits=10, spread=1.0):
    random = np.random.default_rng(0)
    return random.normal(
        spread * random.normal(size=(n_candidates, 1)), 1, (n_candidates, n_splits)
    )


def test_holm_by_hand():
    assert_allclose(holm([0.04, 0.01, np.nan, 0.03, 0.9]), [0.09, 0.04, np.nan, 0.09, 0.9])
    assert_allclose(holm([0.02, 0.01, 0.5], n_tests=10), [0.18, 0.1, 1])


def test_holm_within_a_family_that_is_packed_between_its_probes():
    family = 6 + np.random.default_rng(0).exponential(1e-5, size=2000).round(8)

    def p_value(t):
        return 1e-5 * np.exp(-1e6 * np.maximum(t - 6, 0))

    found = holm_within(family[:20], lambda: iter(np.split(family, 4)), p_value)
    assert_allclose(found, holm(p_value(family))[:20])


def test_without_the_correction_it_is_the_paired_t_test():
    scores = scores_of(4)
    found = compare_splits(scores, SplitDesign(0), 0.9)
    expected = stats.ttest_rel(scores[found.a], scores[found.b], axis=1)
    assert len(found.a) == 6
    assert_allclose([found.t, found.p], [expected.statistic, expected.pvalue])
    assert_allclose([found.low, found.high], expected.confidence_interval(0.9))
    assert_allclose(compare_splits(scores, SplitDesign(0.3)).t, expected.statistic / 2)


@pytest.mark.parametrize("greater_is_better", [True, False])
def test_practical_equivalence_is_the_mass_of_a_t_distribution(greater_is_better):
    scores = scores_of(2)
    gaps = scores[0] - scores[1]
    posterior = stats.t(9, gaps.mean(), gaps.std(ddof=1) * np.sqrt(0.1 + 0.25))
    masses = np.diff(posterior.cdf([-np.inf, -0.3, 0.3, np.inf]))
    found = compare_splits(scores, SplitDesign(0.25), rope=0.3, greater_is_better=greater_is_better)
    assert_allclose(np.ravel(found[-3:]), masses if greater_is_better else masses[::-1])


def test_a_baseline_is_corrected_over_its_own_pairs():
    found = compare_splits(scores_of(30), SplitDesign(0.1), [0.9, 0.95], baseline=2)
    assert_array_equal(found.b, [2] * 29)
    assert found.low.shape == (29, 2)
    assert_allclose(found.p_adjusted.min(), 29 * found.p.min())


@pytest.mark.parametrize("leader", [None, 5])
@pytest.mark.parametrize("n_candidates, spread", [(21, 3), (60, 30), (800, 0.5), (800, 300)])
@pytest.mark.parametrize("stepped", [False, True])
def test_the_leaders_pairs_are_corrected_over_all_pairs(n_candidates, spread, stepped, leader):
    scores = scores_of(n_candidates, 8, spread)
    scores = scores.round() if stepped else scores
    scores[1], scores[2, 0] = scores[0], np.nan
    a, b = np.triu_indices(n_candidates, 1)
    gaps = scores[a] - scores[b]
    with np.errstate(all="ignore"):
        t = gaps.mean(axis=1) / gaps.std(axis=1, ddof=1) / np.sqrt(1 / 8 + 0.1)
    t[(gaps == 0).all(axis=1)] = 0
    expected = np.empty((n_candidates, n_candidates))
    expected[a, b] = expected[b, a] = holm(2 * stats.t.sf(np.abs(t), 7))
    found = compare_splits(scores, SplitDesign(0.1), leader=leader)
    assert_array_equal(found.a, leader or np.nanargmax(scores.mean(axis=1)))
    assert_allclose(found.p_adjusted, expected[found.a, found.b], rtol=1e-9)


def test_five_thousand_candidates_count_all_pairs_in_little_memory():
    tracemalloc.start()
    found = compare_splits(scores_of(5000, spread=300), SplitDesign(0.1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found.a) == 4999
    assert peak < 4e6
    assert_allclose(found.p_adjusted.min(), found.p.min() * 5000 * 4999 / 2)
    assert (found.p_adjusted >= np.minimum(found.p * 4999 * 4998 / 2, 1)).all()


def test_differences_without_variance():
    base = np.array([0.5, 0.75, 0.25, 0.5])
    scores = [base, base, base * (1 + 1e-15), base + 0.125]
    found = compare_splits(scores, SplitDesign(1 / 3), baseline=0, rope=0.01)
    assert_allclose([found.p, found.p_equal, 1 - found.p_better], [[1, 1, 0]] * 3, atol=1e-12)
    stepped = compare_splits(scores, SplitDesign(1 / 3), baseline=0, resolution=0.125)
    assert_allclose(stepped.t, [0, 0, 2 / np.sqrt(1 / 4 + 1 / 3)])


def test_one_candidate_has_no_pairs():
    assert (
        len(compare_splits(scores_of(1), SplitDesign(0.1)).p)
        == len(compare_replicates(scores_of(1)).p)
        == 0
    )


@pytest.mark.parametrize(
    "n_splits, rope, message", [(1, None, "2 splits"), (5, -1, "rope"), (5, (2, 1), "rope")]
)
def test_bad_input_is_refused(n_splits, rope, message):
    with pytest.raises(ValueError, match=message):
        compare_splits(scores_of(3, n_splits), SplitDesign(0.1), rope=rope)


def test_bootstrap_comparison_by_hand():
    gaps = np.append(np.arange(-3.0, 96), np.nan)  # 4 of 99 are at or below zero
    found = compare_replicates([gaps, np.zeros(100)], 0.5, rope=(-1, 10))
    assert_allclose([found.difference, found.low, found.high], [[46], [21.5], [70.5]])
    assert_allclose(found.p, 2 * 5 / 100)
    assert_allclose(np.ravel(found[-3:]), np.array([2, 12, 85]) / 99)
    assert compare_replicates([gaps, gaps * 0], estimates=[50, 1]).difference == 49


def test_a_clear_bootstrap_lead_survives_many_pairs():
    scores = scores_of(30, 200, spread=0)
    scores[7] += 10
    scores[:, 0] = scores[3] = np.nan
    found = compare_replicates(scores)
    assert_array_equal(found.a, 7)
    assert_array_equal(found.p_adjusted < 0.001, found.b != 3)
    assert_allclose(np.nanmin(found.p_adjusted), np.nanmin(found.p) * 29 * 28 / 2)
    assert compare_replicates(scores[[0, 0]]).p == 1


@pytest.mark.parametrize("n_rows", [12, 30])
def test_resamples_of_few_rows_are_no_surer_than_the_paired_t_test(n_rows):
    random = np.random.default_rng(0)
    gaps = stats.norm.ppf((np.arange(n_rows) + 0.5) / n_rows) + 2 / np.sqrt(n_rows)
    means = random.choice(gaps, (40_000, n_rows)).mean(axis=1)
    replicates, want = [means, 0 * means], stats.ttest_1samp(gaps, 0)
    found = compare_replicates(replicates, estimates=[gaps.mean(), 0], n_rows=n_rows)
    assert compare_replicates(replicates).p < 0.05 < found.p
    assert_allclose(found.p, want.pvalue, atol=0.002)
    assert_allclose(np.ravel([found.low, found.high]), want.confidence_interval(), atol=0.01)
