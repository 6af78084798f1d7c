import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.model_selection as sk
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import dcv
import dcv.model_selection as ms
from dcv.splits import Bootstrap, Rolling
from tests.partitions.tables import (
    FEATURES,
    assert_same_scores,
    columns,
    cut,
    frame,
    pairs_of,
    ways,
)

TREE = DecisionTreeRegressor(max_depth=3, random_state=0)
CLASSIFIER = DecisionTreeClassifier(max_depth=3, random_state=0)


def test_a_study_gives_the_numbers_in_memory(cuts):
    table = columns("label", "weight").sort_values("label")
    same = {"scoring": ["roc_auc", "accuracy"], "sample_weight": "weight", "predictions": True}
    ours = dcv.evaluate(CLASSIFIER, cut(table, cuts), "label", **same)
    pairs = pairs_of(cut(table), y="label", classifies=True)
    theirs = dcv.evaluate(CLASSIFIER, table, "label", cv=pairs, **same)
    assert ways(ours) == {"gathered"}
    assert_same_scores(ours, theirs)
    pd.testing.assert_frame_equal(ours.predictions, theirs.predictions.drop(columns="index"))


@pytest.mark.parametrize(
    ("column", "given"),
    [
        ("shop", {"groups": "shop", "cv": sk.GroupKFold(3)}),
        ("day", {"time": "day"}),
        ("day", {"cv": Rolling(3, gap="2D", time="day")}),
        ("kind", {"cv": sk.ShuffleSplit(2)}),
    ],
)
def test_splitters_and_inner_folds_are_those_in_memory(column, given):
    inner = ms.GridSearchCV(Ridge(), {"alpha": [1, 300]}, cv=2)
    models, table = (
        {"tree": TREE, "own folds": RidgeCV(cv=2), "nested": inner},
        columns("y", column),
    )
    ours = dcv.evaluate(models, cut(table), "y", **given)
    assert_same_scores(ours, dcv.evaluate(models, table, "y", **given))


def test_a_model_of_ones_own_gets_its_target_in_this_process():
    class Own(DecisionTreeRegressor):
        pass

    model, table = Own(max_depth=3, random_state=0), columns("y")
    ours = dcv.evaluate(model, cut(table), "y")
    assert_same_scores(ours, dcv.evaluate(model, table, "y", cv=pairs_of(cut(table), y="y")))


def test_a_bootstrap_fits_the_resamples_and_keeps_copies_together():
    table = columns("y")
    ours = dcv.bootstrap(TREE, cut(table), "y", n_replicates=3)
    expected = sk.cross_val_score(
        TREE, table[FEATURES], table.y, cv=pairs_of(cut(table), Bootstrap(3))
    )
    np.testing.assert_allclose(ours.scores.score, expected)
    table["y"] = np.random.default_rng(1).normal(size=len(table))
    tuned = ms.GridSearchCV(
        KNeighborsRegressor(), {"n_neighbors": [1, 30]}, cv=sk.KFold(3, shuffle=True)
    )
    assert dcv.bootstrap(tuned, cut(table), "y", n_replicates=3).scores.score.min() > -0.4


def test_categories_that_differ_between_partitions():
    table = columns("y", "shop").sort_values("shop", ascending=False)
    X = cut(table, "even", lambda piece: piece.astype({"shop": "category"}))
    model = HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3)
    ours = dcv.evaluate(model, X, "y", cv=sk.ShuffleSplit(2))
    assert_same_scores(ours, dcv.evaluate(model, X.compute(), "y", cv=sk.ShuffleSplit(2)))


def test_every_form_of_input(tmp_path):
    table = columns("y")
    X, y = table[FEATURES].to_numpy(), table.y.to_numpy()
    parts = cut(table)
    dd.from_pandas(table, 3).to_parquet(tmp_path)
    sparse = da.from_array(X, (100, 3)).map_blocks(sp.csr_matrix)
    forms = [
        (tmp_path, "y"),
        (f"{tmp_path}/*.parquet", "y"),
        (parts[FEATURES], parts.y),
        (parts[FEATURES].to_dask_array(), parts.y.to_dask_array()),
        (parts[FEATURES], y),
        (da.from_array(X, (70, 2)), da.from_array(y, 100)),
        (sparse, y),
    ]
    expected = sk.cross_val_score(TREE, X, y, cv=3)
    for form in forms:
        np.testing.assert_allclose(ms.cross_val_score(TREE, *form, cv=3), expected)
        np.testing.assert_allclose(dcv.evaluate(TREE, *form, cv=sk.KFold(3)).scores.score, expected)


