import math
import signal
import threading
import time

import numpy as np
import pytest
from sklearn.svm import LinearSVR
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv.model_selection import cross_val_score
from dcv.scheduler import crew, handover, placement
from tests.models import Probe
from tests.parity import regression_data

X, y = regression_data()


@pytest.fixture(autouse=True)
def two_cores_and_no_workers(monkeypatch):
    for module in (crew, handover, placement):
        monkeypatch.setattr(module, "n_cores", lambda: 2)
    monkeypatch.setattr(crew, "_BYTES_IF_COMPILED", 0)
    monkeypatch.setattr(crew, "_BYTES_OTHERWISE", 0)
    monkeypatch.setattr(handover, "running_embedded", lambda: None)
    monkeypatch.setattr(handover, "_TO_START_WORKERS", math.inf)


def before_each_fit(monkeypatch, kind, action):
    fit = kind.fit
    monkeypatch.setattr(kind, "fit", lambda *arguments: (action(), fit(*arguments))[1])


def is_callers_thread():
    return threading.current_thread() is threading.main_thread()


def test_fits_run_side_by_side_with_the_same_numbers(monkeypatch):
    model = DecisionTreeRegressor(max_features=1)
    with dcv.options(n_jobs=1):
        alone = dcv.evaluate(model, X, y, cv=2).scores["score"]
    before_each_fit(monkeypatch, DecisionTreeRegressor, threading.Barrier(2, timeout=60).wait)
    np.testing.assert_array_equal(dcv.evaluate(model, X, y, cv=2).scores["score"], alone)


@pytest.mark.parametrize("ending", [KeyboardInterrupt, ZeroDivisionError])
def test_what_ends_the_call_ends_the_fit_beside_it(monkeypatch, ending):
    both, threads = threading.Barrier(2, timeout=60), []

    def action():
        both.wait()
        if is_callers_thread():
            return signal.raise_signal(signal.SIGINT) if ending is KeyboardInterrupt else 1 / 0
        threads.append(threading.current_thread())
        while True:
            time.sleep(0.01)

    before_each_fit(monkeypatch, DecisionTreeRegressor, action)
    with pytest.raises(ending):
        cross_val_score(DecisionTreeRegressor(), X, y, error_score="raise")
    assert not any(thread.is_alive() for thread in threads)


def test_an_error_beside_the_caller_is_raised_in_it(monkeypatch):
    both = threading.Barrier(2, timeout=60)
    before_each_fit(
        monkeypatch, DecisionTreeRegressor, lambda: (both.wait(), 1 / is_callers_thread())
    )
    with pytest.raises(ZeroDivisionError):
        cross_val_score(DecisionTreeRegressor(), X, y, cv=2, error_score="raise")


@pytest.mark.filterwarnings("ignore:Liblinear")
@pytest.mark.parametrize("kind", [Probe, LinearSVR])
def test_code_that_may_not_bear_threads_stays_on_the_callers(monkeypatch, kind):
    seen = []
    before_each_fit(monkeypatch, kind, lambda: (seen.append(is_callers_thread()), time.sleep(0.04)))
    cross_val_score(kind(), X, y)
    assert seen == [True] * 5
