import socket
import stat
import subprocess

import dask.config
import pytest
from click.testing import CliRunner

import dcv
from dcv.cli.app import app
from dcv.doctor import examine, make_certificates
from dcv.doctor.checks import check_encryption, unreachable
from tests.keys import using_keys
from tests.processes import local_cluster


def failed(checks):
    assert all(check.ok != bool(check.fix) for check in checks)
    return {check.name: check for check in checks if not check.ok}


def test_certificates_are_private_and_out_of_git(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    folder = tmp_path / "my keys"
    made = CliRunner().invoke(app, ["certificates", str(folder)])
    assert made.exit_code == 0 and made.stdout == f"export DASK_CONFIG='{folder}'\n"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert stat.S_IMODE((folder / "tls.yaml").stat().st_mode) == 0o600
    assert subprocess.check_output(["git", "-C", tmp_path, "status", "--porcelain"]) == b""

    before = (folder / "tls.yaml").read_text()
    again = CliRunner().invoke(app, ["certificates", str(folder)])
    assert again.exit_code == 2 and "Name a new folder" in again.stderr
    assert (folder / "tls.yaml").read_text() == before


def test_without_a_cluster_it_checks_this_machine():
    shown = CliRunner().invoke(app, ["doctor"])
    assert shown.exit_code == 0
    assert [line.split()[:2] for line in shown.stdout.splitlines()] == [
        ["ok", "machine"],
        ["ok", "study"],
    ]


def test_a_healthy_cluster_passes_and_the_users_client_stays_open(client):
    with dcv.options(client=client):
        checks = examine()
    names = "connection encryption workers memory versions threads allocator study"
    assert " ".join(check.name for check in checks) == names and not failed(checks)
    assert "Workers: 2. Threads: 2." in checks[2].detail and client.status == "running"


def test_other_versions_come_with_what_to_install(client, monkeypatch):
    monkeypatch.setattr("sklearn.__version__", "1.0.2")
    shown = CliRunner().invoke(app, ["doctor", "--scheduler", client.scheduler.address])
    assert shown.exit_code == 1
    assert "(and 1 more) has sklearn 1." in shown.stdout and "scikit-learn==1.0.2" in shown.stdout


def test_bad_settings_are_each_named(monkeypatch):
    from threadpoolctl import threadpool_limits

    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    settings = {"n_workers": 1, "threads_per_worker": 64, "memory_limit": "8GiB"}
    cluster = local_cluster(processes=False, protocol="tcp://", **settings)
    with cluster, threadpool_limits(2):
        faults = failed(examine(cluster))
    assert faults.keys() == {"memory", "threads", "allocator"}
    assert "start 2 threads" in faults["threads"].detail
    assert "OMP_NUM_THREADS" in faults["threads"].fix and "pre-spawn" in faults["allocator"].fix


def test_missing_and_wrong_keys_and_no_workers(tmp_path):
    with using_keys(make_certificates(tmp_path / "keys")):
        cluster = local_cluster(n_workers=0)
        address = cluster.scheduler_address
        no_workers = failed(examine(address, wait=0.1))
    with cluster, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        no_keys = failed(examine(address))
        with using_keys(make_certificates(tmp_path / "others")):
            wrong_keys = failed(examine(address))
    assert no_workers.keys() == {"workers"} and address in no_workers["workers"].fix
    assert "Set DASK_CONFIG" in no_keys["connection"].fix
    assert "Set DASK_CONFIG" in wrong_keys["connection"].fix


def test_wrong_keys_are_named_even_if_dask_reports_only_a_timeout(tmp_path):
    with using_keys(make_certificates(tmp_path / "keys")):
        cluster = local_cluster(n_workers=0)
        right = unreachable(cluster.scheduler_address, OSError("Timed out"), 30)
    with cluster, using_keys(make_certificates(tmp_path / "others")):
        wrong = unreachable(cluster.scheduler_address, OSError("Timed out"), 30)
    assert "Set DASK_CONFIG" in wrong.fix and "CERTIFICATE_VERIFY_FAILED" in wrong.detail
    assert "Check the address" in right.fix


def test_a_scheduler_that_is_not_there():
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        [check] = examine(f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    assert not check.ok and "that the scheduler is running" in check.fix


@pytest.mark.parametrize("listening, ok", [("tcp://127.0.0.1:1", True), ("tcp://node:1", False)])
def test_plain_tcp_passes_only_on_loopback(listening, ok):
    from types import SimpleNamespace

    client = SimpleNamespace(scheduler_info=lambda: {"address": listening})
    assert check_encryption(client, listening).ok == ok
