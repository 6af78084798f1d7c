"""Times every feature, through every interface and in every place, beside its peer.

Prints Markdown tables of how many times faster dcv is, at the usual size and at ten times it.
It fails if anything but reading a file is more than 5% and half a second slower than its peer.
"""

import argparse
import compileall
import statistics
import sys
import sysconfig
import tempfile
import warnings
from contextlib import nullcontext
from functools import partial

import joblib
from jobs import calls, commands, diagnostics, surroundings
from jobs.pairs import SCALES, fastest, jobs_of
from separate import separate_cluster

import dcv
from dcv.scheduler.local.workers import start_workers

WARM, COLD, AROUND = jobs_of(calls), jobs_of(commands), jobs_of(diagnostics) | jobs_of(surroundings)
# For each place, dcv's contender and those of which the fastest is its peer.
PLACES = {
    "In the process": ("dcv, 1 job", ["1 job"]),
    "Default": ("dcv", ["1 job", "all cores"]),
    "Local workers": ("dcv, all cores", ["joblib on local Dask"]),
    "Cluster": ("dcv on Dask", ["joblib on Dask"]),
}
BESIDE_THE_FITS = {"Ratio": ("dcv", ["peer"])}
FEWEST_SECONDS = 0.1  # a job in which both sides always take less is timed, but gets no row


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
        cells = " | ".join(cell(runs, *place) for place in places.values())
        if any(max(run.values()) > FEWEST_SECONDS for run in runs):
            print(f"| {job.__doc__} | {own} | {cells} |")


def too_slow(seconds):
    for (name, scale), run in seconds.items():
        for ours, peers in (PLACES | BESIDE_THE_FITS).values():
            if {ours, *peers} <= run.keys() and not name.startswith("read_"):
                best = min(run[peer] for peer in peers)
                if run[ours] > max(1.05 * best, best + 0.5):
                    yield f"{name} x{scale} ({ours}): {run[ours]:.2f} s against {best:.2f} s"


def main(names, places):
    warm, cold, around = ({n: j[n] for n in j if n in names} for j in (WARM, COLD, AROUND))
    seconds = {}
    # Not every installer compiles, and a cold run must not time that.
    for source in (*dcv.__path__, sysconfig.get_path("purelib")):
        compileall.compile_dir(source, quiet=2)
    with tempfile.TemporaryDirectory() as folder:
        measure(around, alone, folder, seconds)
        if "machine" in places:
            measure(cold | warm, on_this_machine, folder, seconds)
        if "cluster" in places and (cold or warm):
            with separate_cluster(joblib.cpu_count(), 1) as (client, _):
                measure(warm | cold, partial(on_cluster, client), folder, seconds)
    print_table(["Warm"], warm, seconds, PLACES)
    print_table(["Cold"], cold, seconds, PLACES)
    print_table(["Around the fits", "Baseline"], around, seconds, BESIDE_THE_FITS)
    for label, jobs in (("warm", warm), ("cold", cold)) if "machine" in places else ():
        runs = [run for (name, _), run in seconds.items() if name in jobs]
        if ratios := [run["all cores"] / run["dcv, all cores"] for run in runs]:
            low, middle = min(ratios), statistics.median(ratios)
            print(
                f"\nLocal workers over joblib's own, {label}: median {middle:.2f}, least {low:.2f}"
            )
    sys.exit("\n".join(too_slow(seconds)) or 0)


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
