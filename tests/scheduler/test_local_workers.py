import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest
from distributed import Client

import dcv
from dcv.model_selection import cross_validate
from dcv.scheduler.local.workers import running_workers
from tests.models import Probe, read_log
from tests.parity import regression_data
from tests.processes import environment, is_gone, run_script, start_script, wait_until

OWN_MODEL = """
import os
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from dcv.model_selection import cross_validate

class Mine(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.pid_, self.level_ = os.getpid(), LEVEL
        return self
    def predict(self, X):
        return np.zeros(len(X))

LEVEL = 1
def run(model):
    X, y = np.ones((20, 1)), np.arange(20.0)
    models = cross_validate(model, X, y, n_jobs=2, return_estimator=True)["estimator"]
    assert all(type(each) is type(model) and each.pid_ != os.getpid() for each in models)
    return models[0].level_
"""


def test_from_a_script_with_no_guard_it_runs_once_and_quietly(tmp_path):
    source = OWN_MODEL + textwrap.dedent("""
        before = dict(os.environ)
        print(run(Mine()))
        LEVEL = 2
        print(run(Mine()), Mine().fit(0, 0).level_, dict(os.environ) == before)
    """)
    assert run_script(tmp_path, source) == ("1\n2 2 True\n", "")


def test_from_standard_input_with_a_sibling_module_that_changes(tmp_path):
    (tmp_path / "sibling.py").write_text(OWN_MODEL)
    source = "import sibling as s\nprint(s.run(s.Mine()))\ns.LEVEL = 5\nprint(s.run(s.Mine()))"
    done = subprocess.run(
        [sys.executable, "-"],
        input=source,
        cwd=tmp_path,
        env=environment(),
        text=True,
        capture_output=True,
    )
    assert (done.stdout, done.stderr) == ("1\n5\n", "")


