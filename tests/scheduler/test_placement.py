"""What moves to workers when nothing is said, and what stays."""

import asyncio
import logging
import os
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv.core.options import Options, changed_options
from dcv.model_selection import cross_val_score, cross_validate
from dcv.scheduler import dispatch, placement
from dcv.scheduler.placement import moving_pays, reason_to_stay, seconds_to_start
from tests.models import Probe
from tests.parity import regression_data
from tests.processes import run_script, wait_until
from tests.scheduler.fakes import fake_plan

X, y = regression_data()
pytestmark = pytest.mark.usefixtures("automatic_placement")
needs_two_cores = pytest.mark.skipif(placement.n_cores() < 2, reason="nothing moves on one core")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(placement, "n_cores", lambda: 2)


@pytest.mark.parametrize(
    "spent, left, n_bytes, are_connected, pays",
    [
        (0.3, 0.8, 0, False, True),
        (0.3, 0.6, 0, False, False),
        (0.02, 50, 0, False, False),  # one cold trial is no evidence
        (5, 0.2, 0, False, True),  # many short rounds
        (0.03, 0.2, 0, True, True),
        (5, 0.05, 0, True, False),
        (5, 3, 4e9, True, False),  # sending the table takes longer
    ],
)
def test_the_thresholds(spent, left, n_bytes, are_connected, pays):
    assert moving_pays(spent, left, n_bytes, are_connected) == pays


@pytest.mark.parametrize(
    "n_sharing, is_command, fills_cores, seconds",
    [
        (1, False, False, 1),
        (1, True, False, 4),
        (1, False, True, 10),
        (2, False, True, 2),
        (9, False, True, 1),
        (9, True, True, 4),
    ],
)
def test_workers_start_later_where_that_costs_more(n_sharing, is_command, fills_cores, seconds):
    plan = SimpleNamespace(units=[SimpleNamespace(candidates=range(n_sharing))], groups=[[0]])
    assert seconds_to_start([plan], Options(is_command=is_command), 0, fills_cores) == seconds
    assert moving_pays(0.3, seconds, 0, False, seconds)
    assert not moving_pays(0.3, seconds - 0.5, 0, False, seconds)


def test_earlier_calls_count_towards_a_start(monkeypatch):
    assert [seconds_to_start([], Options(), earlier, True) for earlier in (1, 3)] == [10, 1]
    monkeypatch.setattr(dispatch, "moving_pays", lambda *rule: False)
    monkeypatch.setattr(dispatch.Dispatcher, "_seconds_in_process", 3.0)
    monkeypatch.setattr(placement, "n_cores", lambda: 2)
    cross_val_score(DecisionTreeRegressor(), X, y)
    assert dispatch.Dispatcher._seconds_in_process > 3


def test_what_stays_unless_asked():
    plain, own = fake_plan([1]), fake_plan([1], has_users_code=True)
    command_line = Options(is_command=True)
    assert reason_to_stay([plain], Options(), 10**9) is None
    assert "n_jobs=-1 would use all cores" in reason_to_stay([plain, own], Options(), 0)
    assert reason_to_stay([own], command_line, 0) is None
    assert "callbacks" in reason_to_stay([fake_plan([1], has_callbacks=True)], command_line, 0)


def test_the_reason_is_logged(caplog, monkeypatch):
    monkeypatch.setattr(dispatch, "moving_pays", lambda *rule: False)
    with caplog.at_level(logging.INFO, "dcv"):
        cross_val_score(Ridge(), X, y, n_jobs=1)
        cross_val_score(Probe(), X, y)
        monkeypatch.setattr(placement, "LARGE_TABLE_BYTES", X.nbytes)
        cross_val_score(Ridge(), X, y)
        cross_val_score(DecisionTreeRegressor(), X, y)
    reasons = ["n_jobs is 1", "your own code", "BLAS", "beginning in this process"]
    assert all(reason in text for reason, text in zip(reasons, caplog.messages, strict=True))


def test_own_code_stays_on_the_callers_thread_however_long_it_takes(monkeypatch):
    monkeypatch.setattr(dispatch, "moving_pays", lambda *rule: True)
    monkeypatch.setattr(dispatch, "start_workers", None)
    seen = []

    def scorer(model, X, y):
        seen.append((threading.current_thread(), [t.name for t in threading.enumerate()]))
        return 0.0

    cross_val_score(Ridge(), X, y, scoring=scorer)
    assert [thread for thread, _ in seen] == [threading.current_thread()] * 5
    assert not any("dcv" in names for _, names in seen)


def test_what_cannot_be_pickled_stays_even_where_own_code_may_move(monkeypatch, caplog):
    monkeypatch.setattr(dispatch, "moving_pays", lambda *rule: True)
    cross_val_score(Ridge(), X, y, n_jobs=2)
    lock = threading.Lock()

    def scorer(model, X, y):
        with lock:
            return wait_until(lambda: "cannot be pickled" in caplog.text) and os.getpid()

    with changed_options(is_command=True), caplog.at_level(logging.INFO, "dcv"):
        assert set(cross_val_score(Ridge(), X, y, scoring=scorer)) == {os.getpid()}