@pytest.mark.parametrize("model", [CLASSIFIER, Ridge()])
def test_drop_ins_give_scikit_learns_answers(model):
    table, parts = frame(), cut(frame())
    name = "alpha" if isinstance(model, Ridge) else "max_depth"

    def answers(library, t):
        X, y, weights = t[FEATURES], t.kind, {"sample_weight": t.weight}
        grouped = {"groups": t.shop, "cv": sk.GroupKFold(3), "params": weights}
        search = library.GridSearchCV(model, {name: [1, 4]}, cv=3).fit(X, y, **weights)
        return [
            library.cross_validate(model, X, y, **grouped)["test_score"],
            library.cross_val_predict(model, X, y, cv=3),
            *library.validation_curve(model, X, y, param_name=name, param_range=[1, 2], cv=3),
            *library.learning_curve(model, X, y, train_sizes=[0.5, 1], cv=3),
            *library.permutation_test_score(model, X, y, n_permutations=2, cv=3),
            library.cross_val_score(library.GridSearchCV(model, {name: [1, 4]}, cv=2), X, y, cv=2),
            search.cv_results_["mean_test_score"],
            search.predict(table[FEATURES]),
        ]

    for ours, theirs in zip(answers(ms, parts), answers(sk, table), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8)


@pytest.mark.parametrize("largest_gathered", [0, 1e6])
def test_the_final_test_is_that_in_memory(monkeypatch, largest_gathered):
    monkeypatch.setattr("dcv.studies.partitioned._MOST_BYTES_OF_GATHERED_TEST", largest_gathered)
    table, space = columns("y"), {"max_depth": [1, 3]}
    for ours, theirs in [
        ({"test_size": 0.25},) * 2,
        ({"test": table[:50]},) * 2,
        ({"test": dd.from_pandas(table[:50], 2)}, {"test": table[:50]}),
    ]:
        found = dcv.search(TREE, space, cut(table), "y", cv=sk.KFold(3), **ours)
        expected = dcv.search(TREE, space, table, "y", cv=sk.KFold(3), **theirs)
        assert_same_scores(found, expected)
        np.testing.assert_allclose(found.final_test().estimate, expected.final_test().estimate)


def test_a_split_that_fits_no_worker_is_an_early_error(small_workers):
    table = cut(columns("label"), "even")
    message = r"192 rows \(.* kiB\).* a worker has 19.53 kiB.*epochs=.*max_train_rows="
    with pytest.raises(MemoryError, match=message):
        dcv.evaluate(LogisticRegression(), table, "label")
    with pytest.raises(MemoryError, match="smaller partitions"):
        dcv.evaluate(Ridge(), cut(columns("y"), "one"), "y")
    with pytest.raises(MemoryError, match="refit=False"):
        ms.GridSearchCV(LogisticRegression(), {"C": [1]}).fit(table, "label")


def test_a_sample_is_the_same_under_any_partitions(small_workers):
    table = columns("y")
    same = {"max_train_rows": 30, "scoring": ["r2", "mae"], "train_score": True}
    ours = dcv.search(TREE, {"max_depth": [1, 3]}, cut(table, "even"), "y", **same)
    assert ways(ours) == {"subsampled"}
    assert ours.best_model.tree_.n_node_samples[0] == 30
    assert_same_scores(
        ours, dcv.search(TREE, {"max_depth": [1, 3]}, dd.from_pandas(table, 7), "y", **same)
    )


def test_a_sample_of_all_rows_changes_nothing():
    parts = cut(columns("y"))
    ours = dcv.evaluate(TREE, parts, "y", max_train_rows=240)
    assert_same_scores(ours, dcv.evaluate(TREE, parts, "y"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda t: (t, "z"), "not a column"),
        (lambda t: (t, np.zeros(7)), "X has 240 rows"),
        (lambda t: (t, dd.from_pandas(frame().y, 2)), "7 partitions, but y has 2"),
        (lambda t: (t, t.y[t.a > 0]), "partition them alike"),
        (lambda t: (t.assign(y=t.y.where(t.a > 0)), "y"), "y is missing"),
        (lambda t: (t[t.a > 99], "y"), "no rows"),
        (lambda t: (t.shuffle("a"), "y"), "persist"),
        (lambda t: ("no such folder", "y"), "Parquet"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        dcv.evaluate(Ridge(), *arguments(cut(columns("y"))))
