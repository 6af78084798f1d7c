"""Run a Dask scheduler here, and SLURM jobs as its workers for as long as a study needs them."""

import argparse
import os
import shlex
import signal
import threading
from pathlib import Path

import dask.config
from dask_jobqueue import SLURMCluster

SETTINGS = Path(__file__).resolve().with_name("dask.yaml")


def start(host: str, port: int = 8786, dashboard_port: int = 8787, **job: str) -> SLURMCluster:
    """`job` is passed on to `SLURMCluster`, which also reads `jobqueue.slurm` in Dask's config."""
    keys = os.environ.get("DASK_CONFIG", "")
    if not os.path.exists(keys):
        raise SystemExit("DASK_CONFIG must name the folder from 'dcv certificates'.")
    dask.config.refresh(paths=[str(SETTINGS), *dask.config.paths])
    return SLURMCluster(
        # Dask adds and removes workers singly, and would cancel a larger job to remove one.
        cores=1,
        processes=1,
        job_name="dcv",
        protocol="tls",  # given "tls://", a worker ignores which interface leads to the scheduler
        scheduler_options={
            "host": host,
            "port": port,
            "dashboard_address": f"127.0.0.1:{dashboard_port}",
        },
        job_script_prologue=[
            *dask.config.get("jobqueue.slurm.job-script-prologue"),
            f"export DASK_ROOT_CONFIG={shlex.quote(str(SETTINGS))}",
            f"export DASK_CONFIG={shlex.quote(os.path.abspath(keys))}",
        ],
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        **job,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host", help="this machine's name or address, as compute nodes reach it")
    parser.add_argument("--port", type=int, default=8786)
    parser.add_argument("--dashboard-port", type=int, default=8787)
    parser.add_argument("--max-jobs", type=int, default=64, help="each has one core")
    parser.add_argument("--memory", default="4GB", help="of each job")
    parser.add_argument("--walltime", default="04:00:00")
    parser.add_argument("--interface", help="the only one that workers listen on, such as ib0")
    parser.add_argument("--queue")
    parser.add_argument("--account")
    arguments = vars(parser.parse_args())
    max_jobs = arguments.pop("max_jobs")
    # Leaving the block cancels the jobs, so a signal must not end the process inside it.
    stop = threading.Event()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: stop.set())
    with start(**arguments) as cluster:
        cluster.adapt(minimum=0, maximum_jobs=max_jobs, wait_count=10)
        print(cluster.scheduler_address, flush=True)
        stop.wait()
