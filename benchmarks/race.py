"""Race dcv against scikit-learn, joblib's Dask backend and dask-ml, and check that they agree.

    python benchmarks/race.py [MIX or WORKLOAD ...]

The mixes are `everyday`, the default; `large`; and `shortcuts`, with one job for each shortcut.
Each contender has a process of its own, and all cores. It runs each job on three draws of the
data; the first warms it up, and the faster of the other two counts. Memory is the peak, in the
warm-up, of the proportional set sizes of the process and its children.
"""

import argparse
import importlib
import importlib.util
import json
import subprocess
import sys
import threading
import time
import warnings
from contextlib import contextmanager, nullcontext, suppress

import everyday  # noqa: F401 (it adds its workloads)
import joblib
import numpy as np
import psutil
from workloads import WORKLOADS

MODULES = {
    "dcv": "dcv",
    "dcv on Dask": "dcv",
    "scikit-learn": "sklearn",
    "scikit-learn, 1 job": "sklearn",
    "joblib on Dask": "sklearn",
    "dask-ml": "dask_ml",
}
# These are the jobs on which one process can beat several.
SERIAL_TOO = ("tiny_calls", "few_large_fits", "elastic_net", "ridge_grid", "permutations")


class Contender:
    def __init__(self, name):
        self.is_dcv = name.startswith("dcv")
        self.module = importlib.import_module(f"{MODULES[name]}.model_selection")
        self.dcv = importlib.import_module("dcv")
        self.n_jobs = 1 if name.endswith("1 job") else -1
        self.keywords = {} if self.is_dcv else {"n_jobs": self.n_jobs}
        if "dask" in name.lower():
            import dask.config
            from distributed import Client

            dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
            self.client = Client(
                n_workers=joblib.cpu_count(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            )
            if name == "dask-ml":
                self.keywords = {"iid": False}
            elif not self.is_dcv:
                joblib.parallel_config(backend="dask")

    def search(self, model, grid, X, y, cv, scoring=None, n_drawn=None):
        settings = {"cv": cv, "scoring": scoring, "refit": False, **self.keywords}
        search = self.module.GridSearchCV(model, grid, **settings)
        if n_drawn:
            settings |= {"n_iter": n_drawn, "random_state": 0}
            search = self.module.RandomizedSearchCV(model, grid, **settings)
        return lambda: search.fit(X, y).cv_results_["mean_test_score"]

    def validate(self, model, X, y, cv, scoring=None):
        def call():
            table = self.module.cross_validate(model, X, y, cv=cv, scoring=scoring, **self.keywords)
            return [scores for name, scores in table.items() if name.startswith("test_")]

        return call


@contextmanager
def sampling_memory(samples):
    stop = threading.Event()

    def sample():
        while True:
            with suppress(psutil.Error):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                samples.append(sum(process.memory_full_info().pss for process in family))
            if stop.wait(0.1):
                return

    thread = threading.Thread(target=sample)
    thread.start()
    yield
    stop.set()
    thread.join()


def time_here(name, workloads):
    warnings.simplefilter("ignore")
    contender = Contender(name)
    for key in workloads:
        seconds, memory = [], []
        for seed in range(3):
            call = WORKLOADS[key].prepare(contender, seed)
            watching = nullcontext() if seed else sampling_memory(memory)
            with contender.dcv.options(exact=WORKLOADS[key].exact), watching:
                start = time.perf_counter()
                answer = np.ravel(call()).tolist()
                seconds.append(time.perf_counter() - start)
        print(json.dumps([key, min(seconds[1:]), max(memory), answer]), flush=True)


def time_apart(name, workloads):
    command = [sys.executable, __file__, *workloads, "--as", name]
    output = subprocess.run(command, capture_output=True, text=True)
    if output.returncode:
        sys.exit(f"{name} failed:\n{output.stderr}")
    return {key: rest for key, *rest in map(json.loads, output.stdout.splitlines())}


def race(workloads):
    entered = dict.fromkeys(MODULES, workloads)
    entered["scikit-learn, 1 job"] = [key for key in workloads if key in SERIAL_TOO]
    has_dask_ml = importlib.util.find_spec("dask_ml") is not None
    entered["dask-ml"] = [key for key in workloads if WORKLOADS[key].is_search and has_dask_ml]
    # joblib's Dask backend also catches the loop inside each forest, and then takes minutes.
    entered["joblib on Dask"] = [key for key in workloads if WORKLOADS[key].mix == "shortcuts"]
    entered["dcv on Dask"] = [key for key in workloads if WORKLOADS[key].mix != "shortcuts"]
    times = {name: time_apart(name, keys) for name, keys in entered.items() if keys}
    columns = [name for name in times if "1 job" not in name]
    print(f"| Job | {' | '.join(columns)} | Over the best peer | MB: dcv, that peer |")
    print("|---|" + "--:|" * (len(columns) + 2))
    ratios, wrong = [], []
    for key in workloads:
        job, runs = WORKLOADS[key], {name: each[key] for name, each in times.items() if key in each}
        mine, memory, _ = runs["dcv"]
        best, their_memory, _ = min(run for name, run in runs.items() if MODULES[name] != "dcv")
        answers = (run[2] for name, run in runs.items() if MODULES[name] == "dcv")
        want = runs["scikit-learn"][2]
        if not all(np.allclose(got, want, rtol=job.tolerance, atol=1e-12) for got in answers):
            wrong.append(key)
        if job.exact is None:
            ratios.append(best / mine)
        seconds = {name: run[0] for name, run in runs.items()}
        seconds["scikit-learn"] = min(s for n, s in seconds.items() if n.startswith("scikit"))
        shown = [f"{seconds[name]:.3f} s" if name in seconds else "" for name in columns]
        megabytes = f"{memory / 1e6:.0f}, {their_memory / 1e6:.0f}"
        print(f"| {job.description} | {' | '.join(shown)} | **{best / mine:.3g}x** | {megabytes} |")
    if ratios:
        print(f"\nGeometric mean with default settings: {np.exp(np.mean(np.log(ratios))):.1f}x")
    sys.exit(f"The answers differ on {', '.join(wrong)}." if wrong else 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"mixes, or of {', '.join(WORKLOADS)}")
    parser.add_argument("--as", dest="contender", choices=MODULES, help="time this one alone")
    arguments = parser.parse_args()
    asked = set(arguments.workloads or ["everyday"])
    chosen = [key for key, job in WORKLOADS.items() if asked & {key, job.mix}]
    if not chosen:
        parser.error(f"no mix or workload is named {min(asked)}")
    time_here(arguments.contender, chosen) if arguments.contender else race(chosen)
