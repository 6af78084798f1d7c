import numpy as np
import pytest
import sklearn
import sklearn.model_selection as sk
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import dcv
from dcv.model_selection import GridSearchCV, HalvingGridSearchCV
from dcv.splits import Bootstrap, Rolling
from tests.studies.cases import DAYS, GROUPS, NUMBERED, WEIGHTS, Spy, X, spied, y, yc

TUNED = GridSearchCV(Spy(), {"level": [0, 1]}, cv=2)
CALIBRATED = CalibratedClassifierCV(Spy(), cv=2)
MODELS = {
    "tuned": TUNED,
    "tuned by scikit-learn": sk.GridSearchCV(Spy(), {"level": [0, 1]}, cv=2),
    "halved": HalvingGridSearchCV(Spy(), {"level": [0, 1]}, cv=2, return_train_score=False),
    "in a pipeline": make_pipeline(FunctionTransformer(), TUNED),
    "calibrated": CALIBRATED,
    "voted": VotingClassifier([("a", CALIBRATED), ("b", TUNED)], voting="soft"),
    "tuned and calibrated": GridSearchCV(CALIBRATED, {"estimator__level": [0, 1]}, cv=2),
    "in a grid": GridSearchCV(make_pipeline(Spy()), {"spy": [CALIBRATED, Spy()]}, cv=2),
    "calibrated and tuned": CalibratedClassifierCV(TUNED, cv=2),
    "stacked": StackingClassifier([("a", Spy())], cv=2),
    "stacked and tuned": StackingClassifier([("a", TUNED)], cv=2),
}


def assert_apart(results, seen, labels):
    assert set(results.scores["status"]) == {"ok"}, results.notes["traceback"].iloc[0]
    assert len(seen) > len(results.scores)
    assert not any(np.isin(labels[asked], labels[fitted]).any() for fitted, asked in seen)


@pytest.mark.parametrize("name", MODELS)
def test_copies_of_a_row_stay_on_one_side(name):
    assert_apart(*spied(dcv.bootstrap, MODELS[name], NUMBERED, yc, n_replicates=2), np.arange(120))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_groups_reach_the_inner_folds(name, weights):
    found = spied(
        dcv.evaluate, MODELS[name], NUMBERED, yc, groups=GROUPS, cv=2, sample_weight=weights
    )
    assert_apart(*found, GROUPS)


@pytest.mark.parametrize("name", MODELS)
def test_groups_reach_the_inner_folds_under_metadata_routing(name):
    with sklearn.config_context(enable_metadata_routing=True):
        assert_apart(*spied(dcv.evaluate, MODELS[name], NUMBERED, yc, groups=GROUPS, cv=2), GROUPS)


@pytest.mark.parametrize("name", ["tuned", "in a pipeline", "calibrated", "stacked"])
def test_time_reaches_the_inner_folds(name):
    results, seen = spied(dcv.evaluate, MODELS[name], NUMBERED, yc, time=DAYS, cv=2)
    assert_apart(results, seen, DAYS)
    # A stack needs a prediction for every row, so its folds are stretches of time.
    assert name == "stacked" or all(DAYS[a].max() < DAYS[b].min() for a, b in seen)


def test_a_search_guards_the_models_in_its_space():
    space = {"spy": [Spy(), CALIBRATED]}
    assert_apart(
        *spied(dcv.search, make_pipeline(Spy()), space, NUMBERED, yc, groups=GROUPS), GROUPS
    )


def test_an_inner_splitter_that_would_leak_is_refused_before_any_fit():
    leaky = GridSearchCV(Spy(), {"level": [0]}, cv=sk.KFold(3))
    for known, message in (({"groups": GROUPS}, "GroupKFold"), ({"time": DAYS}, "future")):
        with pytest.raises(ValueError, match=f"inner folds.*{message}"):
            spied(dcv.evaluate, leaky, NUMBERED, yc, **known)
        assert not Spy.seen
    assert_apart(*spied(dcv.bootstrap, leaky, NUMBERED, yc, n_replicates=2), np.arange(120))


def test_nested_searches_match_scikit_learn_show_their_choices_and_keep_shortcuts():
    outer, inner = sk.GroupKFold(3), sk.GroupKFold(4)
    grid = {"ridge__alpha": np.logspace(-1, 1.5, 12)}
    search = sk.GridSearchCV(make_pipeline(StandardScaler(), Ridge()), grid, cv=inner)
    known = sk.cross_validate(
        search, X, y, cv=outer, groups=GROUPS, params={"groups": GROUPS}, return_estimator=True
    )
    models = {"flat": search, "whole": make_pipeline("passthrough", search)}
    results = dcv.evaluate(models, X, y, cv=outer, groups=GROUPS)
    assert_allclose(results.scores["score"], np.tile(known["test_score"], 2))
    choices = [fitted.best_params_["ridge__alpha"] for fitted in known["estimator"]]
    assert results.chosen["ridge__alpha"].tolist() == choices * 2
    assert results.work.shortcuts["trials"].max() >= 3 * 4 * 12


