import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
import sklearn.model_selection as sk
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.tree import ExtraTreeRegressor

import dcv
from dcv.core.seeds import seeded
from dcv.splits import Rolling
from tests.studies.cases import DAYS, GROUPS, NUMBERED, WEIGHTS, Spy, X, Xc, spied, y, yc

FOLDS = sk.KFold(5, shuffle=True, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(target=y)


def test_scores_are_those_of_scikit_learn_in_the_order_given():
    models = {"strong": Ridge(100), "near": KNeighborsRegressor()}
    table = dcv.evaluate(models, X, y, scoring=["mae", "r2"], train_score=True).scores
    assert table["candidate"].tolist() == ["strong"] * 10 + ["near"] * 10
    assert table["split"].tolist()[:4] == [0, 0, 1, 1]
    for name, model in models.items():
        scoring = {"mae": "neg_mean_absolute_error", "r2": "r2"}
        known = sk.cross_validate(model, X, y, cv=FOLDS, scoring=scoring, return_train_score=True)
        for metric, sign in (("mae", -1), ("r2", 1)):
            rows = table[(table["candidate"] == name) & (table["metric"] == metric)]
            assert_allclose(rows["score"], sign * known[f"test_{metric}"])
            assert_allclose(rows["train_score"], sign * known[f"train_{metric}"])


def test_a_classifier_gets_shuffled_stratified_folds():
    folds = sk.StratifiedKFold(4, shuffle=True, random_state=7)
    found = dcv.evaluate(LogisticRegression(), Xc, yc, cv=4, random_state=7).scores["score"]
    assert_allclose(found, sk.cross_val_score(LogisticRegression(), Xc, yc, cv=folds))


@pytest.mark.parametrize(
    "data",
    [
        (FRAME, "target"),
        (pl.from_pandas(FRAME), "target"),
        (X.tolist(), y.tolist()),
        (sp.coo_matrix(X), y),
    ],
)
def test_every_container_gives_the_same_scores(data):
    model = KNeighborsRegressor()
    assert_allclose(
        dcv.evaluate(model, *data).scores["score"], sk.cross_val_score(model, X, y, cv=FOLDS)
    )


def test_dask_arrays_give_the_same_scores_on_the_same_folds():
    model, parts = KNeighborsRegressor(), [da.from_array(each, chunks=50) for each in (X, y)]
    found = dcv.evaluate(model, *parts, cv=FOLDS).scores["score"]
    assert_allclose(found, sk.cross_val_score(model, X, y, cv=FOLDS))


def test_texts_and_models_without_a_target():
    texts, labels = ["good fine", "bad poor"] * 10, ["up", "down"] * 10
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    assert dcv.evaluate(model, texts, labels).summary()["estimate"].item() == 1
    clusters = KMeans(2, n_init=1, random_state=0)
    assert_allclose(
        dcv.evaluate(clusters, X).scores["score"], sk.cross_val_score(clusters, X, cv=FOLDS)
    )


def test_named_columns_are_not_features():
    frame = FRAME.assign(shop=GROUPS.astype(str), weight=WEIGHTS)
    named = dcv.evaluate(Ridge(), frame, "target", groups="shop", sample_weight="weight")
    given = dcv.evaluate(Ridge(), X, y, groups=GROUPS.astype(str), sample_weight=WEIGHTS)
    assert_allclose(named.scores["score"], given.scores["score"])


@pytest.mark.parametrize("is_routed", [False, True])
def test_weights_reach_the_last_step_and_the_score(is_routed):
    model, expected = make_pipeline(StandardScaler(), Ridge(30)), []
    for train, test in FOLDS.split(X):
        fitted = sklearn.clone(model).fit(X[train], y[train], ridge__sample_weight=WEIGHTS[train])
        expected.append(
            mean_absolute_error(y[test], fitted.predict(X[test]), sample_weight=WEIGHTS[test])
        )
    with sklearn.config_context(enable_metadata_routing=is_routed):
        if is_routed:
            model[0].set_fit_request(sample_weight=False)
            model[1].set_fit_request(sample_weight=True)
        found = dcv.evaluate(model, X, y, scoring="mae", sample_weight=WEIGHTS)
    assert_allclose(found.scores["score"], expected)


def test_groups_stay_whole_and_time_moves_forward():
    _, seen = spied(dcv.evaluate, Spy(), NUMBERED, yc, groups=GROUPS)
    assert_array_equal(np.sort(np.concatenate([test for _, test in seen])), np.arange(120))
    assert not any(np.isin(GROUPS[test], GROUPS[train]).any() for train, test in seen)
    for cv in (5, Rolling(5, test_size="5D")):
        _, seen = spied(dcv.evaluate, Spy(), NUMBERED, yc, time=DAYS, cv=cv)
        assert [DAYS[train].max() < DAYS[test].min() for train, test in seen] == [True] * 5


def test_with_groups_and_time_both_hold():
    weeks = DAYS.astype("datetime64[W]")
    _, seen = spied(dcv.evaluate, Spy(), NUMBERED, yc, time=DAYS, groups=weeks, cv=3)
    assert [weeks[train].max() < weeks[test].min() for train, test in seen] == [True] * 3


def test_rows_sorted_by_date_are_in_time_unless_told_otherwise():
    frame = pd.DataFrame(NUMBERED, index=pd.date_range("2024", periods=120))
    _, seen = spied(dcv.evaluate, Spy(), frame, yc)
    assert [train.max() < test.min() for train, test in seen] == [True] * 5
    _, seen = spied(dcv.evaluate, Spy(), frame, yc, time=False)
    assert all(train.max() > test.min() for train, test in seen)


def test_a_study_depends_on_its_seed_alone_and_changes_nothing_of_the_users(anywhere):
    forest = RandomForestRegressor(3)
    inner = sk.RandomizedSearchCV(
        make_pipeline(StandardScaler(copy=False), forest),
        {"randomforestregressor": [forest, BaggingRegressor(n_estimators=2), ExtraTreeRegressor()]},
        n_iter=2,
        cv=sk.KFold(2, shuffle=True),
    )
    data, cv = X.copy(), sk.ShuffleSplit(2)

    def scores(seed):
        return dcv.evaluate(inner, data, y, cv=cv, random_state=seed).scores["score"].tolist()

    with dcv.options(n_jobs=1):
        here, other = scores(0), scores(1)
    assert scores(0) == here != other
    assert (
        forest.random_state
        is inner.random_state
        is inner.cv.random_state
        is cv.random_state
        is None
    )
    assert_array_equal(data, X)


def test_like_members_of_an_ensemble_get_seeds_of_their_own():
    members = [
        ("a", ExtraTreeRegressor()),
        ("b", ExtraTreeRegressor()),
        ("c", Ridge(random_state=5)),
    ]
    seeds = [model.random_state for _, model in seeded(VotingRegressor(members), 0).estimators]
    assert len(set(seeds) - {None}) == 3 and seeds[2] == 5


def test_predictions_come_from_the_fits_that_were_scored():
    cv = sk.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    labels = np.array(["no", "yes"])[yc]
    table = dcv.evaluate(LogisticRegression(), Xc, labels, cv=cv, predictions=True).predictions
    assert len(table) == 240
    for number, (train, test) in enumerate(cv.split(Xc, labels)):
        rows, model = (
            table[table["split"] == number],
            LogisticRegression().fit(Xc[train], labels[train]),
        )
        assert_array_equal(rows["row"], test)
        assert_array_equal(rows["actual"], labels[test])
        assert_array_equal(rows["prediction"], model.predict(Xc[test]))
        assert_allclose(rows["probability_yes"], model.predict_proba(Xc[test])[:, 1])


def test_a_scorer_that_gives_a_dict_names_its_own_metrics():
    results = dcv.evaluate(Ridge(), X, y, scoring=lambda model, X, y: {"a": 1.0, "b": len(y)})
    assert results.summary().set_index("metric")["estimate"].to_dict() == {"a": 1, "b": 24}


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"y": y[:-1]}, "X has 120 rows, but y has 119"),
        ({"X": X[:0], "y": y[:0]}, "no rows"),
        ({"X": "sales.csv"}, "must be an array"),
        ({"y": None}, "needs a target"),
        ({"y": np.r_[np.nan, y[1:]]}, "missing for 1 of 120"),
        ({"X": FRAME, "y": "targt"}, "Did you mean 'target'"),
        ({"y": "target"}, "not a data frame"),
        ({"models": Ridge}, r"Did you mean Ridge\(\)"),
        ({"models": {}}, "one or more"),
        ({"models": LogisticRegression()}, "continuous"),
        ({"models": {"a": Ridge(), "b": LogisticRegression()}, "y": yc}, "default metrics differ"),
        ({"scoring": "maee"}, "Unknown metric"),
        ({"cv": 121}, "more folds than there are rows"),
        ({"cv": 21, "groups": GROUPS}, "more folds than there are groups"),
        ({"cv": 1}, "Holdout"),
        ({"cv": "five"}, "cv must be"),
        ({"cv": []}, "no splits"),
        ({"cv": [([0, 1], [1, 2])]}, "rows that it trains on"),
        ({"cv": [([0, 1], [120])]}, "from 0 to 119"),
        ({"cv": FOLDS, "groups": GROUPS}, "GroupKFold"),
        ({"cv": FOLDS, "time": DAYS}, "Rolling"),
        ({"cv": Rolling(time=DAYS[::-1]), "time": DAYS}, "Give time once"),
        ({"groups": GROUPS[:5]}, "one label for each"),
        ({"groups": GROUPS % 5, "time": DAYS}, "Every group"),
        ({"sample_weight": -WEIGHTS}, "0 or more"),
        ({"sample_weight": WEIGHTS, "models": KNeighborsRegressor()}, "takes no weights"),
        ({"sample_weight": WEIGHTS, "scoring": "max_error"}, "takes no weights"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dcv.evaluate(**{"models": Ridge(), "X": X, "y": y, **changes})


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize("names", [["no", "yes"], [3, 7], ["a", "b", "c"]])
def test_log_loss_and_brier_take_the_models_classes(names, shortcuts):
    codes, cv = np.arange(12) % len(names), sk.LeaveOneOut()
    data = LogisticRegression(), X[:12], np.array(names)[codes]
    with dcv.options(shortcuts=shortcuts):
        results = dcv.evaluate(*data, cv=cv, scoring=["log_loss", "brier"])
    chances = sk.cross_val_predict(*data, cv=cv, method="predict_proba")
    squares = np.square(np.eye(len(names))[codes] - chances).sum(axis=1).mean()
    known = -np.log(chances[np.arange(12), codes]).mean(), squares / (2 if len(names) == 2 else 1)
    assert_allclose(results.summary()["estimate"], known, rtol=1e-6)


def test_an_encoder_with_unshuffled_folds_is_not_given_a_seed():
    model = make_pipeline(TargetEncoder(shuffle=False), KNeighborsRegressor())
    found = dcv.evaluate(model, X.round(), y).scores["score"]
    assert_allclose(found, sk.cross_val_score(model, X.round(), y, cv=FOLDS))


def test_any_model_can_be_refitted_with_the_rounds_of_its_trials():
    from sklearn.ensemble import HistGradientBoostingRegressor

    models = {"ridge": Ridge(3), "boosted": HistGradientBoostingRegressor(learning_rate=0.9)}
    results = dcv.evaluate(models, X, y, early_stopping=2)
    assert_allclose(results.refit("ridge").coef_, Ridge(3).fit(X, y).coef_)
    assert results.refit("boosted").n_iter_ == results.scores["n_rounds"].median() < 100
    with pytest.raises(ValueError, match="needs a model that ends in"):
        dcv.evaluate(Ridge(), X, y, early_stopping=2)
