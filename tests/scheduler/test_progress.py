import os
import pty
import re
from contextlib import suppress
from types import SimpleNamespace

import dcv
from dcv.core.options import Options
from dcv.scheduler.progress import Progress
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


def test_it_is_silent_when_piped(tmp_path):
    assert run_script(tmp_path, STUDY) == ("", "")


def test_it_says_how_own_code_could_use_all_cores(automatic_placement, monkeypatch, capsys):
    monkeypatch.setattr("dcv.scheduler.placement.n_cores", lambda: 2)
    monkeypatch.setattr("dcv.scheduler.progress._DELAY_SECONDS", 0)
    for n_jobs in (None, 1):
        with dcv.options(progress=True, n_jobs=n_jobs):
            dcv.evaluate(Probe(seconds=0.05), *regression_data())
        assert ("n_jobs=-1 would use all cores" in capsys.readouterr().err) == (n_jobs is None)


def test_passes_over_partitions_are_not_counted_as_trials():
    progress, texts = Progress(Options(progress=False)), []
    for n_splits, request in [
        (12, None),
        (5, SimpleNamespace()),
        (12, None),
        (2, SimpleNamespace()),
    ]:
        study = Study([1], n_splits, lambda unit: 10)
        study.plan.request = request
        progress.follow(study.loop)
        study.loop.run_here(study.run_in_caller, lambda study=study: len(study.trials) == 3)
        texts.append(progress.state().text)
    assert texts == [
        "reading partitions 3/12, 00:01:30 left",
        "3/5 trials, 00:00:20 left, 0 failed",
        "reading partitions 3/12, 00:01:30 left",
        "5/7 trials, 0 failed",
    ]


def test_the_time_left_does_not_wrap_round_after_a_day():
    progress, study = Progress(Options(progress=False)), Study([1], 31, lambda unit: 3600)
    study.plan.request = SimpleNamespace()
    progress.follow(study.loop)
    study.loop.run_here(study.run_in_caller, lambda: len(study.trials) == 1)
    assert "30:00:00 left" in progress.state().text
