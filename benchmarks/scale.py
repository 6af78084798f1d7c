"""How far one study scales, simulated with fits that sleep. Prints a Markdown table.

    python benchmarks/scale.py [throughput] [cpu] [million]

The cluster is that of deploy/start.sh, with TLS, on loopback.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np
import psutil
import sklearn.model_selection
from separate import separate_cluster
from sklearn.base import BaseEstimator, RegressorMixin

import dcv.model_selection

N_PROCESSES, N_THREADS = 4, 32
N_SLOTS = N_PROCESSES * N_THREADS
N_SPLITS = 5
MILLION = """
import json, resource, sys, time
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
import dcv

X, y = make_regression(500, 10, noise=10, random_state=0)
start = time.perf_counter()
dcv.bootstrap(Ridge(), X, y, n_replicates=1_000_000).summary()
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([seconds, peak * (1 if sys.platform == "darwin" else 1024)]))
"""
Rows = Iterator[tuple[str, str]]


class Sleeper(RegressorMixin, BaseEstimator):
    def __init__(self, seconds: float = 0.0, number: int = 0) -> None:
        self.seconds = seconds
        self.number = number

    def fit(self, X: Any, y: Any) -> "Sleeper":
        time.sleep(self.seconds)
        return self

    def score(self, X: Any, y: Any) -> float:
        return float(self.number)


def search(library: Any, n_trials: int, seconds: float) -> None:
    grid = {"number": range(n_trials // N_SPLITS)}
    X, y = np.zeros((100, 5)), np.zeros(100)
    found = library.GridSearchCV(Sleeper(seconds), grid, cv=N_SPLITS, refit=False).fit(X, y)
    assert found.cv_results_["mean_test_score"].tolist() == list(grid["number"])


def with_dcv(n_trials: int, seconds: float) -> None:
    search(dcv.model_selection, n_trials, seconds)


def with_joblib(n_trials: int, seconds: float) -> None:
    with joblib.parallel_config(backend="dask", n_jobs=-1):
        search(sklearn.model_selection, n_trials, seconds)


@contextmanager
def cluster() -> Iterator[psutil.Process]:
    """Gives the scheduler's process, with a client of it as the current one."""
    with separate_cluster(N_PROCESSES, N_THREADS) as (_, scheduler):
        for run in (with_dcv, with_joblib):
            run(2 * N_SLOTS, 0.1)  # so that every worker has done its imports
        yield scheduler


def throughput() -> Rows:
    n_trials = 20 * N_SLOTS
    start = time.perf_counter()
    with_dcv(n_trials, 1.0)
    share = n_trials / N_SLOTS / (time.perf_counter() - start)
    yield f"Share of ideal throughput, {n_trials:,} fits of 1 s on {N_SLOTS} slots", f"{share:.1%}"


def cpu(scheduler: psutil.Process) -> Rows:
    def measure(name: str, run: Callable[..., None], n_trials: int, seconds: float) -> Any:
        def used() -> np.ndarray:
            return np.array([time.process_time(), sum(scheduler.cpu_times()[:2])])

        before = used()
        run(n_trials, seconds)
        each = (used() - before) / n_trials * 1000
        what = f"CPU for each of {n_trials:,} trials of {seconds:g} s, {name}: caller + scheduler"
        yield what, f"{each[0]:.3f} + {each[1]:.3f} ms"
        return each

    # joblib's cost for each trial rises with their number, and more would take it minutes.
    ours = yield from measure("dcv", with_dcv, 1000, 0.01)
    theirs = yield from measure("joblib's Dask backend", with_joblib, 1000, 0.01)
    yield "joblib's CPU over dcv's", f"{theirs.sum() / ours.sum():.1f} times"
    for n_trials, seconds in ((10_000, 0.01), (10 * N_SLOTS, 1.0)):
        each = yield from measure("dcv", with_dcv, n_trials, seconds)
        n_slots = float(f"{seconds / (each.max() / 1000):.2g}")
        what = f"Slots that one study can keep busy with fits of {seconds:g} s, worked out"
        yield what, f"{n_slots:,.0f}"


def million() -> Rows:
    printed = subprocess.run([sys.executable, "-c", MILLION], stdout=subprocess.PIPE, check=True)
    seconds, peak = json.loads(printed.stdout)
    what = "A million bootstrap replicates of ridge, 500 rows by 10, on local workers"
    yield what, f"{seconds:.0f} s"
    yield "The caller's peak memory in that run", f"{peak / 1e6:.0f} MB"


def rows(parts: list[str]) -> Rows:
    if {"throughput", "cpu"} & set(parts):
        with cluster() as scheduler:
            yield from throughput() if "throughput" in parts else ()
            yield from cpu(scheduler) if "cpu" in parts else ()
    yield from million() if "million" in parts else ()


if __name__ == "__main__":
    known = ["throughput", "cpu", "million"]
    if not set(sys.argv[1:]) <= set(known):
        sys.exit(__doc__)
    print("| Measure | Result |\n|---|---|")
    for what, result in rows(sys.argv[1:] or known):
        print(f"| {what} | {result} |", flush=True)
