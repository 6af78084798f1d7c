import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.metrics import f1_score

from dcv.stats.intervals import f1_drift

pytestmark = pytest.mark.filterwarnings("error")


def test_without_skill_f1_can_be_anything_up_to_that_of_always_saying_yes():
    fall, rise = f1_drift(0.5, [0.5, 0, 1], [0.25, 0, 0.5], 400, [0.95])
    own = np.c_[[0.5, 0, 2 / 3]]
    assert_allclose(np.c_[own + fall, own + rise], [[0, 2 / 3]] * 3, atol=1e-6)


def test_a_constant_prediction_of_a_clear_majority_stays():
    assert_allclose(f1_drift(0.2, [0], [0], 400, [0.95]), 0)


def test_it_is_the_change_in_f1_when_the_threshold_moves_by_the_error_of_the_share():
    random = np.random.default_rng(0)
    chance = 0.5 + 0.1 * random.normal(size=100_000)
    y, says = random.random(len(chance)) < chance, chance > 0.5
    error = norm.ppf(0.975) * 0.5 / np.sqrt(400)
    moved = [f1_score(y, chance > 0.5 + shift) - f1_score(y, says) for shift in (error, -error)]
    found = f1_drift(y.mean(), [says.mean()], [(says & y).mean()], 400, [0.95])
    assert_allclose(np.ravel(found), moved, atol=0.01)
