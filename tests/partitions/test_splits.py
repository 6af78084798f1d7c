import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import dcv
from dcv.partitions.assignments import poisson_counts
from dcv.partitions.table import PartitionedTable
from dcv.splits import Bootstrap, Rolling
from dcv.splits.hashing import hash_labels
from tests.partitions.tables import CUTS, columns, cut, frame, pairs_of


def as_lists(pairs):
    return [[side.tolist() for side in pair] for pair in pairs]


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"y": "label", "classifies": True},
        {"y": "kind", "groups": "shop", "classifies": True},
        {"time": "day"},
        {"cv": Bootstrap(6)},
        {"cv": Bootstrap(6), "groups": "shop"},
    ],
)
def test_splits_do_not_depend_on_the_partitions(given):
    first, *others = (as_lists(pairs_of(cut(frame(), cuts), **given)) for cuts in CUTS)
    assert others == [first, first]
    assert not any(set(train) & set(test) for train, test in first)


def test_folds_are_even_seeded_and_stratified():
    table = frame().sort_values("kind")  # so most partitions lack a class
    pairs = pairs_of(cut(table), y="kind", classifies=True)
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(240))
    counts = np.array([np.bincount(table.kind.iloc[test]) for _, test in pairs])
    assert counts.sum(axis=1).tolist() == [48] * 5
    assert np.ptp(counts, axis=0).max() <= 2
    assert as_lists(pairs) != as_lists(pairs_of(cut(table), y="kind", classifies=True, seed=1))


@pytest.mark.parametrize("n_groups", [5, 20_000])
def test_groups_stay_whole_and_are_counted(n_groups):
    table = pd.DataFrame({"x": 0.0, "group": np.arange(40_000) % n_groups})
    for train, test in pairs_of(cut(table), groups="group"):
        assert not np.isin(table.group[test], table.group[train]).any()
        assert len(test) == pytest.approx(8000, rel=0.05)
    survey = PartitionedTable.open(cut(table), {"groups": "group"}, False).survey
    assert survey.n_groups == pytest.approx(n_groups, rel=0.05)


def test_equal_labels_hash_alike_in_any_type():
    forms = [[1, 2], [1.0, 2.0], np.array([1, 2], object), pd.Categorical([1, 2])]
    assert len({tuple(hash_labels(form)) for form in forms}) == 1


def test_windows_and_plain_folds_are_those_in_memory(cuts):
    table = frame()
    windows = Rolling(4, time="day").split(table)
    assert as_lists(pairs_of(cut(table, cuts), 4, time="day")) == as_lists(windows)
    assert as_lists(pairs_of(cut(table, cuts), KFold(7))) == as_lists(KFold(7).split(table))


@pytest.mark.parametrize("arrange", [lambda t: t, lambda t: t.set_index("day"), lambda t: t[::-1]])
def test_rows_sorted_by_date_are_in_time(arrange):
    table = arrange(columns("y", "day").sort_values("day"))
    days = table.reset_index().day.to_numpy()
    assert all(days[train].max() < days[test].min() for train, test in pairs_of(cut(table)))
    with pytest.raises(ValueError, match="sorted by date"):
        dcv.bootstrap(Ridge(), cut(table), "y")


def test_draws_are_poisson_and_independent():
    counts = poisson_counts(np.arange(100_000), 0, range(9))
    shares = np.bincount(counts.ravel())[:5] / counts.size
    np.testing.assert_allclose(shares, poisson.pmf(range(5), 1), atol=2e-3)
    assert np.abs(np.corrcoef([*counts, np.roll(counts[0], 1)]) - np.eye(10)).max() < 0.015
    np.testing.assert_array_equal(
        poisson_counts(np.arange(7, 20), 0, range(3, 6)), counts[3:6, 7:20]
    )


def test_a_splitter_that_leaks_is_refused():
    with pytest.raises(ValueError, match="cuts through groups"):
        dcv.evaluate(Ridge(), cut(columns("y", "shop")), "y", groups="shop", cv=KFold(3))
    with pytest.raises(ValueError, match="trains on the future"):
        dcv.evaluate(Ridge(), cut(columns("y", "day")), "y", time="day", cv=KFold(3))
