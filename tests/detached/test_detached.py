import json
import os
import shlex
import signal
import sys
import time
from concurrent.futures import CancelledError
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner
from distributed import Client
from scipy.stats import uniform
from sklearn.linear_model import Ridge

import dcv
from dcv.cli.app import app
from dcv.dashboard import relay
from dcv.detached import entry
from tests.models import Probe
from tests.parity import regression_data
from tests.processes import ROOT, is_gone, local_cluster, run_script, start_script, wait_until

X, y = regression_data()
FRAME = pd.DataFrame(X).add_prefix("x").assign(y=y)
SECONDS = 170


class Gated(Probe):
    """Beyond a `shift` of 2, or on all the rows, it waits for the file `gate` beside its log."""

    def fit(self, X, y):
        while (self.shift > 2 or len(y) == 60) and not Path(self.log).with_name("gate").exists():
            time.sleep(0.05)
        return super().fit(X, y)


def gated_search(folder, name, **more):
    model = Gated(log=str(folder / "log"))
    return dcv.submit(dcv.search, model, {"shift": [0, 1, 2]}, X, y, name=name, **more)


def wait_for_refit(study):
    wait_until(lambda: "refitting" in study.progress or study.status != "running", SECONDS)
    assert study.status == "running", study.wait()


def here(call, *arguments, **keywords):
    with dcv.options(n_jobs=1, client=None, store=None):
        return call(*arguments, **keywords)


def assert_same(got, expected):
    pd.testing.assert_frame_equal(got.summary(), expected.summary())


def driver_of(worker_pid):
    """The driver below one of this test's own workers, if it has one."""
    children = psutil.Process(worker_pid).children()
    found = [each for each in children if not is_gone(each)]
    return next((each for each in found if "detached.driver" in " ".join(each.cmdline())), None)


@pytest.fixture
def client(client):
    yield client
    for each in entry.Entry.all_on(client).values():
        each.remove()
    wait_until(lambda: not client.cluster.scheduler.tasks)
    assert not client.list_datasets()


@pytest.fixture
def one_thread(tmp_path):
    """A cluster of one thread, whose worker is in this process and so starts at once."""
    settings = {"processes": False, "protocol": "tcp://", "n_workers": 1}
    with local_cluster(**settings) as cluster, Client(cluster.scheduler_address):
        yield cluster
        (tmp_path / "gate").touch()  # or a fit would hold up this process for ever


def shown_on_page(cluster):
    """The name, heading and status of each study on the live page."""
    take = cluster.scheduler.handlers.get(relay.OPERATION)
    studies = list(take.__self__.studies.values()) if take else []
    return [(each["name"], each["heading"], each["status"]) for each in studies]


SCRIPT = """
    import os, sys, time
    import numpy as np
    from sklearn.base import BaseEstimator, RegressorMixin
    import dcv
    from tests.parity import regression_data

    GATE, OFFSETS = os.path.abspath("gate"), {"usual": 0.5}

    class Own(RegressorMixin, BaseEstimator):
        def __init__(self, shift=0):
            self.shift = shift

        def fit(self, X, y):
            import helper

            while len(y) == 48 and not os.path.exists(GATE):  # the refit
                time.sleep(0.05)
            noise = np.random.random() + getattr(helper, "NAMED")["usual"]
            self.mean_ = y.mean() + self.shift + OFFSETS["usual"] + noise
            return self

        def predict(self, X):
            return np.full(len(X), self.mean_)

    np.random.seed(1)
    arguments = Own(), {"shift": [-2, -1, 0, 1]}, *regression_data()
    more = dict(test_size=0.2, scoring=lambda model, X, y: -abs(model.predict(X) - y).mean())
    with dcv.options(client=sys.argv[1]):
        if sys.argv[2] == "submit":
            dcv.submit(dcv.search, *arguments, name="monday", **more)
            print("submitted")
            time.sleep(600)
        got = dcv.attach("monday").wait()
    with dcv.options(n_jobs=1):
        clean = dcv.search(*arguments, **more)
        assert type(got.best_model) is Own and got.best_model.mean_ == clean.best_model.mean_
        assert got.summary().equals(clean.summary())
        assert got.final_test().equals(clean.final_test())
"""


