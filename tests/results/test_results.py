import dataclasses
import json
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection as sk
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv
from dcv.core.outcomes import Failure, Status
from dcv.model_selection import GridSearchCV, HalvingGridSearchCV
from tests.studies.cases import GROUPS, NUMBERED, Offset, X, Xc, y, yc

EXACT = NUMBERED, NUMBERED[:, 1]
GRID = {"alpha": [0.1, 3, 100]}
STUDIES = {
    "folds": lambda: dcv.search(
        make_pipeline(StandardScaler(), Ridge()),
        {"standardscaler": [StandardScaler(), None], "ridge__alpha": np.logspace(0, 2, 2)},
        X,
        y,
        groups=GROUPS,
        scoring="mae",
        test_size=0.2,
    ),
    "holdout": lambda: dcv.search(Ridge(), GRID, X, y, cv=dcv.splits.Holdout(0.5)),
    "bootstrap": lambda: dcv.bootstrap({"a": Ridge(), "b": Ridge(50)}, X, y, n_replicates=20),
    "fixed": lambda: dcv.bootstrap_predictions(y, {"a": y / 2, "b": y / 3}, n_replicates=20),
    "drop-in": lambda: GridSearchCV(Ridge(), GRID).fit(X, y).results_,
}


def test_a_candidate_with_a_failed_split_cannot_win(anywhere):
    space = [{"offset": [0.0, 0.5], "needs_row": [7]}, {"offset": [1.0]}]
    results = dcv.search(Offset(), space, *EXACT, scoring="mae")
    assert results.best_params == {"offset": 1.0}
    assert results.summary()[["rank", "n_splits", "n_failed"]].to_numpy().tolist() == [
        [2, 4, 1],
        [2, 4, 1],
        [1, 5, 0],
    ]
    assert results.scores["status"].value_counts().to_dict() == {"ok": 13, "failed": 2}
    note = results.notes.query("code == 'failed'").squeeze()
    assert note["count"] == 2 and "row 7 is <missing>" in note["message"]
    assert "in fit" in note["traceback"]
    assert set(results.compare()["verdict"]) == {"not tested"}


def test_a_split_where_no_candidate_has_a_value_disqualifies_nobody():
    order = np.r_[
        np.flatnonzero(yc == 0)[:30], np.flatnonzero(yc == 1), np.flatnonzero(yc == 0)[30:]
    ]
    order[30:] = np.random.default_rng(0).permutation(order[30:])
    space = {"C": [1e-3, 1]}
    results = dcv.search(
        LogisticRegression(), space, Xc[order], yc[order], cv=sk.KFold(4), scoring="roc_auc"
    )
    assert results.summary()["n_splits"].tolist() == [3, 3]
    assert results.best_params and results.compare()["p"].notna().all()
    assert results.notes.set_index("code")["count"]["undefined_metric"] == 2


@pytest.mark.parametrize("strategy", ["grid", "race", "bayes"])
@pytest.mark.parametrize("cv", [3, dcv.splits.Holdout(), dcv.splits.Bootstrap(4)])
def test_when_everything_fails_the_results_say_why(strategy, cv):
    with pytest.raises(ValueError, match=r"Every fit.*row -1 is") as caught:
        dcv.search(Offset(needs_row=-1), {"offset": [0, 1]}, *EXACT, strategy=strategy, cv=cv)
    results = caught.value.results
    assert results.summary()["estimate"].isna().all() and results.compare()["p"].isna().all()
    assert "row -1 is" in repr(results)
    for member in ("best_params", "best_model"):
        with pytest.raises(ValueError, match="row -1 is"):
            getattr(results, member)


def test_warnings_become_counted_notes(anywhere):
    with warnings.catch_warnings(record=True, action="always") as raised:
        results = dcv.evaluate({"hasty": LogisticRegression(max_iter=1)}, Xc, yc)
    note = results.notes.query("code == 'warning'").squeeze()
    assert (note["candidate"], note["count"]) == ("hasty", 5)
    assert "ConvergenceWarning" in note["message"]
    assert not [each for each in raised if "converge" in str(each.message)]


def test_crashes_and_timeouts_are_told_apart():
    results = dcv.evaluate(Ridge(), X, y)
    table = results._outcomes["main"]
    for split, status in enumerate((Status.CRASHED, Status.TIMEOUT)):
        table.status[0, split] = status
        table.add_failure(Failure("it stopped", "..."), 0, split)
    assert results.scores["status"].tolist() == ["crashed", "timeout", "ok", "ok", "ok"]
    assert results.notes["code"].tolist()[:2] == ["crashed", "timeout"]


