import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection as sk
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import dcv
from dcv.splits import Rolling
from tests.studies.cases import DAYS, GROUPS, NUMBERED, Spy, X, Xc, spied, y, yc

FOLDS = sk.KFold(5, shuffle=True, random_state=0)
GRID = {"alpha": [0.1, 3, 100]}


def test_grid_and_random_searches_match_scikit_learn(anywhere):
    model, data = make_pipeline(StandardScaler(copy=False), Ridge()), X.copy()
    space = {"ridge__alpha": loguniform(0.1, 100)}
    known = sk.RandomizedSearchCV(model, space, n_iter=6, cv=FOLDS, random_state=0).fit(X.copy(), y)
    results = dcv.search(model, space, data, y, strategy="random", n_candidates=6)
    assert_allclose(results.summary()["mean"], known.cv_results_["mean_test_score"])
    assert results.best_params == known.best_params_
    assert_allclose(results.best_model.predict(X.copy()), known.predict(X.copy()))
    assert_array_equal(data, X)


def test_candidates_keep_their_values_and_get_distinct_names():
    space = [{"alpha": [1, 1.0, 1.00001]}, {"max_iter": [None]}]
    table = dcv.search(Ridge(), space, X, y).candidates
    assert table["candidate"].tolist() == ["alpha=1", "alpha=1.0", "alpha=1.0 #2", "max_iter=None"]
    assert [type(value) for value in table["alpha"][:2]] == [int, float]
    assert table["max_iter"][3] is None


@pytest.mark.parametrize("known", [{}, {"groups": GROUPS}, {"time": DAYS}])
def test_rows_set_aside_are_untouched_until_the_final_test(known):
    space = {"level": [0, 1]}
    results, seen = spied(
        dcv.search, Spy(), space, NUMBERED, yc, test_size=0.25, predictions=True, **known
    )
    _, [(fitted, tested), *_] = spied(results.final_test)
    assert (len(fitted), len(tested)) == (90, 30)
    assert set(np.concatenate([rows for pair in seen for rows in pair])) == set(range(120)) - set(
        tested
    )
    assert_array_equal(results.predictions["actual"], yc[results.predictions["row"]])
    if "time" in known:
        assert DAYS[fitted].max() < DAYS[tested].min()
    elif "groups" in known:
        assert not np.isin(GROUPS[tested], GROUPS[fitted]).any()
    else:
        assert abs(yc[tested].sum() - yc.sum() / 4) < 1


def test_the_gap_of_rolling_windows_also_precedes_the_test_rows():
    cv = Rolling(2, gap="3D", time=DAYS)
    results = dcv.search(Spy(), {"level": [0]}, NUMBERED, yc, cv=cv, test_size=20)
    _, [(fitted, tested)] = spied(results.final_test)
    assert DAYS[tested].min() - DAYS[fitted].max() == np.timedelta64(4, "D")


def test_the_first_choice_tested_is_the_only_one(anywhere):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(target=y)
    results = dcv.search(Ridge(), GRID, frame[:90], "target", test=frame[90:], scoring="mae")
    with pytest.raises(ValueError, match="first final test"):
        pickle.loads(pickle.dumps(results)).final_test()
    row = results.final_test("alpha=100").iloc[0]
    expected = mean_absolute_error(y[90:], Ridge(100).fit(X[:90], y[:90]).predict(X[90:]))
    assert_allclose(row["estimate"], expected)
    assert row["low"] < expected < row["high"]
    for each in (results, pickle.loads(pickle.dumps(results))):
        pd.testing.assert_series_equal(each.final_test("alpha=100").iloc[0], row)
        with pytest.raises(ValueError, match="already judged 'alpha=100'"):
            each.final_test()


def test_a_precomputed_kernel_is_cut_on_both_axes():
    kernel = dcv.search(SVC(kernel="precomputed"), {"C": [0.1, 1]}, Xc @ Xc.T, yc, test_size=0.3)
    plain = dcv.search(SVC(kernel="linear"), {"C": [0.1, 1]}, Xc, yc, test_size=0.3)
    pd.testing.assert_frame_equal(kernel.final_test(), plain.final_test())


def test_without_a_refit_there_is_no_model_but_still_a_final_test():
    results = dcv.search(Ridge(), GRID, X, y, refit=False, test_size=0.2)
    with pytest.raises(ValueError, match="refit=True"):
        _ = results.best_model
    pd.testing.assert_frame_equal(
        results.final_test(), dcv.search(Ridge(), GRID, X, y, test_size=0.2).final_test()
    )