def test_a_study_outlives_its_submitter_and_then_the_worker_that_drives_it(client, tmp_path):
    address = client.scheduler.address
    (helper := tmp_path / "helper.py").write_text("NAMED = {'usual': 0.25}")
    with start_script(tmp_path, SCRIPT, address, "submit") as submitter:
        assert submitter.stdout.readline() == "submitted\n", submitter.stderr.read()
        submitter.kill()
    helper.rename(tmp_path / "hidden")  # no worker shares the submitter's files
    study = dcv.attach("monday")
    wait_for_refit(study)
    worker = next(pid for pid in client.run(os.getpid).values() if driver_of(pid))
    driver = driver_of(worker)
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: is_gone(driver))
    (tmp_path / "gate").touch()
    got = study.wait(SECONDS)
    assert got.work.shortcuts.set_index("shortcut")["trials"]["the store"] == 20
    assert got.best_model.predict(X).shape == y.shape and "Own" not in vars(sys.modules["__main__"])
    (tmp_path / "hidden").rename(helper)
    run_script(tmp_path, SCRIPT, address, "fetch")


def test_one_thread_runs_two_studies_at_once_and_no_port_is_opened(one_thread, tmp_path):
    first, blocks = gated_search(tmp_path, "first"), []
    arguments = {"a": Ridge(), "b": Ridge(9)}, X, y
    more = {"n_replicates": 30, "statistic": lambda fit: fit.coef_[0], "estimates": ["632"]}
    second = dcv.submit(dcv.bootstrap, *arguments, name="second", **more)
    with pytest.raises(ValueError, match="already has a study named 'first'"):
        gated_search(tmp_path, "first")
    wait_for_refit(first)
    wait_until(lambda: "15/15 trials, 0 failed, best r2" in first.progress)
    assert psutil.CONN_LISTEN not in [c.status for c in driver_of(os.getpid()).net_connections()]
    with pytest.raises(TimeoutError):
        first.wait(timeout=0)
    (tmp_path / "gate").touch()
    assert_same(second.wait(SECONDS), here(dcv.bootstrap, *arguments, **more))
    with dcv.options(on_result=blocks.append):
        assert first.wait(SECONDS).best_model.shift == first.results().best_params["shift"]
    assert sum(map(len, blocks)) == 15 and dcv.attach("first").status == "finished"
    wait_until(lambda: not one_thread.scheduler.tasks and not driver_of(os.getpid()))


def test_scaling_down_the_driver_loses_no_trial_and_no_budget_is_spent_twice(one_thread, tmp_path):
    model, space = Gated(log=str(tmp_path / "log")), {"shift": uniform(0, 2)}
    with dcv.options(store=tmp_path / "run"):
        more = {"strategy": "bayes", "time_budget": 2, "cv": 2}
        study = dcv.submit(dcv.search, model, space, X, y, name="timed", **more)
    wait_for_refit(study)
    before = study.results().scores
    wait_until(lambda: shown_on_page(one_thread) == [("timed", "Search of Gated", "running")])
    one_thread.scale(0)
    wait_until(lambda: "no worker drives it" in study.progress)
    wait_until(lambda: shown_on_page(one_thread) == [("timed", "Search of Gated", "driver gone")])
    assert study.status == "running"
    (tmp_path / "gate").touch()
    one_thread.adapt(minimum=0, maximum=1, interval="100ms")
    wait_until(lambda: study.status == "finished" and not one_thread.scheduler.workers, SECONDS)
    stored = dcv.load(tmp_path / "run")  # before any fetch, so it would outlive the scheduler
    after = study.wait()
    assert_same(stored, after)
    assert len(before.merge(after.scores)) == len(before) > 0
    assert len(after.scores) <= len(before) + 10
    assert shown_on_page(one_thread) == [("timed", "Search of Gated", "finished")]


