import asyncio
import logging
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer

import dcv
from dcv.model_selection import GridSearchCV, KFold, cross_val_score
from dcv.scheduler.dask import on_cluster
from dcv.scheduler.dask.on_cluster import OnCluster
from dcv.scheduler.session import Session
from dcv.splits.drawn import draw_splits
from dcv.worker.request import Candidate, Job, Request, Scorer
from tests.models import FussyError, FussyWarning, Probe, count, read_log
from tests.parity import regression_data
from tests.processes import is_gone, local_cluster, wait_until

X, y = regression_data()
SHIFTS = {"shift": np.linspace(0, 1, 12)}
pytestmark = pytest.mark.filterwarnings("ignore:One or more of the test scores")


def scores(model, grid, **settings):
    search = GridSearchCV(model, grid, **{"cv": 2, "refit": False, **settings}).fit(X, y)
    return search.cv_results_["mean_test_score"]


def clean_scores(grid):
    return scores(Probe(), grid, n_jobs=1)


@pytest.mark.parametrize("act, cause", [("segfault", "SIGSEGV"), ("kill", "SIGKILL")])
def test_a_fit_that_kills_its_worker_costs_only_itself(on_workers, act, cause, tmp_path):
    grid = [{"shift": [0, 1, 2]}, {"act": [act]}, {"shift": [3, 4]}]
    with pytest.warns(FitFailedWarning, match=f"(?s)2 fits failed out of a total of 12.*{cause}"):
        got = scores(Probe(log=tmp_path / "log"), grid)
    assert np.isnan(got[3])
    assert_array_equal(np.delete(got, 3), clean_scores({"shift": [0, 1, 2, 3, 4]}))
    assert sum(act in event for event in read_log(tmp_path / "log")) <= 6


@pytest.mark.parametrize("act", ["hang", "hold_gil"])
def test_a_timeout_stops_the_fit_and_frees_the_core(on_workers, act, tmp_path):
    with dcv.options(timeout=0.5), pytest.warns(FitFailedWarning, match="after 0.5 seconds"):
        got = scores(Probe(log=tmp_path / "log"), {"act": ["fit", act]})
    assert got[0] == clean_scores({})[0] and np.isnan(got[1])
    hung = [int(event[0]) for event in read_log(tmp_path / "log") if act in event]
    assert len(hung) == 2 and not any(map(psutil.pid_exists, hung))


def test_a_timeout_costs_other_users_of_the_cluster_nothing(client):
    theirs = client.scatter([1, 2], broadcast=True)
    workers = client.run(os.getpid)
    with dcv.options(timeout=0.3), pytest.raises(TimeoutError, match="in fit"):
        cross_val_score(Probe(act="hold_gil"), X, y, cv=2, error_score="raise")
    assert client.run(os.getpid) == workers and client.gather(theirs) == [1, 2]


def test_a_fit_that_exhausts_the_memory_is_recorded_as_crashed():
    with local_cluster(n_workers=1, memory_limit="700MB") as cluster, dcv.options(client=cluster):
        with pytest.warns(FitFailedWarning, match="ran out of memory"):
            got = scores(Probe(), {"act": ["hog", "fit"]}, cv=[(range(30), range(30, 60))])
        assert np.isnan(got[0]) and np.isfinite(got[1])


@pytest.mark.parametrize("n_killed", [1, 2])
def test_killed_workers_change_no_number(on_workers, n_killed, tmp_path):
    log = tmp_path / "log"

    def kill():
        wait_until(lambda: len({event[0] for event in read_log(log)}) == 2 < count(log, "end"))
        for pid in list({event[0] for event in read_log(log)})[:n_killed]:
            os.kill(int(pid), signal.SIGKILL)

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill)
        got = scores(Probe(seconds=0.15, log=log), SHIFTS)
    killing.result()
    assert_array_equal(got, clean_scores(SHIFTS))


def test_with_no_workers_it_says_so_and_waits(caplog):
    with local_cluster(n_workers=0) as cluster, ThreadPoolExecutor() as pool:

        def add_worker():
            wait_until(lambda: "no workers" in caplog.text)
            cluster.scale(1)

        pool.submit(add_worker)
        with caplog.at_level(logging.WARNING, "dcv"), dcv.options(client=cluster):
            assert_array_equal(scores(Probe(), SHIFTS), clean_scores_alone())


def clean_scores_alone():
    with dcv.options(client=None):
        return clean_scores(SHIFTS)


def test_a_lost_scheduler_is_a_clear_error(tmp_path):
    with local_cluster(n_workers=1) as cluster, ThreadPoolExecutor() as pool:
        pool.submit(lambda: (wait_until(lambda: count(tmp_path / "log", "end")), cluster.close()))
        with (
            dcv.options(client=cluster.scheduler_address),
            pytest.raises(dcv.ClusterError, match="scheduler is lost"),
        ):
            scores(Probe(seconds=0.5, log=tmp_path / "log"), SHIFTS)


def test_an_exception_arrives_as_itself_and_is_not_retried(anywhere, tmp_path):
    with pytest.raises(FussyError, match="asked to fail") as raised:
        cross_val_score(Probe(act="raise"), X, y, error_score="raise")
    assert raised.value.what == "no fit"
    with pytest.warns(FitFailedWarning):
        scores(Probe(log=tmp_path / "log"), {"act": ["raise", "fit"]})
    assert count(tmp_path / "log", "begin") == 4


