"""The move to local workers that nobody asked for, with a fake clock and fake workers."""

import signal
import sys
import threading
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dcv.core.errors import ClusterError
from dcv.core.options import Options
from dcv.scheduler import handover
from dcv.scheduler.handover import Handover
from dcv.scheduler.loop import CALLER
from dcv.scheduler.placement import moving_pays, seconds_to_start
from tests.scheduler.fakes import FakeWorkers, Study

START_SECONDS = 2


class Machine:
    """Two cores. The caller's fits move the clock in steps, and the thread looks after each."""

    def __init__(self, monkeypatch, study, is_warm=False, n_busy=1):
        self.study, self.started_at, self.sent_at = study, -START_SECONDS if is_warm else None, []
        self.is_connected = is_warm
        self.executor = FakeWorkers(study, 2)
        self.executor.collect = self._collect
        self._n_looks, self._is_fitting = 0, True
        monkeypatch.setattr(handover, "n_cores", lambda: 2)
        monkeypatch.setattr(handover, "_POLL_SECONDS", 1e-4)
        monkeypatch.setattr(handover, "running_workers", lambda: self if is_warm else None)
        now = study.loop.clock
        fake_time = SimpleNamespace(monotonic=now, process_time=lambda: n_busy * now())
        fake_time.sleep = lambda seconds: None
        monkeypatch.setattr(handover, "time", fake_time)

    @property
    def is_up(self):
        return self.study.now >= self.started_at + START_SECONDS

    def run(self):
        return Handover(self.study.loop, self.fit, self._pays, self.start, self.connect).run()

    def start(self):
        assert self.started_at is None
        self.started_at = self.study.now
        return self

    def connect(self, workers):
        return self.executor

    def fit(self, assignment):
        self._is_fitting = True
        results, seconds = self.study.work(assignment)
        end = self.study.now + seconds
        while self.study.now < end:
            self.study.now = min(end, self.study.now + 0.25)
            self._let_the_thread_look()
        self._is_fitting = False
        return results

    def _let_the_thread_look(self):
        enough = self._n_looks + 3
        while self._n_looks < enough and any(t.name == "dcv" for t in threading.enumerate()):
            threading.Event().wait(1e-4)

    def _pays(self, left, are_connected, fills_cores):
        self._n_looks += 1
        to_start = seconds_to_start([], Options(), 0, fills_cores)
        return moving_pays(self.study.now, left, 0, are_connected, to_start)

    def _collect(self):
        self.sent_at += [self.study.now] * (len(self.executor.batches) - len(self.sent_at))
        self._n_looks += 1
        if self._is_fitting:
            threading.Event().wait(1e-4)
            return []
        return FakeWorkers.collect(self.executor)


def slots_of(study):
    return [slot for slot, _, _ in study.trials]


@pytest.mark.parametrize("is_warm, latest", [(False, 2.5), (True, 0.25)])
def test_a_first_fit_of_20_seconds_does_not_keep_the_other_core_idle(monkeypatch, is_warm, latest):
    study = Study([1], 6, lambda unit: 20)
    machine = Machine(monkeypatch, study, is_warm)
    assert not machine.run() and study.ran_each_trial_once()
    assert slots_of(study).count(CALLER) == 1
    # One worker begins beside the caller, and the other when the caller's core is free.
    assert machine.sent_at[0] <= latest and machine.sent_at[1] >= 20


def test_nor_does_a_slow_model_after_a_quick_one(monkeypatch):
    study = Study([1, 1], 4, [1e-3, 20].__getitem__)
    machine = Machine(monkeypatch, study)
    machine.run()
    assert study.ran_each_trial_once() and machine.sent_at[0] < 3


def test_workers_wait_for_a_fit_that_fills_the_cores_by_itself(monkeypatch):
    study = Study([1], 4, lambda unit: 20)
    machine = Machine(monkeypatch, study, n_busy=2)
    machine.run()
    assert study.ran_each_trial_once() and machine.sent_at[0] >= 20
    assert 20 <= machine.started_at < 21


