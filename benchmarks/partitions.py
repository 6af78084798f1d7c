"""Times studies on Parquet files that are larger than the workers' memory.

    python benchmarks/partitions.py --gigabytes 4

Writes the files to a temporary folder, runs each study on a tenth of them and on all, and prints
a Markdown table. Two workers, each limited to 900 MB, do the work.
"""

import argparse
import logging
import os
import tempfile
import threading
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv

FEATURES = [f"x{number}" for number in range(32)]
FILE_BYTES = 40e6
ROWS_IN_A_FILE = int(FILE_BYTES / (8 * (len(FEATURES) + 1)))


def write_file(number, folder):
    slopes = np.random.default_rng(0).normal(size=len(FEATURES))
    rng = np.random.default_rng([1, number])
    X = rng.standard_normal((len(FEATURES), ROWS_IN_A_FILE)).T
    y = X @ slopes + 3 * rng.standard_normal(len(X))
    path = f"{folder}/part-{number:04}.parquet"
    frame = pd.DataFrame(X, columns=FEATURES, copy=False).assign(y=y, label=y > 0)
    frame.to_parquet(path, use_dictionary=False)
    return path


def plain_pass(table):
    """Reads every partition into a frame, and does nothing with it."""
    return table.map_partitions(len, meta=(None, int)).compute().sum()


def ridge_grid(table):
    space = {"alpha": np.logspace(-2, 6, 50)}
    return dcv.search(Ridge(), space, table.drop(columns="label"), "y")


def streamed_auc(table):
    model = make_pipeline(StandardScaler(), SGDClassifier())
    return dcv.evaluate(model, table.drop(columns="y"), "label", scoring="roc_auc", epochs=1)


def ridge_bootstrap(table):
    return dcv.bootstrap(Ridge(), table.drop(columns="label"), "y", n_replicates=200)


STUDIES = {
    "one plain pass": plain_pass,
    "ridge, 5 folds x 50 alphas, refit": ridge_grid,
    "scaler and SGD, 5 folds, AUC": streamed_auc,
    "ridge, 200 bootstrap replicates": ridge_bootstrap,
}


def measure(study, table, workers):
    """Seconds, the best score, and the peak resident MB of the caller and of any worker."""
    processes, done = [psutil.Process(), *workers], threading.Event()
    peaks = np.zeros(len(processes))

    def watch():
        while not done.wait(0.02):
            np.maximum(peaks, [each.memory_info().rss / 1e6 for each in processes], out=peaks)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    start = time.perf_counter()
    results = study(table)
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    score = f"{results.summary().estimate.max():.4f}" if isinstance(results, dcv.Results) else ""
    return seconds, score, peaks[0], peaks[1:].max()


def worker_ids(client):
    return sorted(client.run(os.getpid).values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=4)
    n_files = max(2, round(parser.parse_args().gigabytes * 1e9 / FILE_BYTES))
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    with (
        tempfile.TemporaryDirectory(prefix="dcv-benchmark-") as folder,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="900MB",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        paths = client.gather(client.map(write_file, range(n_files), folder=folder))
        client.restart()  # so that writing leaves nothing in the workers' memory
        ids = worker_ids(client)
        workers = [psutil.Process(pid) for pid in ids]
        ridge_grid(dd.read_parquet(paths[:2]))  # the workers import what they need
        print("| Study | GB | Rows | Seconds | Plain passes | Caller MB | Worker MB | Score |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        for some in (paths[: max(2, n_files // 10)], paths):
            size = sum(Path(path).stat().st_size for path in some) / 1e9
            plain = None
            for name, study in STUDIES.items():
                seconds, score, caller, worker = measure(study, dd.read_parquet(some), workers)
                plain = plain or seconds
                print(
                    f"| {name} | {size:.1f} | {len(some) * ROWS_IN_A_FILE:,} | {seconds:.1f} | "
                    f"{seconds / plain:.1f} | {caller:.0f} | {worker:.0f} | {score} |",
                    flush=True,
                )
        print(f"\nWorkers restarted: {len(set(worker_ids(client)) - set(ids))}")


if __name__ == "__main__":
    main()
