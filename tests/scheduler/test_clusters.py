"""Clusters as sites set them up: dcv finishes or says why not, and harms no worker."""

import os
import signal
import socket
import socketserver
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, get_worker
from distributed.comm import get_address_host_port
from distributed.utils import open_port
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge

import dcv
from dcv.model_selection import GridSearchCV, cross_val_score
from dcv.scheduler.dask.demand import SECONDS_FOR_A_SLOT, Demand
from tests.models import Probe, count, read_log
from tests.parity import regression_data
from tests.processes import local_cluster, wait_until

X, y = regression_data()
OFFSET = 0
FEW_ROWS = [(np.arange(40), np.arange(40, 60))] * 4


def scores(model=None, n_candidates=4, X=X, **options):
    grid = {"shift": range(n_candidates)}
    search = GridSearchCV(model or Probe(), grid, cv=2, refit=False, error_score="raise")
    with dcv.options(**options):
        return search.fit(X, y).cv_results_["mean_test_score"]


@contextmanager
def in_background(function, *arguments, **keywords):
    pool = ThreadPoolExecutor(1)
    yield pool.submit(function, *arguments, **keywords)
    pool.shutdown(wait=False)


@pytest.fixture(scope="module")
def site():
    """Two workers of 800 MB. One has a GPU and five threads, the other goes by a host name."""
    with local_cluster(n_workers=0, memory_limit=800e6) as cluster:
        port, spec = open_port("127.0.0.1"), cluster.new_spec
        named = {"worker_port": port, "contact_address": f"tcp://localhost:{port}"}
        for name, own in {"gpu": {"resources": {"GPU": 1}, "nthreads": 5}, "named": named}.items():
            cluster.worker_spec[name] = {**spec, "options": {**spec["options"], **own}}
        cluster.scale(2)
        with Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(2)
            yield client


def test_a_worker_known_by_a_host_name_does_its_share(site, tmp_path):
    got = scores(Probe(log=tmp_path / "log"), 12, client=site)
    assert_array_equal(got, scores(Probe(), 12, n_jobs=1))
    assert {int(event[0]) for event in read_log(tmp_path / "log")} == set(
        site.run(os.getpid).values()
    )


def test_a_fifth_of_a_resource_gives_five_slots_and_harms_no_worker(site, tmp_path):
    class Meets(Probe):
        def fit(self, X, y):
            super().fit(X, y)
            wait_until(lambda: count(self.log, "begin") >= 5)
            return self

    pids = site.run(os.getpid)
    scores(Meets(log=tmp_path / "log"), 10, client=site, resources={"GPU": 0.2})
    assert len({event[0] for event in read_log(tmp_path / "log")}) == 1
    assert site.run(os.getpid) == pids
    assert site.submit(int, resources={"GPU": 1}).result(60) == 0  # all of it is back


def test_studies_that_share_a_worker_each_keep_their_own_globals(site, tmp_path, monkeypatch):
    class Reads(Probe):
        def fit(self, X, y):
            self.shift += sys.modules[__name__].OFFSET
            return super().fit(X, y)

    model = Reads(seconds=0.1, log=tmp_path / "log")
    expected = scores(Probe(), 9, n_jobs=1)
    with in_background(scores, model, 8, client=site, resources={"GPU": 0.6}) as first:
        wait_until(lambda: first.done() or count(tmp_path / "log", "begin"))
        monkeypatch.setattr(f"{__name__}.OFFSET", 1)
        assert_array_equal(scores(model, 8, client=site, resources={"GPU": 0.4}), expected[1:])
        assert_array_equal(first.result(), expected[:8])


@pytest.mark.parametrize("columns", [slice(None), slice(1, None)], ids=["whole", "strided"])
def test_a_table_of_300_mb_fits_on_workers_of_800(site, columns):
    table, pids = np.ones((750_000, 50))[:, columns], site.run(os.getpid)
    with dcv.options(client=site):
        assert np.isfinite(cross_val_score(Probe(), table, np.arange(750_000.0), cv=FEW_ROWS)).all()
    assert site.run(os.getpid) == pids