def test_own_code_sees_the_callers_state_as_in_scikit_learn(tmp_path):
    (tmp_path / "kinds.py").write_text("import enum\nKind = enum.Enum('Kind', 'A B')")
    source = """
        import random, time
        import numpy as np, pandas as pd, sklearn.model_selection as sk, dcv.model_selection as dm
        from sklearn.base import BaseEstimator
        from threadpoolctl import threadpool_info
        from kinds import Kind

        X = np.ones((20, 1))
        seen = []

        class Mine(BaseEstimator):
            def __init__(self, kind=None):
                self.kind = kind
            def fit(self, X, y=None):
                import kinds
                time.sleep(0.05)
                limits = [each["num_threads"] for each in threadpool_info()]
                settings = pd.get_option("display.max_rows"), np.geterr()["divide"], limits
                seen.append((self.kind is kinds.Kind.A, random.random(), settings))
                return self
            def score(self, X, y=None):
                return 0.0

        dm.cross_val_score(Mine(), X, n_jobs=2)  # workers are up
        for module in (sk, dm):
            random.seed(0)
            with pd.option_context("display.max_rows", 3), np.errstate(divide="raise"):
                module.GridSearchCV(Mine(), {"kind": list(Kind)}, refit=False).fit(X)
        print(len(seen), seen[:10] == seen[10:])
    """
    assert run_script(tmp_path, source)[0] == "20 True\n"


@needs_two_cores
@pytest.mark.parametrize(
    "work",
    ["time.sleep(0.01)", "sum(range(10_000))", "sum(range(10_000_000))", "zlib.crc32(bytes(6000))"],
    ids=["frees the GIL", "Python", "long stretches", "brief releases"],
)
def test_workers_join_a_first_fit_that_never_ends_without_them(tmp_path, work):
    source = f"""
        import mmap, os, threading, time, zlib
        from dcv.core.options import changed_options
        from dcv.model_selection import cross_validate
        from tests.models import Probe
        from tests.parity import regression_data
        CALLER = os.getpid()
        open("flag", "wb").write(b"0")

        class WaitsForCompany(Probe):
            def fit(self, X, y):
                with open("flag", "r+b") as file:
                    flag = mmap.mmap(file.fileno(), 1)  # reading it does not free the GIL
                if os.getpid() != CALLER:
                    flag[:] = b"1"
                while flag[:] == b"0":
                    {work}
                return super().fit(X, y)

        with changed_options(is_command=True):
            done = cross_validate(WaitsForCompany(), *regression_data(), return_estimator=True)
        print([each.pid_ == CALLER for each in done["estimator"]].count(True))
        print("dcv" in [thread.name for thread in threading.enumerate()])
    """
    assert run_script(tmp_path, source) == ("1\nFalse\n", "")


@needs_two_cores
def test_library_code_moves_by_itself_with_the_same_numbers(monkeypatch, caplog):
    model = DecisionTreeRegressor(max_features=1)
    with dcv.options(n_jobs=2):
        asked = dcv.bootstrap(model, X, y, n_replicates=300).scores["score"]
    has_sent, send, run = threading.Event(), dispatch.Dispatcher._send, dispatch.run_batch
    monkeypatch.setattr(dispatch, "moving_pays", lambda *rule: True)
    monkeypatch.setattr(dispatch.Dispatcher, "_send", lambda *a: (send(*a), has_sent.set())[0])
    monkeypatch.setattr(dispatch, "run_batch", lambda *a: has_sent.wait(60) and run(*a))
    with caplog.at_level(logging.INFO, "dcv"):
        moved = dcv.bootstrap(model, X, y, n_replicates=300).scores["score"]
    np.testing.assert_array_equal(moved, asked)
    assert "moving to local workers" in caplog.text and "failed" not in caplog.text


def test_an_asynchronous_client_is_refused_if_given_and_passed_over_if_current(cluster, caplog):
    from distributed import Client

    def pids(**options):
        with dcv.options(**options):
            fitted = cross_validate(Probe(), X, y, return_estimator=True)["estimator"]
        return {model.pid_ for model in fitted}

    async def main():
        async with Client(cluster.scheduler_address, asynchronous=True) as client:
            with pytest.raises(dcv.ClusterError, match="asynchronous client"):
                pids(client=client)
            assert pids() == {os.getpid()}
            assert "current Dask client is asynchronous" in caplog.text
            assert os.getpid() not in await asyncio.to_thread(pids, client=client)

    asyncio.run(main())


@needs_two_cores
def test_ctrl_c_after_a_move_keeps_what_finished_and_leaves_no_thread(tmp_path):
    source = """
        import os, shutil, signal, threading, time
        import dcv
        from dcv.core.options import changed_options
        from tests.models import Probe
        from tests.parity import regression_data
        CALLER = os.getpid()

        class Interrupts(Probe):
            def fit(self, X, y):
                if os.getpid() != CALLER:
                    os.kill(CALLER, signal.SIGINT)
                if os.path.exists("first"):
                    time.sleep(600)
                open("first", "w").close()
                return super().fit(X, y)

        try:
            with changed_options(is_command=True):
                dcv.evaluate(Interrupts(seconds=0.1), *regression_data(), cv=3)
        except KeyboardInterrupt as stop:
            shutil.rmtree(stop.store)
            print(len(stop.results.scores), "dcv" in [each.name for each in threading.enumerate()])
    """
    assert run_script(tmp_path, source) == ("1 False\n", "")
