"""Studies give what the user's own `score` and metrics give, and return the user's own models."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection as sk
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    GradientBoostingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv
from dcv.splits import Bootstrap, Holdout
from tests.studies.cases import DAYS, GROUPS, WEIGHTS, X, Xc, y, yc

FRAME = pd.DataFrame(X, index=np.arange(120)[::-1] + 1000).add_prefix("x")
TARGET = pd.Series(np.abs(y), FRAME.index, name="amount")
ALPHAS = {"alpha": [0.1, 100]}


@pytest.fixture(autouse=True)
def few_replicates(monkeypatch):
    monkeypatch.setattr("dcv.results.row_errors._REPLICATES", 100)


class OwnScore(Ridge):
    def score(self, X, y):
        return -np.abs(self.predict(X) - y).max()


class DropsRows(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.is_fitted_ = True
        return self

    def transform(self, X):
        return X[X["x0"] > -1]


class ByIndex(Ridge):
    def fit(self, X, y):
        return super().fit(X, y[X.index])

    def score(self, X, y):
        return super().score(X, y[X.index])


class Trimmed(Pipeline):
    def score(self, X, y):
        return super().score(X[5:], y[5:])


@pytest.mark.parametrize(
    "model, name",
    [
        (OwnScore(), "score"),
        (PoissonRegressor(), "score"),
        (make_pipeline(StandardScaler(), OwnScore()), "score"),
        (make_pipeline(DropsRows(), ByIndex()), "score"),
        (Trimmed([("ridge", Ridge())]), "score"),
        (sk.GridSearchCV(OwnScore(), ALPHAS, cv=2), "score"),
        (sk.GridSearchCV(make_pipeline(Ridge()), {"ridge": [OwnScore()]}, cv=2), "score"),
        (sk.GridSearchCV(Ridge(), ALPHAS, cv=2, scoring="neg_max_error"), "neg_max_error"),
        (sk.GridSearchCV(Ridge(), ALPHAS, cv=2, scoring=["r2", "neg_max_error"], refit="r2"), "r2"),
        (sk.GridSearchCV(Ridge(), ALPHAS, cv=2), "r2"),
        (make_pipeline(StandardScaler(), RFE(Ridge())), "r2"),
        (FrozenEstimator(Ridge().fit(FRAME, TARGET)), "r2"),
        (DummyRegressor(), "r2"),
    ],
)
def test_the_default_metric_is_the_models_own_score(model, name):
    scores = dcv.evaluate(model, FRAME, TARGET, cv=sk.KFold(2)).scores
    assert set(scores["metric"]) == {name}
    assert_allclose(scores["score"], sk.cross_val_score(model, FRAME, TARGET, cv=2))


def test_each_model_of_a_space_or_a_dict_has_its_own_score():
    models = {"plain": Ridge(), "own": OwnScore()}
    expected = np.concatenate([sk.cross_val_score(m, X, y, cv=2) for m in models.values()])
    space = {"ridge": list(models.values())}
    searched = dcv.search(make_pipeline(Ridge()), space, X, y, cv=sk.KFold(2))
    for results in (searched, dcv.evaluate(models, X, y, cv=sk.KFold(2))):
        assert_allclose(results.scores["score"], expected)


def test_models_that_are_known_to_score_differently_are_not_ranked():
    tuned = sk.GridSearchCV(GaussianNB(), {}, scoring="roc_auc")
    with pytest.raises(ValueError, match=r"differ \(accuracy, roc_auc\)"):
        dcv.evaluate({"tuned": tuned, "dummy": DummyClassifier()}, Xc, yc)


def reads_the_series(true, predicted):
    assert true.name == "amount" and true.index.min() >= 1000
    return -np.abs(TARGET[true.index].to_numpy() - predicted).mean()


def test_a_metric_that_reads_the_container_gets_the_intervals_of_one_that_does_not():
    own, known = (
        dcv.search(Ridge(), ALPHAS, FRAME, TARGET, cv=Holdout(), test_size=0.3, scoring={"m": m})
        for m in (make_scorer(reads_the_series), "neg_mean_absolute_error")
    )
    for table in (dcv.Results.summary, dcv.Results.compare, dcv.Results.final_test):
        assert_allclose(table(own)[["low", "high"]], table(known)[["low", "high"]], equal_nan=False)
    assert_allclose(own.best_estimate(), known.best_estimate(), equal_nan=False)
    assert "no_interval" not in set(own.notes["code"])


class PredictsSeries(GaussianNB):
    def predict(self, X):
        return pd.Series(super().predict(X), X.index)


@pytest.mark.parametrize(
    "model, target, metric",
    [
        (
            PredictsSeries(),
            pd.Series(np.array(["no", "yes"])[yc], FRAME.index, "category"),
            lambda true, said: np.mean(true.cat.codes.to_numpy() == (said.to_numpy() == "yes")),
        ),
        (
            Ridge(),
            TARGET.to_frame(),
            lambda true, said: -np.ptp(true["amount"].array - said.ravel()),
        ),
    ],
    ids=["categories", "columns"],
)
def test_a_metric_gets_the_types_that_it_had_in_the_trial(model, target, metric):
    results = dcv.evaluate(model, FRAME, target, cv=Holdout(), scoring=make_scorer(metric))
    (row,) = results.summary().itertuples()
    assert row.low < row.high


def refuses_copies(true, predicted):
    if not true.index.is_unique:
        raise KeyError("copies")
    return -np.abs(true - predicted).mean()


def test_a_metric_that_fails_on_resamples_has_no_interval_and_a_note(tmp_path):
    scorer = make_scorer(refuses_copies)
    results = dcv.search(Ridge(), ALPHAS, FRAME, TARGET, cv=Holdout(), scoring=scorer)
    summary = results.summary()
    assert summary["estimate"].notna().all() and summary["low"].isna().all()
    assert "no_interval" in set(results.notes["code"])
    assert results.compare()["verdict"].item() == "not tested"
    assert results.report(tmp_path / "report.html").exists()
    with pytest.raises(ValueError, match="No resample could be scored"):
        results.best_estimate()


CALIBRATED = CalibratedClassifierCV(GaussianNB(), cv=2)
TUNED = sk.GridSearchCV(CALIBRATED, {"method": ["sigmoid"]}, cv=2)
STOPPED = GradientBoostingClassifier(n_estimators=2, n_iter_no_change=1)
MODELS = {
    "tuned": TUNED,
    "in a grid": sk.GridSearchCV(make_pipeline(GaussianNB()), {"gaussiannb": [CALIBRATED]}, cv=2),
    "calibrated": CalibratedClassifierCV(TUNED, cv=2),
    "voted": VotingClassifier([("a", CALIBRATED), ("b", STOPPED)]),
    "stacked": StackingClassifier([("a", CALIBRATED)], cv=2),
    "selected": make_pipeline(RFECV(LogisticRegression(), step=4, cv=2), CALIBRATED),
}
DESIGNS = {
    "groups": {"groups": GROUPS, "cv": 2},
    "time": {"time": DAYS, "cv": 2},
    "weights": {"groups": GROUPS, "sample_weight": WEIGHTS, "cv": 2},
    "bootstrap": {"cv": Bootstrap(2)},
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", MODELS)
def test_the_best_model_holds_nothing_of_dcv(name, design):
    best = dcv.search(MODELS[name], [{}], Xc, yc, **DESIGNS[design]).best_model
    assert b"dcv" not in pickle.dumps(best)
    assert best.score(Xc, yc) > 0.6


def test_a_frozen_part_is_not_changed():
    scaler = StandardScaler().fit(Xc)
    before = pickle.dumps(scaler)
    # Folds within folds take metadata routing, for which dcv asks each part to take weights.
    inner = make_pipeline(FrozenEstimator(scaler), CALIBRATED)
    results = dcv.search(CalibratedClassifierCV(inner, cv=2), [{}], Xc, yc, **DESIGNS["weights"])
    assert results.best_model.score(Xc, yc) > 0.6
    assert pickle.dumps(scaler) == before


def test_nested_searches_of_the_drop_ins_are_scikit_learns_and_hold_nothing_of_dcv():
    inner = sk.GridSearchCV(Ridge(), ALPHAS, cv=2)
    grid = {"estimator__fit_intercept": [True, False]}
    ours, theirs = (m.GridSearchCV(inner, grid, cv=3).fit(X, y) for m in (dcv.model_selection, sk))
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    fitted = dcv.model_selection.cross_validate(inner, X, y, cv=2, return_estimator=True)
    assert b"dcv" not in pickle.dumps([ours.best_estimator_, fitted["estimator"]])
