"""Calibration, survival, ranking, forecasts, several labels, and designs that need pooling."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRanker
from lightgbm import LGBMRanker
from scipy.special import expit
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from xgboost import XGBRanker

import dcv
from dcv.metrics.names import function_named
from dcv.model_selection import GridSearchCV
from dcv.splits import Holdout


def rows(n_rows=200, seed=0):
    draws = np.random.default_rng(seed)
    X = draws.normal(size=(n_rows, 3))
    return X, X[:, 0] + draws.normal(size=n_rows), (draws.random(n_rows) < expit(X[:, 0])) * 1


def has_intervals(summary):
    return ((summary["low"] < summary["estimate"]) & (summary["estimate"] < summary["high"])).all()


class Stretched(ClassifierMixin, BaseEstimator):
    """Its true calibration slope is one over `stretch`."""

    def __init__(self, stretch=1.0):
        self.stretch = stretch

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return expit(self.stretch * X[:, :1] * [-1, 1])


@pytest.mark.parametrize("design", ["folds", "holdout", "bootstrap", "fixed"])
def test_a_slope_is_ranked_and_compared_by_its_distance_from_one(design):
    X, _, y = rows(3000)
    models = {"timid": Stretched(0.4), "right": Stretched(1), "bold": Stretched(3)}
    keywords = {"scoring": ["calibration_slope", "calibration_intercept"]}
    if design == "fixed":
        chances = {name: model.predict_proba(X) for name, model in models.items()}
        results = dcv.bootstrap_predictions(y, chances, n_replicates=60, **keywords)
    elif design == "bootstrap":
        results = dcv.bootstrap(models, X, y, n_replicates=30, **keywords)
    else:
        X, y = (X, y) if design == "folds" else (X[:1500], y[:1500])
        keywords = {"scoring": "calibration_slope", "cv": 5 if design == "folds" else Holdout(0.5)}
        results = dcv.evaluate(models, X, y, **keywords)
    slopes = results.summary().query("metric == 'calibration_slope'")
    assert slopes["rank"].tolist() == [3, 1, 2]
    np.testing.assert_allclose(slopes["estimate"], [2.5, 1, 1 / 3], rtol=0.15)
    assert has_intervals(slopes)
    pairs = results.compare(baseline="right").query("metric == 'calibration_slope'")
    assert set(pairs["verdict"]) == {"right is better"}
    distances = (slopes["estimate"] - 1).abs().to_numpy()
    np.testing.assert_allclose(pairs["difference"], distances[[0, 2]] - distances[1])


def test_a_search_picks_the_slope_nearest_to_one(tmp_path):
    X, _, y = rows(1000)
    grid = {"stretch": [0.3, 1.0, 3.0]}
    results = dcv.search(Stretched(), grid, X, y, scoring="calibration_slope")
    assert results.best_params == {"stretch": 1.0}
    assert results.best_estimate()["estimate"] == pytest.approx(1, abs=0.2)
    assert results.select({"stretch": "low"}) == "stretch=1.0"
    results.save(tmp_path)
    pd.testing.assert_frame_equal(dcv.load(tmp_path).summary(), results.summary())


def test_a_race_keeps_the_slope_nearest_to_one():
    X, _, y = rows(1000)
    keywords = {"scoring": "calibration_slope", "strategy": "race", "repeats": 2}
    results = dcv.search(Stretched(), {"stretch": [0.1, 0.3, 1.0, 4.0]}, X, y, **keywords)
    assert results.best_params == {"stretch": 1.0}
    assert results.work.n_trials < 40
    assert results.best_estimate()["estimate"] == pytest.approx(1, abs=0.3)


def test_the_slope_of_an_overfitted_model_is_corrected_for_optimism():
    draws = np.random.default_rng(0)
    X = draws.normal(size=(20_200, 15))
    y, model = (draws.random(len(X)) < expit(X[:, 0])) * 1, LogisticRegression(C=100)
    keywords = {"scoring": "calibration_slope", "estimates": ["optimism"], "n_replicates": 100}
    row = dcv.bootstrap(model, X[:200], y[:200], **keywords).summary(method="optimism").iloc[0]
    chances = model.fit(X[:200], y[:200]).predict_proba(X[200:])[:, 1]
    truth = function_named("calibration_slope")(y[200:], chances)
    assert row["low"] < truth < row["high"]
    assert row["estimate"] == pytest.approx(truth, abs=0.15)
    assert row["estimate"] < 0.85


@pytest.fixture(scope="module")
def survival():
    draws, X = np.random.default_rng(1), rows()[0]
    return X, Surv.from_arrays(draws.random(200) < 0.3, draws.exponential(np.exp(-X[:, 0])))


def test_survival_folds_share_out_the_events_and_score_as_the_model_does(survival, tmp_path):
    X, y = survival
    results = dcv.evaluate(CoxPHSurvivalAnalysis(), X, y)
    tests = [part["row"].to_numpy() for _, part in results.predictions.groupby("split")]
    assert np.ptp([y["event"][test].sum() for test in tests]) <= 1
    train = np.setdiff1d(np.arange(200), tests[0])
    want = CoxPHSurvivalAnalysis().fit(X[train], y[train]).score(X[tests[0]], y[tests[0]])
    assert results.scores.loc[0, ["metric", "score"]].tolist() == ["c_index", pytest.approx(want)]
    results.save(tmp_path)
    pd.testing.assert_frame_equal(dcv.load(tmp_path).summary(), results.summary())
    assert results.summary()["method"].item() == "rows"


def test_every_study_takes_a_survival_target(survival):
    (X, y), model = survival, CoxPHSurvivalAnalysis()
    found = dcv.search(model, {"alpha": [0.1, 10]}, X, y, cv=3, test_size=0.3)
    resampled = dcv.bootstrap(model, X, y, n_replicates=8, stratify=True, estimates=["632+"])
    fixed = dcv.bootstrap_predictions(y, X[:, 0], n_replicates=100, stratify=True)
    for summary in (found.final_test(), resampled.summary(method="632+"), fixed.summary()):
        assert summary["metric"].item() == "c_index"
        assert has_intervals(summary)
        assert summary["estimate"].item() == pytest.approx(0.75, abs=0.12)
    with pytest.raises(ValueError, match="survival target, which mae cannot"):
        dcv.evaluate(model, X, y, scoring="mae")


@pytest.fixture(scope="module")
def queries():
    X, amounts, _ = rows(300)
    return X, np.digitize(amounts, [0, 1, 2]), np.random.default_rng(2).integers(30, size=300)


def mean_ndcg(y, scores, groups):
    return np.mean(
        [metrics.ndcg_score([y[groups == g]], [scores[groups == g]]) for g in set(groups)]
    )


RANKERS = {
    "qid": XGBRanker(n_estimators=4, random_state=0, n_jobs=1),
    "group": LGBMRanker(n_estimators=4, random_state=0, n_jobs=1, verbose=-1),
    "group_id": CatBoostRanker(
        iterations=4, random_state=0, thread_count=1, verbose=0, allow_writing_files=False
    ),
}


@pytest.mark.parametrize("argument", RANKERS)
def test_a_ranker_gets_the_groups_of_each_split_as_its_queries(queries, argument):
    X, y, groups = queries
    results = dcv.evaluate(RANKERS[argument], X, y, groups=groups, cv=GroupKFold(2))
    train, test = next(GroupKFold(2).split(X, y, groups))
    codes = pd.factorize(groups[train])[0]
    train, codes = train[codes.argsort(kind="stable")], np.sort(codes)
    given = {argument: np.bincount(codes) if argument == "group" else codes}
    scores = clone(RANKERS[argument]).fit(X[train], y[train], **given).predict(X[test])
    assert results.scores["score"][0] == pytest.approx(mean_ndcg(y[test], scores, groups[test]))
    assert has_intervals(results.summary())


@pytest.mark.parametrize("argument", RANKERS)
def test_a_ranker_is_tuned_weighted_and_stopped_in_a_pipeline(queries, argument):
    X, y, groups = queries
    model, grid = make_pipeline(StandardScaler(), RANKERS[argument]), {"standardscaler": [None]}
    keywords = {"groups": groups, "sample_weight": 1.0 + groups % 2, "early_stopping": 2}
    results = dcv.search(model, grid, X, y, cv=2, test_size=0.2, **keywords)
    assert (results.scores["status"] == "ok").all()
    assert results.final_test()["estimate"].item() > 0.7
    assert type(results.best_model[-1]) is type(RANKERS[argument])


def test_ndcg_counts_each_query_once_however_often_it_is_tested_or_drawn(queries):
    X, y, groups = queries
    model = Ridge().fit(X, y)
    want = mean_ndcg(y, model.predict(X), groups)
    keywords = {"groups": groups, "scoring": "ndcg"}
    repeated = dcv.evaluate(FrozenEstimator(model), X, y, repeats=2, **keywords).summary()
    fixed = dcv.bootstrap_predictions(y, model.predict(X), n_replicates=50, **keywords)
    assert [repeated["estimate"].item(), fixed.summary()["estimate"].item()] == pytest.approx(
        [want] * 2
    )
    with dcv.options(shortcuts=False):
        plain = dcv.bootstrap_predictions(y, model.predict(X), n_replicates=50, **keywords)
    np.testing.assert_allclose(plain.scores["score"], fixed.scores["score"])
    drawn = dcv.bootstrap(
        RANKERS["group"], X, y, groups=groups, n_replicates=3, estimates="optimism"
    )
    assert drawn.scores[["score", "train_score"]].notna().all(axis=None)
    with pytest.raises(ValueError, match="Pass them as groups"):
        dcv.evaluate(Ridge(), X, y, scoring="ndcg")


def test_mase_is_scaled_by_the_training_rows_of_each_split():
    X, y, _ = rows()
    y, cv = y * np.linspace(1, 5, 200), TimeSeriesSplit(4, max_train_size=70)
    results = dcv.search(Ridge(), {"alpha": [1, 1e4]}, X, y, cv=cv, scoring="mase")
    want = [
        np.abs(Ridge().fit(X[a], y[a]).predict(X[b]) - y[b]).mean() / np.abs(np.diff(y[a])).mean()
        for a, b in cv.split(X)
    ]
    np.testing.assert_allclose(results.scores["score"][:4], want)
    assert results.best_params == {"alpha": 1}
    assert has_intervals(results.summary())
    assert results.summary()["method"][0].startswith(("rows", "corrected_t + rows"))


def test_mase_of_a_final_test_is_scaled_by_the_rows_searched():
    X, y, _ = rows()
    keywords = {"time": np.arange(200), "scoring": "mase", "test_size": 50}
    results = dcv.search(Ridge(), {"alpha": [1]}, X, y, **keywords)
    error = np.abs(results.best_model.predict(X[150:]) - y[150:]).mean()
    tested = results.final_test()
    assert tested["estimate"].item() == pytest.approx(error / np.abs(np.diff(y[:150])).mean())
    assert has_intervals(tested)


@pytest.mark.parametrize(
    "model",
    [MultiOutputClassifier(LogisticRegression()), RandomForestClassifier(8, min_samples_leaf=9)],
)
def test_probabilities_of_several_labels_are_scored(model):
    X, amounts, classes = rows(120)
    names = ["roc_auc", "average_precision", "calibration_intercept", "specificity"]
    summary = dcv.evaluate(model, X, np.c_[classes, amounts > 0], cv=2, scoring=names).summary()
    assert has_intervals(summary)
    assert all("rows" in method for method in summary["method"])


def test_losses_of_several_labels_are_the_means_over_the_labels():
    X, amounts, classes = rows(120)
    y, model = np.c_[classes, amounts > 0, amounts > 1], MultiOutputClassifier(LogisticRegression())
    both = dcv.evaluate(model, X, y, cv=KFold(2), scoring=["log_loss", "brier"])
    each = [
        dcv.evaluate(LogisticRegression(), X, label, cv=KFold(2), scoring=["log_loss", "brier"])
        for label in y.T
    ]
    np.testing.assert_allclose(both.scores["score"], np.mean([e.scores["score"] for e in each], 0))
    assert has_intervals(both.summary())
    assert "warning" not in set(both.notes["code"])


@pytest.mark.parametrize("cv", [LeaveOneOut(), 40])
def test_leave_one_out_pools_the_metrics_that_need_several_rows(cv):
    X, amounts, classes = rows(40)
    models = {"line": LinearRegression(), "flat": Ridge(1e6)}
    results = dcv.evaluate(models, X, amounts, cv=cv, scoring=["r2", "rmse"])
    predicted = cross_val_predict(LinearRegression(), X, amounts, cv=LeaveOneOut())
    want = [f(amounts, predicted) for f in (metrics.r2_score, metrics.root_mean_squared_error)]
    summary = results.summary()
    np.testing.assert_allclose(summary["estimate"][:2], want)
    assert summary["rank"].tolist() == [1, 1, 2, 2]
    assert has_intervals(summary)
    assert not summary["n_failed"].any()
    assert results.compare()["p"].between(0, 1).all()
    assert results.best_estimate()["estimate"] <= want[0] + 1e-9
    assert not {"warning", "undefined_metric", "failed"} & set(results.notes["code"])

    results = dcv.evaluate(LogisticRegression(), X, classes, cv=cv, scoring=["roc_auc", "f1"])
    risk = cross_val_predict(
        LogisticRegression(), X, classes, cv=LeaveOneOut(), method="decision_function"
    )
    want = metrics.roc_auc_score(classes, risk), metrics.f1_score(classes, risk > 0)
    np.testing.assert_allclose(results.summary()["estimate"], want)
    assert has_intervals(results.summary())


def test_a_drop_in_keeps_scikit_learns_mean_under_leave_one_out():
    keywords = {"cv": LeaveOneOut(), "scoring": "neg_root_mean_squared_error"}
    search = GridSearchCV(Ridge(), {"alpha": [1]}, **keywords).fit(*rows(12)[:2])
    assert search.results_.summary()["estimate"].item() == pytest.approx(search.best_score_)


def test_a_search_under_leave_one_out_picks_by_the_pooled_score():
    X, y, _ = rows(30)
    assert (
        dcv.search(Ridge(), {"alpha": [1e5, 1]}, X, y, cv=LeaveOneOut()).best_params["alpha"] == 1
    )
    with pytest.raises(ValueError, match="needs a score for each split"):
        dcv.search(Ridge(), {"alpha": [1e5, 1]}, X, y, cv=LeaveOneOut(), strategy="race")


def test_groups_are_made_of_several_columns():
    X, y, _ = rows(120)
    frame = pd.DataFrame(X).rename(columns=str)
    frame = frame.assign(site=np.repeat(["a", "a, 1", "b"], 40), patient=np.arange(120) % 8)
    results = dcv.evaluate(Ridge(), frame, y, groups=["site", "patient"])
    assert "24 groups" in repr(results)
    held = results.predictions[["row", "split"]].join(frame[["site", "patient"]], on="row")
    assert (held.groupby(["site", "patient"])["split"].nunique() == 1).all()
    named = dcv.bootstrap_statistic(len, frame, groups=["site", "patient"], n_replicates=5)
    assert "24 groups" in repr(named)
    keywords = {"groups": ["site", "patient"], "cv": 2}
    dcv.search(Ridge(), {"alpha": [1]}, frame[:80], y[:80], test=(frame[80:], y[80:]), **keywords)
    with pytest.raises(ValueError, match="shares groups"):
        dcv.search(
            Ridge(), {"alpha": [1]}, frame[:90], y[:90], test=(frame[90:], y[90:]), **keywords
        )
    with pytest.raises(ValueError, match="'patiant' is not a column"):
        dcv.evaluate(Ridge(), frame, y, groups=["site", "patiant"])


def test_a_partitioned_table_takes_groups_of_several_columns():
    X, y, _ = rows(120)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, site=np.arange(120) // 40, bed=[0, 1] * 60)
    parts = dd.from_pandas(frame, npartitions=2)
    assert "6 groups" in repr(dcv.evaluate(Ridge(), parts, "y", groups=["site", "bed"], cv=2))


class OwnScore(Ridge):
    def score(self, X, y, sample_weight=None):
        return -np.average(np.abs(self.predict(X) - y), weights=sample_weight)


@pytest.mark.parametrize("n_rows", [400, 4000])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_models_own_score_has_an_interval_on_a_holdout(n_rows, is_grouped):
    X, y, _ = rows(n_rows)
    groups = np.arange(n_rows) // 5
    y = y + 3 * np.random.default_rng(1).normal(size=n_rows)[groups]
    keywords = {"cv": Holdout(0.5), "groups": groups if is_grouped else None}
    models = {"own": OwnScore(), "flat": OwnScore(1e9)}
    results = pickle.loads(pickle.dumps(dcv.evaluate(models, X, y, **keywords)))
    own, named = results.summary(), dcv.evaluate(models, X, y, scoring="mae", **keywords).summary()
    assert own["metric"].tolist() == ["score"] * 2
    np.testing.assert_allclose(own["high"] - own["low"], named["high"] - named["low"], rtol=0.3)
    assert results.compare()["p"].between(0, 1).all()


def test_a_total_has_the_interval_of_a_total_also_in_a_final_test():
    X = rows(800)[0]
    results = dcv.search(KMeans(n_init=1), {"n_clusters": [2]}, X[:400], test=X[400:], cv=2)
    row = results.final_test().iloc[0]
    squares = results.best_model.transform(X[400:]).min(axis=1) ** 2
    assert row["high"] - row["low"] == pytest.approx(3.92 * 20 * squares.std(), rel=0.3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", [LogisticRegression(C=0.01), DummyClassifier()])
def test_a_useless_model_is_not_called_worse_than_chance_by_leave_one_out(model, n_classes):
    X, y = np.random.default_rng(0).normal(size=(42, 2)), np.arange(42) % n_classes
    scoring = "roc_auc" if n_classes == 2 else "roc_auc_ovr"
    (row,) = dcv.evaluate(model, X, y, cv=LeaveOneOut(), scoring=scoring).summary().itertuples()
    assert row.low <= row.estimate < 0.25 and 0.5 <= row.high < 0.8