@pytest.mark.parametrize("width", [1, 20_000], ids=["small", "large"])
def test_data_that_dask_spills_is_still_there_for_the_next_batch(site, width):
    table = np.tile(X, width)

    def spill(dask_worker):
        for key in [key for key in dask_worker.data.fast if "-data-" in key]:
            dask_worker.data.slow[key] = dask_worker.data.fast.pop(key)
        return dask_worker.data.cumulative_metrics["disk-read", "bytes"]

    before = sum(site.run(spill).values())
    with in_background(scores, Probe(seconds=0.2), 8, table, client=site) as found:
        wait_until(lambda: site.run(spill) and found.done())
        assert_array_equal(found.result(), scores(Probe(), 8, table, n_jobs=1))
    # Each worker may read a large table back before it opens it, but never after that.
    assert width == 1 or sum(site.run(spill).values()) - before < 2.1 * table.nbytes


def test_a_table_that_cannot_fit_is_refused_with_the_sizes(site):
    table, pids = np.zeros((1_500_000, 50)), site.run(os.getpid)
    with dcv.options(client=site), pytest.raises(dcv.ClusterError, match=r"612 MB.*of 800 MB"):
        cross_val_score(Probe(), table, np.zeros(len(table)), cv=FEW_ROWS)
    assert site.run(os.getpid) == pids


def test_no_fit_is_blamed_for_memory_that_earlier_fits_kept(site):
    class Leaks(Probe):
        def fit(self, X, y):
            vars(os).setdefault("kept", []).append(np.ones(45_000_000))
            return super().fit(X, y)

    got = scores(Leaks(seconds=0.5), 1, client=site, timeout=80, resources={"GPU": 1})
    assert_array_equal(got, scores(Probe(), 1, n_jobs=1))


def test_uploaded_data_comes_back_when_all_its_holders_die(client, tmp_path):
    wide, log = np.ones((len(y), 2000)), tmp_path / "log"

    class Waits(Probe):
        def fit(self, X, y):
            super().fit(X, y)
            wait_until((tmp_path / "go").exists)
            return self

    pids = client.run(os.getpid).values()
    with in_background(scores, Waits(log=log), 1, wide) as study:
        wait_until(lambda: count(log, "end"))
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        (tmp_path / "go").touch()
        assert_array_equal(study.result(), scores(Probe(), 1, wide, n_jobs=1))


def set_status(name, dask_worker):
    """Pause or resume a worker as its memory monitor would, with the monitor held off."""
    dask_worker.memory_manager.memory_pause_fraction = 0.8 if name == "running" else False
    dask_worker.status = type(dask_worker.status)[name]


def test_a_worker_that_pauses_gives_up_its_trials(client):
    first = min(client.nthreads())

    class Pauses(Probe):
        def fit(self, X, y):
            if get_worker().address == first:
                get_worker().loop.add_callback(set_status, "paused", get_worker())
            return super().fit(X, y)

    try:
        assert_array_equal(scores(Pauses(seconds=0.02), 40), scores(Probe(), 40, n_jobs=1))
        assert client.scheduler_info()["workers"][first]["status"] == "paused"
    finally:
        client.run(set_status, "running")


def test_when_all_workers_stay_paused_it_says_so_and_fails(client, caplog, monkeypatch):
    monkeypatch.setattr("dcv.scheduler.dask.pool._ALL_PAUSED_SECONDS", 5)
    client.run(set_status, "paused")
    try:
        with pytest.raises(dcv.ClusterError, match=r"gave up.*paused all the workers"):
            scores()
    finally:
        client.run(set_status, "running")
    assert "paused all the workers" in caplog.text


