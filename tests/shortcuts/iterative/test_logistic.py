import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

import dcv
from dcv.splits.bootstrap import Draws, Resamples
from tests.parity import answered_by, both, classification_data
from tests.shortcuts.separate_fits import reasons, run, same_responses, same_through_calls

CS = [0.01, 1, 0.1, 0.3, 0.03]
METHODS = ("predict_proba", "decision_function")


def random_case(draws, scalers):
    """A model with a tight tolerance, whose separate fits are therefore at the optimum."""
    X = draws.normal(size=(60, 4))
    y = np.array(list("abc"))[(X + draws.gumbel(size=X.shape))[:, : draws.integers(2, 4)].argmax(1)]
    X[:, 3] = [X[:, 3], X[:, 0], 1, np.arange(60) == 0][draws.integers(4)]
    X = (X + draws.choice([0, 3])) * draws.lognormal(size=4)
    last = LogisticRegression(
        tol=1e-9,
        max_iter=draws.choice([2000, 2000, 2000, 2]),
        solver=str(draws.choice(["lbfgs", "newton-cg", "newton-cholesky"])),
        fit_intercept=draws.random() < 0.8,
        class_weight=[None, "balanced", {"a": 3}][draws.integers(3)],
        warm_start=draws.random() < 0.2,
    )
    model = Pipeline([("scale", scalers[draws.integers(len(scalers))]), ("last", last)])
    weights = {"last__sample_weight": draws.uniform(0, 3, 60)} if draws.random() < 0.3 else {}
    return model, X, y, weights


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1))
def test_newton_finds_the_optimum_of_each_replicate(seed):
    draws = np.random.default_rng(seed)
    model, X, y, weights = random_case(draws, ["passthrough", StandardScaler()])
    X = [np.asarray, pd.DataFrame][draws.integers(2)](X)
    cv = [5, Resamples(Draws(60), 5, 60)][draws.integers(2)]
    with dcv.options(exact=False):
        same_responses(model, {"last__C": [0.05, 5]}, X, y, METHODS, cv, 1e-4, weights)


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1))
def test_a_path_finds_the_optimum_of_each_c(seed):
    draws = np.random.default_rng(seed)
    model, X, y, weights = random_case(draws, [MaxAbsScaler()])
    X = [np.asarray, sp.csr_array][draws.integers(2)](X)
    with dcv.options(exact=False):
        same_responses(model, {"last__C": CS}, X, y, METHODS, 2, 1e-4, weights)


def test_a_bootstrap_takes_one_real_fit_unless_exact():
    arguments = (LogisticRegression(max_iter=1000), {}, *load_iris(return_X_y=True))
    replicates = Resamples(Draws(150), 12, 150)
    with dcv.options(exact=True):
        assert run(*arguments, replicates).n_fits == 12
    outcomes = same_responses(*arguments, ("predict", "predict_proba"), replicates, 1e-2)
    assert (answered_by(outcomes, "logistic newton"), outcomes.n_fits) == (12, 2)


def test_a_replicate_without_a_class_gets_its_own_fit():
    X, y = classification_data()
    y[0] = 2
    replicates = Resamples(Draws(60), 12, 60)
    with dcv.options(exact=False):
        outcomes = same_responses(LogisticRegression(tol=1e-8), {}, X, y, METHODS, replicates, 1e-4)
    n_whole = sum(0 in replicates[number].train for number in range(12))
    assert answered_by(outcomes, "logistic newton") == n_whole < 12


@pytest.mark.parametrize("params", [{}, {"tol": 0.1}, {"max_iter": 3}])
def test_declines_a_model_that_stops_short_of_its_optimum(params):
    X, y = (part[::4] for part in load_breast_cancer(return_X_y=True))
    with dcv.options(exact=False):
        outcomes = same_responses(LogisticRegression(**params), {}, X, y, METHODS, cv=10)
    assert "stops before it converges" in reasons(outcomes)


@pytest.mark.parametrize("first", [StandardScaler(), MaxAbsScaler()])
def test_weak_penalties_whose_fits_stop_short_get_their_own(first):
    model, (X, y) = make_pipeline(first, LogisticRegression()), classification_data()
    grid = {"logisticregression__C": [*CS, 1e7]}
    with dcv.options(exact=False):
        outcomes = same_responses(model, grid, X + 5 * y[:, None], y, METHODS, within=2e-2)
    assert sum(answered_by(outcomes, f"logistic {name}") for name in ("newton", "path")) >= 15


@pytest.mark.parametrize("params", [{"solver": "liblinear"}, {"solver": "saga", "l1_ratio": 1}])
def test_declines_other_objectives(params):
    with dcv.options(exact=False):
        outcomes = run(LogisticRegression(**params), {"C": CS}, *classification_data())
    assert not any(answered_by(outcomes, f"logistic {name}") for name in ("newton", "path"))
    assert outcomes.finished.all()


