import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import LinearSVC

import dcv
from dcv.splits import Holdout
from tests.studies.cases import DAYS, GROUPS, X, Xc, y, yc

ENDS = ["low", "high"]
MODELS = {"ridge": Ridge(), "near": KNeighborsRegressor(), "mean": DummyRegressor()}


def test_the_corrected_t_by_name_at_each_level():
    results = dcv.evaluate(Ridge(), X, y, scoring=["mae", "r2"])
    scores = results.scores.query("metric == 'mae'")["score"]
    table = results.summary([0.8, 0.99], "corrected_t")
    assert table[["metric", "level"]].to_numpy().tolist() == [
        ["mae", 0.8],
        ["mae", 0.99],
        ["r2", 0.8],
        ["r2", 0.99],
    ]
    error = scores.std() * np.sqrt(1 / 5 + 1 / 4)
    assert_allclose(table[ENDS][:2].T, stats.t.interval([0.8, 0.99], 4, scores.mean(), error))
    assert_allclose(table[["std", "median"]].iloc[0], [scores.std(), scores.median()])
    assert_allclose(results.summary(0.5, "quantile")[ENDS].iloc[0], scores.quantile([0.25, 0.75]))
    assert table["high"].iloc[3] <= 1


@pytest.mark.parametrize("metric, n_rows", [("accuracy", 120), ("recall", 30), ("roc_auc", 60)])
@pytest.mark.parametrize("design", [{}, {"repeats": 3}, {"cv": dcv.splits.Bootstrap(20)}, None])
def test_a_perfect_score_has_the_width_of_an_exact_interval(metric, n_rows, design):
    labels = np.arange(120) % 4 == 0
    if design is None:
        results = dcv.bootstrap_predictions(labels, labels * 1, scoring=metric, n_replicates=20)
    else:
        model, features = KNeighborsClassifier(1), labels[:, None] * 1.0
        results = dcv.evaluate(model, features, labels, scoring=metric, **design)
    low, high = results.summary()[ENDS].iloc[0]
    exact = stats.binomtest(n_rows, n_rows).proportion_ci().low
    assert high == 1 and 1 - low == pytest.approx(1 - exact, rel=0.3)


def test_a_holdout_gets_wilson_for_a_proportion_and_bca_for_the_rest():
    train, test = next(Holdout(0.5).split(Xc))
    models = {"logistic": LogisticRegression(), "margin": LinearSVC()}
    table = dcv.evaluate(models, Xc, yc, cv=Holdout(0.5), scoring=["accuracy", "roc_auc"]).summary(
        0.8
    )
    assert table["method"].tolist() == ["wilson", "bca"] * 2
    model = LinearSVC().fit(Xc[train], yc[train])
    right = int(np.sum(model.predict(Xc[test]) == yc[test]))
    assert_allclose(table[ENDS].iloc[2], stats.binomtest(right, 60).proportion_ci(0.8, "wilson"))
    data = yc[test], model.decision_function(Xc[test])
    known = stats.bootstrap(
        data, roc_auc_score, paired=True, n_resamples=600, confidence_level=0.8, rng=0
    )
    assert_allclose(table[ENDS].iloc[3], known.confidence_interval, atol=0.015)


def test_a_holdout_of_groups_resamples_groups():
    shared_error = np.random.default_rng(0).normal(size=20)[GROUPS]
    cv = list(Holdout(0.5).split(X, groups=GROUPS))

    def width(**known):
        row = dcv.evaluate(
            DummyRegressor(), X, shared_error, cv=cv, scoring="mae", **known
        ).summary()
        return (row["high"] - row["low"]).item()

    assert 2.4 < width(groups=GROUPS) / width() < 4.6  # six equal rows to a group, and few groups


def test_a_users_metric_on_a_holdout_is_resampled_unless_it_reads_the_model():
    scoring = {
        "own": make_scorer(lambda truth, predicted: np.abs(truth - predicted).mean()),
        "mae": "mae",
        "size": lambda model, X, y: model.coef_.sum(),
    }
    results = dcv.evaluate(Ridge(), X, y, cv=Holdout(), scoring=scoring)
    table = results.summary()
    assert_allclose(table[ENDS].iloc[0], table[ENDS].iloc[1])
    assert table["method"][2] == "none" and "no_interval" in set(results.notes["code"])


def test_windows_in_time_are_marked_and_a_wrong_method_is_refused():
    results = dcv.evaluate(Ridge(), X, y, time=DAYS)
    assert "approximate" in results.summary()["method"].item()
    for wrong, message in (
        ({"method": "bca"}, "does not apply"),
        ({"level": 95}, "between 0 and 1"),
    ):
        with pytest.raises(ValueError, match=message):
            results.summary(**wrong)


def test_comparisons_are_t_tests_on_paired_rows_with_holm():
    results = dcv.evaluate(MODELS, X, y, scoring="mae")
    losses = results.predictions.eval("loss = abs(actual - prediction)")
    scores = losses.pivot(index="row", columns="candidate", values="loss")
    table = results.compare(rope=5)
    assert table[["a", "b"]].to_numpy().tolist() == [
        ["ridge", "near"],
        ["ridge", "mean"],
        ["near", "mean"],
    ]
    gaps = scores["ridge"] - scores["near"]
    posterior, row = stats.t(119, gaps.mean(), gaps.sem() * np.sqrt(2)), table.iloc[0]
    assert_allclose(
        row[["difference", "low", "high"]].tolist(), [gaps.mean(), *posterior.interval(0.95)]
    )
    assert_allclose([row["p"], row["p_better"]], [2 * posterior.sf(0), posterior.cdf(-5)])
    assert_allclose(table["p_adjusted"].min(), 3 * table["p"].min())
    assert results.compare(baseline="mean")["verdict"].tolist() == [
        "ridge is better",
        "near is better",
    ]
    with pytest.raises(ValueError, match="Did you mean 'mean'"):
        results.compare(baseline="meen")


@pytest.mark.parametrize("cv", [Holdout(0.5), dcv.splits.Bootstrap(50), 5])
def test_each_design_tells_a_real_lead_from_noise(cv):
    models = {"ridge": Ridge(), "twin": Ridge(1.001), "mean": DummyRegressor()}
    results = dcv.evaluate(models, X, y, cv=cv)
    assert results.compare()["verdict"].tolist() == [
        "within noise",
        "ridge is better",
        "twin is better",
    ]
    assert "is within noise" in " ".join(repr(results).split())


def test_f1_without_skill_allows_for_other_class_shares():
    random = np.random.default_rng(0)
    noise, labels = random.normal(size=(2000, 5)), random.integers(2, size=2000)
    useless, skilled = (
        dcv.evaluate(LogisticRegression(), features, labels, scoring="f1").summary().iloc[0]
        for features in (noise, noise + labels[:, None])
    )
    assert useless["low"] < 0.48 < useless["high"] and useless["high"] - useless["low"] > 0.25
    assert skilled["high"] - skilled["low"] < 0.07
