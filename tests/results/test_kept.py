"""Further metrics, subgroups, groups and thresholds, from the predictions that a study kept."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, make_scorer, roc_auc_score
from sklearn.model_selection import LeaveOneOut

import dcv
from dcv.splits import Holdout
from tests.results.test_curves import rows

X, Y, RISK = rows(240)
TABLE = pd.DataFrame(X, [f"id{n}" for n in range(240)], ["a", "b", "c"]).assign(flag=X[:, 1] > 0)
GROUPS, WEIGHTS = np.arange(240) // 12, np.where(X[:, 2] > 0, 3.0, 1.0)
MODEL = LogisticRegression()
COLUMNS = ["metric", "estimate", "mean", "low", "high", "method"]
DESIGNS = {
    "folds": {},
    "repeats": {"repeats": 2, "sample_weight": WEIGHTS},
    "groups": {"groups": GROUPS},
    "time": {"time": np.arange(240)},
    "holdout": {"cv": Holdout(0.3)},
}


def assert_same(one, other, columns=COLUMNS):
    pd.testing.assert_frame_equal(one[columns], other[columns], rtol=1e-9)


def cost(y, predicted):
    return np.mean(5 * (y > predicted) + (y < predicted))


@pytest.mark.parametrize("design", DESIGNS)
def test_a_later_metric_is_the_one_that_the_study_would_have_given(design, tmp_path):
    scoring = ["roc_auc", "brier", "f1"]
    dcv.evaluate(MODEL, TABLE, Y, **DESIGNS[design]).save(tmp_path)
    later = dcv.load(tmp_path).score(scoring)
    asked = dcv.evaluate(MODEL, TABLE, Y, scoring=scoring, **DESIGNS[design])
    assert_same(later.summary(), asked.summary())
    assert later.work.n_fits == 0


@pytest.mark.parametrize(
    "study",
    [
        lambda s: dcv.bootstrap(MODEL, X, Y, n_replicates=30, scoring=s),
        lambda s: dcv.bootstrap_predictions(Y, RISK, n_replicates=50, scoring=s, groups=GROUPS),
        lambda s: dcv.bootstrap_predictions(Y, RISK, n_replicates=50, scoring=s, block=6),
        lambda s: dcv.bootstrap_predictions(
            Y, RISK, n_replicates=50, scoring=s, stratify=True, sample_weight=WEIGHTS
        ),
        lambda s: dcv.evaluate(MODEL, X[:30], Y[:30], cv=LeaveOneOut(), scoring=s),
    ],
)
def test_so_it_is_in_other_studies(study):
    scoring = ["roc_auc", "log_loss"]
    assert_same(study("brier").score(scoring).summary(), study(scoring).summary())


def test_a_later_metric_of_ones_own_survives_pickling():
    scoring = make_scorer(cost, greater_is_better=False)
    later = pickle.loads(pickle.dumps(dcv.evaluate(MODEL, X, Y).score(scoring)))
    assert_same(later.summary(), dcv.evaluate(MODEL, X, Y, scoring=scoring).summary())


def test_a_search_keeps_its_winner_and_its_one_final_test():
    results = dcv.search(MODEL, {"C": [1e-4, 1]}, X, Y, test_size=0.25, scoring="brier")
    later = results.score("precision")
    assert later.best_params == results.best_params and later.best_model is results.best_model
    assert later.final_test()["estimate"].notna().all()
    for each in (results, later, results.score("recall")):
        with pytest.raises(ValueError, match="already judged"):
            each.final_test("C=0.0001")
    assert results.summary(by=X[:, 1] > 0).groupby("candidate")["n_rows"].sum().eq(180).all()


def test_metrics_that_cannot_be_added_say_why():
    results = dcv.evaluate(LinearRegression(), X, RISK)
    for scoring, message in [
        ("brier", "needs predict_proba"),
        ("accuracy", "does not suit"),
        (lambda model, X, y: 0.0, "may look at a model"),
    ]:
        with pytest.raises(ValueError, match=message):
            results.score(scoring)


def test_a_large_study_says_to_keep_predictions(monkeypatch):
    monkeypatch.setattr("dcv.studies.design.MOST_RESPONSES", 100)
    results = dcv.evaluate(MODEL, X, Y)
    for ask in (
        lambda: results.score("f1"),
        lambda: results.curve("roc"),
        lambda: results.threshold("f1"),
        lambda: results.summary(by=Y),
    ):
        with pytest.raises(ValueError, match="predictions=True"):
            ask()
    assert len(dcv.evaluate(MODEL, TABLE, Y, subgroups="flag").summary(by="flag")) == 2


@pytest.mark.parametrize("design", DESIGNS)
def test_a_subgroup_has_the_score_of_its_rows(design):
    results = dcv.evaluate(MODEL, TABLE, Y, **DESIGNS[design])
    held, table = results.predictions, results.summary(by="flag").set_index("subgroup")
    weights = DESIGNS[design].get("sample_weight", np.ones(240))
    for flag, own in held.groupby(TABLE["flag"].to_numpy()[held["row"]]):
        want = np.average(own["actual"] == own["prediction"], weights=weights[own["row"]])
        row = table.loc[flag]
        assert row["estimate"] == pytest.approx(want) and row["low"] < want < row["high"]
        assert row["n_rows"] == own["row"].nunique()
    assert_same(results.summary(by=np.zeros(240)), results.summary())


def test_subgroups_have_the_intervals_of_scipy():
    is_in, right = X[:, 1] > 0, (RISK > 0.5) == Y
    results = dcv.bootstrap_predictions(Y, RISK, scoring="brier", n_replicates=3000)
    losses = ((RISK - Y) ** 2)[is_in]
    want = stats.bootstrap((losses,), np.mean, rng=0).confidence_interval
    np.testing.assert_allclose(
        results.summary(by=is_in).iloc[1][["low", "high"]].tolist(), want, atol=0.006
    )
    results = dcv.evaluate(MODEL, X, Y, cv=Holdout(0.5))
    held = results.predictions[is_in[results.predictions["row"]]]
    right = held["actual"] == held["prediction"]
    want = stats.binomtest(right.sum(), len(right)).proportion_ci(method="wilson")
    np.testing.assert_allclose(results.summary(by=is_in).iloc[1][["low", "high"]].tolist(), want)


def test_numbers_are_cut_and_missing_values_are_a_subgroup():
    results = dcv.evaluate(MODEL, TABLE, Y)
    table = results.summary(by=np.append(np.arange(200.0), [np.nan] * 40))
    names = ["0 to 49", "50 to 99", "100 to 149", "150 to 199", "missing"]
    assert table["subgroup"].tolist() == names and table["n_rows"].tolist() == [50] * 4 + [40]
    ordered = pd.Categorical(np.where(Y, "high", "low"), ["low", "unused", "high"])
    assert results.summary(by=ordered)["subgroup"].tolist() == ["low", "high"]
    assert len(results.summary(by=["flag", "a"])) == 8
    with pytest.raises(ValueError, match="Did you mean 'flag'"):
        results.summary(by="flog")
    with pytest.raises(ValueError, match="each of the 240 rows"):
        results.summary(by=Y[:10])


def test_a_subgroup_without_positives_has_no_recall():
    table = dcv.evaluate(MODEL, X, Y, scoring=["recall", "roc_auc"]).summary(by=Y)
    assert table["estimate"].isna().tolist() == [True, False, True, True]


def test_features_reach_the_disk_only_when_asked(tmp_path):
    table = TABLE.assign(secret=np.where(X[:, 1] > 0, 1234.5, 0))
    model = LogisticRegression(max_iter=1000)
    results = dcv.evaluate(model, table, Y)
    want = results.summary(by="secret")
    results.save(tmp_path / "plain")
    loaded = dcv.load(tmp_path / "plain")
    assert not any(b"secret" in file.read_bytes() for file in (tmp_path / "plain").iterdir())
    with pytest.raises(ValueError, match=r"subgroups=\['secret'\]"):
        loaded.summary(by="secret")
    assert_same(loaded.summary(by=table["secret"]), want)
    with dcv.options(store=tmp_path / "asked"):
        dcv.evaluate(model, table, Y, subgroups=["secret"])
    assert_same(dcv.load(tmp_path / "asked").summary(by="secret"), want)


def test_predictions_carry_index_time_and_group(tmp_path):
    days = pd.date_range("2024-03-01", periods=240, freq="12h", tz="Europe/Paris")
    table = TABLE.assign(day=days, site=[f"site {n}" for n in GROUPS])
    dcv.evaluate(MODEL, table, Y, time="day", groups="site", cv=3).save(tmp_path)
    results = dcv.load(tmp_path)
    held = results.predictions
    given = table.iloc[held["row"]]
    assert held["index"].tolist() == given.index.tolist()
    assert held["time"].tolist() == given["day"].tolist()
    assert held["group"].tolist() == given["site"].tolist()
    assert len(results.summary(by="day")) == 4
    levels = TABLE.set_index([GROUPS, TABLE.index])
    held = dcv.evaluate(MODEL, levels, Y).predictions
    assert held["index"].tolist() == levels.index[held["row"]].tolist()


def test_each_group_has_a_score_and_a_new_one_a_range():
    results = dcv.evaluate(MODEL, X, Y, groups=100 + GROUPS, scoring=["accuracy", "roc_auc"])
    table, held = results.group_scores(), results.predictions.groupby("group")
    want = [roc_auc_score(own["actual"], own["decision"]) for _, own in held]
    own = table[table["metric"] == "roc_auc"]
    np.testing.assert_allclose(own["score"], want)
    assert own["group"].tolist() == list(range(100, 120)) and own["n_rows"].eq(12).all()
    by_group = results.summary(by=100 + GROUPS).query("metric == 'accuracy'")
    np.testing.assert_allclose(by_group["estimate"], table["score"][:20])
    assert (by_group["low"] < by_group["high"]).all()
    found = results.new_group(level=0.8).iloc[1]
    assert [found["low"], found["high"]] == pytest.approx(np.sort(want)[[1, -2]])


def test_with_few_groups_the_range_is_students():
    shift = make_scorer(lambda y, predicted: np.mean(y - predicted))
    results = dcv.evaluate(LinearRegression(), X, RISK, groups=GROUPS // 2, scoring=shift)
    scores = results.group_scores()["score"]
    want = stats.t.interval(0.95, 9, scores.mean(), scores.std() * np.sqrt(1.1))
    np.testing.assert_allclose(results.new_group().iloc[0][["low", "high"]].tolist(), want)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_threshold_is_the_best_on_the_held_out_rows(design):
    results = dcv.evaluate(MODEL, X, Y, **DESIGNS[design])
    held, chosen = results.predictions, results.threshold("f1")
    y, p = held["actual"].to_numpy(), held["probability_1"].to_numpy()
    weights = DESIGNS[design].get("sample_weight", np.ones(240))[held["row"]]

    def f1(at):
        return 2 * weights @ (y * (p >= at)) / (weights @ y + weights @ (p >= at))

    assert f1(chosen["threshold"]) == pytest.approx(max(map(f1, p)), abs=0.004)
    assert chosen["low"] < chosen["estimate"] < chosen["high"]
    assert chosen["estimate"] == pytest.approx(f1(chosen["threshold"]), abs=0.1)


def test_a_threshold_on_noise_scores_no_better_than_chance():
    random, honest, chosen = np.random.default_rng(0), [], []
    for _ in range(40):
        y, p = random.integers(2, size=30), random.random(30)
        results = dcv.bootstrap_predictions(y, p, scoring="brier", n_replicates=2)
        found = results.threshold("accuracy")
        honest.append(found["estimate"])
        chosen.append(np.mean((p >= found["threshold"]) == y))
    # Chance is 0.5, and the mean of 40 has an error of 0.02.
    assert np.mean(honest) < 0.55 and np.mean(chosen) > 0.6


def test_thresholds_for_costs_named_classes_and_one_class_of_several():
    results = dcv.evaluate(MODEL, X, Y)
    assert results.threshold(make_scorer(cost, greater_is_better=False))["threshold"] < 0.3
    named = dcv.evaluate(MODEL, X, np.where(Y, "yes", "no"))
    for metric in ("f1", make_scorer(f1_score, pos_label="yes")):
        assert named.threshold(metric)["threshold"] == results.threshold("f1")["threshold"]
    flowers = dcv.evaluate(LogisticRegression(max_iter=500), *load_iris(return_X_y=True))
    assert flowers.threshold("f1", label=2)["estimate"] > 0.9
    with pytest.raises(ValueError, match="Pass as label"):
        flowers.threshold("f1")
    with pytest.raises(ValueError, match="predicted classes"):
        results.threshold("roc_auc")


class CutInAFile(ClassifierMixin, BaseEstimator):
    def __init__(self, path=None):
        self.path = path

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return (X[:, 0] > np.loadtxt(self.path)).astype(int)


@pytest.mark.parametrize(
    "study",
    [
        lambda s: dcv.evaluate(MODEL, TABLE, Y, scoring=s, sample_weight=WEIGHTS, importance=True),
        lambda s: dcv.search(MODEL, {"C": [0.1, 1]}, X, Y, scoring=s, refit=False),
        lambda s: dcv.bootstrap(MODEL, X, Y, scoring=s, n_replicates=100),
    ],
)
def test_a_stored_study_fits_nothing_for_one_more_metric(study, tmp_path):
    more = ["accuracy", "roc_auc", "brier"]
    with dcv.options(store=tmp_path):
        assert study("accuracy").work.n_fits
        again = study(more)
    assert again.work.n_fits == 0
    want = study(more).summary()
    assert_same(again.summary(), want)
    assert_same(dcv.load(tmp_path).summary(), want)


def test_stored_predictions_of_ones_own_code_are_checked_before_they_are_scored(tmp_path):
    (path := tmp_path / "cut").write_text("0")
    with dcv.options(store=tmp_path / "run"):
        dcv.evaluate(CutInAFile(str(path)), X, Y)
        assert dcv.evaluate(CutInAFile(str(path)), X, Y, scoring="f1").work.n_fits == 1
        path.write_text("9")
        with pytest.warns(UserWarning, match="stale"):
            results = dcv.evaluate(CutInAFile(str(path)), X, Y, scoring="recall")
    assert results.scores["score"].eq(0).all()
