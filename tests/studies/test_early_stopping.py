"""Validation rows come from the training rows, and heed groups, time and copies."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
import sklearn.model_selection as sk
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    VotingRegressor,
)
from sklearn.feature_selection import RFECV
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import dcv
from dcv.splits import Rolling
from dcv.splits.inner import validation_split
from dcv.studies.platt import fit_with_probabilities
from dcv.worker import boosters
from tests.models import Step, count
from tests.studies.cases import DAYS, GROUPS, NUMBERED, WEIGHTS, X, Xc, y, yc


def booster(name, classifies=False, **params):
    kind = "Classifier" if classifies else "Regressor"
    if name == "histogram":
        return getattr(sklearn.ensemble, f"HistGradientBoosting{kind}")(
            max_iter=150, learning_rate=0.5, min_samples_leaf=3, **params
        )
    if name == "gradient":
        return getattr(sklearn.ensemble, f"GradientBoosting{kind}")(
            n_estimators=150, learning_rate=0.5, **params
        )
    prefix, own = {
        "xgboost": ("XGB", {"n_jobs": 1}),
        "lightgbm": ("LGBM", {"n_jobs": 1, "verbose": -1, "min_child_samples": 3}),
        "catboost": ("CatBoost", {"thread_count": 1, "depth": 3}),
    }[name]
    made = getattr(pytest.importorskip(name), prefix + kind)
    return made(**{"n_estimators": 150, "learning_rate": 0.5, **own, **params})


BOOSTERS = ["histogram", "gradient", "xgboost", "lightgbm", "catboost"]


class Watched(HistGradientBoostingRegressor):
    """Notes the numbers of the rows that it is fitted, validated and then tested on."""

    seen = []  # noqa: RUF012

    def fit(self, X, y, X_val=None, **params):
        self.rows_ = [None if rows is None else rows[:, 0].astype(int) for rows in (X, X_val)]
        return super().fit(X, y, X_val=X_val, **params)

    def predict(self, X):
        Watched.seen.append((*self.rows_, X[:, 0].astype(int)))
        return super().predict(X)


def watched(call, model, *arguments, **keywords):
    Watched.seen.clear()
    results = call(model, *arguments, NUMBERED, y, **keywords)
    assert set(results.scores["status"]) == {"ok"}, results.notes["traceback"].iloc[0]
    return Watched.seen


def stops(**params):
    return Watched(max_iter=3, **params)


PLACES = {
    "alone": lambda model: model,
    "in a pipeline": lambda model: make_pipeline(FunctionTransformer(), model),
    "in a pipeline that runs whole": lambda model: Pipeline([("model", model)], verbose=True),
    "after inner folds": lambda model: make_pipeline(
        RFECV(Ridge(), min_features_to_select=6, cv=2), model
    ),
    "tuned": lambda model: sk.GridSearchCV(model, {"max_depth": [1, 2]}, cv=2),
}
ONLY_BY_ITSELF = {
    "transformed": TransformedTargetRegressor,
    "voted": lambda model: VotingRegressor([("a", model), ("b", Ridge())]),
    "switched on by a grid": lambda model: sk.GridSearchCV(
        clone(model).set_params(early_stopping=False), {"early_stopping": [True]}, cv=2
    ),
}
CASES = [(place, True) for place in PLACES] + [(p, False) for p in PLACES | ONLY_BY_ITSELF]


@pytest.mark.parametrize("place, is_asked", CASES)
def test_validation_rows_keep_groups_whole_and_follow_the_gap(place, is_asked):
    model = (PLACES | ONLY_BY_ITSELF)[place](stops(early_stopping=not is_asked))
    asked = {"early_stopping": 2 if is_asked else None}
    for sides in watched(dcv.evaluate, model, groups=GROUPS, cv=2, **asked):
        groups = [set(GROUPS[rows]) for rows in sides]
        assert all(groups) and sum(map(len, groups)) == len(set.union(*groups))
    windows = Rolling(2, test_size="5D", gap="3D")
    for fit, held, test in watched(dcv.evaluate, model, time=DAYS, cv=windows, **asked):
        assert DAYS[fit].max() + 3 < DAYS[held].min() and DAYS[held].max() + 3 < DAYS[test].min()


@pytest.mark.parametrize("place", PLACES)
def test_validation_rows_hold_no_copy_of_a_fitted_row(place):
    seen = watched(dcv.bootstrap, PLACES[place](stops()), n_replicates=2, early_stopping=2)
    for fit, held, test in seen:
        assert len(held) and not np.isin(held, fit).any() and not np.isin(test, [*fit, *held]).any()


@pytest.mark.parametrize("strategy", ["grid", "halving", "race", "bayes"])
def test_every_strategy_stops(strategy):
    if strategy == "bayes":
        pytest.importorskip("optuna")
    results = dcv.search(
        booster("histogram"), {"max_depth": [1, 2, 3]}, X, y, strategy=strategy, early_stopping=2
    )
    assert results.scores["n_rounds"].between(1, 149).all()
    assert results.best_model.n_iter_ == results.best_params["max_iter"] < 150


def test_steps_are_shared_and_fitted_without_the_validation_rows(tmp_path):
    log = tmp_path / "log"
    model = make_pipeline(Step(log=log), StandardScaler(), booster("histogram"))
    grid = {"histgradientboostingregressor__max_depth": [1, 2, 3]}

    def n_fitted(fit, X, y):
        return fit[1].n_samples_seen_

    results = dcv.search(model, grid, X, y, cv=3, early_stopping=2, refit=False, scoring=n_fitted)
    assert count(log, "fit") == 3 and set(results.scores["score"]) == {72}


def test_a_model_that_is_not_boosted_keeps_all_its_training_rows():
    models = {"ridge": Ridge(), "boosted": booster("histogram")}
    models = {name: make_pipeline(StandardScaler(), each) for name, each in models.items()}
    scores = dcv.evaluate(models, X, y, early_stopping=2).scores.set_index("candidate")
    assert_allclose(
        scores.loc["ridge", "score"], dcv.evaluate(models["ridge"], X, y).scores["score"]
    )
    assert scores["n_rounds"].isna().tolist() == [True] * 5 + [False] * 5


@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize("classifies", [False, True])
def test_each_library_stops_and_its_winner_is_rebuilt(
    name, classifies, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    model = Pipeline([("scale", StandardScaler()), ("model", booster(name, classifies))])
    data, settings = (Xc, yc) if classifies else (X, y), {"sample_weight": WEIGHTS}
    settings["scoring"] = "log_loss" if classifies else "mae"
    grid = {"model__learning_rate": [0.4, 0.6]}
    results = dcv.search(model, grid, *data, cv=2, early_stopping=3, train_score=True, **settings)
    assert results.scores["n_rounds"].between(1, 149).all()
    assert not capfd.readouterr().out and not list(tmp_path.iterdir())
    again = clone(model).set_params(**results.best_params).fit(*data, model__sample_weight=WEIGHTS)
    assert_allclose(again.predict(data[0]), results.best_model.predict(data[0]))
    assert b"dcv" not in pickle.dumps(results.best_model)


def test_xgboost_gives_the_scores_of_a_loop_by_hand():
    model, expected = booster("xgboost"), []
    for train, test in sk.KFold(3).split(X):
        fit, held = (train[side] for side in validation_split(0.2, 80, None, None, False, 0))
        own = clone(model).set_params(early_stopping_rounds=4)
        own.fit(X[fit], y[fit], eval_set=[(X[held], y[held])], verbose=False)
        expected.append([own.score(X[test], y[test]), own.best_iteration + 1])
    for results in (
        dcv.evaluate(model, X, y, cv=sk.KFold(3), early_stopping=4),
        dcv.evaluate(model.set_params(early_stopping_rounds=4), X, y, cv=sk.KFold(3)),
    ):
        assert_allclose(results.scores[["score", "n_rounds"]], expected)


@pytest.mark.parametrize(
    "name, params, fit_params",
    [
        ("histogram", {}, None),
        ("xgboost", {"enable_categorical": True}, None),
        ("lightgbm", {"early_stopping_round": 50, "num_iterations": 150}, None),
        ("catboost", {"learning_rate": None}, {"cat_features": ["kind"]}),
    ],
)
def test_native_categories_and_parameters(name, params, fit_params, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical(np.where(y > 0, "a", "b")))
    model = booster(name, **params)
    results = dcv.search(model, [{}], table, y, cv=2, early_stopping=3, fit_params=fit_params)
    assert results.scores["n_rounds"].notna().all() and results.scores["score"].min() > 0.3
    again = clone(model).set_params(**results.best_params).fit(table, y, **(fit_params or {}))
    assert_allclose(again.predict(table), results.best_model.predict(table))


@pytest.mark.parametrize("name", ["histogram", "gradient", "lightgbm", "catboost"])
def test_the_names_of_the_classes_do_not_move_the_rounds(name):
    model, classes = booster(name, classifies=True), np.digitize(y, [-40, 40])
    rounds = [
        dcv.evaluate(model, X, labels, cv=2, early_stopping=3).scores["n_rounds"].tolist()
        for labels in (classes, classes + 1, pd.Series(np.array(list("abc"))[classes]))
    ]
    assert rounds[0] == rounds[1] == rounds[2]


def test_catboost_may_list_its_categories():
    table = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(y > 0, "a", "b"))
    model = booster("catboost", cat_features=["kind"])
    results = dcv.search(model, [{}], table, y, cv=2, early_stopping=2)
    assert results.best_model.get_cat_feature_indices() == [4]


def test_validation_rows_are_set_aside_before_a_resampler():
    imblearn = pytest.importorskip("imblearn")

    def doubled(X, y):
        return np.tile(X, (2, 1)), np.tile(y, 2)

    model = imblearn.pipeline.make_pipeline(
        imblearn.FunctionSampler(func=doubled, validate=False), stops()
    )
    for grid in ([{}], {"watched__max_depth": [1, 2]}):
        for fit, held, _ in watched(dcv.search, model, grid, early_stopping=2, cv=2):
            assert (len(fit), len(held)) == (108, 6) and not np.isin(held, fit).any()


def test_a_rare_class_is_learnt_and_not_only_validated_on():
    classes = np.r_[2, yc[1:]]
    for seed in range(20):
        fit, _ = validation_split(0.3, 120, classes, None, True, seed)
        assert 0 in fit


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("container", [np.array, pd.DataFrame, sp.csr_matrix])
@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(n_estimators=3, n_iter_no_change=2),
        GradientBoostingClassifier(n_estimators=3, n_iter_no_change=2),
        MLPRegressor(hidden_layer_sizes=2, max_iter=2, early_stopping=True),
        MLPClassifier(hidden_layer_sizes=2, max_iter=2, early_stopping=True),
        SGDRegressor(max_iter=2, early_stopping=True),
        SGDClassifier(max_iter=2, early_stopping=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_without_an_argument_for_validation_rows_take_them_too(
    model, container, monkeypatch
):
    held, holding_out = [], boosters._holding_out
    monkeypatch.setattr(
        boosters, "_holding_out", lambda m, mask: held.append(mask.sum()) or holding_out(m, mask)
    )
    results = dcv.evaluate(model, container(Xc), yc, groups=GROUPS, cv=2, sample_weight=WEIGHTS)
    # The fit raises unless the model has asked for the split. A group has six rows.
    assert set(results.scores["status"]) == {"ok"} and len(held) == 2 and set(held) <= {6, 12}
    assert sklearn.ensemble._gb.train_test_split is sk.train_test_split


def twins(n_groups, size):
    draws, groups = np.random.default_rng(0), np.repeat(np.arange(n_groups), size)
    traits = draws.normal(size=(n_groups, 5))
    X = traits[groups] + 0.01 * draws.normal(size=(len(groups), 5))
    return X, draws.normal(size=n_groups)[groups], groups


@pytest.mark.parametrize("name", ["histogram", "gradient"])
def test_near_twins_no_longer_keep_a_model_from_stopping(name):
    X, noise, groups = twins(60, 6)
    model = booster(name, n_iter_no_change=3)
    model.set_params(learning_rate=0.1, **({"early_stopping": True} if name == "histogram" else {}))
    results = dcv.search(model, [{}], X, noise, groups=groups, cv=2)
    assert results.scores["n_rounds"].max() < 20
    again = clone(model).set_params(**results.best_params).fit(X, noise)
    assert_allclose(again.predict(X), results.best_model.predict(X))


def test_automatic_stopping_begins_where_it_does_in_scikit_learn():
    X, noise, groups = twins(1400, 10)
    model = HistGradientBoostingClassifier(max_iter=15, max_depth=2, n_iter_no_change=1)
    windows = {"time": groups, "cv": Rolling(2, test_size=3000)}
    scores = dcv.evaluate(
        model, X, noise > 0, scoring=lambda m, *_: m.do_early_stopping_ * 1, **windows
    )
    assert scores.scores["score"].tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:The `probability`:FutureWarning")
class TestProbabilities:
    def test_they_are_not_sure_of_noise_in_near_twins(self):
        X, noise, groups = twins(60, 6)
        model = make_pipeline(StandardScaler(), SVC(C=100, probability=True))
        results = dcv.evaluate(model, X, noise > 0, groups=groups, cv=2, scoring="log_loss")
        cut = sk.cross_val_score(
            model, X, noise > 0, groups=groups, cv=sk.GroupKFold(2), scoring="neg_log_loss"
        )
        assert results.scores["score"].max() < 0.85 < 1.5 < -cut.mean()

    @pytest.mark.parametrize("n_classes, container", [(2, np.array), (3, sp.csr_matrix)])
    def test_on_plain_folds_they_are_those_of_libsvm(self, n_classes, container):
        X, y = sklearn.datasets.make_blobs(600, centers=n_classes, cluster_std=4, random_state=1)
        X, model = container(X), SVC(probability=True, class_weight={0: 2}, random_state=0)
        known = clone(model).fit(X, y)
        fit_with_probabilities(model, X, y, None, list(sk.KFold(5).split(X)))
        assert_allclose(model.predict_proba(X), known.predict_proba(X), atol=0.06)
        assert_allclose(model.decision_function(X), known.decision_function(X))


def test_stored_trials_tell_the_settings_apart(tmp_path):
    def study(**settings):
        with dcv.options(store=tmp_path):
            return dcv.search(booster("histogram"), [{}], X, y, cv=2, **settings)

    first = study(early_stopping=2)
    assert dcv.load(tmp_path).best_params == first.best_params
    assert dcv.load(tmp_path).scores["n_rounds"].equals(first.scores["n_rounds"])
    assert study(early_stopping=2).work.n_fits == 1  # the refit
    assert study(early_stopping=3).work.n_fits == study().work.n_fits == 3
    assert study(fit_params={"sample_weight": WEIGHTS}).work.n_fits == 3


def test_workers_stop_as_the_caller_does():
    model = make_pipeline(StandardScaler(), booster("gradient"))
    here = dcv.evaluate(model, X, y, groups=GROUPS, early_stopping=2).scores
    with dcv.options(n_jobs=2):
        there = dcv.evaluate(model, X, y, groups=GROUPS, early_stopping=2).scores
    assert_allclose(there[["score", "n_rounds"]], here[["score", "n_rounds"]])


@pytest.mark.parametrize(
    "model, arguments, said",
    [
        (Ridge(), {"early_stopping": 5}, "needs a model that ends in"),
        (stops(), {"early_stopping": True}, "number of rounds"),
        (stops(), {"early_stopping": 0}, "number of rounds"),
        (TransformedTargetRegressor(stops()), {"early_stopping": 5}, "cannot reach"),
        (stops(), {"early_stopping": 5, "fit_params": {"X_val": X}}, "its own validation rows"),
        (Ridge(), {"sample_weight": WEIGHTS, "fit_params": {"sample_weight": WEIGHTS}}, "both"),
    ],
)
def test_what_cannot_work_is_refused(model, arguments, said):
    with pytest.raises(ValueError, match=said):
        dcv.search(model, [{}], X, y, **arguments)


def test_a_nested_search_shares_its_steps_and_scores_as_if_run_whole(tmp_path):
    class Whole(sk.GridSearchCV):
        pass

    def study(kind):
        model = Pipeline([("step", Step(log=tmp_path / kind.__name__)), ("m", booster("gradient"))])
        tuned = kind(model, {"m__max_depth": [1, 2, 3]}, cv=2)
        given = {"groups": GROUPS, "sample_weight": WEIGHTS, "scoring": "mae"}
        return dcv.evaluate(tuned, X, y, cv=2, early_stopping=2, **given).scores

    assert_allclose(*(study(kind)[["score", "n_rounds"]] for kind in (sk.GridSearchCV, Whole)))
    assert [count(tmp_path / name, "fit") for name in ("GridSearchCV", "Whole")] == [6, 14]
