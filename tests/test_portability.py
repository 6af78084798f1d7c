"""dcv without what Windows lacks, which `sitecustomize` takes from every process of a test."""

import os
import signal

import psutil
import pytest

from tests import processes
from tests.models import read_log
from tests.processes import is_gone, run_script, start_script, wait_until

WITHOUT_POSIX = """
import os, signal, sys
import concurrent.futures.thread, locket, logging  # these take other ways on Windows itself
sys.modules["fcntl"] = None
for name in "fork forkpty getpgid killpg pread register_at_fork setsid".split():
    delattr(os, name)
for name in "SIGVTALRM setitimer siginterrupt".split():
    delattr(signal, name)
"""


@pytest.fixture(autouse=True)
def without_posix(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_POSIX)
    variables = processes.environment()
    variables["PYTHONPATH"] += os.pathsep + str(tmp_path)
    monkeypatch.setattr(processes, "environment", lambda: variables)


def test_workers_a_timeout_a_run_folder_and_a_report(tmp_path):
    source = """
        import os, dcv
        from dcv.store.journal import Journal
        from tests.models import Probe
        from tests.parity import regression_data

        def search(space, **options):
            with dcv.options(**options):
                return dcv.search(Probe(), space, *regression_data(), cv=2, refit=False)

        space = {"shift": [0, 1]}
        here, there = search(space, n_jobs=1), search(space, n_jobs=2, store="run")
        print(hasattr(os, "fork"), here.summary().equals(there.summary()))
        dcv.load("run").report("report.html")
        writer = Journal("run", writes=True)
        try:
            search(space, store="run")
        except dcv.StoreError as error:
            print(str(error)[:13])
        print(*search({"seconds": [0, 900]}, timeout=5).scores["status"])
    """
    output, _ = run_script(tmp_path, source)
    assert output.splitlines() == ["False True", "Another study", "ok ok timeout timeout"]
    assert (tmp_path / "report.html").stat().st_size


def test_the_workers_and_the_lock_end_with_a_killed_caller(tmp_path):
    source = """
        import sys, dcv
        from tests.models import Probe
        from tests.parity import regression_data
        with dcv.options(n_jobs=int(sys.argv[1]), store="run"):
            model = Probe(act="hold_gil", log="log") if sys.argv[1] == "2" else Probe()
            print(dcv.evaluate(model, *regression_data()).work.n_finished)
    """
    caller = start_script(tmp_path, source, 2)
    wait_until(lambda: len(read_log(tmp_path / "log")) == 2)
    family = psutil.Process(caller.pid).children(recursive=True)
    caller.send_signal(signal.SIGKILL)
    caller.communicate()
    wait_until(lambda: all(map(is_gone, family)))
    assert run_script(tmp_path, source, 1)[0] == "5\n"
