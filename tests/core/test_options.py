from concurrent.futures import ThreadPoolExecutor

import dask.config
import pytest

import dcv
from dcv.core.options import Options, current_options
from dcv.scheduler.placement import Placement, place
from dcv.scheduler.threads import n_cores
from dcv.worker.config import recording_warnings
from tests.processes import run_script


def test_blocks_nest_over_dask_config_and_stay_in_their_thread():
    configured = dask.config.collect_env({"DASK_DCV__N_JOBS": "3", "DASK_DCV__EXACT": "False"})
    with dask.config.set(configured), dcv.options(timeout=2), dcv.options(exact=True):
        assert current_options() == Options(n_jobs=3, timeout=2, exact=True)
        with ThreadPoolExecutor() as pool:
            assert pool.submit(current_options).result() == Options(n_jobs=3, exact=False)
    assert current_options() == Options()


def test_a_script_that_never_imports_dask_still_gets_its_settings(tmp_path, monkeypatch):
    source = "from dcv.core.options import current_options as now; print(now().n_jobs)"
    (tmp_path / ".config" / "dask").mkdir(parents=True)
    (tmp_path / ".config" / "dask" / "mine.yaml").write_text("dcv: {n-jobs: 5}")
    with monkeypatch.context() as patch:
        patch.setenv("DASK_DCV__N_JOBS", "3")
        assert run_script(tmp_path, source)[0] == "3\n"
    monkeypatch.setenv("HOME", str(tmp_path))
    assert run_script(tmp_path, source)[0] == "5\n"


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"njobs": 2}, "unexpected keyword argument 'njobs'"),
        ({"n_jobs": 0}, "other than 0"),
        ({"timeout": -1}, "positive number"),
        ({"exact": "no"}, "True or False"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message), dcv.options(**settings):
        pass
    assert current_options() == Options()


def test_where_work_runs_without_a_client():
    assert place(Options(n_jobs=1)) == Placement()
    assert place(Options(n_jobs=1, timeout=1)) == Placement(n_local_workers=1)
    assert place(Options(n_jobs=-1)) == Placement(n_local_workers=n_cores())
    assert place(Options(client="there", n_jobs=1)) == Placement(cluster="there")
    with recording_warnings():  # as inside a trial
        assert place(Options(client="there")) == Placement()


def test_a_current_client_takes_all_but_n_jobs_1(client):
    assert place(Options()) == place(Options(n_jobs=4)) == Placement(cluster=client)
    assert place(Options(n_jobs=1)) == Placement()
    assert client.submit(place, Options(n_jobs=2)).result() == Placement()
