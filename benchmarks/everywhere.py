"""Times every feature, through every interface and in every place, beside its peer.

Prints Markdown tables of how many times faster dcv is, at the usual size and at ten times it.
"""

import argparse
import statistics
import sys
import tempfile
import warnings
from contextlib import nullcontext
from functools import partial

import joblib
from jobs import calls, commands, surroundings
from jobs.pairs import SCALES, fastest, jobs_of
from separate import separate_cluster

import dcv
from dcv.scheduler.local.workers import start_workers

WARM, COLD, AROUND = map(jobs_of, (calls, commands, surroundings))
# For each place, dcv's contender and those of which the fastest is its peer.
PLACES = {
    "In the process": ("dcv, 1 job", ["1 job"]),
    "Default": ("dcv", ["1 job", "all cores"]),
    "Local workers": ("dcv, all cores", ["joblib on local Dask"]),
    "Cluster": ("dcv on Dask", ["joblib on Dask"]),
}


def under(call, n_jobs=None, client=None):
    backend = joblib.parallel_config("dask", client=client) if client else nullcontext()
    with dcv.options(n_jobs=n_jobs, client=client), backend:
        return call()


def on_this_machine(pair):
    return {
        "1 job": partial(pair.theirs, 1),
        "dcv, 1 job": partial(under, pair.ours, 1),
        "dcv": pair.ours,
        "all cores": partial(pair.theirs, -1),
        "dcv, all cores": partial(under, pair.ours, -1),
        "joblib on local Dask": partial(on_local_workers, pair.theirs),
    }


def on_local_workers(theirs):
    """Those that dcv has started. In a cold run, the peer starts its own."""
    embedded = start_workers(joblib.cpu_count(), dashboard=False)
    try:
        with dcv.options(n_jobs=-1), joblib.parallel_config("dask", client=embedded.join(0)):
            return theirs(-1)
    finally:
        embedded.leave([])


def on_cluster(client, pair):
    return {
        "joblib on Dask": partial(under, partial(pair.theirs, -1), client=client),
        "dcv on Dask": partial(under, pair.ours, client=client),
    }


def alone(pair):
    return {"peer": pair.theirs, "dcv": pair.ours}


def measure(jobs, contenders_of, folder, seconds):
    for name, job in jobs.items():
        for scale in SCALES:
            if pair := job(scale, folder):
                found = fastest(contenders_of(pair), pair.tolerance)
                seconds.setdefault((name, scale), {}).update(found)
                shown = ", ".join(f"{who} {value:.4f} s" for who, value in found.items())
                print(f"{name} x{scale}: {shown}", file=sys.stderr)


def cell(runs, ours, peers):
    ratios = [min(run[peer] for peer in peers) / run[ours] for run in runs if ours in run]
    return ", ".join(f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}" for ratio in ratios)


def print_table(headings, jobs, seconds, places):
    print(f"\n| {' | '.join(headings)} | Seconds | {' | '.join(places)} |")
    print("|" + "---|" * len(headings) + "--:|" * (1 + len(places)))
    for name, job in jobs.items():
        runs = [seconds[name, scale] for scale in SCALES if (name, scale) in seconds]
        own = ", ".join(f"{run['dcv']:.2g}" for run in runs if "dcv" in run)
        print(f"| {job.__doc__} | {own} | {' | '.join(cell(runs, *p) for p in places.values())} |")


def main(names, places):
    warm, cold, around = ({n: j[n] for n in j if n in names} for j in (WARM, COLD, AROUND))
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        measure(around, alone, folder, seconds)
        if "machine" in places:
            measure(cold | warm, on_this_machine, folder, seconds)
        if "cluster" in places and (cold or warm):
            with separate_cluster(joblib.cpu_count(), 1) as (client, _):
                measure(warm | cold, partial(on_cluster, client), folder, seconds)
    print_table(["Warm"], warm, seconds, PLACES)
    print_table(["Cold"], cold, seconds, PLACES)
    print_table(["Around the fits", "Baseline"], around, seconds, {"Ratio": ("dcv", ["peer"])})
    for label, jobs in (("warm", warm), ("cold", cold)) if "machine" in places else ():
        runs = [run for (name, _), run in seconds.items() if name in jobs]
        if ratios := [run["all cores"] / run["dcv, all cores"] for run in runs]:
            low, middle = min(ratios), statistics.median(ratios)
            print(
                f"\nLocal workers over joblib's own, {label}: median {middle:.2f}, least {low:.2f}"
            )


if __name__ == "__main__":
    everything = [*WARM, *COLD, *AROUND]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(everything)}; default all")
    parser.add_argument("--only", choices=("machine", "cluster"), help="time in this place alone")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(everything):
        parser.error(f"there is no job {min(unknown)}")
    warnings.simplefilter("ignore")
    main(arguments.jobs or everything, arguments.only or ("machine", "cluster"))