def test_warnings_arrive_as_themselves_and_obey_the_callers_filters(anywhere):
    import warnings

    with pytest.warns(FussyWarning) as caught:
        cross_val_score(Probe(act="warn"), X, y)
    assert [each.message.level for each in caught] == [3] * 5
    with warnings.catch_warnings():
        warnings.simplefilter("error", FussyWarning)
        with pytest.raises(ValueError, match=r"(?s)All the 5 fits failed.*fussing"):
            cross_val_score(Probe(act="warn"), X, y)


def test_a_module_that_the_workers_lack_is_named(client, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text(
        "import threading\nLOCK = threading.Lock()\n"
        "def scorer(model, X, y):\n    with LOCK:\n        return 1.0\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import only_here

    with (
        pytest.warns(UserWarning, match="only_here.LOCK cannot be pickled"),
        pytest.raises(dcv.ClusterError, match="No module named 'only_here'"),
    ):
        cross_val_score(Probe(), X, y, scoring=only_here.scorer)


def test_workers_with_other_versions_are_refused(client, monkeypatch):
    monkeypatch.setattr("sklearn.__version__", "1.0.2")
    with pytest.raises(dcv.ClusterError, match=r"has sklearn 1\.\d+\.\d+, and the caller 1\.0\.2"):
        cross_val_score(Probe(), X, y)


@pytest.mark.parametrize("act", ["fit", "raise"])
def test_nothing_stays_on_the_cluster(client, act):
    def count_jobs():
        import gc

        gc.collect()
        return sum(type(thing).__name__ in ("Job", "TaskPayload") for thing in gc.get_objects())

    try:
        scores(Probe(act=act), SHIFTS, error_score="raise")
    except FussyError:
        assert act == "raise"
    wait_until(
        lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    )
    wait_until(lambda: not any(client.run(count_jobs).values()), seconds=10)


def test_a_batch_dropped_while_it_is_fetched_leaves_the_client_usable(client, monkeypatch, caplog):
    is_fetching, may_fetch = threading.Event(), threading.Event()
    fetch, collect = client._gather_remote, OnCluster.collect

    async def held_fetch(*args):
        is_fetching.set()
        await asyncio.to_thread(may_fetch.wait, 60)
        return await fetch(*args)

    def interrupt(self):
        if is_fetching.is_set():
            raise KeyboardInterrupt
        return collect(self)

    monkeypatch.setattr(client, "_gather_remote", held_fetch)
    monkeypatch.setattr(OnCluster, "collect", interrupt)
    with pytest.raises(KeyboardInterrupt):
        scores(Probe(), SHIFTS)
    client.scheduler_info()  # the client's loop has now seen the batches dropped
    may_fetch.set()
    assert client.submit(int, "7").result(60) == 7
    assert not [record for record in caplog.records if record.name == "asyncio"]


def test_a_task_that_was_seen_running_is_not_asked_about_again(client, monkeypatch):
    ask, seen = on_cluster.executing_for, []

    async def noted(client, key):
        running = await ask(client, key)
        seen.extend(running & {key})
        return running

    monkeypatch.setattr(on_cluster, "executing_for", noted)
    monkeypatch.setattr(on_cluster, "_LOOK_SECONDS", 0.05)
    scores(Probe(seconds=0.5), {"shift": [0]})
    assert len(seen) == len(set(seen)) > 0


def test_studies_from_several_threads_do_not_mix(on_workers):
    start = threading.Barrier(3)

    def study(offset):
        start.wait()
        return scores(Probe(seconds=0.02), {"shift": SHIFTS["shift"] + offset}, n_jobs=2)

    with ThreadPoolExecutor(3) as pool:
        for offset, got in enumerate(pool.map(study, range(3))):
            assert_array_equal(got, clean_scores({"shift": SHIFTS["shift"] + offset}))


def test_a_timeout_also_ends_the_processes_that_the_fit_started(tmp_path):
    with dcv.options(timeout=0.5):
        dcv.evaluate(Probe(act="hang_in_child", log=tmp_path / "log"), X, y, cv=2)
    children = [int(event[2]) for event in read_log(tmp_path / "log") if event[1] == "child"]
    assert len(children) == 2
    wait_until(
        lambda: all(not psutil.pid_exists(c) or is_gone(psutil.Process(c)) for c in children)
    )


def test_a_candidate_that_crashed_does_not_win_on_its_error_score():
    search = GridSearchCV(Probe(), {"act": ["segfault", "fit"]}, cv=2, error_score=9, n_jobs=2)
    with pytest.warns(FitFailedWarning):
        assert search.fit(X, y).best_params_ == {"act": "fit"}


def test_threads_of_one_process_keep_their_own_filters_and_random_numbers():
    def study(action):
        model = Probe(act="draw" if action == "ignore" else "warn", seconds=0.01)
        job = Job(X, y)
        job.config = replace(
            job.config, filters=[(action, None, FussyWarning, None, 0)], is_seeded=True
        )
        scorers = [Scorer("r2", get_scorer("r2"))]
        request = Request([Candidate(model)], draw_splits(KFold(10), X, y), scorers, seed=0)
        with Session(job, n_jobs=1) as session:
            outcomes = session.run_one(request)
        return outcomes.status.tolist(), outcomes.score_table("test", "r2").tobytes()

    actions = ["ignore", "ignore", "error", "always"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(study, actions)) == list(map(study, actions))
