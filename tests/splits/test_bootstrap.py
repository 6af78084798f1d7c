import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from dcv.splits import Bootstrap
from dcv.splits.bootstrap import Draws

ROWS = np.arange(60)
DESIGNS = [
    {},
    {"strata": ROWS % 3},
    {"groups": ROWS % 12},
    {"strata": ROWS % 3, "groups": ROWS % 12},
]


@pytest.mark.parametrize("design", DESIGNS)
def test_a_replicate_depends_on_its_seed_and_number_alone(design):
    draws = Draws(60, 7, **design)
    block = draws.counts(range(10))
    assert_array_equal(pickle.loads(pickle.dumps(draws)).counts([9, 2, 9]), block[[9, 2, 9]])
    assert not np.array_equal(Draws(60, 8, **design).counts(range(10)), block)
    assert draws.counts([]).shape == (0, 60)


@pytest.mark.parametrize(
    "design, n_alike", list(zip(DESIGNS, [60, 20, 12, 4], strict=True)), ids=str
)
def test_counts_are_binomial(design, n_alike):
    counts = Draws(60, **design).counts(range(5000))
    assert_allclose(counts.mean(axis=0), 1, atol=0.06)
    shares = np.bincount(counts.ravel())[:4] / counts.size
    assert_allclose(shares, stats.binom.pmf(range(4), n_alike, 1 / n_alike), atol=0.01)


def test_large_draws_keep_their_size_and_are_uniform():
    counts = Draws(300_001).counts(range(3))
    assert_array_equal(counts.sum(axis=1), 300_001)
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 0.001


@pytest.mark.parametrize("n_rows", [50, 9000])
def test_strata_keep_their_sizes(n_rows):
    classes = np.random.default_rng(0).choice(["a", "b", "c"], n_rows, p=[0.1, 0.2, 0.7])
    for train, _ in Bootstrap(5, stratify=True).split(classes, classes):
        assert_array_equal(np.sort(classes[train]), np.sort(classes))


def test_groups_of_any_size_are_drawn_whole():
    groups = np.random.default_rng(0).integers(256, size=3000)
    first = np.unique(groups, return_index=True)[1]
    for counts in Draws(3000, groups=groups).counts(range(5)):
        assert_array_equal(counts, counts[first][groups])
        assert counts[first].sum() == 256


def test_splits_follow_the_counts():
    cv = Bootstrap(4, random_state=3)
    for (train, test), counts in zip(cv.split(ROWS), cv.draws(ROWS).counts(range(4)), strict=True):
        assert_array_equal(train, np.repeat(ROWS, counts))
        assert_array_equal(test, np.setdiff1d(ROWS, train))


def test_replicates_cost_no_memory_until_drawn():
    cv = Bootstrap(10**9)
    assert len(pickle.dumps(cv.draws(range(10**6)))) < 200
    assert len(next(cv.split(ROWS))[0]) == 60


def test_an_unseeded_splitter_draws_afresh():
    cv = Bootstrap(random_state=None)
    assert not np.array_equal(next(cv.split(ROWS))[0], next(cv.split(ROWS))[0])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Bootstrap(0), "n_replicates"),
        (lambda: Draws(1), "at least 2 rows"),
        (lambda: Draws(60, groups=ROWS * 0), "only one group"),
        (lambda: Draws(60, strata=ROWS), "only one row in each class"),
        (lambda: Draws(60, strata=ROWS % 2, groups=ROWS // 6), "more than one class"),
    ],
)
def test_impossible_draws_say_why(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("n_rows", [7, 1500, 300_000])
def test_the_rows_of_a_replicate_are_those_that_it_counts(n_rows):
    for groups in (None, np.arange(n_rows) // 2):
        draws = Draws(n_rows, seed=3, groups=groups)
        counted = [np.bincount(rows, minlength=n_rows) for rows in draws.rows(range(4))]
        np.testing.assert_array_equal(counted, draws.counts(range(4)))