def test_a_restart_keeps_what_has_ended_and_ends_what_runs(one_thread, tmp_path, monkeypatch):
    def refuse(folder, writes):
        raise dcv.StoreError from PermissionError(13, "Permission denied")

    # This folder is one that only the cluster can write to.
    monkeypatch.setattr("dcv.detached.submit.Journal", refuse)
    with dcv.options(store=tmp_path / "run"), pytest.warns(match="cannot make the run folder"):
        ended = dcv.submit(dcv.evaluate, Ridge(), X, y, name="ended")
    wait_until(lambda: ended.status == "finished", SECONDS)
    assert_same(dcv.load(tmp_path / "run"), expected := here(dcv.evaluate, Ridge(), X, y))
    wait_for_refit(study := gated_search(tmp_path, "cut short"))
    wait_until(lambda: len(shown_on_page(one_thread)) == 2)
    Client.current().restart(wait_for_workers=False)
    assert_same(ended.wait(0), expected)
    with pytest.raises(dcv.ClusterError, match="restart of the cluster") as raised:
        study.wait(0)
    assert len(raised.value.results.scores) == 15
    wait_until(lambda: shown_on_page(one_thread)[-1][2] == "stopped")


def test_a_fit_that_kills_the_only_worker_ends_as_a_crash_under_tls():
    space = {"act": ["fit", "kill"]}
    with local_cluster(n_workers=1, security=True) as cluster, dcv.options(client=cluster):
        results = dcv.submit(dcv.search, Probe(), space, X, y, cv=2, name="crash").wait(SECONDS)
    assert results.scores["status"].tolist() == ["ok", "ok", "crashed", "crashed"]
    assert results.best_params == {"act": "fit"}


@pytest.mark.parametrize("strategy", ["bayes", "auto"])
def test_a_new_driver_with_other_slots_keeps_the_proposals(strategy, tmp_path, monkeypatch):
    def search(n_slots):
        monkeypatch.setattr("dcv.scheduler.session.Session.count_slots", lambda session: n_slots)
        with dcv.options(store=tmp_path, shortcuts=False):
            more = {"strategy": strategy, "n_candidates": 20, "cv": 2}
            return dcv.search(Ridge(), {"alpha": uniform(0, 50)}, X, y, **more).scores

    before, after = search(12), search(1)
    assert len(before.merge(after)) >= len(before) - 2