def test_from_a_notebook_with_a_progress_bar(tmp_path):
    import nbclient
    import nbformat

    slow = """
import time
class Slow(Mine):
    def fit(self, X, y):
        time.sleep(0.5)
        return super().fit(X, y)
run(Slow())
"""
    cells = [nbformat.v4.new_code_cell(source) for source in (OWN_MODEL, slow)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(notebook, timeout=120).execute(cwd=tmp_path, env=environment())
    bar, result = (output["data"] for output in notebook.cells[1].outputs)
    assert '<progress value="5" max="5">' in bar["text/html"]
    assert result["text/plain"] == "1"


@pytest.fixture
def workers():
    cross_validate(Probe(), *regression_data(), n_jobs=2)
    return running_workers()


def test_it_is_started_once_and_keeps_no_data(workers):
    cross_validate(Probe(), *regression_data(), n_jobs=2)
    assert running_workers() is workers
    assert not [name for name in os.listdir(workers.folder) if name.startswith(("data", "plan"))]


def test_it_refuses_a_client_without_its_certificate(workers):
    owner = workers.join(2)
    workers.leave([])
    address = owner.scheduler.address
    assert address.startswith("tls://127.0.0.1:")
    with pytest.raises(OSError):
        Client(address.replace("tls", "tcp"), timeout=1, set_as_default=False)


def test_it_starts_again_after_its_host_is_killed(workers):
    host = psutil.Process(workers._host.pid)
    family = host.children(recursive=True)
    host.kill()
    wait_until(lambda: all(map(is_gone, [host, *family])))
    assert len(cross_validate(Probe(), *regression_data(), n_jobs=2)["test_score"]) == 5


def test_it_listens_on_loopback_and_ends_with_a_killed_caller(tmp_path):
    source = """
        import sys, dcv
        from dcv.model_selection import cross_validate
        from tests.models import Probe
        from tests.parity import regression_data
        with dcv.options(progress=True):
            cross_validate(Probe(act="hold_gil", log=sys.argv[1]), *regression_data(), n_jobs=2)
    """
    caller = start_script(tmp_path, source, tmp_path / "log")
    wait_until(lambda: len(read_log(tmp_path / "log")) == 2)
    family = psutil.Process(caller.pid).children(recursive=True)
    sockets = [c for process in family for c in process.net_connections() if c.status == "LISTEN"]
    caller.send_signal(signal.SIGKILL)
    caller.communicate()
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    wait_until(lambda: all(map(is_gone, family)), seconds=10)


def test_a_small_job_starts_nothing_and_imports_no_cluster(tmp_path):
    source = """
        import sys, psutil
        from sklearn.linear_model import Ridge
        from dcv.model_selection import cross_val_score
        cross_val_score(Ridge(), [[i] for i in range(200)], list(range(200)))
        print(psutil.Process().children(), {"distributed", "bokeh"} & set(sys.modules))
    """
    assert run_script(tmp_path, source)[0] == "[] set()\n"


def test_by_default_what_cannot_be_pickled_stays_in_the_process(workers):
    import threading

    lock = threading.Lock()

    def scorer(model, X, y):
        with lock:
            return model.pid_

    scores = cross_validate(Probe(seconds=0.4), *regression_data(), scoring=scorer)["test_score"]
    assert set(scores) == {os.getpid()}
    with pytest.raises(dcv.ClusterError, match="The scorer scorer cannot be pickled"):
        cross_validate(Probe(), *regression_data(), scoring=scorer, n_jobs=2)


def test_workers_see_an_edit_to_a_module_that_they_import_themselves(
    workers, tmp_path, monkeypatch
):
    def scorer(model, X, y):
        import edited_later

        return edited_later.VALUE

    monkeypatch.syspath_prepend(tmp_path)
    for value in (1, 22):
        (tmp_path / "edited_later.py").write_text(f"VALUE = {value}")
        scores = cross_validate(Probe(), *regression_data(), scoring=scorer, n_jobs=2)["test_score"]
        assert set(scores) == {value}


def test_by_default_a_scorer_that_keeps_a_list_stays_in_the_process(workers):
    seen = []

    def scorer(model, X, y):
        seen.append(model.pid_)
        return 0.0

    cross_validate(Probe(seconds=0.05), *regression_data(), scoring=scorer, cv=40)
    assert seen == [os.getpid()] * 40


def test_workers_let_go_of_the_data_when_the_call_ends(workers):
    def n_held():
        from dcv.scheduler.local import payload_cache

        return len(payload_cache._payloads)

    def scorer(model, X, y):
        return n_held()

    assert set(
        cross_validate(Probe(), *regression_data(), scoring=scorer, n_jobs=2)["test_score"]
    ) == {2}
    client = workers.join(2)
    workers.leave([])
    wait_until(lambda: set(client.run(n_held).values()) == {0})


def test_each_worker_draws_its_own_random_numbers(workers):
    def first_word():
        import numpy as np

        return int(np.random.get_state()[1][1])

    client = workers.join(2)
    workers.leave([])
    words = list(client.run(first_word).values())
    assert len(set(words)) == len(words) > 1


def test_it_recovers_from_a_deleted_temporary_folder_and_working_directory(tmp_path):
    source = """
        import os, shutil, tempfile, dcv
        from dcv.model_selection import cross_val_score
        from dcv.scheduler.local.workers import running_workers
        from tests.models import Probe
        from tests.parity import regression_data

        home = os.getcwd()
        os.environ["TMPDIR"] = tempfile.tempdir = temporary = os.path.join(home, "temporary")
        os.mkdir(temporary), os.mkdir("work"), os.chdir("work")

        class Deletes(Probe):
            def fit(self, X, y):
                shutil.rmtree(temporary, ignore_errors=True)
                return super().fit(X, y)

        def run(model, **options):
            with dcv.options(n_jobs=2, **options):
                print(cross_val_score(model, *regression_data(), cv=3, error_score="raise"))

        run(Probe())
        os.rmdir(os.getcwd())
        run(Deletes(seconds=0.3))
        client = running_workers().join(2)
        running_workers().leave(list(client.run(os.getpid).values()))  # new ones are forked
        run(Deletes(), timeout=80)
        running_workers().close()
        shutil.rmtree(temporary, ignore_errors=True)
        run(Probe())
    """
    lines = run_script(tmp_path, source)[0].splitlines()
    assert len(lines) == 4 and len(set(lines)) == 1
