"""What it takes to lose no work, and what that costs.

    python benchmarks/durability.py [soak] [resume] [cost] [memory] [blocks]

soak    Kills workers and the caller at random during one study, and compares it with a clean run.
resume  Kills the caller at 80%, and counts the trials that are run twice.
cost    Times a search of 10 ms fits with and without a store.
memory  Runs 200 studies on one cluster, and follows the memory of each process.
blocks  Raises the replicates and the candidates tenfold, and follows the peak of memory.
"""

import gc
import os
import random
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from sklearn.datasets import make_regression
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import dcv

X, y = make_regression(300, 8, noise=10, random_state=0)
N_KILLS = 60


class Timed(DecisionTreeRegressor):
    """An unseeded random tree that lasts, and writes a byte to `log` for each fit."""

    def __init__(self, min_samples_leaf=1, seconds=0.0, log=None, random_state=None):
        super().__init__(
            min_samples_leaf=min_samples_leaf, max_features=3, random_state=random_state
        )
        self.seconds, self.log = seconds, log

    def fit(self, X, y):
        time.sleep(self.seconds)
        if self.log:
            with open(self.log, "a") as file:
                file.write(".")
        return super().fit(X, y)


def search(seconds=0.0, log=None, n_candidates=200):
    space = {"min_samples_leaf": range(1, n_candidates + 1)}
    return dcv.search(Timed(seconds=seconds, log=log), space, X, y, cv=10, refit=False)


def start_caller(folder, seconds):
    return psutil.Popen([sys.executable, __file__, "--caller", folder, str(seconds)])


def call(folder, seconds):
    with dcv.options(store=Path(folder, "run"), n_jobs=2, progress=False):
        search(float(seconds), Path(folder, "log"))


def n_fits(folder):
    return Path(folder, "log").stat().st_size if Path(folder, "log").exists() else 0


def wait_for_fits(caller, folder, count):
    while n_fits(folder) < count and caller.poll() is None:
        time.sleep(0.005)


def workers_of(caller):
    """The host's oldest child is the scheduler; the rest are workers."""
    (host,) = caller.children()
    return sorted(host.children(), key=lambda process: (process.create_time(), process.pid))[1:]


def soak(folder):
    draws, kills = random.Random(0), {"caller": 0, "one worker": 0, "all workers": 0}
    caller = start_caller(folder, 0.02)
    while sum(kills.values()) < N_KILLS and caller.poll() is None:
        wait_for_fits(caller, folder, n_fits(folder) + draws.randint(5, 40))
        (victim,) = draws.choices(list(kills), [1, 3, 1])
        with suppress(psutil.Error, ValueError, IndexError):
            workers = workers_of(caller)
            chosen = {"caller": [caller], "one worker": [draws.choice(workers)]}
            for process in chosen.get(victim, workers):
                process.kill()
            kills[victim] += 1
            if victim == "caller":
                caller.wait()
                time.sleep(0.5)
                caller = start_caller(folder, 0.02)
    assert caller.wait() == 0 and sum(kills.values()) == N_KILLS, kills
    got, want = dcv.load(Path(folder, "run")).scores, search().scores
    assert got["score"].tolist() == want["score"].tolist() and set(got["status"]) == {"ok"}
    return (
        f"{N_KILLS} kills {kills}: all {len(got)} scores equal a clean run's; {n_fits(folder)} fits"
    )


def resume(folder):
    caller = start_caller(folder, 0.01)
    wait_for_fits(caller, folder, 1000)
    start = time.monotonic()
    wait_for_fits(caller, folder, 1600)
    caller.kill()
    rate = 600 / (time.monotonic() - start)
    caller.wait()
    assert start_caller(folder, 0.01).wait() == 0
    repeated = n_fits(folder) - 2000
    return (
        f"killed at 80% of 2,000 trials: {repeated} ran twice, {repeated / rate:.2f} s of the run"
    )


def cost(folder):
    lines = []
    for n_jobs in (1, 2):
        seconds = {False: [], True: []}
        for number, is_stored in enumerate([False, True] * 3):
            store = Path(folder, f"{n_jobs}-{number}") if is_stored else None
            with dcv.options(store=store, n_jobs=n_jobs):
                start = time.perf_counter()
                search(0.009, n_candidates=20 * n_jobs)
                seconds[is_stored].append(time.perf_counter() - start)
        lines.append(f"{min(seconds[True]) / min(seconds[False]) - 1:+.1%} with n_jobs={n_jobs}")
    return "the store's cost on 10 ms fits: " + ", ".join(lines)


def memory(folder):
    """Dask keeps logs of bounded length; they are cut short here so that they fill early."""
    from distributed import Client

    settings = {"DASK_DISTRIBUTED__ADMIN__LOW_LEVEL_LOG_LENGTH": "50"}
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    shared = ["--scheduler-file", str(Path(folder, "scheduler.json")), *loopback]
    dask = [sys.executable, "-m", "dask"]
    worker = [*dask, "worker", *shared, "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    cluster = [
        psutil.Popen(command, env=os.environ | settings, stderr=subprocess.DEVNULL)
        for command in ([*dask, "scheduler", "--port", "0", *shared], worker, worker)
    ]
    sizes = []
    try:
        with Client(scheduler_file=shared[1]) as client:
            client.wait_for_workers(2)
            for number in range(1, 201):
                rows = np.random.default_rng(number).normal(size=(25_000, 10))
                dcv.evaluate(DummyRegressor(), rows, rows[:, 0])
                if number in (20, 200):
                    gc.collect()
                    sizes.append([p.memory_info().rss / 1e6 for p in (psutil.Process(), *cluster)])
    finally:
        for process in cluster:
            process.kill()
    names = ("caller", "scheduler", "worker", "worker")
    pairs = (f"{name} {a:.0f} to {b:.0f}" for name, a, b in zip(names, *sizes, strict=True))
    return "MB after 20 and 200 studies of 2 MB each: " + ", ".join(pairs)


def blocks(folder):
    rows, targets = make_regression(20_000, 10, noise=10, random_state=0)
    studies = {
        "ridge replicates": lambda n: dcv.bootstrap(Ridge(), rows, targets, n_replicates=2 * n),
        "ridge alphas": lambda n: dcv.search(Ridge(), {"alpha": range(1, n)}, rows, targets),
        "neighbour counts": lambda n: dcv.search(
            KNeighborsRegressor(),
            {"n_neighbors": range(100, 0, -1000 // n)},
            rows[:8000],
            targets[:8000],
            cv=2,
        ),
    }
    lines = []
    for name, study in studies.items():
        peaks = []
        for size in (100, 1000):
            tracemalloc.start()
            with dcv.options(n_jobs=1):
                study(size)
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        lines.append(f"{name} {peaks[0]:.0f} to {peaks[1]:.0f}")
    return "peak MB as the work grows tenfold: " + ", ".join(lines)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--caller"]:
        call(*sys.argv[2:])
    else:
        parts = {part.__name__: part for part in (soak, resume, cost, memory, blocks)}
        for name in sys.argv[1:] or parts:
            with tempfile.TemporaryDirectory() as scratch:
                print(f"{name}: {parts[name](scratch)}", flush=True)
