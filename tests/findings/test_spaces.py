import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.svm import SVR

import dcv
from dcv.findings.spaces import pairs_of_values, unknown_parameters
from tests.studies.cases import X, y


def messages(results, code):
    return results.notes.query("code == @code")["message"].tolist()


@pytest.mark.parametrize(("strategy", "n_found"), [("grid", 0), ("random", 1), ("bayes", 1)])
def test_a_pair_stays_two_values(strategy, n_found):
    results = dcv.search(Ridge(), {"alpha": (0.01, 0.3)}, X, y, strategy=strategy)
    assert sorted(results.candidates["candidate"]) == ["alpha=0.01", "alpha=0.3"]
    found = messages(results, "pair_of_values")
    assert ["loguniform(0.01, 0.3)" in each for each in found] == [True] * n_found


def test_a_range_is_written_to_suit_its_ends():
    space = {"a": (3, 9), "b": (0.5, 0.8), "c": [1, 9], "d": (False, True), "e": (1, 2)}
    whole, real = pairs_of_values([space])
    assert "randint(3, 10)" in whole.fact
    assert "uniform(0.5, 0.3)" in real.fact


@pytest.mark.parametrize(
    ("library", "kind", "native"),
    [
        ("lightgbm", "LGBMRegressor", ["feature_fraction", "lambda_l1", "verbose", "max_bin"]),
        ("xgboost", "XGBRegressor", ["eta", "lambda", "rate_drop", "huber_slope", "nthread"]),
        ("catboost", "CatBoostRegressor", ["depth", "l2_leaf_reg"]),
    ],
)
def test_a_boosters_misspelt_parameter_is_found_and_its_native_ones_are_not(library, kind, native):
    booster = getattr(pytest.importorskip(library), kind)()
    space = {name: [1] for name in ("learning_rat", *native)}
    of_step = {f"last__{name}": values for name, values in space.items()}
    for model, part in [
        (booster, space),
        (Pipeline([("last", booster)]), of_step),
        (Pipeline([("last", Ridge())]), {"last": [booster], **of_step}),
    ]:
        (found,) = unknown_parameters(model, [part])
        assert "'learning_rat'" in found.fact
        assert "'learning_rate'" in found.fact


@pytest.mark.parametrize(("kernels", "n_found"), [(["linear"], 1), (["linear", "rbf"], 0)])
def test_a_parameter_that_changed_no_prediction_is_found(kernels, n_found):
    results = dcv.search(SVR(), {"kernel": kernels, "gamma": [0.1, 1], "C": [0.1, 1]}, X, y)
    assert [each.split()[0] for each in messages(results, "idle_parameter")] == ["gamma"] * n_found


@pytest.mark.parametrize("strategy", ["grid", "race", "auto"])
def test_a_search_in_which_every_fit_failed_raises_and_keeps_its_results(strategy, tmp_path):
    with dcv.options(store=tmp_path), pytest.raises(ValueError, match=r"Every fit.*NaN") as caught:
        dcv.search(Ridge(), {"alpha": [1, 2]}, np.where(X > 1, np.nan, X), y, strategy=strategy)
    assert messages(caught.value.results, "failed") == messages(dcv.load(tmp_path), "failed") != []
