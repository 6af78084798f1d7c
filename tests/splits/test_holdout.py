import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupShuffleSplit,
    cross_validate,
    train_test_split,
)

from dcv.splits import Bootstrap, Holdout, Rolling

X = np.random.default_rng(0).normal(size=(120, 3))
CLASSES = (np.arange(120) % 4 == 0).astype(int)
GROUPS = np.arange(120) // 6


@pytest.mark.parametrize("cv", [Holdout(), Bootstrap(3), Rolling(3, gap=2)], ids=repr)
def test_public_splitters_work_in_scikit_learn(cv):
    scores = cross_validate(Ridge(), X, X[:, 0], cv=cv)["test_score"]
    search = GridSearchCV(Ridge(), {"alpha": [1, 1000]}, cv=cv).fit(X, X[:, 0])
    assert len(scores) == search.n_splits_ == cv.get_n_splits()
    assert search.best_score_ == pytest.approx(scores.mean())


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [Holdout(), Bootstrap(3)], ids=repr)
def test_scikit_learn_passes_the_groups_on(cv, routing):
    given = {"params": {"groups": GROUPS}} if routing else {"groups": GROUPS}
    with sklearn.config_context(enable_metadata_routing=routing):
        rows = cross_validate(Ridge(), X, X[:, 0], cv=cv, return_indices=True, **given)["indices"]
    for train, test in zip(rows["train"], rows["test"], strict=True):
        assert not set(GROUPS[train]) & set(GROUPS[test])


@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize("size", [0.33, 17])
def test_rows_are_those_of_train_test_split(size, stratify):
    expected = train_test_split(
        np.arange(120), test_size=size, random_state=5, stratify=CLASSES if stratify else None
    )
    (split,) = Holdout(size, 5, stratify=stratify).split(X, CLASSES)
    for rows, wanted in zip(split, expected, strict=True):
        assert_array_equal(rows, np.sort(wanted))


def test_groups_are_those_of_group_shuffle_split():
    names = [f"site {group}" for group in GROUPS]
    _, expected = next(GroupShuffleSplit(test_size=0.3, random_state=2).split(X, groups=names))
    assert_array_equal(next(Holdout(0.3, 2).split(X, groups=names))[1], expected)


def test_stratified_groups_share_out_a_rare_class():
    rare = (GROUPS < 5) & (np.arange(120) % 6 == 0)
    tested = set()
    for seed in range(40):
        train, test = next(Holdout(0.2, seed, stratify=True).split(X, rare, GROUPS))
        assert (len(test), rare[test].sum()) == (24, 1)
        assert not set(GROUPS[train]) & set(GROUPS[test])
        tested |= set(GROUPS[test])
    assert len(tested) == 20


@pytest.mark.parametrize("size", [0, 1.0, -1, 2.5, "20%", None, True, np.nan])
def test_a_bad_size_is_refused_at_once(size):
    with pytest.raises(ValueError, match="test_size must be"):
        Holdout(size)


@pytest.mark.parametrize(
    "cv, data, message",
    [
        (Holdout(120), {}, "none of the 120 rows"),
        (Holdout(), {"groups": np.zeros(120)}, "none of the 1 groups"),
        (Holdout(), {"groups": [1, 2]}, "each of 120 rows"),
        (Holdout(), {"groups": [None, *GROUPS[1:]]}, "missing for 1 of"),
        (Holdout(stratify=True), {}, "pass y"),
        (Holdout(stratify=True), {"y": X[:, 0]}, "continuous"),
    ],
)
def test_errors_name_their_cause(cv, data, message):
    with pytest.raises(ValueError, match=message):
        next(cv.split(X, **data))
