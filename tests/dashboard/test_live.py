import os
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import cloudpickle
import numpy as np
import pytest
from distributed import Client
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

import dcv
from dcv.core.options import Options
from dcv.dashboard import broadcast, relay
from dcv.model_selection import cross_val_score
from dcv.scheduler import progress
from dcv.scheduler.dask_private import dashboard_link
from tests.browser import opened
from tests.models import Probe
from tests.parity import regression_data
from tests.processes import local_cluster, start_script, wait_until
from tests.scheduler.test_clusters import ForwardedPort
from tests.scheduler.test_progress import FailsInRefit

X, y = load_diabetes(return_X_y=True)
MARKUP = "<img src=x onerror=alert(1)>"
FOLDS = {"call": dcv.evaluate, "repeats": 60}  # 300 trials
THREADS = {"processes": False, "protocol": "tcp://", "n_workers": 1}


@pytest.fixture(autouse=True)
def quick_news(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(broadcast, "_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(broadcast, "_PAUSE_OVER_WORK", 3)
    monkeypatch.setattr(broadcast, "_LAST_UPDATE_SECONDS", 30)


@pytest.fixture
def client():
    """Of a new cluster in this process, whose page has no earlier studies."""
    with local_cluster(**THREADS | {"n_workers": 2}) as cluster, Client(cluster) as client:
        yield client


def slow_until(gate):
    """A scorer that dawdles until this file exists."""

    def scorer(model, X, y):
        time.sleep(0 if Path(gate).exists() else 0.2)
        return model.score(X, y)

    return scorer


@contextmanager
def running(folder, call=dcv.bootstrap, models=None, **more):
    """A study that lasts until the file `gate` is in the folder, or the block ends."""
    more = {"n_replicates": 300} | more if call is dcv.bootstrap else more
    scorer = slow_until(folder / "gate")
    scoring = scorer if call is cross_val_score else {"slow r2": scorer}
    with ThreadPoolExecutor() as pool:
        try:
            yield pool.submit(call, models or Ridge(), X, y, scoring=scoring, **more)
        finally:
            (folder / "gate").touch()


def page_of(client):
    return client.dashboard_link.replace("/status", "/dcv")


def is_served(address):
    try:
        return urllib.request.urlopen(address).status == 200
    except OSError:
        return False


@contextmanager
def watching(browser, address, **settings):
    wait_until(lambda: is_served(address))
    with opened(browser, address, **settings) as page:
        page.set_default_timeout(120_000)
        yield page


def section(page, status, text=""):
    found = page.locator(f'section[data-status="{status}"]', has_text=text)
    found.wait_for()
    return found


def wait_for_change(element):
    before = element.inner_html()
    wait_until(lambda: element.inner_html() != before)


def test_the_page_follows_two_studies_at_once_and_shows_them_after_a_reload(
    browser, client, tmp_path
):
    models = {MARKUP: Ridge(0.1), "broken": Ridge(-1)}
    with (
        running(tmp_path, models=models) as first,
        watching(browser, page_of(client), viewport={"width": 390, "height": 800}) as page,
    ):
        one = page.locator("section", has_text="bootstrap: 2 candidates")
        for changing in (".standing", "tr.marked", ".histogram"):
            wait_for_change(one.locator(changing))
        one.get_by_text("left").wait_for()
        with running(tmp_path, cross_val_score, cv=100) as second:
            section(page, "running", "/100 trials")
        section(page, "finished", "Bootstrap of")
        page.reload()
        section(page, "finished", "100/100 trials")
        name, estimate, *_ = one.locator("tr.marked td").all_inner_texts()
        assert estimate == f"{first.result().summary()['estimate'][0]:.4g}"
        assert re.search(
            rf"(\d+)/\1 trials, 3\d\d failed, best slow r2 {estimate}", one.inner_text()
        )
        assert "'alpha' parameter of Ridge" in one.locator(".leaders .caution").first.inner_text()
        assert name == MARKUP and page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        heights = {each.bounding_box()["height"] for each in one.locator("td.number").all()}
        assert len(heights) == 1  # no number is cut in two
    assert len(second.result()) == 100
    assert 'href="dcv"' in urllib.request.urlopen(client.dashboard_link).read().decode()
    assert urllib.request.urlopen(page_of(client) + "/").url == page_of(client)


def test_studies_that_nobody_watched_show_their_names_and_how_they_ended(browser, client, tmp_path):
    def search(name, model, **options):
        with dcv.options(store=tmp_path / name, **options), suppress(ValueError, KeyboardInterrupt):
            return dcv.search(model, {"shift": [0, 9]}, *regression_data(), scoring="mae", cv=2)
        return None

    def interrupt(rows):
        raise KeyboardInterrupt

    best = search("sound", Probe(seconds=0.3)).summary()["estimate"].min()
    search("hopeless", Probe(seconds=0.3, act="raise"))
    search("refit", FailsInRefit(seconds=0.3))
    search("stopped", Probe(seconds=0.3), on_result=interrupt)
    with watching(browser, page_of(client)) as page:
        sound = section(page, "finished", "sound: Search of Probe")
        assert sound.locator("tr.marked td").nth(1).inner_text() == f"{best:.4g}"
        assert re.search(r"Started .*\d:\d\d:\d\d", sound.inner_text())
        section(page, "failed", "Every fit failed. FussyError: no fit")
        section(page, "failed", "The refit failed. OverflowError: too many rows")
        section(page, "interrupted", "stopped: Search of Probe")


def test_of_brief_studies_only_failures_and_final_tests_are_shown(client, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 600)
    monkeypatch.setattr(broadcast, "_PAUSE_SECONDS", 600)
    results = dcv.search(Ridge(), {"alpha": [0.1, 1]}, X, y, test_size=0.3, scoring="mae")
    assert relay.OPERATION not in client.cluster.scheduler.handlers
    score = results.final_test()["estimate"].item()
    dcv.evaluate(Probe(act="raise"), X, y)
    test, failed = client.cluster.scheduler.handlers[relay.OPERATION].__self__.studies.values()
    assert (test["heading"], test["parts"][-1]) == ("Final test of Ridge", f"mae {score:.4g}")
    assert (failed["heading"], failed["status"]) == ("Evaluation of Probe", "failed")


def test_the_scheduler_keeps_only_the_last_studies_that_ended():
    kept, statuses = relay.Relay(None), ["running", *["finished"] * 30]
    for number, status in enumerate(statuses):
        kept.take({"study": number, "status": status, "pause": 1})
    assert list(kept.studies) == [0, *range(len(statuses))[-relay.MOST_ENDED :]]


CALLER = """
    import os, sys, time
    import dcv, dcv.scheduler.progress
    from sklearn.dummy import DummyRegressor

    dcv.scheduler.progress._PIPED_REFRESH_SECONDS = 0.1
    with dcv.options(n_jobs=2, progress=True, client=(sys.argv[1:] or [None])[0]):
        slow = lambda model, X, y: time.sleep(0.3) or y.mean()
        dcv.evaluate({"plain": DummyRegressor()}, [[0]] * 600, range(600), cv=600, scoring=slow)
"""


def test_a_frozen_and_then_killed_caller_is_shown_so(browser, client, tmp_path, monkeypatch):
    quiet = {"stderr": subprocess.DEVNULL}
    with start_script(tmp_path, CALLER, client.scheduler.address, **quiet) as caller:
        try:
            with watching(browser, page_of(client)) as page:
                section(page, "running", "left")
                monkeypatch.setattr(relay, "_SILENT_SECONDS", 1)
                caller.send_signal(signal.SIGSTOP)
                section(page, "no news", "The caller is frozen")
                caller.kill()
                assert "left" not in section(page, "caller gone", "plain").inner_text()
        finally:
            caller.kill()


def test_the_line_leads_to_the_page_of_local_workers_which_ends_with_them(browser, tmp_path):
    """They talk by TLS."""
    with start_script(tmp_path, CALLER) as caller, browser.new_page() as page:
        try:
            words = (word for line in caller.stderr for word in line.split())
            page.goto(next(word for word in words if word.endswith("/dcv")))
            assert page.locator("tr.marked td").first.inner_text() == "plain"
        finally:
            caller.kill()
        assert "left" not in section(page, "disconnected", "is gone").inner_text()


def test_frozen_workers_are_shown_as_a_wait(browser, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("dcv.scheduler.dask.on_cluster.SILENT_SECONDS", 1)
    with Client(cluster) as client:
        client.wait_for_workers(2)
        workers = client.run(os.getpid).values()
        with (
            running(tmp_path, models={"frozen": Ridge()}),
            watching(browser, page_of(client)) as page,
        ):
            section(page, "running", "frozen")
            try:
                for worker in workers:
                    os.kill(worker, signal.SIGSTOP)
                assert "left" not in section(page, "waiting", "does not answer").inner_text()
            finally:
                for worker in workers:
                    os.kill(worker, signal.SIGCONT)


def test_lost_workers_and_an_adaptive_cluster_that_replaces_them(browser, client, tmp_path):
    with running(tmp_path, **FOLDS) as study, watching(browser, page_of(client)) as page:
        section(page, "running", "left")
        client.cluster.scale(0)
        shown = section(page, "waiting", "the cluster has no workers").inner_text()
        assert re.search(r"\d workers? lost", shown) and "left" not in shown
        client.cluster.adapt(minimum=0, maximum=3, interval="100ms")
        wait_for_change(section(page, "running", "left").locator(".standing"))
        (tmp_path / "gate").touch()
        section(page, "finished", "300/300")
    assert study.result().work.n_finished == 300


def test_the_page_catches_up_after_a_stall_and_after_reconnecting(
    browser, client, tmp_path, monkeypatch
):
    monkeypatch.setattr(broadcast, "_ANSWER_SECONDS", 0.5)

    def hang_up(dask_scheduler):
        for viewer in list(dask_scheduler.handlers[relay.OPERATION].__self__.viewers):
            viewer.close()

    # By its address, this client has an event loop of its own, which goes on during the stall.
    with (
        Client(client.scheduler.address),
        running(tmp_path, **FOLDS) as study,
        watching(browser, page_of(client)) as page,
    ):
        section(page, "running", "left")
        client.run_on_scheduler(lambda: time.sleep(2))
        for _ in range(3):
            wait_for_change(page.locator(".standing"))
        client.run_on_scheduler(hang_up)
        (tmp_path / "gate").touch()
        study.result()
        section(page, "finished", "300/300")


def test_dasks_status_page_shows_the_study_and_nothing_that_waits_in_vain(
    browser, client, tmp_path
):
    bars = """() => [...Bokeh.documents[0].all_models]
        .filter((model) => model.data?.["show-name"])
        .flatMap(({data}) => [...data.name].map((n, i) => [n, data.done[i], data.no_worker[i]]))"""
    seen = []

    def has_moved():
        seen.append(page.evaluate(bars))
        return len({each[0][1] for each in seen if each and "Evaluation" in each[0][0]}) > 2

    # By its address, a client cannot tell that the cluster will not grow, and asks for workers.
    with Client(client.scheduler.address), browser.new_page() as page:
        page.goto(client.dashboard_link)
        page.wait_for_function("window.Bokeh?.documents.length", timeout=120_000)
        with running(tmp_path, **FOLDS):
            wait_until(has_moved)
            wait_until(lambda: client.cluster.scheduler.adaptive_target() > 2)
            assert not client.cluster.scheduler.unrunnable
    ((name, done, without_worker),) = seen[-1]
    assert (name, done.partition(" / ")[2], without_worker) == ("Evaluation of Ridge", "300", 0)


def test_under_tls_behind_a_prefix_and_a_forwarded_port(browser, tmp_path):
    settings = {
        "protocol": "tls://",
        "security": True,
        "scheduler_kwargs": {"http_prefix": "/team"},
    }
    with local_cluster(**THREADS | settings) as cluster, Client(cluster) as client:
        news = broadcast.Broadcast(Options(), client, lambda: client.dashboard_link, None)
        news.close(is_notable=False)
        assert news._install() and news.address().endswith("/team/dcv")
        with ForwardedPort(f"tcp://{urlsplit(news.address()).netloc}") as port:
            port.verify_request = lambda request, address: True  # the browser is another process
            address = port.address.replace("tcp", "http") + "/team/dcv"
            with running(tmp_path), watching(browser, address) as page:
                section(page, "running", "best slow r2")
            assert urllib.request.urlopen(address + "/").url == address
            port.shutdown()


@pytest.mark.parametrize("lacks", ["dashboard", "dcv"])
def test_a_scheduler_that_cannot_have_the_page_runs_the_study(lacks, monkeypatch, tmp_path):
    settings = dict(THREADS)
    if lacks == "dcv":
        monkeypatch.setitem(sys.modules, "dcv.dashboard.relay", None)
    else:
        settings["scheduler_kwargs"] = {"dashboard": False}
    with local_cluster(**settings) as cluster, Client(cluster) as client:
        results = dcv.evaluate(Ridge(), X, y, cv=4, scoring=slow_until(tmp_path / "gate"))
        assert not is_served(page_of(client))
    assert np.isfinite(results.scores["score"]).sum() == 4
    wait_until(lambda: "dcv-broadcast" not in [each.name for each in threading.enumerate()])


@pytest.mark.parametrize("has_dashboard", [True, False])
def test_the_link_needs_no_answer_from_the_scheduler(has_dashboard):
    with local_cluster(n_workers=0) as cluster:
        if not has_dashboard:
            cluster.scheduler.services.pop("dashboard").stop()
        with Client(cluster.scheduler_address) as client:
            expected = client.dashboard_link if has_dashboard else None
            del cluster.scheduler.handlers["identity"]
            assert dashboard_link(client) == expected


def test_what_is_sent_to_a_scheduler_does_not_need_dcv_there():
    source = (
        "import pickle, sys; sys.modules['dcv'] = None; print(pickle.load(sys.stdin.buffer)(0))"
    )
    sent = cloudpickle.dumps(broadcast._make_installer())
    assert subprocess.check_output([sys.executable, "-c", source], input=sent).strip() == b"None"