@pytest.mark.parametrize("name", STUDIES)
def test_results_need_only_their_plain_record_and_tables(name):
    results = STUDIES[name]()

    def listed(array):
        assert type(array) is np.ndarray and array.dtype != object
        return array.tolist()

    json.dumps(dataclasses.asdict(results._record), default=listed)
    loaded = pickle.loads(pickle.dumps(results))
    assert repr(loaded) == repr(results)
    for read in (dcv.Results.summary, dcv.Results.compare, lambda each: each.notes):
        pd.testing.assert_frame_equal(read(loaded), read(results))
    if name != "fixed":
        pd.testing.assert_series_equal(loaded.best_estimate(), results.best_estimate())
    with pytest.raises(ValueError, match="neither data nor models"):
        _ = loaded.best_model


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize("share", [0, 0.5])
def test_an_interrupted_study_shows_what_it_has(name, share):
    results = STUDIES[name]()
    status = results._outcomes["main"].status
    status[:, int(share * status.shape[1]) :] = Status.PENDING
    n_finished = int((status == Status.OK).sum())
    loaded = dcv.Results(results._record, results._outcomes if share else {})
    assert len(loaded.scores) == loaded.summary()["n_splits"].sum() == n_finished
    assert loaded.notes.set_index("code")["count"]["unfinished"] == status.size - n_finished
    assert loaded.compare()["p"].notna().all() == bool(n_finished)
    assert "have not been run" in repr(loaded)
    assert repr(loaded).splitlines()[2].endswith(" -") == (not n_finished)  # no score, no rank


def test_users_text_stays_text():
    results = dcv.evaluate({"<script>\x1b[2J": Offset(needs_row=-1), "b": Offset()}, *EXACT)
    page = results._repr_html_()
    assert "<script>" not in page and "<missing>" not in page and "&lt;script&gt;" in page
    assert "\x1b" not in repr(results) and r"<script>\x1b[2J" in repr(results)


def test_the_printed_form_says_what_the_interval_is_for():
    text = repr(dcv.search(Ridge(), {"alpha": np.arange(1, 31)}, X, y, groups=GROUPS))
    assert text.startswith("search (grid): 30 candidates on 5 splits of 120 rows in 20 groups")
    assert "expected score on new groups of a model trained on 96 rows" in text
    assert text.count(" r2 ") == 10


def test_work_shows_shared_fits_and_why_a_shortcut_declined():
    results = dcv.search(Ridge(), GRID, X, y, refit=False)
    assert results.work.n_trials == 15 > results.work.n_fits
    assert results.scores["fit_is_shared"].all()
    whole = dcv.search(Ridge(), GRID, X, y, scoring=lambda model, X, y: 0.0, refit=False)
    assert whole.work.n_fits == 15 and not whole.scores["fit_is_shared"].any()
    assert "looks at the model" in repr(whole.work)


def test_a_fitted_search_has_results_ranked_by_its_refit_metric():
    scoring = {"own": lambda model, X, y: model.alpha, "r2": "r2"}
    search = GridSearchCV(Ridge(), GRID, scoring=scoring, refit="r2").fit(X, y)
    table = search.results_.summary()
    assert table["metric"].tolist() == ["r2", "own"] * 3
    assert_allclose(table["estimate"][::2], search.cv_results_["mean_test_r2"])
    assert search.results_.best_params == search.best_params_
    assert search.results_.best_model is search.best_estimator_
    assert len(pickle.dumps(search.results_)) < X.nbytes


def test_only_the_last_round_of_a_halving_search_is_compared():
    search = HalvingGridSearchCV(Ridge(), {"alpha": np.logspace(-1, 3, 6)}, random_state=0).fit(
        X, y
    )
    results = search.results_
    assert_allclose(results.summary()["estimate"], search.cv_results_["mean_test_score"])
    assert results.summary()["rank"].idxmin() == search.best_index_
    assert len(results.compare()) == 1


def test_a_small_study_imports_nothing_heavy():
    script = (
        "import sys, dcv, numpy, sklearn.linear_model as m; before = set(sys.modules);"
        "repr(dcv.search(m.Ridge(), {'alpha': [1, 2]}, numpy.eye(20), numpy.arange(20.0)));"
        "print({'optuna', 'distributed', 'bokeh', 'rich'} & (set(sys.modules) - before))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_candidates_that_a_budget_left_untried_are_not_listed(tmp_path):
    with dcv.options(n_jobs=1):
        results = dcv.search(Offset(), {"offset": np.arange(5000.0)}, *EXACT, time_budget=0.01)
    tried = results.scores["candidate"].unique().tolist()
    assert results.summary()["candidate"].tolist() == tried
    assert f"{len(tried):,} of 5,000 candidates" in repr(results)
    results.report(tmp_path / "report.html")
    assert f"offset={len(tried)}.0" not in (tmp_path / "report.html").read_text()
