"""Curves and their bands, against scikit-learn, SciPy and plain loops."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_iris, make_multilabel_classification
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv.results.curves import curve_table, predicts_amounts
from dcv.splits import Bootstrap

KINDS = ["roc", "pr", "calibration", "decision"]


def rows(n=600, n_features=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, n_features))
    risk = expit(1.5 * X[:, 0] - 0.5)
    return X, (random.random(n) < risk).astype(int), risk


def fixed(y, predicted, scoring="brier", **keywords):
    return dcv.bootstrap_predictions(y, predicted, scoring=scoring, n_replicates=5, **keywords)


def by_hand(kind, x, y, p, weights=None, edges=None):
    if kind == "roc":
        return np.interp(x, *roc_curve(y, p, sample_weight=weights)[:2]) * (x > 0)
    if kind == "pr":
        precision, recall, _ = precision_recall_curve(y, p, sample_weight=weights)
        return np.array([precision[recall >= at - 1e-9][-1] for at in x])
    if kind == "decision":
        gains = ((p >= t) * (y - (1 - y) * t / (1 - t)) for t in x)
        return np.array([np.average(gain, weights=weights) for gain in gains])
    bins = (np.quantile(p, np.arange(1, 10) / 10) if edges is None else edges).searchsorted(p)
    weights = np.ones(len(y)) if weights is None else weights
    values = y if kind == "calibration" else y - p
    return np.bincount(bins, weights * values) / np.bincount(bins, weights)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_curve_is_that_of_the_pooled_predictions(kind, is_weighted):
    X, y, _ = rows()
    weights = np.where(X[:, 1] > 0, 4.0, 1.0) if is_weighted else None
    results = dcv.evaluate(LogisticRegression(), X, y, sample_weight=weights)
    held, curve = results.predictions.sort_values("row"), results.curve(kind)
    want = by_hand(kind, curve["x"].to_numpy(), y, held["probability_1"].to_numpy(), weights)
    np.testing.assert_allclose(curve["y"][4:], want[4:], atol=0.02 if kind == "pr" else 1e-9)
    assert ((curve["low"] <= curve["y"]) & (curve["y"] <= curve["high"])).all()


def test_calibration_has_the_points_of_scikit_learn():
    _, y, risk = rows()
    curve = fixed(y, risk).curve("calibration")
    want = calibration_curve(y, risk, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([curve["y"], curve["x"]], want)
    for point in curve.itertuples():
        wilson = stats.binomtest(round(60 * point.y), 60).proportion_ci(method="wilson")
        assert point.low <= wilson.low + 1e-9 and wilson.high - 1e-9 <= point.high


@pytest.mark.parametrize("kind", [*KINDS, "residuals"])
@pytest.mark.parametrize("has_groups", [False, True])
def test_a_band_is_as_wide_as_that_of_a_bootstrap(kind, has_groups):
    X, y, p = rows(3000)
    random, units = np.random.default_rng(1), np.arange(3000).reshape(-1, 20 if has_groups else 1)
    signal = 1.5 * X[:, 0] + random.normal(0, 2, len(units)).repeat(units.shape[1])
    y = signal if kind == "residuals" else (random.random(3000) < expit(signal)).astype(int)
    groups = np.arange(3000) // 20 if has_groups else None
    curve = fixed(y, p, "mse" if kind == "residuals" else "brier", groups=groups).curve(kind)
    curve, edges = curve[curve.index % 10 == 5] if len(curve) > 10 else curve, None
    edges = np.quantile(p, np.arange(1, 10) / 10)
    draws = (units[random.integers(len(units), size=len(units))].ravel() for _ in range(200))
    found = [by_hand(kind, curve["x"].to_numpy(), y[r], p[r], edges=edges) for r in draws]
    ratios = (curve["high"] - curve["low"]) / (2 * 1.96 * np.std(found, axis=0))
    assert 0.9 < ratios.median() < 1.2


def test_repeats_do_not_pass_for_more_rows():
    X, y, _ = rows()
    once, often = (dcv.evaluate(LogisticRegression(), X, y, repeats=n) for n in (1, 6))
    for kind in KINDS:
        one, other = ((c["high"] - c["low"]).mean() for c in (once.curve(kind), often.curve(kind)))
        assert other == pytest.approx(one, rel=0.15)


def test_errors_that_last_widen_the_band_in_time():
    random = np.random.default_rng(0)
    predicted = random.normal(size=1600)
    y = predicted + random.normal(size=16).repeat(100) + random.normal(0, 0.1, 1600)
    plain, in_time = (fixed(y, predicted, "mse", block=b).curve("residuals") for b in (None, 100))
    assert ((in_time["high"] - in_time["low"]) > 2 * (plain["high"] - plain["low"])).all()


def test_ties_and_perfect_scores():
    y = np.repeat([0, 1], 50)
    perfect = fixed(y, y * 0.8 + 0.1).curve("roc").iloc[50]
    assert perfect["y"] == 1 and perfect["low"] < 0.95
    tied = fixed(y, np.full(100, 0.5))
    np.testing.assert_allclose(tied.curve("roc")["y"], tied.curve("roc")["x"])
    np.testing.assert_allclose(tied.curve("pr")["y"], 0.5)
    assert tied.curve("calibration")[["x", "y"]].to_numpy().tolist() == [[0.5, 0.5]]


def test_each_class_has_a_curve_even_if_a_fold_lacks_it():
    X, y = load_iris(return_X_y=True)
    y = np.array(["a", "b", "c", "rare"])[np.append(y[:-1], 3)]
    results = dcv.evaluate(LogisticRegression(max_iter=500), X, y)
    curve, held = results.curve("roc"), results.predictions
    assert curve["label"].unique().tolist() == ["a", "b", "c", "rare"]
    own, want = curve[curve["label"] == "b"], (held["actual"] == "b", held["probability_b"])
    assert np.trapezoid(own["y"], own["x"]) == pytest.approx(roc_auc_score(*want), abs=0.01)


def test_several_targets_have_named_predictions_and_curves():
    X, y = make_multilabel_classification(150, n_classes=2, random_state=0)
    y = pd.DataFrame(y, columns=["sport", "news"])
    model = MultiOutputClassifier(LogisticRegression(max_iter=500))
    results = dcv.evaluate(model, X, y, cv=3, scoring="accuracy")
    held = results.predictions
    assert ((held["probability_news"] > 0.5) == held["prediction_news"]).all()
    assert held["actual_news"].tolist() == y["news"][held["row"]].tolist()
    assert results.curve("calibration")["label"].unique().tolist() == ["sport", "news"]
    amounts = dcv.evaluate(LinearRegression(), X, y + X[:, :1], cv=3)
    assert amounts.curve("residuals")["label"].unique().tolist() == ["sport", "news"]


def test_each_model_keeps_the_responses_that_it_has():
    X, y, _ = rows(200)
    results = dcv.evaluate({"logistic": LogisticRegression(), "margin": LinearSVC()}, X, y)
    assert results.curve("roc")["candidate"].unique().tolist() == ["logistic", "margin"]
    assert results.curve("calibration")["candidate"].unique().tolist() == ["logistic"]


def test_calibration_is_corrected_for_optimism_as_by_a_loop(tmp_path):
    X, y, _ = rows(150, 25)
    model = LogisticRegression(C=10, tol=1e-8, max_iter=1000)
    dcv.bootstrap(model, X, y, n_replicates=30, estimates=["optimism"]).save(tmp_path)
    results, apparent = dcv.load(tmp_path), model.fit(X, y).predict_proba(X)[:, 1]
    edges, optimism = np.quantile(apparent, np.arange(1, 10) / 10), []
    for drawn, _ in Bootstrap(30).split(X):
        p = model.fit(X[drawn], y[drawn]).predict_proba(X)[:, 1]
        gaps = pd.Series(y - p).groupby(edges.searchsorted(p)).mean()
        optimism.append(
            gaps - pd.Series((y - p)[drawn]).groupby(edges.searchsorted(p[drawn])).mean()
        )
    before, curve = by_hand("calibration", None, y, apparent), results.curve("calibration")
    np.testing.assert_allclose(curve["apparent"], before)
    want = (before + pd.DataFrame(optimism).mean().sort_index()).clip(0, 1)
    np.testing.assert_allclose(curve["y"], want, atol=0.01)
    assert curve["y"].iloc[-1] < before[-1] - 0.03
    assert "apparent" not in results.curve("calibration", method="held_out")


def test_stability_is_the_spread_of_a_rows_predictions():
    X, y, _ = rows(80)
    results = dcv.bootstrap(LogisticRegression(), X, y, n_replicates=40)
    own = results.predictions.query("row == 7")["probability_1"]
    found = results.stability(level=0.8).set_index("row").loc[7]
    want = [len(own), own.mean(), own.std(), *own.quantile([0.1, 0.9])]
    np.testing.assert_allclose(found[["n_fits", "mean", "std", "low", "high"]].tolist(), want)
    with pytest.raises(ValueError, match="one fit"):
        dcv.evaluate(LogisticRegression(), X, y).stability()


def test_what_does_not_suit_says_why():
    X, y, risk = rows(100)
    classes = dcv.search(SVC(), {"C": [1, 2]}, X, y)
    amounts = dcv.evaluate(LinearRegression(), X, risk)
    for results, kind, message in [
        (classes, "roc", "predictions=True"),
        (classes, "residuals", "for predicted amounts"),
        (classes, "rock", "Did you mean 'roc'"),
        (amounts, "calibration", "Amounts have 'residuals'"),
        (dcv.bootstrap_statistic(np.mean, risk, n_replicates=5), "roc", "no predictions"),
        (fixed(y, 3 * risk, "roc_auc"), "calibration", "needs predict_proba"),
    ]:
        with pytest.raises(ValueError, match=message):
            results.curve(kind)
    with pytest.raises(ValueError, match="optimism"):
        amounts.curve("residuals", method="optimism")
    assert len(dcv.search(SVC(), {"C": [1]}, X, y, predictions=True).curve("roc")) == 101
    assert len(fixed(y, risk, "roc_auc").curve("calibration")) == 10


def test_whole_amounts_have_residuals():
    X, _, risk = rows(100)
    stars = (5 * risk).round()
    results = dcv.evaluate(DecisionTreeRegressor(), X, stars)
    assert predicts_amounts(results._view) and len(results.curve("residuals"))
    assert (fixed(stars, stars, "mae").curve("residuals")["y"] == 0).all()


@pytest.mark.parametrize("n_labels", [1, 2, 3])
def test_fixed_probabilities_have_curves_without_a_metric_being_named(n_labels):
    _, y, risk = rows(200)
    y, risk = (np.column_stack([each] * n_labels).squeeze() for each in (y, risk))
    results = fixed(y, risk, None)
    assert results.summary()["estimate"].item() == pytest.approx(roc_auc_score(y, risk))
    assert len(results.curve("calibration")) == 10 * n_labels


def test_a_roc_band_never_falls():
    X, y, _ = rows(300)
    curve = dcv.evaluate(LogisticRegression(), X, y, repeats=5).curve("roc")
    assert curve["low"].is_monotonic_increasing and curve["high"].is_monotonic_increasing


def test_bands_are_made_only_for_the_labels_asked_for():
    results = dcv.evaluate(LogisticRegression(max_iter=300), *load_iris(return_X_y=True), cv=2)
    every, one = results.curve("pr"), curve_table(results._view, "pr", 0.95, [0], labels=[1])
    pd.testing.assert_frame_equal(one, every[every["label"] == 1].reset_index(drop=True))
    with pytest.raises(ValueError, match="one level"):
        results.curve("pr", level=[0.8, 0.9])


def test_every_kind_is_drawn_from_its_table():
    X, y, risk = rows(120)
    X = pd.DataFrame(X, columns=["a", "b", "c"])
    groups, models = np.arange(120) // 10, {"one": LogisticRegression(), "two": LinearSVC()}
    results = dcv.evaluate(models, X, y, cv=3, groups=groups, importance=True)

    def drawn(figure, column):
        sources = (each.data_source.data for each in figure.renderers)
        return np.concatenate([data[column] for data in sources if column in data])

    for kind in KINDS:
        assert np.isin(results.curve(kind)["low"], drawn(results.plot(kind), "low")).all()
    assert np.isin(results.importance["low"], drawn(results.plot("importance"), "low")).all()
    assert np.isin(results.summary(by="b")["low"], drawn(results.plot(by="b"), "low")).all()
    best = results.summary().sort_values("rank")["candidate"].iloc[0]
    assert np.isin(results.group_scores(best)["score"], drawn(results.plot("groups"), "y")).all()
    amounts = dcv.evaluate(LinearRegression(), X, risk)
    assert np.isin(amounts.curve("residuals")["y"], drawn(amounts.plot("residuals"), "y")).all()
