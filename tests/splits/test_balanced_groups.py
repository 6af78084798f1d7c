import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from dcv.data.table import as_table
from dcv.splits.safe import safe_splits


def test_many_groups_stay_whole_in_folds_that_share_out_a_rare_class():
    draws = np.random.default_rng(0)
    groups = np.repeat(draws.permutation(6000), draws.integers(1, 6, 6000))
    y = np.where(np.isin(groups, np.arange(10)), 2, draws.random(len(groups)) < 0.2)
    table = as_table(groups[:, None], y, groups)
    splits = safe_splits(5, table, classifies=True, seed=0)
    tests = [splits[number].test for number in range(5)]
    assert_array_equal(np.sort(np.concatenate(tests)), np.arange(len(y)))
    assert all(map(splits.is_complement, range(5)))
    assert [len(set(groups[test])) for test in tests] == [1200] * 5
    assert [len(set(groups[test][y[test] == 2])) for test in tests] == [2] * 5
    assert_allclose([np.mean(y[test] == 1) for test in tests], np.mean(y == 1), atol=0.005)
    assert_array_equal(safe_splits(5, table, True, seed=0)[0].test, tests[0])
    assert np.isin(safe_splits(5, table, True, seed=1)[0].test, tests[0]).mean() < 0.3