def test_tuning_inside_a_resample_does_not_favour_a_memoriser():
    draws = np.random.default_rng(0)
    features = draws.normal(size=(800, 2))
    labels = features[:, 0] + draws.normal(size=800) > 0
    folds = sk.KFold(5, shuffle=True)
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 25]}, cv=folds)
    chosen = dcv.bootstrap(search, features, labels, n_replicates=10).chosen["n_neighbors"]
    assert (chosen == 25).sum() >= 9


def test_early_stopping_still_stops_on_a_resample_of_noise():
    draws = np.random.default_rng(0)
    noise = draws.normal(size=(400, 5)), draws.integers(0, 2, 400)
    model = make_pipeline(StandardScaler(), HistGradientBoostingClassifier(early_stopping=True))
    results = dcv.bootstrap(model, *noise, n_replicates=3, statistic=lambda fit: fit[-1].n_iter_)
    assert results.scores.query("metric == 'statistic'")["score"].max() < 40


def test_a_model_that_splits_by_itself_is_fitted_on_distinct_rows_with_their_counts():
    model, expected = RidgeCV(np.logspace(-1, 2, 9)), []
    for train, test in Bootstrap(3).split(X):
        rows, counts = np.unique(train, return_counts=True)
        fitted = sklearn.clone(model).fit(X[rows], y[rows], sample_weight=counts)
        expected.append(fitted.score(X[test], y[test]))
    assert_allclose(dcv.bootstrap(model, X, y, n_replicates=3).scores["score"], expected)


def test_one_that_takes_no_weights_is_refused():
    class Stops(Spy):
        def __init__(self, early_stopping=True, validation_fraction=0.1):
            self.early_stopping, self.validation_fraction = early_stopping, validation_fraction

        def fit(self, X, y):
            return self

    with pytest.raises(ValueError, match="ShuffleSplit"):
        dcv.bootstrap(Stops(), NUMBERED, yc)


@pytest.mark.parametrize("name", ["in a pipeline", "tuned and calibrated", "stacked and tuned"])
def test_the_best_model_can_be_fitted_on_other_rows(name):
    best = dcv.search(MODELS[name], [{}], NUMBERED, yc, groups=GROUPS, cv=2).best_model
    folds = [value for key, value in best.get_params().items() if key.split("__")[-1] == "cv"]
    assert set(folds) == {2}
    assert len(best.predict(NUMBERED)) == 120
    assert len(clone(best).fit(NUMBERED[:50], yc[:50]).predict(NUMBERED)) == 120


def test_a_share_held_out_inside_a_model_keeps_copies_groups_and_time():
    data = sk.TunedThresholdClassifierCV(Spy(), cv=0.3, thresholds=3), NUMBERED, yc
    assert_apart(*spied(dcv.bootstrap, *data, n_replicates=2), np.arange(120))
    assert_apart(*spied(dcv.evaluate, *data, groups=GROUPS, cv=2), GROUPS)
    results, seen = spied(dcv.evaluate, *data, time=DAYS, cv=2)
    assert_apart(results, seen, DAYS)
    assert all(DAYS[fitted].max() < DAYS[asked].min() for fitted, asked in seen)


@pytest.mark.parametrize("name", ["tuned", "in a pipeline", "calibrated and tuned", "stacked"])
@pytest.mark.parametrize("purge", [{"gap": "4D"}, {"gap": 8}, {"horizon": "4D"}, {"horizon": 4}])
def test_the_gap_and_horizon_reach_the_inner_folds(name, purge):
    windows = Rolling(2, test_size="3D", **purge)
    results, seen = spied(
        dcv.evaluate, MODELS[name], NUMBERED, np.argsort(DAYS).argsort() % 2, time=DAYS, cv=windows
    )
    assert_apart(results, seen, DAYS)
    assert min(abs(DAYS[a][:, None] - DAYS[b]).min() for a, b in seen) == np.timedelta64(5, "D")


def test_inner_windows_begin_late_enough_for_a_long_gap():
    tuned, windows = GridSearchCV(Spy(), {"level": [0]}), sk.TimeSeriesSplit(2, test_size=5, gap=40)
    results, seen = spied(dcv.evaluate, tuned, NUMBERED, yc, cv=windows)
    assert_apart(results, seen, np.arange(120))
    assert len(seen) == 2 * (5 + 1) and all(b.min() - a.max() == 41 for a, b in seen)
    with pytest.raises(ValueError, match="inner folds"):
        dcv.evaluate(tuned, NUMBERED, yc, cv=sk.TimeSeriesSplit(2, test_size=5, gap=60))
