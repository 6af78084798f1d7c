"""Families that are cut into pieces, so that they fill a wide cluster."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import dcv
from dcv.planning import cutting
from dcv.scheduler.dispatch import Dispatcher
from dcv.worker.split_data import SplitData
from tests.parity import answered_by, classification_data, regression_data, same_search
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run


@pytest.fixture
def n_tasks(monkeypatch):
    """Pretends that there are 64 slots, and lists the units of each run."""
    counts, dispatch = [], Dispatcher.run

    def counting(self, plans, *rest):
        counts.append(sum(len(group) for plan in plans for group in plan.groups))
        return dispatch(self, plans, *rest)

    monkeypatch.setattr(cutting, "_LEAST_WORK", 1)
    monkeypatch.setattr(Dispatcher, "count_slots", lambda self, plans: 64)
    monkeypatch.setattr(Dispatcher, "run", counting)
    return counts


def test_a_forest_is_cut_by_trees_and_gives_the_same_digits(n_tasks):
    model = RandomForestClassifier(min_samples_leaf=3, random_state=0)
    grid = {"n_estimators": [7, 100], "ccp_alpha": [0, 0.02], "max_features": ["sqrt", "log2"]}
    assert_like_separate_fits("forest sizes", model, grid, *classification_data(90, 3))
    assert n_tasks == [64]


def test_cut_trees_do_not_depend_on_the_width_of_the_cluster(n_tasks, monkeypatch):
    def scores():
        grid = {"max_depth": [2, 3, None]}
        return dcv.search(RandomForestRegressor(20), grid, *regression_data(), refit=False).scores

    wide = scores()
    monkeypatch.setattr(Dispatcher, "count_slots", lambda self, plans: 1)
    assert wide["score"].equals(scores()["score"])
    assert n_tasks == [12, 1]


def test_pieces_on_workers_after_a_step_and_into_a_store(n_tasks, on_workers, tmp_path):
    model = make_pipeline(StandardScaler(), RandomForestRegressor(random_state=0))
    grid = {"randomforestregressor__n_estimators": [2, 6]}
    with dcv.options(store=tmp_path):
        for n_fits in (3, 0):
            _, search = same_search(model, grid, *regression_data(), return_train_score=True)
            assert search.results_.work.n_fits == n_fits
    assert n_tasks[0] == 6


class Noisy(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.scale_ = np.random.default_rng().random()
        return self

    def transform(self, X):
        return X * self.scale_


def test_pieces_whose_steps_gave_other_rows_are_not_added(n_tasks, monkeypatch):
    monkeypatch.setattr(SplitData, "_after", _refitting)
    model = make_pipeline(Noisy(), RandomForestRegressor(4, random_state=0))
    assert answered_by(run(model, {}, *regression_data()), "forest sizes") == 1
    assert n_tasks == [4, 1]


def _refitting(self, node, after=SplitData._after):
    """Fits the step for each piece, as separate workers would."""
    self._child = None
    return after(self, node)


def test_members_that_pieces_cannot_answer_are_fitted_alone(n_tasks):
    model = RandomForestRegressor(oob_score=True, random_state=0)
    outcomes = run(model, {"n_estimators": [2, 30]}, *regression_data())
    assert outcomes.finished.all()
    assert outcomes.shared.ravel().tolist() == [False, True]


def test_results_too_large_to_send_back_are_not_cut(n_tasks, monkeypatch):
    monkeypatch.setattr(cutting, "_MOST_BYTES", 100)
    run(RandomForestRegressor(4, random_state=0), {}, *regression_data())
    assert n_tasks == [1]


@pytest.mark.parametrize("n_splits, n_units", [(2, 9), (20, 3)])
def test_fits_on_one_kernel_are_shared_out(n_tasks, n_splits, n_units):
    same_search(SVC(), {"C": np.logspace(-1, 1, 9)}, *classification_data(200), cv=n_splits)
    assert n_tasks == [n_units]


def test_the_slots_of_a_real_cluster_are_counted(client, monkeypatch):
    monkeypatch.setattr(cutting, "_LEAST_WORK", 1)
    made, make = [], cutting.Pieces
    monkeypatch.setattr(cutting, "Pieces", lambda *args: made.append(args[3]) or make(*args))
    with dcv.options(n_jobs=2):
        model = RandomForestRegressor(6, random_state=0)
        assert_like_separate_fits("forest sizes", model, {}, *regression_data())
    assert made == [[range(3), range(3, 6)]]
