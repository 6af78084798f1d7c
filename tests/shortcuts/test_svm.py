import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from dcv.shortcuts.svm import Kernel
from tests.parity import answered_by, classification_data, regression_data
from tests.shortcuts.separate_fits import reasons, run, same_responses, same_through_calls

CS = [0.03, 0.1, 0.3, 1, 3, 10]


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1))
def test_responses_are_those_of_separate_fits(seed):
    draws = np.random.default_rng(seed)
    X = draws.normal(size=(320, draws.choice([3, 30])))
    X = [X, X.round(), X[draws.integers(0, 80, 320)], np.abs(X)][draws.integers(4)]
    signal = X[:, 0] + draws.normal(size=320)
    params = {
        "kernel": str(draws.choice(["rbf", "rbf", "linear", "poly", "sigmoid"])),
        "gamma": ["scale", "auto", 0.01][draws.integers(3)],
        "degree": int(draws.integers(1, 4)),
        "coef0": draws.choice([0, 0.5]),
        "shrinking": bool(draws.integers(2)),
    }
    if params["kernel"] == "rbf" and draws.random() < 0.4:
        X, params["gamma"] = X + draws.choice([0, 100]), draws.choice([0.1, 30])
    X = [np.asarray, np.float32, pd.DataFrame][draws.integers(3)](X)
    sizes = {"C": [0.01, 0.1, 0.3, 1]} if draws.random() < 0.7 else {"nu": [0.5, 0.6, 0.7, 0.8]}
    if draws.random() < 0.5:
        model = SVR(**params) if "C" in sizes else NuSVR(**params)
        same_responses(model, sizes, X, signal, cv=2, within=1e-10)
    else:
        y = np.array(list("abc"))[signal.argsort().argsort() * draws.integers(2, 4) // 320]
        params.update(break_ties=draws.random() < 0.3, class_weight={"a": 2})
        model = SVC(**params) if "C" in sizes else NuSVC(**params)
        same_responses(model, sizes, X, y, ("predict", "decision_function"), cv=2)


def test_libsvm_takes_the_same_steps_where_a_plain_product_would_mislead_it():
    X, y = regression_data(400)
    X += 60
    matrix = Kernel("rbf", 0.1, 3, 0.0).of_training_rows(X)
    want, got = SVR(gamma=0.1, C=10).fit(X, y), SVR(kernel="precomputed", C=10).fit(matrix, y)
    assert_array_equal(got.dual_coef_, want.dual_coef_)


def test_is_used_for_c_and_epsilon():
    grid = {"C": CS, "epsilon": [0.1, 0.5]}
    outcomes = same_responses(SVR(), grid, *regression_data(300), within=1e-10)
    assert answered_by(outcomes, "shared kernel") == 36


@pytest.mark.parametrize(
    "change",
    [lambda X, y: X + 20 * y[:, None], lambda X, y: X + 1e5],
    ids=["few support vectors", "a kernel that hangs on rounding"],
)
def test_without_a_matrix_each_member_is_fitted_just_once(change):
    X, y = classification_data(300)
    outcomes = same_responses(SVC(), {"C": CS}, change(X, y), y)
    assert (answered_by(outcomes, "shared kernel"), outcomes.n_fits) == (3, 18)


def test_wide_rows_afford_more_entries_worked_out_again():
    draws = np.random.default_rng(0)
    X, y = draws.normal(size=(300, 1500)), draws.integers(2, size=300)
    outcomes = same_responses(SVC(kernel="linear"), {"C": CS[:3]}, X, y, cv=2)
    assert answered_by(outcomes, "shared kernel") == 6


@pytest.mark.parametrize(
    ("params", "change", "reason"),
    [
        ({"cache_size": 0.1}, np.asarray, "cache_size"),
        ({"max_iter": 5}, np.asarray, "max_iter"),
        ({"probability": True}, np.asarray, "probability"),
        ({}, sp.csr_array, "sparse"),
    ],
)
def test_declines(params, change, reason):
    X, y = classification_data(300)
    scoring = "neg_log_loss" if "probability" in params else None
    outcomes = run(SVC(**params), {"C": CS}, change(X), y, scoring=scoring)
    assert reason in reasons(outcomes)
    assert not answered_by(outcomes, "shared kernel")


def test_every_call_behind_a_scaler():
    model, (X, y) = make_pipeline(StandardScaler(), SVC()), classification_data(480)
    assert answered_by(run(model, {"svc__C": CS}, X, y), "shared kernel") == 18
    same_through_calls(model, "svc__C", CS, X, y, "roc_auc")
