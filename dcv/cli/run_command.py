"""Runs a study for a command."""

import os
import re
from pathlib import Path
from typing import Any

import dcv
from dcv.cli.call import make_call
from dcv.cli.dry_run import dry_run
from dcv.cli.output import deliver
from dcv.cli.spec import RUNS, Cluster, Spec, check_limit, given
from dcv.cli.terminal import INTERRUPTED, say, stop
from dcv.core.options import changed_options

_OPTIONS = {"scheduler": "client", "jobs": "n_jobs"}
_JOBS_FOR_A_CORE = 8


def run_command(spec: Spec, form: str, is_dry: bool) -> None:
    with changed_options(moves_own_code=True, **_options(spec.cluster)):
        notes: list[str] = []
        call = make_call(spec, notes)
        for note in notes:
            say(note)
        if is_dry:
            return dry_run(call, form)
        folder = Path(spec.out).expanduser() if spec.out else _folder(spec, call.study.call)
        try:
            with dcv.options(store=folder):
                results = call.study.run()
                if spec.search.test_size is not None and results.summary()["n_failed"].min() == 0:
                    results.final_test()
        except KeyboardInterrupt as interrupt:
            if getattr(interrupt, "results", None) is None:
                raise
            stop(
                f"Interrupted. What has finished is in {folder}: the same command goes on from "
                f"there, and `dcv report {folder}` shows it.",
                INTERRUPTED,
            )
    return deliver(results, folder, spec.levels, form)


def _options(cluster: Cluster) -> dict[str, Any]:
    if cluster.scheduler is not None:
        from distributed.comm import get_address_host_port

        get_address_host_port(cluster.scheduler)  # a client made from a bad address is slow to die
    check_limit(cluster.jobs or 0, _JOBS_FOR_A_CORE * (os.cpu_count() or 1), "workers")
    return {_OPTIONS.get(key, key): value for key, value in given(cluster).items()}


def _folder(spec: Spec, function: str) -> Path:
    stem = Path(spec.data.file).absolute().name.partition(".")[0]
    words = (re.sub(r"\W+", "_", part).strip("_")[:40] for part in (stem, spec.data.target))
    return RUNS / "-".join([*filter(None, words), function])
