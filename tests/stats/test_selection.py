import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dcv.stats.selection import (
    mean_scorer,
    out_of_bag_corrected,
    race_survivors,
    selection_corrected,
    simplest_within_one_error,
)


def test_the_best_of_useless_candidates_is_corrected_to_chance():
    tables = np.random.default_rng(0).integers(2, size=(60, 50, 100))
    corrected = [selection_corrected(mean_scorer(t), 100, n_replicates=100) for t in tables]
    assert tables.mean(axis=2).max(axis=1).mean() > 0.6
    assert_allclose(np.mean([found.estimate for found in corrected]), 0.5, atol=0.015)


@pytest.mark.parametrize("greater_is_better, ends", [(True, (0, 2)), (False, (1, 5))])
def test_selection_over_two_units_by_hand(greater_is_better, ends):
    # Half the draws take one unit twice, and the winner there is scored on the other.
    score = mean_scorer([[5, 0], [2, 1], [9, np.nan]])
    found = selection_corrected(score, 2, greater_is_better=greater_is_better)
    assert (found.low, found.high) == ends
    assert_allclose(found.estimate, np.mean(ends), rtol=0.1)


def test_selection_with_nothing_to_score_says_so():
    with pytest.raises(ValueError, match="No resample"):
        selection_corrected(mean_scorer(np.full((2, 5), np.nan)), 5)


@pytest.mark.parametrize("sign", [1, -1])
def test_out_of_bag_selection_by_hand(sign):
    # The means are 5, 4 and -9. The first one's 9 leaves it too little on the rows drawn.
    scores = sign * np.array([[9, 3, 3], [4, 4, 4], [-9, -9, -9]])
    assert_allclose(out_of_bag_corrected(scores, 0.4, greater_is_better=sign > 0)[0], sign * 10 / 3)
    assert out_of_bag_corrected(scores[:2], 0.4, greater_is_better=sign > 0)[0] == sign * 4.5


def test_one_standard_error_by_hand():
    # The best has s = 2: the error is 1 over 4 folds, and 1.41 over two repeats of 2.
    scores = np.array([[9, 9, 9, 13], [9.1] * 4, [8.8] * 4, [9.5] * 4, [20, 20, 20, np.nan]])
    complexity = [3, 2, 1, 2, 0]
    assert simplest_within_one_error(scores, complexity) == 3
    assert simplest_within_one_error(-scores, complexity, 2, greater_is_better=False) == 2
    assert simplest_within_one_error(scores, np.c_[complexity, range(5)]) == 1


@pytest.mark.parametrize("gap, kept", [(1.68, True), (1.69, False)])
def test_a_race_of_two_is_a_one_sided_paired_t_test(gap, kept):
    # t(2) = 2.920 and s = 1, so the limit is 2.920 / sqrt(3) = 1.686.
    losses = [[0, 0, 0], np.array([-1, 0, 1]) + gap]
    assert_array_equal(race_survivors(np.negative(losses)), [True, kept])


@pytest.mark.parametrize("wild", [[-1e6, 0, -10], [90, -80, 5]], ids=["last", "leading"])
def test_a_wild_candidate_does_not_stall_the_race(wild):
    scores = np.random.default_rng(0).normal(np.repeat([[1], [0]], 5, axis=0), 0.01, (10, 3))
    keep = race_survivors(np.vstack([scores, wild]))
    assert keep[scores.mean(axis=1).argmax()]
    assert not keep[5:10].any()


def test_races_drop_failures_at_once_and_never_equals():
    assert_array_equal(race_survivors([[1, 1], [0, 0], [2, np.nan]]), [True, True, False])
    assert race_survivors(np.tile([0.1, 0.2, 0.4], (5, 1))).all()


def test_a_race_drops_near_twins_that_cannot_gain_enough_to_matter():
    scores = np.array([0.5, 0.7, 0.6, 0.8]) + np.random.default_rng(0).normal(0, 1e-5, (6, 4))
    assert race_survivors(scores).sum() > 1
    assert np.flatnonzero(race_survivors(scores, negligible=0.1)) == scores.mean(axis=1).argmax()
