"""Intervals take their variance from the held-out rows, by every way into dcv."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.datasets import make_moons, make_multilabel_classification
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    KFold,
    LeaveOneGroupOut,
    RepeatedStratifiedKFold,
    StratifiedKFold,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import dcv
from dcv.model_selection import GridSearchCV
from dcv.splits import Holdout, Rolling
from tests.findings.cases import found
from tests.studies.cases import DAYS, GROUPS, WEIGHTS, X, Xc, y, yc

RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(size=(2000, 5))
EVENTS = (RANDOM.random(2000) < expit(0.4 * FEATURES.sum(axis=1) - 3.3)) * 1
STRATA = StratifiedKFold(5, shuffle=True, random_state=0)
OWN_BRIER = metrics.make_scorer(
    lambda truth, risk: np.mean((truth - risk) ** 2), response_method="predict_proba"
)


def width(results):
    row = results.summary().iloc[0]
    return row["high"] - row["low"]


@pytest.fixture(scope="module")
def honest():
    """The width that the rows call for. Stratified folds alone show under half of it."""
    results = dcv.evaluate(GaussianNB(), FEATURES, EVENTS, cv=STRATA, scoring="brier")
    losses = results.predictions.eval("(actual - probability_1) ** 2")
    expected = 2 * 1.96 * np.sqrt(2) * losses.sem()
    assert width(results) == pytest.approx(expected, rel=0.03)
    assert np.ptp(results.summary(method="corrected_t")[["low", "high"]]) < expected / 2
    return expected


def test_a_drop_in_gets_the_rows_from_its_workers(honest, client):
    search = GridSearchCV(GaussianNB(), {"priors": [None]}, cv=STRATA, scoring="neg_brier_score")
    results = pickle.loads(pickle.dumps(search.fit(FEATURES, EVENTS))).results_
    assert width(results) == pytest.approx(honest, rel=0.03)
    assert results.summary()["estimate"].item() == pytest.approx(search.best_score_, rel=1e-12)


@pytest.mark.parametrize("fitting", [{}, {"epochs": 1}, {"max_train_rows": 1500}])
def test_partitions_send_back_their_rows(honest, fitting):
    chunked = da.from_array(FEATURES, (300, 5)), da.from_array(EVENTS, 300)
    results = dcv.evaluate(GaussianNB(), *chunked, scoring="brier", **fitting)
    assert width(results) == pytest.approx(honest, rel=0.05)


def test_a_fit_from_sums_has_the_estimate_of_a_plain_one():
    chunked = da.from_array(X, (50, 4)), da.from_array(y, 50)
    solved = dcv.evaluate(Ridge(), *chunked, scoring=["r2", "rmse"])
    with dcv.options(shortcuts=False):
        plain = dcv.evaluate(Ridge(), *chunked, scoring=["r2", "rmse"])
    assert "fit_exact" in set(solved.notes["code"])
    assert_allclose(solved.summary()["estimate"], plain.summary()["estimate"])


def test_a_study_too_large_to_keep_its_rows_keeps_a_sample(honest, monkeypatch):
    monkeypatch.setattr("dcv.studies.design.MOST_RESPONSES", 600)
    results = dcv.evaluate(GaussianNB(), FEATURES, EVENTS, scoring="brier")
    kept = results._outcomes["main"].kept
    assert "responses" not in kept
    assert 500 < sum(len(rows.numbers) for _, rows in kept["sample"][0]) < 700
    assert results.summary()["method"].item() == "corrected_t + rows"
    assert width(results) == pytest.approx(honest, rel=0.3)


def test_stored_trials_lend_their_sample_to_a_larger_search(tmp_path, monkeypatch):
    monkeypatch.setattr("dcv.studies.design.MOST_RESPONSES", 3000)

    def search(n):
        space = {"var_smoothing": np.logspace(-9, 0, 6)[:n]}
        return dcv.search(GaussianNB(), space, FEATURES, EVENTS, scoring="brier", refit=False)

    with dcv.options(store=tmp_path):
        search(1), search(2)
        resumed = search(6)
    assert resumed.work.n_fits == 20
    assert_frame_equal(resumed.summary(), search(6).summary())
    assert_frame_equal(dcv.load(tmp_path).summary(), resumed.summary())


@pytest.mark.parametrize("cv", [STRATA, Holdout(0.5)])
def test_a_metric_of_ones_own_keeps_its_interval(honest, tmp_path, cv):
    with dcv.options(store=tmp_path / "run"):
        results = dcv.evaluate(GaussianNB(), FEATURES, EVENTS, cv=cv, scoring=OWN_BRIER)
    assert width(dcv.load(tmp_path / "run")) == pytest.approx(honest, rel=0.3)
    results.save(tmp_path / "saved")
    for later in (dcv.load(tmp_path / "saved"), pickle.loads(pickle.dumps(results))):
        assert_frame_equal(later.summary(), results.summary())


def test_a_total_is_not_mistaken_for_a_mean():
    total = metrics.make_scorer(lambda truth, predicted: np.abs(truth - predicted).sum())
    assert dcv.evaluate(Ridge(), X, y, scoring=total).summary()["method"].item() == "corrected_t"


def test_the_estimate_is_pooled_only_where_dcv_chose_the_folds():
    results = dcv.evaluate(
        Ridge(), X, y, groups=GROUPS**2 // 30, sample_weight=WEIGHTS, scoring=["r2", "mae"]
    )
    held, table = results.predictions, results.summary()
    pooled = [
        metric(held["actual"], held["prediction"], sample_weight=WEIGHTS[held["row"]])
        for metric in (metrics.r2_score, metrics.mean_absolute_error)
    ]
    assert_allclose(table["estimate"], pooled)
    assert_allclose(table["mean"], results.scores.groupby("metric")["score"].mean()[["r2", "mae"]])
    for own in (
        dcv.evaluate(Ridge(), X, y, cv=KFold(10)),
        dcv.evaluate(LogisticRegression(), Xc, yc, cv=2, scoring="roc_auc"),
        dcv.evaluate(Ridge(), X, y, time=DAYS),
    ):
        assert_allclose(own.summary()["estimate"], own.summary()["mean"])


def test_tiny_centres_do_not_weigh_as_much_as_large_ones_unsaid():
    centres = np.repeat(np.arange(6), [3, 3, 3, 400, 400, 400])
    target = np.where(centres < 3, 0, RANDOM.normal(size=len(centres)))
    zero = DummyRegressor(strategy="constant", constant=0)
    results = dcv.evaluate(
        zero, target[:, None], target, groups=centres, cv=LeaveOneGroupOut(), scoring="mse"
    )
    assert f"it is {np.mean(target**2):.3g}" in found(results)["mean_of_splits"]
    assert "count as only 3" in found(results)["few_groups"]


def test_overlapping_windows_test_each_row_once():
    noise, time = RANDOM.normal(size=600), np.arange(600)
    apart, overlapping = (
        width(dcv.evaluate(DummyRegressor(), time[:, None], noise, time=time, cv=cv, scoring="mae"))
        for cv in (Rolling(4, test_size=56), Rolling(43, test_size=56, step=4))
    )
    assert 0.7 < overlapping / apart < 1.4


def test_several_labels_have_an_interval_on_a_holdout(monkeypatch):
    monkeypatch.setattr("dcv.results.row_errors._REPLICATES", 100)
    features, labels = make_multilabel_classification(120, n_classes=2, random_state=0)
    results = dcv.evaluate(KNeighborsClassifier(), features, labels, cv=5, scoring="roc_auc")
    assert results.summary()["method"].item() == "rows"
    results = dcv.evaluate(
        KNeighborsClassifier(), features, labels, cv=Holdout(0.5), scoring="roc_auc"
    )
    assert 0.05 < width(results) < 0.4


def test_repeats_shuffle_anew_and_keep_groups_whole():
    groups = np.sqrt(np.arange(120) * 4).astype(int)
    held = dcv.evaluate(GaussianNB(), Xc, yc, groups=groups, repeats=3).predictions
    held = held.assign(repeat=held["split"] // 5, group=groups[held["row"]])
    assert (held.groupby(["repeat", "group"])["split"].nunique() == 1).all()
    assert (held["row"].value_counts() == 3).all()
    assert held.groupby("split")["group"].agg(frozenset).nunique() >= 14
    once = dcv.evaluate(GaussianNB(), Xc, yc, groups=groups).predictions
    assert_allclose(held["row"][:120], once["row"])


@pytest.mark.parametrize(
    "given, message",
    [
        ({"cv": KFold()}, "its own splits"),
        ({"time": DAYS}, "one order"),
        ({"cv": 120}, "any shuffle"),
    ],
)
def test_repeats_that_could_not_differ_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        dcv.evaluate(Ridge(), X, y, repeats=2, scoring="mae", **given)


def test_within_noise_says_what_was_left_open():
    models = {"a": Ridge(), "b": Ridge(1.5)}
    results = dcv.evaluate(models, X, y)
    row = results.compare().iloc[0]
    assert (row["verdict"], row["remedy"]) == ("within noise", "repeats=5")
    assert row["could_miss"] == max(-row["low"], row["high"])
    assert f"a gap of up to {row['could_miss']:.2g}" in " ".join(repr(results).split())
    assert "times the rows" in dcv.evaluate(models, X, y, repeats=2).compare()["remedy"].item()


def test_scikit_learns_example_of_comparing_models():
    grid = [{"kernel": ["linear"]}, {"kernel": ["rbf"]}]
    cv = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    search = GridSearchCV(SVC(random_state=0), grid, scoring="roc_auc", cv=cv)
    row = search.fit(*make_moons(100, noise=0.352, random_state=1)).results_.compare().iloc[0]
    assert_allclose([-row["t"], row["p"] / 2], [0.750, 0.227], atol=5e-4)


def test_few_groups_of_fixed_predictions_get_a_t_quantile():
    groups = np.arange(80) // 10
    errors = RANDOM.normal(10, size=8)
    results = dcv.bootstrap_predictions(
        np.zeros(80) + 0.5, errors[groups] + 0.5, groups=groups, scoring="mae"
    )
    assert width(results) == pytest.approx(
        2 * stats.t.ppf(0.975, 0.4 * 7) * errors.std(ddof=1) / np.sqrt(8), rel=0.03
    )


@pytest.mark.parametrize("form", ["column", "series", "part", "array"])
def test_a_group_drawn_twice_is_two_whole_groups(form):
    table = pd.DataFrame({"site": np.tile(list("abcdef"), 3), "visit": np.repeat([1, 2, 3], 6)})
    numbers = np.column_stack([np.tile(np.arange(6), 3), table["visit"]])
    data, groups, read = {
        "column": (table, "site", lambda rows: (rows["site"], rows["visit"])),
        "series": (table, table["site"], lambda rows: (rows["site"], rows["visit"])),
        "part": ((table["site"], table["visit"]), table["site"], tuple),
        "array": (numbers, numbers[:, 0], np.transpose),
    }[form]

    def shape(rows):
        site, visit = map(np.asarray, read(rows))
        return [len(set(site)), np.mean(visit == np.tile([1, 2, 3], 6)[: len(visit)])]

    scores = dcv.bootstrap_statistic(shape, data, groups=groups, n_replicates=10).scores
    assert scores["score"].tolist() == [6, 1] * 10


def test_optimism_is_not_believed_of_a_memoriser():
    models = {"tree": DecisionTreeClassifier(), "line": LogisticRegression()}
    results = dcv.bootstrap(
        models, Xc, yc, n_replicates=30, scoring="roc_auc", estimates=["optimism"]
    )
    assert results.notes.query("code == 'optimism_too_kind'")["candidate"].tolist() == ["tree"]
    assert (results.summary(method="optimism")["low"] < results.summary()["estimate"]).all()


def test_a_right_model_of_rare_events_is_better_than_a_dummy():
    right, useless = (
        dcv.evaluate(LogisticRegression(), features, EVENTS, scoring="brier")
        for features in (FEATURES, FEATURES[::-1])
    )
    assert found(right) == {} and "no_better_than_dummy" in found(useless)


def test_scores_that_rest_on_a_few_rows_say_so():
    target = X[:, 0] + np.random.default_rng(1).lognormal(size=120) ** 2
    assert (
        "its mse"
        in found(dcv.evaluate(LinearRegression(), X, target, scoring="mse"))["heavy_tails"]
    )
    assert "extreme_score" in found(dcv.bootstrap_predictions(y, y / 2, scoring="max_error"))
