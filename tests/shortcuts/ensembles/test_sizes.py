"""What holds for every shortcut over the size of an ensemble."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv.core.outcomes import Status
from tests.parity import (
    answered_by,
    assert_same_scores,
    both,
    classification_data,
    regression_data,
    same_search,
)
from tests.shortcuts.ensemble_cases import run
from tests.shortcuts.separate_fits import refusals

MODELS = {
    "forest sizes": ensemble.RandomForestClassifier,
    "bagging sizes": ensemble.BaggingClassifier,
    "AdaBoost rounds": ensemble.AdaBoostClassifier,
    "gradient boosting rounds": ensemble.GradientBoostingClassifier,
    "histogram boosting rounds": ensemble.HistGradientBoostingClassifier,
    "XGBoost rounds": lambda: pytest.importorskip("xgboost").XGBClassifier(n_jobs=1),
    "LightGBM rounds": lambda: pytest.importorskip("lightgbm").LGBMClassifier(n_jobs=1, verbose=-1),
}


@pytest.mark.parametrize("name", MODELS)
def test_behind_a_scaler_through_searches_curves_and_nesting(name):
    X, y = classification_data(120)
    last = MODELS[name]().set_params(random_state=0)
    model = Pipeline([("scale", StandardScaler()), ("last", last)])
    size = "last__max_iter" if hasattr(last, "max_iter") else "last__n_estimators"
    grid = {size: [4, 1, 2]}

    outcomes = run(model, grid, X, y)
    assert (answered_by(outcomes, name), outcomes.n_fits) == (3, 2)

    scoring = ["f1", "roc_auc", "neg_log_loss"]
    same_search(model, grid, X, y, cv=2, scoring=scoring, return_train_score=True, rtol=1e-7)
    want, got = both(
        lambda m: m.validation_curve(model, X, y, param_name=size, param_range=[1, 3], cv=2)
    )
    assert_allclose(got, want, rtol=1e-9)
    assert_same_scores(
        *both(lambda m: m.cross_validate(m.GridSearchCV(model, grid, cv=2), X, y, cv=2))
    )


@pytest.mark.parametrize("kind", [ensemble.ExtraTreesRegressor, ensemble.GradientBoostingRegressor])
def test_a_verbose_model_is_fitted_so_that_it_reports(kind):
    outcomes = run(kind(verbose=1), {"n_estimators": [1, 2]}, *regression_data())
    assert "reports its progress" in refusals(outcomes)


class _FailsOnSomeSeeds(DecisionTreeRegressor):
    def fit(self, X, y, sample_weight=None):
        if self.random_state % 5 == 0:
            raise ValueError("unlucky")
        return super().fit(X, y, sample_weight)


def test_small_members_survive_the_failure_of_the_largest():
    model = ensemble.BaggingRegressor(_FailsOnSomeSeeds(), random_state=0)
    grid, (X, y) = {"n_estimators": [1, 40]}, regression_data()
    outcomes = run(model, grid, X, y)
    assert outcomes.status.ravel().tolist() == [Status.OK, Status.FAILED]
    want = model.set_params(n_estimators=1).fit(X[20:], y[20:]).score(X[:20], y[:20])
    assert np.isclose(outcomes.scores["test", "score"][0, 0], want, rtol=1e-12)


@pytest.mark.parametrize("design", ["groups", "time"])
@pytest.mark.parametrize("name", MODELS)
def test_in_a_random_search_under_groups_or_time(name, design):
    X, y = classification_data(120)
    model = MODELS[name]()
    space = {"max_iter" if hasattr(model, "max_iter") else "n_estimators": range(1, 7)}
    settings = {design: np.arange(120) // 4, "strategy": "random", "n_candidates": 3, "cv": 2}
    shared = dcv.search(model, space, X, y, refit=False, **settings)
    with dcv.options(shortcuts=False):
        alone = dcv.search(model, space, X, y, refit=False, **settings)
    assert (shared.work.n_fits, alone.work.n_fits) == (2, 6)
    assert shared.scores["score"].equals(alone.scores["score"])