def test_it_says_that_workers_are_busy_and_uses_the_first_that_is_free(client, caplog, tmp_path):
    def hold(name):
        (tmp_path / f"{name}-held").touch()
        wait_until((tmp_path / name).exists, seconds=300)

    workers = dict(zip("ab", client.nthreads(), strict=True))
    theirs = [client.submit(hold, name, workers=[worker]) for name, worker in workers.items()]
    try:
        wait_until(lambda: len(list(tmp_path.glob("*-held"))) == 2)
        with in_background(scores) as study:
            wait_until(lambda: "busy with other tasks" in caplog.text)
            (tmp_path / "a").touch()
            assert_array_equal(study.result(), scores(n_jobs=1))
    finally:
        (tmp_path / "b").touch()
    client.gather(theirs)


def test_a_frozen_worker_is_named_and_its_trials_run_elsewhere(client, caplog, monkeypatch):
    monkeypatch.setattr("dcv.scheduler.dask.on_cluster.SILENT_SECONDS", 3)
    monkeypatch.setattr("dcv.scheduler.dask.on_cluster._FROZEN_SECONDS", 8)
    worker, pid = min(client.run(os.getpid).items())
    os.kill(pid, signal.SIGSTOP)
    try:
        assert_array_equal(scores(Probe(), 1), scores(Probe(), 1, n_jobs=1))
    finally:
        os.kill(pid, signal.SIGCONT)
    assert f"the worker at {worker} does not answer" in caplog.text


class ForwardedPort(socketserver.ThreadingTCPServer):
    """Forwards a loopback port to a scheduler, for this process only."""

    daemon_threads = True

    def __init__(self, scheduler):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"tcp://127.0.0.1:{self.server_address[1]}"
        self.target = get_address_host_port(scheduler)
        self.is_held = lambda n_bytes: False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def verify_request(self, request, address):
        return any(c.laddr == address for c in psutil.Process().net_connections())

    def finish_request(self, request, address):
        with socket.create_connection(self.target) as onward:
            threading.Thread(target=self.copy, args=(onward, request), daemon=True).start()
            self.copy(request, onward)

    def copy(self, source, target):
        n_bytes = 0
        with suppress(OSError):
            while data := source.recv(2**16):
                n_bytes += len(data)
                wait_until(lambda n=n_bytes: not self.is_held(n), seconds=300)
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def forwarded(cluster):
    with ForwardedPort(cluster.scheduler_address) as port, Client(port.address) as client:
        client.wait_for_workers(2)
        yield port
        port.is_held = lambda n_bytes: False
        port.shutdown()


@pytest.mark.parametrize("timeout", [None, 80])
def test_a_persisted_collection_through_a_forwarded_port(forwarded, timeout):
    table = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), npartitions=2)
    with dcv.options(n_jobs=1):
        expected = dcv.evaluate(Ridge(), table, "y", cv=2).summary()["estimate"]
    with dcv.options(timeout=timeout):
        got = dcv.evaluate(Ridge(), table.persist(), "y", cv=2).summary()["estimate"]
    np.testing.assert_allclose(got, expected)


@pytest.mark.parametrize(
    "held_after, message", [(2e6, "MB to reach the cluster"), (0, "scheduler does not answer")]
)
def test_a_stalled_upload_or_scheduler_is_named(forwarded, caplog, held_after, message):
    wide = np.random.default_rng(0).random((len(y), 10**6 // len(y)))
    forwarded.is_held = lambda n_bytes: n_bytes > held_after
    with in_background(scores, Probe(), 1, wide) as study:
        wait_until(lambda: message in caplog.text)
        forwarded.is_held = lambda n_bytes: False
        assert_array_equal(study.result(), scores(Probe(), 1, wide, n_jobs=1))


def test_asking_for_more_workers_leaves_the_schedulers_configuration_alone(cluster):
    """The scheduler is in this process, so its configuration is this one."""
    before, scheduler = repr(dask.config.config), cluster.scheduler
    with Client(cluster, set_as_default=False) as client:
        demand = Demand(client)
        demand.ask_for(10, n_present=2)
        wait_until(lambda: scheduler.adaptive_target(SECONDS_FOR_A_SLOT) == 10)
        demand.close()
        wait_until(lambda: not scheduler.tasks)
    assert repr(dask.config.config) == before
