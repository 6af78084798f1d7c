"""The model that a study hands over is the one that it tested, and can be built again."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection as sk
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import RFECV
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import dcv
from tests.studies.cases import DAYS, GROUPS, WEIGHTS, X, Xc, y, yc

FOREST = RandomForestClassifier(3)
GRID = {"alpha": [0.1, 50.0]}


def output(model):
    method = next(m for m in ("decision_function", "predict_proba", "predict") if hasattr(model, m))
    return getattr(model, method)(Xc)


@pytest.mark.parametrize(
    "model, space, added",
    [
        (FOREST, {}, {"random_state"}),
        (clone(FOREST).set_params(random_state=3), {}, set()),
        (clone(FOREST).set_params(random_state=3), {"random_state": [None]}, set()),
        (Lasso(0.01), {}, set()),
        (Lasso(0.01), {"selection": ["random"]}, {"random_state"}),
        (SVC(), {}, set()),
        (LinearSVC(), {}, set()),
        (LinearSVC(dual=True, max_iter=10**5), {}, {"random_state"}),
        (HistGradientBoostingClassifier(max_iter=3), {}, set()),
        (HistGradientBoostingClassifier(max_iter=3, max_features=0.5), {}, {"random_state"}),
        (make_pipeline(PCA(2), LogisticRegression()), {}, set()),
        (make_pipeline(PCA(2, svd_solver="randomized"), SVC()), {}, {"pca__random_state"}),
        (Pipeline([("model", SVC())]), {"model": [FOREST]}, {"model__random_state"}),
        (RidgeCV(np.logspace(0, 2, 50), cv=sk.ShuffleSplit(1)), {}, {"cv"}),
    ],
)
def test_best_params_rebuild_best_model_and_hold_only_seeds_that_matter(model, space, added):
    results = dcv.search(model, [space], Xc, yc, cv=2)
    assert results.best_params.keys() - space.keys() == added
    again = clone(model).set_params(**clone(results.best_params, safe=False)).fit(Xc, yc)
    assert_allclose(output(again), output(results.best_model), rtol=1e-12)


@pytest.mark.parametrize(
    "name, params, draws",
    [
        ("xgboost.XGB", {}, False),
        ("xgboost.XGB", {"subsample": 0.5}, True),
        ("lightgbm.LGBM", {"verbose": -1}, False),
        ("lightgbm.LGBM", {"verbose": -1, "feature_fraction": 0.5}, True),
        ("lightgbm.LGBM", {"verbose": -1, "extra_trees": True}, True),
    ],
)
def test_the_seeds_of_boosted_models(name, params, draws):
    library, prefix = name.split(".")
    model = getattr(pytest.importorskip(library), f"{prefix}Classifier")(n_estimators=5, **params)
    results = dcv.search(model, {"n_jobs": [1]}, Xc, yc, cv=2, random_state=5)
    assert ("random_state" in results.best_params) == draws
    again = clone(model).set_params(**results.best_params).fit(Xc, yc)
    assert_allclose(output(again), output(results.best_model))


def test_after_a_final_test_the_tested_candidate_is_the_one_handed_over(tmp_path):
    with dcv.options(store=tmp_path):
        results = dcv.search(FOREST, {"max_depth": [1, 5]}, Xc, yc, test_size=0.2)
    other = 6 - results.best_params["max_depth"]
    results.final_test(f"max_depth={other}")
    assert results.best_model.max_depth == results.refit().max_depth == other
    for each in (results, dcv.load(tmp_path), pickle.loads(pickle.dumps(results))):
        assert each.best_params == {"max_depth": other, "random_state": 0}


def test_a_refit_on_all_rows_has_their_weights_and_arguments():
    expected = Ridge(50).fit(X, y, sample_weight=WEIGHTS).coef_
    for weights in ({"sample_weight": WEIGHTS}, {"fit_params": {"sample_weight": WEIGHTS}}):
        results = dcv.search(Ridge(), GRID, X, y, test_size=0.2, **weights)
        assert_allclose(results.refit("alpha=50.0", rows="all").coef_, expected)
        assert_allclose(results.refit().coef_, results.best_model.coef_)
    with pytest.raises(ValueError, match="'searched' or 'all'"):
        results.refit(rows="test")


def test_a_refit_takes_in_test_rows_of_ones_own():
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, day=np.sort(DAYS))
    results = dcv.search(Ridge(), GRID, table[:90], "y", time="day", test=table[90:])
    assert_allclose(results.refit("alpha=0.1", "all").coef_, Ridge(0.1).fit(X, y).coef_)
    arguments = {"groups": GROUPS[:90], "test": (X[90:], y[90:])}
    tuned = dcv.search(RidgeCV(cv=2), {"alphas": [[1.0]]}, X[:90], y[:90], **arguments)
    assert_allclose(tuned.refit(rows="all").coef_, Ridge(1).fit(X, y).coef_)


@pytest.mark.parametrize("groups", [None, GROUPS])
@pytest.mark.parametrize("is_tuned", [False, True])
def test_fit_params_are_cut_by_rows_as_in_scikit_learn(groups, is_tuned):
    # Under groups, its inner folds have the model fitted whole.
    select = RFECV(Ridge(), min_features_to_select=4, cv=2)
    model = make_pipeline("passthrough" if groups is None else select, StandardScaler(), Ridge(30))
    model = sk.GridSearchCV(model, {"ridge__alpha": [30]}, cv=2) if is_tuned else model
    params, folds = {"ridge__sample_weight": WEIGHTS}, sk.GroupKFold(3).split(X, y, GROUPS)
    folds = list(folds)
    results = dcv.evaluate(model, X, y, cv=folds, groups=groups, fit_params=params)
    assert_allclose(
        results.scores["score"], sk.cross_val_score(model, X, y, cv=folds, params=params)
    )
