"""Clusters that grow, that have many slots, or whose workers have resources."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from distributed import SchedulerPlugin
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator

import dcv
from dcv.model_selection import GridSearchCV
from dcv.scheduler.dask.versions import make_opener
from tests.models import Probe, read_log
from tests.parity import regression_data
from tests.processes import local_cluster, run_script, wait_until

X, y = regression_data()


def threaded_cluster(**settings):
    return local_cluster(processes=False, protocol="tcp://", **settings)


def scores(model, n_candidates, X=X, y=y, **options):
    search = GridSearchCV(model, {"shift": np.linspace(0, 1, n_candidates)}, cv=2, refit=False)
    with dcv.options(**options):
        return search.fit(X, y).cv_results_["mean_test_score"]


class Watch(SchedulerPlugin):
    def __init__(self, cluster):
        self.scheduler = cluster.scheduler
        self.most_workers = self.most_fits = 0
        self.finished = []
        self.scheduler.add_plugin(self)

    def transition(self, key, start, finish, *args, **kwargs):
        self.most_workers = max(self.most_workers, len(self.scheduler.workers))
        if finish == "memory":
            self.finished.append((key, kwargs.get("worker")))
            n_fits = sum(key.startswith("fit-") for key in self.scheduler.tasks)
            self.most_fits = max(self.most_fits, n_fits)

    def workers_that_ran(self, name):
        return [worker for key, worker in self.finished if key.startswith(name)]


def test_an_adaptive_cluster_grows_from_nothing_for_a_study_and_shrinks_after_it():
    with threaded_cluster(n_workers=0) as cluster:
        watch = Watch(cluster)
        cluster.adapt(minimum=0, maximum=12, interval="100ms")
        got = scores(Probe(seconds=0.2), 170, client=cluster)
        assert watch.most_workers >= 10 and len(set(watch.workers_that_ran("fit-"))) >= 10
        wait_until(lambda: not cluster.scheduler.workers and not cluster.scheduler.tasks)
    assert_array_equal(got, scores(Probe(), 170, n_jobs=1))


def test_a_small_study_starts_one_worker():
    with threaded_cluster(n_workers=0) as cluster:
        watch = Watch(cluster)
        cluster.adapt(minimum=0, maximum=12, interval="100ms")
        scores(Probe(), 3, client=cluster)
    assert watch.most_workers == 1


def test_workers_that_retire_in_mid_run_change_no_number():
    with threaded_cluster(n_workers=4) as cluster, ThreadPoolExecutor() as pool:
        watch = Watch(cluster)
        study = pool.submit(scores, Probe(seconds=0.05), 30, client=cluster)
        wait_until(lambda: len(watch.workers_that_ran("fit-")) > 4)
        cluster.scale(2)
        assert_array_equal(study.result(), scores(Probe(), 30, n_jobs=1))


def test_128_slots_are_all_used_through_a_bounded_window():
    class Meets(BaseEstimator):
        def __init__(self, shift=0.0):
            self.shift = shift

        def fit(self, X, y):
            from distributed import get_worker

            if next(get_worker().arrivals) < 32:
                get_worker().everyone.wait(timeout=60)
            return self

        def score(self, X, y):
            return self.shift

    with threaded_cluster(n_workers=4, threads_per_worker=32) as cluster:
        watch, everyone = Watch(cluster), threading.Barrier(128)
        for worker in cluster.workers.values():
            worker.everyone, worker.arrivals = everyone, itertools.count()
        got = scores(Meets(), 1000, client=cluster)
    assert_array_equal(got, np.linspace(0, 1, 1000))
    assert 128 <= watch.most_fits <= 3 * 128  # two for a slot, and one not yet forgotten
    assert len(watch.workers_that_ran("fit-")) < 1000


def test_the_caller_sends_the_data_once_and_workers_pass_it_on():
    wide = np.random.default_rng(0).random((len(y), 2000))
    with threaded_cluster(n_workers=4) as cluster:
        watch = Watch(cluster)
        scores(Probe(seconds=0.02), 8, X=wide, client=cluster)
        logs = [entry for w in cluster.workers.values() for entry in w.transfer_incoming_log]
    passed_on = [n for entry in logs for key, n in entry["keys"].items() if "send-data" in key]
    assert len([n for n in passed_on if n >= wide.nbytes]) == 3  # the fourth had it from the caller
    assert len(set(watch.workers_that_ran("open-data"))) == 4


@pytest.mark.parametrize("need, most_at_once", [(2, 1), (1, 2)])
def test_resources_limit_the_fits_that_share_a_worker(need, most_at_once, tmp_path):
    with threaded_cluster(n_workers=1, threads_per_worker=4, resources={"GPU": 2}) as cluster:
        watch, with_gpu = Watch(cluster), set(cluster.scheduler.workers)
        cluster.new_spec["options"] = {**cluster.new_spec["options"], "resources": None}
        cluster.scale(2)
        cluster.wait_for_workers(2)
        model = Probe(seconds=0.1, log=tmp_path / "log")
        got = scores(model, 5, client=cluster, resources={"GPU": need})
    steps = [{"begin": 1, "end": -1}.get(event[1], 0) for event in read_log(tmp_path / "log")]
    assert np.cumsum(steps).max() == most_at_once
    assert set(watch.workers_that_ran("fit-")) == with_gpu
    assert_array_equal(got, scores(Probe(), 5, n_jobs=1))


@pytest.mark.parametrize("resources", [{"GPU": 0}, {"GPU": "1"}, "GPU"])
def test_bad_resources_are_refused(resources):
    with pytest.raises(ValueError, match="resources must map names to positive numbers"):
        scores(Probe(), 1, resources=resources)


def test_a_worker_is_checked_before_it_opens_its_data(monkeypatch):
    monkeypatch.setattr(
        "dcv.scheduler.dask.versions.versions_to_match", lambda: {"numpy": ["1", "2"]}
    )
    with (
        threaded_cluster(n_workers=1) as cluster,
        pytest.raises(dcv.ClusterError, match=r"has numpy 2\.\d+, and the caller 1\.2"),
    ):
        scores(Probe(), 1, client=cluster)


def test_threads_of_a_new_worker_can_all_open_payloads_at_once(tmp_path):
    (tmp_path / "opener").write_bytes(cloudpickle.dumps(make_opener(True)))
    source = """
        import pickle
        from concurrent.futures import ThreadPoolExecutor

        opener = pickle.load(open("opener", "rb"))
        with ThreadPoolExecutor(4) as pool:
            for payload in pool.map(opener, [[]] * 4):
                print(type(payload).__name__)
    """
    assert run_script(tmp_path, source)[0].split() == ["TaskPayload"] * 4
