import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from dcv.stats.selection import mean_scorer
from dcv.stats.variance import (
    SplitDesign,
    effective_number,
    error_of_splits,
    mean_deviations,
    share_that_flips,
    unit_deviations,
)

pytestmark = pytest.mark.filterwarnings("error")
VALUES = np.random.default_rng(0).normal(size=(2, 400))


def test_rows_give_the_standard_error_of_a_mean():
    error = np.linalg.norm(mean_deviations(VALUES, None, np.arange(400)), axis=1)
    assert_allclose(error, stats.sem(VALUES, axis=1))


def test_one_pass_gives_the_jackknife_of_unequal_weighted_groups():
    units, weights = np.sqrt(np.arange(400)).astype(int), np.arange(400) % 3 + 0.5
    left_out = unit_deviations(mean_scorer(VALUES, weights), units, 100, 0)
    assert_allclose(mean_deviations(VALUES, weights, units), left_out)


def test_halves_give_the_error_of_a_mean_and_of_a_median():
    def score(counts):
        return np.transpose([[np.mean(v), np.median(v)] for v in map(VALUES[0].repeat, counts)])

    error = np.linalg.norm(unit_deviations(score, np.arange(400), 400, 0), axis=1)
    assert_allclose(error, np.sqrt([1, np.pi / 2]) / 20, rtol=0.25)


def test_rows_take_over_only_where_they_suffice_and_explain_the_splits():
    folds, corrected = SplitDesign(0.25), np.sqrt(0.45)
    assert_allclose(error_of_splits(1, 5, folds, 0.5, 99, True), [0.5 * np.sqrt(2), 99])
    assert_allclose(error_of_splits(1, 5, folds, 0.1, 99, True), [corrected, 4])
    assert_allclose(error_of_splits(1, 5, folds, 0.5, 99, False), [corrected, 4])
    assert_allclose(error_of_splits(1, 5, folds, 0.9, 99, False), [0.9, 4])


def test_copies_of_a_window_add_nothing():
    scores = VALUES[0, :4]
    apart = error_of_splits(scores.std(ddof=1), 4, SplitDesign(0.1))
    assert_allclose(error_of_splits(scores.repeat(9).std(ddof=1), 36, SplitDesign(0.1, 4)), apart)


def test_unequal_groups_count_as_fewer():
    assert effective_number([5, 5, 5]) == 3 and effective_number([400, 3, 3]) < 1.1


def test_the_labels_that_flip_are_those_that_a_shift_takes_across_the_threshold():
    random = np.random.default_rng(0)
    chance = 0.5 + 0.1 * random.normal(size=100_000)
    y, says = random.random(len(chance)) < chance, chance > 0.5
    found = share_that_flips(y.mean(), 0.002, says.mean(), (says & y).mean())
    assert found == pytest.approx(np.mean(abs(chance - 0.5) < 0.002) / 2, rel=0.1)
    assert share_that_flips(0.2, 0.02, 0.0, 0.0) < 1e-6  # a clear majority stays
