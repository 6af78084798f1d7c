"""A job as dcv does it and as its peer does, and how the two are timed."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

PLAIN_STUDY = ("-m", "jobs.plain_study")
SCALES = (1, 10)
_FEWEST_RUNS, MOST_RUNS, _SECONDS_EACH = 2, 9, 0.8


class Pair(NamedTuple):
    ours: Callable
    theirs: Callable
    # For their answers. None where the peer's answer is another one, or there is none.
    tolerance: float | None = 1e-7


def fastest(contenders, tolerance):
    """The seconds of each at its best. They take turns, so that a busy spell slows them all."""
    seconds = {name: [] for name in contenders}
    answers = {}
    for run in range(MOST_RUNS):
        for name, call in contenders.items():
            if run < _FEWEST_RUNS or sum(seconds[name]) < _SECONDS_EACH:
                start = time.perf_counter()
                answers[name] = call()
                seconds[name].append(time.perf_counter() - start)
    first, *others = answers.values()
    for answer in others if tolerance is not None else ():
        np.testing.assert_allclose(np.ravel(answer), np.ravel(first), rtol=tolerance, atol=1e-10)
    return {name: min(runs) for name, runs in seconds.items()}


def jobs_of(module):
    """Its public functions, each of which takes a scale and a folder, and gives a `Pair`."""
    own = {n: f for n, f in vars(module).items() if getattr(f, "__module__", "") == module.__name__}
    return {name: function for name, function in own.items() if not name.startswith("_")}


def python(*arguments):
    command, folder = [sys.executable, *map(str, arguments)], Path(__file__).parent.parent
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout
