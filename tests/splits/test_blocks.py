import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dcv.splits.samples import BlockDraws


def test_rows_come_in_runs_that_wrap_and_match_the_counts():
    draws = BlockDraws(23, 5, seed=1)
    for replicate, counts in enumerate(draws.counts(range(20))):
        (rows,) = draws.rows([replicate])
        assert len(rows) == 23
        assert_array_equal(np.bincount(rows, minlength=23), counts)
        assert_array_equal(np.delete(np.diff(rows) % 23, [4, 9, 14, 19]), 1)


def test_the_ends_are_drawn_as_often_as_the_middle():
    assert_allclose(BlockDraws(23, 5).counts(range(4000)).mean(axis=0), 1, atol=0.06)


@pytest.mark.parametrize("length", [0, 23, 2.5, "5"])
def test_a_bad_length_is_refused(length):
    with pytest.raises(ValueError, match="block length"):
        BlockDraws(23, length)
