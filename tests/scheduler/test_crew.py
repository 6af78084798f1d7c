import math
import os
import shutil
import signal
import threading
import time

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVR
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_info, threadpool_limits

import dcv
from dcv.model_selection import cross_val_score
from dcv.scheduler import crew, handover, placement
from tests.models import Probe
from tests.parity import regression_data
from tests.processes import wait_until

X, y = regression_data()


@pytest.fixture(autouse=True)
def two_cores_and_no_workers(monkeypatch):
    for module in (crew, handover, placement):
        monkeypatch.setattr(module, "n_cores", lambda: 2)
    monkeypatch.setattr(crew, "_BYTES_IF_COMPILED", 0)
    monkeypatch.setattr(crew, "_BYTES_OTHERWISE", 0)
    monkeypatch.setattr(handover, "running_workers", lambda: None)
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
    wait_until(lambda: not any(thread.is_alive() for thread in threads), seconds=10)


def test_ctrl_c_ends_the_fit_that_the_caller_is_waiting_for(monkeypatch):
    both, stopped = threading.Barrier(2, timeout=60), []

    def action():
        both.wait()
        if not is_callers_thread():
            try:
                time.sleep(0.2)
                os.kill(os.getpid(), signal.SIGINT)
                wait_until(lambda: False)
            except BaseException as error:
                stopped.append(type(error).__name__)
                raise

    before_each_fit(monkeypatch, DecisionTreeRegressor, action)
    with pytest.raises(KeyboardInterrupt) as stop:
        cross_val_score(DecisionTreeRegressor(), X, y, cv=2)
    shutil.rmtree(getattr(stop.value, "store", ""), ignore_errors=True)
    assert stopped == ["_Stopped"]


def test_a_thread_waits_to_share_a_group_that_the_caller_has_claimed(monkeypatch):
    has_company = threading.Event()

    def action():
        return has_company.wait(20) if is_callers_thread() else has_company.set()

    before_each_fit(monkeypatch, DecisionTreeRegressor, action)
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor())
    space = {"decisiontreeregressor__max_depth": [1, 2, 3]}
    dcv.search(model, space, X, y, cv=dcv.splits.Holdout(), refit=False)
    assert has_company.is_set()


def test_the_limits_of_native_threads_are_as_before_whichever_fit_ends_last(monkeypatch):
    both = threading.Barrier(2, timeout=60)

    def action():
        with threadpool_limits(1, user_api="blas"):
            both.wait()
            time.sleep(0 if is_callers_thread() else 0.1)

    before_each_fit(monkeypatch, DecisionTreeRegressor, action)
    before = threadpool_info()
    cross_val_score(DecisionTreeRegressor(), X, y, cv=2)
    assert threadpool_info()[: len(before)] == before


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