def test_partitions_from_a_path_and_persisted(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (table := dd.from_pandas(FRAME, npartitions=3)).to_parquet("rows")
    search = Ridge(), {"alpha": [0.1, 9]}
    path = dcv.submit(dcv.search, *search, "rows", "y", name="path", strategy="race", test_size=12)
    held = dcv.submit(dcv.evaluate, Probe(), table.persist(), "y", name="persisted")
    expected = here(dcv.search, *search, "rows", "y", strategy="race", test_size=12)
    assert_same(path.wait(SECONDS), expected)
    pd.testing.assert_frame_equal(path.wait().final_test(), here(expected.final_test))
    assert_same(held.wait(SECONDS), here(dcv.evaluate, Probe(), table, "y"))
    assert held.wait().refit().mean_ == pytest.approx(y.mean())


def test_a_failed_and_a_cancelled_study_keep_their_trials_and_free_their_names(client, tmp_path):
    failing = dcv.submit(dcv.search, Probe(act="raise"), {"shift": [0]}, X, y, name="failing")
    study = gated_search(tmp_path, "long")
    try:
        with pytest.raises(ValueError, match=r"Every fit.*asked to fail") as raised:
            failing.wait(SECONDS)
        assert failing.status == "failed" and len(raised.value.results.scores) == 5
        wait_for_refit(study)
        study.cancel()
    finally:
        (tmp_path / "gate").touch()
    assert study.status == "cancelled" and "left" not in study.progress
    with pytest.raises(CancelledError) as cancelled:
        study.wait()
    assert len(cancelled.value.results.scores) == len(study.results().scores) == 15
    wait_until(lambda: not any(map(driver_of, client.run(os.getpid).values())))
    gated_search(tmp_path, "long").remove()
    for gone in (failing.results, lambda: dcv.attach("long")):
        with pytest.raises(ValueError, match=r"no longer on|no study named"):
            gone()


def test_without_workers_it_waits_and_can_be_cancelled_and_expires(monkeypatch):
    with local_cluster(n_workers=0) as cluster, Client(cluster) as client:
        study = dcv.submit(dcv.evaluate, Ridge(), X, y, name="queued")
        assert study.status == "running" and "no worker" in study.progress
        assert study.results().scores.empty
        unread = dcv.submit(dcv.evaluate, Ridge(), dd.from_pandas(FRAME), "y", name="u")
        assert unread.results().scores.empty and unread.results().summary()["estimate"].isna().all()
        assert "Ridge" in repr(unread.results())
        unread.remove()
        with pytest.raises(ValueError, match="Did you mean 'queued'"):
            dcv.attach("queue")
        study.cancel()
        assert dcv.attach("queued").status == "cancelled"
        wait_until(lambda: not cluster.scheduler.tasks)
        monkeypatch.setattr(entry, "KEPT_DAYS", 0)
        assert not entry.Entry.all_on(client) and not client.list_datasets()


def test_a_worker_with_other_versions_fails_the_study(client, monkeypatch):
    monkeypatch.setattr("dcv.scheduler.dask.versions.versions_to_match", lambda: {"numpy": ["0"]})
    with pytest.raises(dcv.ClusterError, match=r"cannot drive the study: it has numpy"):
        dcv.submit(dcv.evaluate, Ridge(), X, y, name="old").wait(SECONDS)


@pytest.mark.parametrize(
    "call, more, message",
    [
        (np.mean, {}, "submit takes dcv.evaluate"),
        (dcv.evaluate, {"name": ""}, "name must be"),
        (dcv.evaluate, {"scoring": "mea"}, "mae"),
        (dcv.evaluate, {"folds": 3}, "folds"),
    ],
)
def test_a_bad_argument_is_refused_at_once(client, call, more, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dcv.submit(call, Ridge(), X, y, **{"name": "bad", **more})
    assert not client.list_datasets()


def test_it_needs_a_cluster():
    with pytest.raises(ValueError, match="needs a cluster"):
        dcv.submit(dcv.evaluate, Ridge(), X, y, name="nowhere")


def test_the_commands(client, tmp_path, monkeypatch):
    def command(line, status=0, where=f"--scheduler {client.scheduler.address}"):
        done = CliRunner().invoke(app, shlex.split(f"{line} {where}"), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    monkeypatch.chdir(tmp_path)
    search = f"search {ROOT}/examples/penguins.csv --target species --model ridge "
    search += "--param alpha=0.1,1,900 --strategy halving --test-size 0.2"
    assert "dcv fetch monday" in command(f"{search} --detach monday").stderr
    assert "already has" in command(f"{search} --detach monday", 2).stderr
    (tmp_path / "laptop").mkdir()
    fetched = command("fetch monday --out laptop --format csv")
    attached = command(f"{search} --format csv", where="--jobs 1")
    assert fetched.stdout == attached.stdout and (tmp_path / "laptop" / "report.html").exists()
    assert dcv.load("laptop").final_test()["estimate"].item() > 0.9
    on_page = {heading for name, heading, _ in shown_on_page(client.cluster) if name == "monday"}
    assert {"Search", "Final test"} == {heading.partition(" of ")[0] for heading in on_page}
    (row,) = json.loads(command("status --format json").stdout)
    assert (row["name"], row["status"]) == ("monday", "finished")
    assert "best" in row["progress"]  # of the search, and not of its final test
    assert "monday is finished" in command("cancel monday").stderr
    command("cancel monday --remove")
    assert "no study named" in command("status monday", 2).stderr