def test_permutations():
    model, (X, y) = LogisticRegression(tol=1e-8), classification_data(n_classes=3)
    params = {"cv": 3, "n_permutations": 4, "scoring": "neg_log_loss"}
    with dcv.options(exact=False):
        want, got = both(lambda module: module.permutation_test_score(model, X, y, **params))
    np.testing.assert_allclose(np.hstack(got), np.hstack(want), rtol=1e-5)


@pytest.mark.parametrize(
    ("first", "name"), [(StandardScaler(), "logistic newton"), (MaxAbsScaler(), "logistic path")]
)
def test_every_call_behind_a_scaler(first, name):
    model, (X, y) = make_pipeline(first, LogisticRegression(tol=1e-8)), classification_data()
    with dcv.options(exact=False):
        assert answered_by(run(model, {"logisticregression__C": CS}, X, y), name) == 15
        same_through_calls(model, "logisticregression__C", CS, X, y, "neg_log_loss", 1e-5)


@pytest.mark.parametrize("n_events", [2, 30])
def test_without_a_penalty_only_replicates_that_have_an_optimum_are_answered(n_events):
    draws = np.random.default_rng(0)
    X, y = draws.normal(size=(120, 3)), draws.integers(2, size=120)
    # A resample that lacks the events of this category is separated by it.
    X[:, 2], y[:60] = np.arange(120) < 60, np.arange(60) < n_events
    model, replicates = LogisticRegression(C=np.inf, tol=1e-9), Resamples(Draws(120), 30, 120)
    outcomes = same_responses(model, {}, X, y, METHODS, replicates, 1e-4)
    n_bounded = sum(replicates[number].train.min() < n_events for number in range(30))
    assert answered_by(outcomes, "logistic newton") == n_bounded
    assert (n_bounded == 30) == (n_events == 30)


def mixed_table(n_classes):
    draws = np.random.default_rng(0)
    X = pd.DataFrame(draws.lognormal(size=(120, 3)), columns=["a", "b", "c"])
    y = (np.log(X).to_numpy() + draws.gumbel(size=X.shape))[:, :n_classes].argmax(axis=1)
    X["site"] = pd.Series(draws.choice(["n", "s", np.nan], 120), dtype=object).replace(
        "nan", np.nan
    )
    X["ward"] = np.where(np.arange(120) < 2, "rare", draws.choice(["u", "v"], 120))
    return X.assign(a=X["a"].mask(draws.random(120) < 0.3)), y


@pytest.mark.parametrize(
    ("strategy", "encoder", "n_classes", "cv", "serves_all"),
    [
        ("mean", OneHotEncoder(handle_unknown="ignore"), 2, None, True),
        ("median", OneHotEncoder(handle_unknown="ignore"), 3, None, True),
        ("constant", OneHotEncoder(handle_unknown="ignore"), 2, 10, True),
        ("mean", OneHotEncoder(handle_unknown="ignore"), 3, 10, True),
        ("median", OneHotEncoder(handle_unknown="ignore", drop="first"), 2, None, False),
        (
            "mean",
            make_pipeline(
                SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
            ),
            2,
            None,
            False,
        ),
    ],
)
def test_imputers_scalers_and_encoders_are_those_of_each_split(
    strategy, encoder, n_classes, cv, serves_all
):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy=strategy), StandardScaler()), ["a"]),
        (FunctionTransformer(np.log), ["b"]),
        (encoder, make_column_selector(dtype_exclude="number")),
        remainder="passthrough",
    )
    model = make_pipeline(columns, LogisticRegression(C=0.3, tol=1e-10, max_iter=1000))
    cv, (X, y) = cv or Resamples(Draws(120), 10, 120), mixed_table(n_classes)
    with dcv.options(exact=False):
        outcomes = same_responses(model, {}, X, y, METHODS[:1], cv, 1e-4)
    assert answered_by(outcomes, "logistic newton") in ([10] if serves_all else range(1, 10))


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler(), SimpleImputer()],
        [SimpleImputer(), FunctionTransformer(np.log)],
        [SimpleImputer(add_indicator=True)],
        [SimpleImputer(), FunctionTransformer(np.sort)],
    ],
)
def test_declines_steps_that_one_fit_cannot_stand_for(steps):
    (X, y), model = mixed_table(2), make_pipeline(*steps, LogisticRegression())
    outcomes = run(model, {}, X[["a", "b"]], y, Resamples(Draws(120), 10, 120))
    assert not answered_by(outcomes, "logistic newton")
