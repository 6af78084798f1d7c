import os
import pty
import re
import threading
from contextlib import suppress

import pytest
from scipy.stats import uniform

import dcv
from dcv.core.options import Options
from dcv.core.pacing import Pace
from dcv.model_selection import GridSearchCV
from dcv.scheduler.progress import Progress
from dcv.scheduler.session import Session
from tests.models import Probe
from tests.parity import regression_data
from tests.processes import run_script, start_script
from tests.scheduler.fakes import Study

STUDY = """
    import dcv
    from tests.models import Probe
    from tests.parity import regression_data
    with dcv.options(n_jobs=2):
        space = dict(act=["fit", "raise"], shift=[0, 1])
        dcv.search(Probe(seconds=0.2), space, *regression_data(), scoring="mae", refit=False)
"""


def test_a_terminal_shows_how_far_it_is_and_where_the_dashboard_is(tmp_path):
    screen, terminal = pty.openpty()
    script = start_script(tmp_path, STUDY, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as reader:
        while chunk := reader.read(4096):
            shown += chunk
    assert script.communicate()[0] == "" and script.returncode == 0
    text = shown.decode()
    assert re.search(r"\d+/20 trials, 00:00:0\d left", text)
    assert re.search(r"20/20 trials, 10 failed, best mae 1\.\d+", text)
    assert "http://127.0.0.1:" in text
    assert "This page ends with the program; results.report(path)" in " ".join(text.split())


def test_it_is_silent_when_piped(tmp_path):
    assert run_script(tmp_path, STUDY) == ("", "")


def test_it_says_how_own_code_could_use_all_cores(automatic_placement, monkeypatch, capsys):
    monkeypatch.setattr("dcv.scheduler.placement.n_cores", lambda: 2)
    monkeypatch.setattr("dcv.scheduler.progress.DELAY_SECONDS", 0)
    for n_jobs in (None, 1):
        with dcv.options(progress=True, n_jobs=n_jobs):
            dcv.evaluate(Probe(seconds=0.05), *regression_data())
        assert ("n_jobs=-1 would use all cores" in capsys.readouterr().err) == (n_jobs is None)


def followed(progress, n_splits, seconds, n_run, request=True):
    study = Study([1], n_splits, lambda unit: seconds)
    study.plan.request = request
    progress.follow(study.loop)
    progress.count([study.table] if request else [])
    study.loop.run_here(study.run_in_caller, lambda: len(study.trials) == n_run)
    return progress.state()


def test_passes_over_partitions_are_not_counted_as_trials():
    progress = Progress(Options(progress=False), threading.RLock())
    rounds = [(12, None), (3, True), (12, None), (5, True)]
    assert [followed(progress, n, 10, 3, request).text for n, request in rounds] == [
        "reading partitions 3/12, 00:01:30 left",
        "3/3 trials, 0 failed",
        "3/3 trials, 00:01:30 left, 0 failed, reading partitions 3/12",
        "6/8 trials, 00:00:20 left, 0 failed",
    ]


@pytest.mark.parametrize(
    "seconds, left", [(0.2, "00:00:01"), (87_480, "1 day 00:18:00"), (266_400, "3 days 02:00:00")]
)
def test_the_time_left_has_days_and_is_never_nothing(seconds, left):
    progress = Progress(Options(progress=False), threading.RLock())
    assert followed(progress, 2, seconds, 1).text == f"1/2 trials, {left} left, 0 failed"


def test_trials_that_are_not_yet_asked_for_take_time_too():
    now = [0.0]
    progress = Progress(Options(progress=False), threading.RLock(), lambda: now[0])
    progress.n_expected = 100
    assert followed(progress, 10, 2, 10).text == "10/100 trials, 0 failed"
    now[0] = 20
    assert followed(progress, 10, 2, 10).text == "20/100 trials, 00:02:40 left, 0 failed"
    progress.budget = 80, 80
    state = progress.state()
    assert (state.text, state.total) == ("20 trials, 00:01:00 left, 0 failed", 80)


@pytest.fixture
def states(monkeypatch):
    """The state after each batch of the studies in this process, and when each has ended."""
    found, between_batches, end = [], Session._between_batches, Progress.end

    def note_batch(session, is_last=False):
        between_batches(session, is_last)
        found.append(session.progress.state())

    def note_end(progress, error):
        end(progress, error)
        found.append(progress.state())

    monkeypatch.setattr(Session, "_between_batches", note_batch)
    monkeypatch.setattr(Progress, "end", note_end)
    monkeypatch.setattr(Progress, "is_read", True)
    monkeypatch.setattr(Pace, "is_due", True)
    return found


@pytest.mark.parametrize("strategy", ["random", "bayes", "halving", "race", "auto"])
def test_a_search_shows_the_progress_of_the_whole(states, strategy):
    space = {"shift": uniform(0, 5)}
    results = dcv.search(Probe(), space, *regression_data(), strategy=strategy, n_candidates=14)
    shares = [state.done / state.total for state in states]
    assert shares == sorted(shares) and shares[0] < 0.1
    assert states[-1].done == states[-1].total == results.work.n_finished
    assert len({state.total for state in states}) == 1 or strategy in ("race", "auto")
    assert "refitting" in states[-2].text and "refitting" not in states[-1].text


def test_the_line_names_the_leader_when_a_nested_model_is_beside_a_plain_one(states):
    tuned = GridSearchCV(Probe(), {"shift": [3, 4]}, cv=2)
    results = dcv.evaluate({"plain": Probe(2), "tuned": tuned}, *regression_data(), scoring="mae")
    plain = results.summary()["estimate"][0]
    assert {state.total for state in states} == {10 + 5 * 2 * 2}
    assert {state.parts[-1] for state in states if state.done >= 5} == {f"best mae {plain:.4g}"}


def test_a_bootstrap_of_two_models_has_leaders_on_the_way(states):
    models = {"worse": Probe(5), "better": Probe(0)}
    results = dcv.bootstrap(models, *regression_data(), n_replicates=100, estimates=["632"])
    assert len({state.total for state in states}) == 1
    assert all("best" in state.text for state in states if state.done > 2)
    assert f"{results.summary()['estimate'][1]:.4g}" in states[-1].text


class FailsInRefit(Probe):
    def fit(self, X, y):
        if len(y) == len(regression_data()[1]):
            raise KeyboardInterrupt if self.act == "interrupt" else OverflowError("too many rows")
        return super().fit(X, y)


@pytest.mark.parametrize("is_drop_in", [False, True])
@pytest.mark.parametrize(
    "model, status, words",
    [
        (Probe(), "finished", ""),
        (Probe(act="raise"), "failed", "fail"),
        (FailsInRefit(), "failed", "OverflowError: too many rows"),
        (FailsInRefit(act="interrupt"), "interrupted", "Interrupted"),
    ],
)
def test_the_last_state_says_how_the_study_ended(states, is_drop_in, model, status, words):
    with suppress(KeyboardInterrupt, OverflowError, ValueError):
        if is_drop_in:
            GridSearchCV(model, {"shift": [0, 1]}).fit(*regression_data())
        else:
            dcv.search(model, {"shift": [0, 1]}, *regression_data())
    assert states[-1].status == status and words in states[-1].remarks
    assert "left" not in states[-1].text and bool(states[-1].remarks) == bool(words)
