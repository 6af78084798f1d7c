import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from distributed import Client
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

import dcv
from dcv.dashboard import broadcast, panel
from dcv.dashboard.relay import OPERATION
from dcv.model_selection import cross_val_score
from dcv.scheduler.dask_private import call_operation
from tests.browser import opened
from tests.processes import local_cluster, start_script, wait_until

X, y = load_diabetes(return_X_y=True)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def quick_news(monkeypatch):
    monkeypatch.setattr(broadcast, "_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(broadcast, "_PAUSE_OVER_WORK", 0)
    monkeypatch.setattr(broadcast, "_LAST_UPDATE_SECONDS", 30)


def slow_until(gate):
    """A scorer that dawdles until this file exists."""

    def scorer(model, X, y):
        time.sleep(0 if Path(gate).exists() else 0.1)
        return model.score(X, y)

    return scorer


def page_of(client):
    return client.dashboard_link.replace("/status", "/dcv")


def is_served(address):
    try:
        return urllib.request.urlopen(address).status == 200
    except OSError:
        return False


def test_the_page_follows_two_studies_at_once_and_the_scheduler_keeps_nothing(
    browser, client, tmp_path
):
    gate = tmp_path / "gate"
    scoring = {"slow r2": slow_until(gate)}
    models = {MARKUP: Ridge(0.1), "broken": Ridge(-1)}
    with ThreadPoolExecutor() as pool:
        try:
            first = pool.submit(dcv.bootstrap, models, X, y, n_replicates=150, scoring=scoring)
            wait_until(lambda: is_served(page_of(client)))
            with opened(browser, page_of(client)) as page:
                one = page.locator("section", has_text="bootstrap: 2 candidates")
                for changing in (".standing", "tr.marked", ".histogram"):
                    before = one.locator(changing).inner_html()
                    wait_until(lambda: one.locator(changing).inner_html() != before)  # noqa: B023
                one.get_by_text("left").wait_for()
                second = pool.submit(
                    cross_val_score, Ridge(), X, y, cv=100, scoring=slow_until(gate)
                )
                page.locator("section", has_text="/100 trials").wait_for()
                gate.touch()
                page.locator("section.ended").nth(1).wait_for()
                assert "300/300 trials, 150 failed" in one.inner_text()
                assert "'alpha' parameter of Ridge" in one.locator(".caution").inner_text()
                name, estimate, *_ = one.locator("tr.marked td").all_inner_texts()
                assert name == MARKUP
                expected = first.result().summary()["estimate"][0]
                assert float(estimate) == pytest.approx(expected, abs=0.001)
                assert page.locator("img").count() == 0
        finally:
            gate.touch()
    assert len(second.result()) == 100
    with opened(browser, page_of(client)) as page:
        page.get_by_text("Each study appears here").wait_for()
        assert page.locator("section").count() == 0
    wait_until(lambda: call_operation(client, OPERATION, 30) == 0)
    assert 'href="dcv"' in urllib.request.urlopen(client.dashboard_link).read().decode()


def test_studies_that_end_at_the_same_moment_are_all_shown_to_end(browser, client):
    def end_three(dask_scheduler):
        for study in "abc":
            dask_scheduler.handlers[OPERATION]({"study": study, "html": study, "is_over": True})

    client.run_on_scheduler(broadcast._make_installer())
    with opened(browser, page_of(client)) as page:
        page.get_by_text("Each study appears here").wait_for()
        client.run_on_scheduler(end_three)
        page.locator("section.ended").nth(2).wait_for()
        assert page.locator("section").all_inner_texts() == ["c", "b", "a"]


def test_the_progress_line_leads_to_the_page_of_the_embedded_cluster(browser, tmp_path):
    source = """
        import os, time
        import dcv, dcv.scheduler.progress
        from sklearn.dummy import DummyRegressor

        def slow(model, X, y):
            time.sleep(0 if os.path.exists("gate") else 0.1)
            return y.mean()

        dcv.scheduler.progress._PIPED_REFRESH_SECONDS = 0.1
        with dcv.options(n_jobs=2, progress=True):
            dcv.evaluate({"plain": DummyRegressor()}, [[0]] * 600, range(600), cv=600, scoring=slow)
    """
    with start_script(tmp_path, source) as process:
        try:
            words = (word for line in process.stderr for word in line.split())
            with opened(browser, next(word for word in words if word.endswith("/dcv"))) as page:
                assert page.locator("tr.marked td").first.inner_text() == "plain"
        finally:
            (tmp_path / "gate").touch()
            process.communicate(timeout=60)
    assert process.returncode == 0


def test_no_news_is_made_while_nobody_looks(client, monkeypatch, tmp_path):
    made = []
    monkeypatch.setattr(panel, "panel", lambda *arguments: made.append(arguments))
    dcv.evaluate(Ridge(), X, y, cv=8, scoring=slow_until(tmp_path / "gate"))
    assert is_served(page_of(client)) and not made
    wait_until(lambda: "dcv-broadcast" not in [each.name for each in threading.enumerate()])


@pytest.mark.parametrize("lacks", ["dashboard", "dcv"])
def test_a_scheduler_that_cannot_have_the_page_runs_the_study(lacks, monkeypatch, tmp_path):
    settings = {"processes": False, "protocol": "tcp://", "n_workers": 1}
    if lacks == "dcv":
        monkeypatch.setitem(sys.modules, "dcv.dashboard.relay", None)
    else:
        settings["scheduler_kwargs"] = {"dashboard": False}
    with local_cluster(**settings) as cluster, Client(cluster) as client:
        results = dcv.evaluate(Ridge(), X, y, cv=4, scoring=slow_until(tmp_path / "gate"))
        assert not is_served(page_of(client))
    assert np.isfinite(results.scores["score"]).sum() == 4


def test_the_address_has_the_prefix_of_the_dashboard():
    settings = {"n_workers": 0, "scheduler_kwargs": {"http_prefix": "/team"}}
    with local_cluster(**settings) as cluster, Client(cluster) as client:
        news = broadcast.Broadcast(client, lambda: client.dashboard_link, None, None)
        with closing(news):
            wait_until(lambda: news.address().endswith("/team/dcv"))
            assert is_served(news.address())


def test_what_is_sent_to_a_scheduler_does_not_need_dcv_there():
    source = (
        "import pickle, sys; sys.modules['dcv'] = None; print(pickle.load(sys.stdin.buffer)(0))"
    )
    sent = cloudpickle.dumps(broadcast._make_installer())
    assert subprocess.check_output([sys.executable, "-c", source], input=sent).strip() == b"None"
