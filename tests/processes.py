"""Clusters and scripts for tests that need processes of their own."""

import logging
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import dask.config
import psutil

ROOT = Path(__file__).parent.parent


def local_cluster(**settings):
    from distributed import LocalCluster

    defaults = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}):
        return LocalCluster(
            host="127.0.0.1", silence_logs=logging.CRITICAL, **{**defaults, **settings}
        )


def start_script(folder, source, *arguments, **popen):
    """Run `source` as a user's script, with no `__main__` guard."""
    script = Path(folder) / "script.py"
    script.write_text(textwrap.dedent(source))
    popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **popen}
    command = [sys.executable, str(script), *map(str, arguments)]
    return subprocess.Popen(command, env=environment(), cwd=folder, **popen)


def run_script(folder, source, *arguments):
    """Its standard output and error. It must succeed."""
    with start_script(folder, source, *arguments) as process:
        try:
            output, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return output, errors


def environment():
    return {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
