"""Searches that end when their time is spent. The clock is the sum of the fits' own seconds."""

from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import uniform
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv
from dcv.studies import search, searching
from dcv.worker import trial
from tests.parity import regression_data

X, y = regression_data(120)
CLOCK = SimpleNamespace(now=0.0, fitted=[])
STRATEGIES = ["grid", "random", "halving", "race", "bayes", "auto"]


class Ticking(RegressorMixin, BaseEstimator):
    """Each fit takes a second. The best shift is 0."""

    def __init__(self, shift=0.0):
        self.shift = shift

    def fit(self, X, y):
        CLOCK.now += 1
        CLOCK.fitted.append((self.shift, len(X)))
        self.mean_ = np.mean(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_ + self.shift)


@pytest.fixture
def clock(monkeypatch):
    CLOCK.now, CLOCK.fitted = 0.0, []
    fake = SimpleNamespace(monotonic=lambda: CLOCK.now, perf_counter=lambda: CLOCK.now)
    for module, name in ((search, "clock"), (searching, "time"), (trial, "time")):
        monkeypatch.setattr(module, name, fake)
    # One trial to a batch, as in a search whose fits really take a second.
    monkeypatch.setattr("dcv.scheduler.loop._CALLERS_BATCH_SECONDS", 0)
    return CLOCK


def space_for(strategy):
    return {"shift": np.linspace(9, -9, 500).tolist() if strategy == "grid" else uniform(-9, 18)}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_search_spends_its_budget_and_ends_normally(clock, strategy):
    results = dcv.search(
        Ticking(5), space_for(strategy), X, y, strategy=strategy, time_budget="5min", test_size=0.2
    )
    assert 0.95 * 300 <= clock.now - 1 <= 1.08 * 300
    assert results.summary().query("rank == 1")["n_splits"].tolist() == [5]
    assert results.best_model.shift == results.best_params["shift"]
    assert len(results.final_test()) == 1
    assert results.work.n_trials == len(results.scores) == len(clock.fitted) - 1
    assert "unfinished" not in " ".join(results.notes["code"])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_budget_too_short_for_one_candidate_still_gives_a_winner(clock, strategy):
    results = dcv.search(Ticking(), space_for(strategy), X, y, strategy=strategy, time_budget=0.5)
    assert results.scores["split"].tolist() == list(range(5))
    assert results.best_model is not None


def test_a_grid_finishes_whole_candidates_first_and_still_shares_its_steps(clock):
    model = make_pipeline(StandardScaler(), Ticking())
    space = {"ticking__shift": np.linspace(1, 9, 200)}
    results = dcv.search(model, space, X, y, time_budget=100, refit=False)
    assert (results.scores["candidate"].value_counts() == 5).sum() >= 18
    assert results.work.n_fits == len(results.scores) + 5


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_rerun_goes_on_from_the_store(clock, strategy, tmp_path):
    def run():
        space = space_for(strategy)
        with dcv.options(store=tmp_path):
            return dcv.search(
                Ticking(5), space, X, y, strategy=strategy, time_budget=100, refit=False
            )

    first, second = run().scores, run().scores
    kept = first.merge(second, on=["candidate", "split", "score"])
    assert len(kept) == len(first)
    assert len(second) > 1.8 * len(first)
    assert len(clock.fitted) <= len(second) + 3  # the store checks the user's own code
    pd.testing.assert_frame_equal(dcv.load(tmp_path).scores, second)


def test_a_budget_that_suffices_changes_nothing(clock):
    space = {"shift": [2, 0, 1]}
    plain, timed = (dcv.search(Ticking(), space, X, y, time_budget=b).scores for b in (None, 999))
    pd.testing.assert_frame_equal(plain, timed)


@pytest.mark.parametrize(
    "budget", [90, 90.0, "90", "90s", "1.5min", "0:01:30", timedelta(seconds=90)]
)
def test_durations(budget):
    assert search.checked_budget(budget) == 90


@pytest.mark.parametrize("budget", [0, -1, "soon", "", True, np.nan, np.inf, [1]])
def test_what_is_no_duration(budget):
    with pytest.raises(ValueError, match="time_budget must be"):
        dcv.search(Ticking(), {"shift": [0]}, X, y, time_budget=budget)
