import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPRegressor

from dcv.cli.dataset import load_dataset
from dcv.cli.models import build, read_space
from dcv.cli.preparation import Features, preparation
from dcv.cli.spec import BUILT_IN, Data, Model
from dcv.cli.target import read_target


def target_of(values, hint=None, **data):
    counts = pd.Series(values).value_counts()
    return read_target(counts, Data(file="", target="y", **data), hint, [])


@pytest.mark.parametrize(
    ("values", "positive"),
    [
        (["yes", "yes", "no"], "yes"),
        (["fire", "fire", "not fire"], "fire"),
        (["ckd", "ckd", "notckd"], "ckd"),
        (["Churn", "Churn", "NoChurn"], "Churn"),
        (["tested_positive", "tested_positive", "tested_negative"], "tested_positive"),
        (["normal", "normal", "notable"], "notable"),
        (["1", "1", "0"], "1"),
        (["benign", "malignant", "benign"], "malignant"),
        (["bad", "good", "good"], "bad"),
        ([2, 2, 1], 2),
        ([True, True, False], True),
    ],
)
def test_the_positive_class(values, positive):
    encoded = target_of(values).encoded(pd.Series(values))
    assert encoded.tolist() == [value == positive for value in values]


def test_the_task():
    assert target_of(range(10)).classes == list(range(10))
    assert target_of(range(11)).classes is None
    assert target_of([0.5, 1, 2]).classes is None
    assert target_of(range(5), hint="regression").classes is None
    assert len(target_of([*range(20)] * 2, task="classification").classes) == 20


@pytest.mark.parametrize(
    ("values", "said"),
    [([1, 1], "one value"), (["yes", "Yes", "no"], "alike"), (list("abcdefghijklm"), "too many")],
)
def test_targets_that_are_refused(values, said):
    with pytest.raises(ValueError, match=said):
        target_of(values)


@pytest.fixture
def mixed(tmp_path):
    rng, n = np.random.default_rng(0), 60
    columns = {
        "n": np.arange(n),
        "customerId": rng.permutation(n) * 7,
        "paid": rng.permutation(n) * 7,
        "name": [f"person {number}" for number in range(n)],
        "same": 1,
        "size": pd.array([None, *rng.integers(9, size=n - 1)], "Int64"),
        "member": pd.array([None, *(rng.random(n - 1) < 0.5)], "boolean"),
        "town": pd.Categorical([None, "rare", *rng.choice(["a", "b"], n - 2)]),
        "joined": pd.to_datetime([None, *rng.integers(900, size=n - 1)], unit="D", utc=True),
        "tags": [["a"]] * n,
        "y": pd.Categorical(["no", "yes"] * (n // 2)),
    }
    pd.DataFrame(columns).to_parquet(tmp_path / "mixed.parquet")
    return lambda **data: load_dataset(
        Data(file=str(tmp_path / "mixed.parquet"), target="y", **data), None, False, []
    )


def test_ids_and_free_text_are_left_out_unless_kept(mixed):
    assert mixed().features.used == ["paid", "size", "member", "joined", "town"]
    assert {"n", "name"} < set(mixed(keep=["N", "name"]).features.used)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_model_takes_gaps_dates_and_unseen_categories(mixed, name):
    dataset = mixed()
    X, y = dataset.table.drop(columns="y"), dataset.table["y"]
    for classifies in (True, False)[: 1 if name == "logistic" else 2]:
        model = build(name, Model(), None, dataset.features, classifies)
        assert np.isfinite(model.fit(X[2:], y[2:]).predict(X[:2])).all()


def test_a_large_table_is_sparse_only_for_a_model_that_takes_that():
    X = pd.DataFrame({"x": np.arange(60.0) % 7, "town": ["a", "b", "c"] * 20})
    y = 10.0 * (X["town"] == "b")
    features = Features(numbers=["x"], categories={"town": 3}, n_rows=10**8)
    own = build("own", Model(), HistGradientBoostingRegressor(), features, False)
    np.testing.assert_allclose(own.fit(X, y).predict(X), y, atol=0.01)
    rows = build("ridge", Model(), None, features, False)[0].fit_transform(X)
    assert rows.nnz <= 120 and rows.dtype == float


def test_the_one_hot_width_is_limited():
    features = Features(categories={f"c{number}": 500 for number in range(201)})
    with pytest.raises(ValueError, match="20,100 one-hot columns"):
        preparation(features, scales=True, one_hot=True)


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("3, 0.5,None,true,relu", [3, 0.5, None, True, "relu"]),
        ("(5,),(5, 5)", [(5,), (5, 5)]),
        ("1..9:3", [1, 5, 9]),
        ("0..1:3", [0, 0.5, 1]),
        ("log:1e-2..1:3", [0.01, 0.1, 1]),
        ([[5, 5], "None"], [(5, 5), None]),
    ],
)
def test_spaces(typed, values):
    assert read_space({"alpha": typed}, MLPRegressor()) == {"alpha": values}


def test_ranges_cover_their_ends():
    ranges = read_space({"max_iter": "1..3", "alpha": "0..1"}, MLPRegressor())
    assert set(ranges["max_iter"].rvs(50, random_state=0)) == {1, 2, 3}
    assert 0 < ranges["alpha"].rvs(random_state=0) < 1