def test_a_failed_refit_keeps_the_scores_and_says_why():
    class Small(Ridge):
        def fit(self, X, y):
            if len(X) > 100:
                raise MemoryError("too many rows")
            return super().fit(X, y)

    results = dcv.search(Small(), GRID, X, y)
    assert results.best_params
    with pytest.raises(ValueError, match="too many rows"):
        _ = results.best_model


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"space": {"alpah": [1]}}, "Did you mean 'alpha'"),
        ({"model": make_pipeline(Ridge())}, "Did you mean 'ridge__alpha'"),
        ({"space": {"alpha": 1}}, "distribution or a list"),
        ({"space": {"alpha": []}}, "distribution or a list"),
        ({"space": {"alpha": loguniform(1, 2)}}, "has no grid"),
        ({"space": None}, "space must be"),
        ({"strategy": "races"}, "Did you mean 'race'"),
        ({"n_candidates": 3}, "strategy='random'"),
        ({"strategy": "random", "n_candidates": 0}, "above 0"),
        ({"test_size": 1.5}, "test_size must be"),
        ({"test_size": 0.2, "test": (X, y)}, "not both"),
        ({"test_size": 0.2, "cv": [([0], [1])]}, "takes some away"),
        ({"test": X}, "needs a target"),
        ({"test": (X[:, :2], y)}, "features of test"),
        ({"test": (X, y[:3])}, "In test"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dcv.search(**{"model": Ridge(), "space": GRID, "X": X, "y": y, **changes})


def test_own_test_rows_must_follow_in_time():
    frame = pd.DataFrame({"x": X[:, 0], "target": y, "day": np.sort(DAYS)})
    cv = Rolling(2, time="day")
    results = dcv.search(Ridge(), GRID, frame[:90], "target", cv=cv, test=frame[90:])
    assert results.final_test()["n_splits"].item() == 1
    with pytest.raises(ValueError, match="earlier in time"):
        dcv.search(Ridge(), GRID, frame[30:], "target", cv=cv, test=frame[:30])


DATED = pd.DataFrame(X, index=pd.date_range("2024-01-01", periods=120))


@pytest.mark.parametrize(
    ("rows", "time"),
    [(DATED, None), (pd.DataFrame(X).rename(columns=str).assign(t=np.arange(120) + 10**18), "t")],
)
def test_own_test_rows_must_follow_in_time_and_keep_it(rows, time):
    with pytest.raises(ValueError, match="earlier in time"):
        dcv.search(Ridge(), GRID, rows[30:], y[30:], time=time, test=(rows[:30], y[:30]))
    own = dcv.search(Ridge(), GRID, rows[:90], y[:90], time=time, test=(rows[90:], y[90:]))
    aside = dcv.search(Ridge(), GRID, rows, y, time=time, test_size=30)
    pd.testing.assert_frame_equal(own.final_test(), aside.final_test())


def test_sorted_dates_are_heeded_beside_the_users_own_splitter():
    results = dcv.search(Ridge(), GRID, DATED, y, test_size=0.2, cv=sk.KFold(3), predictions=True)
    assert set(results.predictions["row"]) == set(range(96))
    with pytest.raises(ValueError, match="newest first"):
        dcv.evaluate(Ridge(), DATED[::-1], y[::-1], cv=sk.TimeSeriesSplit(3))


def test_parameters_that_are_dicts_survive_saving(tmp_path):
    space = {"class_weight": [{0: 1, 1: 2.5}, {0: 1, 1: 99}, None]}
    results = dcv.search(SVC(), space, Xc, yc)
    results.save(tmp_path / "run")
    loaded = dcv.load(tmp_path / "run")
    assert loaded.candidates["class_weight"].tolist()[:2] == space["class_weight"][:2]
    assert loaded.best_params == results.best_params
    loaded.report(tmp_path / "report.html")


def test_predictions_of_different_precision_are_scored_each_in_their_own():
    space, single = {"weights": ["uniform", "distance"], "n_neighbors": [3, 5]}, y.astype("float32")
    scoring = "neg_mean_squared_error"
    known = sk.GridSearchCV(KNeighborsRegressor(), space, cv=FOLDS, scoring=scoring).fit(X, single)
    results = dcv.search(KNeighborsRegressor(), space, X, single, scoring=scoring)
    assert_allclose(results.summary()["estimate"], known.cv_results_["mean_test_score"], rtol=1e-9)
