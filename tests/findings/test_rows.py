import contextlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn import datasets
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv
from dcv.findings import finding
from dcv.findings.sample import sample_of, some_rows
from dcv.model_selection import GridSearchCV
from tests.findings.cases import classification, found, regression


def about_rows(X, y, **arguments):
    model = DummyRegressor() if np.asarray(y).dtype.kind == "f" else DummyClassifier()
    findings = found(dcv.evaluate(model, X, y, **arguments))
    findings.pop("no_better_than_dummy", None)
    return findings


@pytest.mark.parametrize("cv", [5, KFold(5)])
@pytest.mark.parametrize(
    "model, make", [(Ridge(), regression), (RidgeClassifier(), classification)]
)
def test_clean_data_is_quiet(model, make, cv):
    for seed in range(25):
        X, y = make(100 + 20 * seed, 3 + seed % 6, seed)
        assert found(dcv.evaluate(model, X, y, cv=cv, train_score=True)) == {}, seed


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_the_bundled_sets_are_quiet(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    model = make_pipeline(StandardScaler(), Ridge() if name == "diabetes" else RidgeClassifier())
    assert found(dcv.evaluate(model, X, y, train_score=True)) == {}
    assert found(GridSearchCV(model, {}).fit(X, y).results_) == {}


def test_unshuffled_folds_over_ordered_rows():
    X, y = regression()
    X, y = X[y.argsort()], np.sort(y)
    assert "correlate at 1.00" in about_rows(X, y, cv=KFold(5))["ordered_rows"]
    assert "ordered_rows" in found(GridSearchCV(Ridge(), {}).fit(X, y).results_)
    for cv in (5, TimeSeriesSplit(), [(np.arange(150), np.arange(150, 200))]):
        assert "ordered_rows" not in about_rows(X, y, cv=cv)


def test_strata_undo_a_sort_by_class_but_not_runs():
    X, y = datasets.load_iris(return_X_y=True)
    assert {"ordered_rows", "class_missing"} <= set(about_rows(X, y, cv=KFold(3)))
    assert about_rows(X, y, cv=StratifiedKFold(3)) == {}
    assert "ordered_rows" in about_rows(X, np.arange(150) // 15 % 2, cv=StratifiedKFold(5))


def test_a_class_missing_from_a_fold():
    X, y = classification(60)
    labels = np.array(["no", "yes"], object)[y]
    assert about_rows(X, labels, cv=LeaveOneOut()) == {}
    labels[:3] = "rare"
    assert (
        "test rows of 2 of 5 splits lack a class ('rare')" in about_rows(X, labels)["class_missing"]
    )
    labels[:2] = "no"
    assert "training rows of 1 of 5" in about_rows(X, labels)["class_missing"]


CONTAINERS = [
    np.asarray,
    np.ndarray.tolist,
    pd.DataFrame,
    pl.DataFrame,
    sp.csr_matrix,
    sp.coo_array,
    lambda X: X.astype(object),
    lambda X: X.astype(np.float32).reshape(len(X), 2, -1),
    lambda X: pd.DataFrame(X).assign(kind=pd.Categorical(["a", None] * (len(X) // 2))),
    lambda X: pl.DataFrame(X).with_columns(kind=pl.lit("a")),
    lambda X: pd.DataFrame(X).astype("Float64"),
]


@pytest.mark.parametrize("contain", CONTAINERS)
def test_every_container_is_read(contain):
    X, y = regression(width=6)
    assert about_rows(contain(X), y) == {}
    X[:, 4] = np.exp(y)
    rows = np.r_[:200, :40]
    findings = about_rows(contain(X[rows]), y[rows])
    assert set(findings) == {"target_leak", "duplicate_rows"}
    assert "4" in findings["target_leak"]


def test_copies_count_only_across_folds():
    X, y = regression()
    X[::7, 3] = np.nan
    rows = np.tile(np.arange(200), 2)
    cv = [(np.arange(300), np.arange(300, 400))]
    assert "About 100.0% of the test rows" in about_rows(X[rows], y[rows], cv=cv)["duplicate_rows"]
    assert about_rows(X[rows], y[rows], groups=rows) == {}


@pytest.mark.parametrize("contain", [list, pd.Series, np.array])
def test_copied_texts(contain):
    texts, y = np.array([f"text {n}" for n in range(200)]), classification()[1]
    assert about_rows(contain(texts.tolist()), y) == {}
    rows = np.r_[:200, :40]
    assert set(about_rows(contain(texts[rows].tolist()), y[rows])) == {"duplicate_rows"}


def test_copies_in_a_table_larger_than_the_sample():
    X, y = regression(100_000, 3)
    rows = np.r_[:100_000, :5000]
    assert "At least" in about_rows(X[rows], y[rows])["duplicate_rows"]


@pytest.mark.parametrize("contain", [np.asarray, sp.csr_array])
def test_discrete_rows_that_are_equal_by_chance_are_no_copies(contain):
    for seed in range(10):
        levels = np.random.default_rng(seed).integers(4, size=(300, 3 + seed // 2))
        X = np.eye(4)[levels].reshape(300, -1)
        assert about_rows(contain(X), (levels.sum(axis=1) > 1.5 * levels.shape[1]) * 1) == {}


@pytest.mark.parametrize("width", [8, 3000])
def test_a_linear_combination_is_named(width):
    X = np.random.default_rng(0).normal(size=(300, width))
    table = pd.DataFrame(X).add_prefix("x")
    message = about_rows(table, 2 * X[:, 1] - X[:, 6] + 5)["target_leak"]
    assert "linear combination of 'x1' and 'x6'." in message


def test_a_difference_of_near_twins_is_named():
    X, y = regression()
    X[:, 3] *= 1000
    X[:, 4] = X[:, 3] + y
    assert "column 3 and column 4." in about_rows(X, y)["target_leak"]


def test_a_leak_with_gaps_or_noise():
    X, y = regression()
    for leak in (np.where(X[:, 3] > 1, np.nan, y), y + 0.05 * X[:, 3]):
        assert "from column 5 alone" in about_rows(np.c_[X, leak], y)["target_leak"]


def test_leaks_of_classes():
    X, y = classification()
    for leak in (np.where(y, "paid", "open"), y + 0.01 * X[:, 0], np.where(y, X[:, 3], np.nan)):
        assert (
            "from 'status' alone"
            in about_rows(pd.DataFrame(X).assign(status=leak), y)["target_leak"]
        )


def test_distant_classes_are_no_leak():
    for seed in range(10):
        X, y = datasets.make_blobs(200, 5, centers=2 + seed % 2, random_state=seed)
        assert about_rows(X, y) == {}
    assert "from column 5 alone" in about_rows(np.c_[X, y], y)["target_leak"]


def test_a_leak_of_a_rare_class():
    X, y = regression(20_000)
    y = (y > np.quantile(y, 0.997)) * 1
    assert about_rows(X, y) == {}
    assert "column 5" in about_rows(np.c_[X, y], y)["target_leak"]


def test_traits_of_groups_and_lags_of_a_series_are_no_leaks():
    X, y = classification(24)
    groups = np.arange(24).repeat(40)
    assert about_rows(X[groups], y[groups], groups=groups) == {}
    walk = np.random.default_rng(0).normal(0.1, 1, size=5002).cumsum()
    lags = np.c_[walk[:-2], walk[1:-1], np.arange(5000)]
    assert not {"target_leak", "id_column"} & set(about_rows(lags, walk[2:], time=np.arange(5000)))


def test_id_columns():
    X, y = regression()
    random = np.random.default_rng(0)
    table = pd.DataFrame(X).assign(
        price=random.choice(10**7, 200, replace=False),
        remark=[f"some words {n}" for n in range(200)],
        paid=random.choice(10**7, 200, replace=False),
    )
    assert about_rows(table, y) == {}
    ids = {"row": random.permutation(200), "key": [f"k{n}" for n in range(200)]}
    message = about_rows(table.assign(**ids, UserId=table["price"]), y)["id_column"]
    assert "in 'row', 'key' and 'UserId'," in message


@pytest.mark.parametrize(
    "X",
    [
        np.broadcast_to(0.0, (10**7, 10**5)),
        sp.eye_array(10**5, format="csr"),
        ["long text " * 10**4] * 10**5,
    ],
    ids=["dense", "sparse", "text"],
)
def test_samples_are_bounded(X):
    sample = sample_of(X, lambda most: some_rows(10**5, min(most, 1000)), 10_000)
    assert 100 <= len(sample.rows) <= 1000 and sample.values.size <= 2**20


def test_rows_that_no_check_can_read_are_still_studied(monkeypatch):
    monkeypatch.setattr(finding, "suppress", contextlib.suppress)
    y = regression()[1]
    results = dcv.evaluate(DummyRegressor(), [{"a": [n]} for n in range(200)], y)
    assert set(results.scores["status"]) == {"ok"}


@pytest.mark.parametrize("as_array", [False, True])
def test_an_id_is_said_not_to_repeat_only_if_it_does_not(as_array):
    draws, ids = np.random.default_rng(0), np.arange(50_000)
    ids[1] = ids[0]
    table = pd.DataFrame({"id": ids, "x": draws.normal(size=len(ids))})
    found = about_rows(table.to_numpy() if as_array else table, draws.normal(size=len(ids)))
    assert found["id_column"].startswith("Few values repeat")