@pytest.mark.parametrize("n_busy, starts", [(1, True), (2, False)])
def test_a_short_job_starts_workers_only_beside_an_idle_core(monkeypatch, n_busy, starts):
    study = Study([1], 5, lambda unit: 0.5)
    machine = Machine(monkeypatch, study, n_busy=n_busy)
    machine.run()
    assert study.ran_each_trial_once() and (machine.started_at is not None) == starts


@pytest.mark.parametrize("is_warm, seconds", [(False, 0.15), (True, 0.015)])
def test_a_small_job_starts_and_sends_nothing(monkeypatch, is_warm, seconds):
    study = Study([1], 5, lambda unit: seconds)
    machine = Machine(monkeypatch, study, is_warm)
    machine.run()
    assert slots_of(study) == [CALLER] * 5 and (is_warm or machine.started_at is None)


def test_a_job_that_ends_before_the_workers_are_up_does_not_wait_for_them(monkeypatch):
    study = Study([1], 5, lambda unit: 0.3)
    machine = Machine(monkeypatch, study)
    machine.run()
    assert slots_of(study) == [CALLER] * 5 and machine.started_at is not None


def raising(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.mark.parametrize(
    "step, error", [("start", OSError()), ("connect", ClusterError()), ("submit", ClusterError())]
)
def test_the_caller_carries_on_when_the_move_fails(monkeypatch, step, error):
    study = Study([2], 3, lambda unit: 2)
    machine = Machine(monkeypatch, study)
    setattr(machine.executor if step == "submit" else machine, step, raising(error))
    assert machine.run() and study.ran_each_trial_once()


@pytest.mark.parametrize("where", ["caller", "workers"])
@pytest.mark.parametrize("ending", [KeyboardInterrupt, ZeroDivisionError])
def test_an_error_reaches_the_caller_and_leaves_the_process_as_it_was(monkeypatch, where, ending):
    def state():
        timer = signal.getsignal(signal.SIGVTALRM), signal.getitimer(signal.ITIMER_VIRTUAL)
        names = [thread.name for thread in threading.enumerate()]
        return "dcv" in names, timer, threadpool_info(), sys.getswitchinterval()

    machine, before = Machine(monkeypatch, Study([1], 6, lambda unit: 1), is_warm=True), state()
    if where == "caller":
        fit = machine.fit
        machine.fit = lambda assignment: (fit(assignment), raising(ending)())
    else:
        machine.executor.submit = raising(ending)
    with pytest.raises(ending):
        machine.run()
    assert state() == before


@pytest.mark.parametrize(
    "is_warm, n_splits, own_limit, limit",
    [(True, 5, 2, 1), (False, 5, 2, 2), (True, 1, 2, 2), (True, 1, 1, 1)],
)
def test_native_threads_are_lowered_only_beside_workers_and_never_raised(
    monkeypatch, is_warm, n_splits, own_limit, limit
):
    machine, seen = Machine(monkeypatch, Study([1], n_splits, lambda unit: 1e-3), is_warm), set()
    fit = machine.fit

    def fit_and_look(assignment):
        if not seen:
            seen.update(library["num_threads"] for library in threadpool_info())
        return fit(assignment)

    machine.fit = fit_and_look
    with threadpool_limits(own_limit):
        machine.run()
    assert max(seen) == limit


def test_a_fit_that_keeps_the_gil_is_paused_while_the_thread_connects(monkeypatch):
    """With a switch interval this long, the thread runs only if the fit lets it."""
    study, interval, is_connected = Study([1], 2, lambda unit: 1), sys.getswitchinterval(), []
    workers = SimpleNamespace(is_up=True, is_connected=True)
    monkeypatch.setattr(handover, "running_workers", lambda: workers)

    def connect(workers):
        for _ in range(100):
            threading.Event().wait(1e-3)
        is_connected.append(True)
        raise ClusterError("this far is enough")

    def fit(assignment):
        while not is_connected:
            pass
        return study.run_in_caller(assignment)

    sys.setswitchinterval(1000)
    try:
        Handover(study.loop, fit, lambda *rule: True, None, connect).run()
    finally:
        sys.setswitchinterval(interval)
    assert study.ran_each_trial_once()
