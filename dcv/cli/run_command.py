"""Runs a study for a command or, for `--dry-run`, counts its fits and times a sample of them."""

import os
import re
import shlex
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dcv
from dcv.cli.call import Call, make_call
from dcv.cli.output import deliver, print_table, printing_aside
from dcv.cli.predicted import bootstrap_of_predicted
from dcv.cli.spec import RUNS, Cluster, Spec, check_limit, given
from dcv.cli.terminal import INTERRUPTED, say, stop
from dcv.core.options import changed_options, current_options
from dcv.planning.planner import make_plan
from dcv.scheduler.placement import place
from dcv.scheduler.threads import native_threads
from dcv.splits.safe import DEFAULT_FOLDS
from dcv.studies.candidates import has_booster
from dcv.studies.search import SearchStudy, checked_budget
from dcv.worker.batch import Batch, BlockResult, TrialBlock, run_batch
from dcv.worker.plan import Plan
from dcv.worker.request import Job

_OPTIONS = {"scheduler": "client", "jobs": "n_jobs"}
_JOBS_FOR_A_CORE = 8

_PROBE_SECONDS = 3.0  # over all models, though a fit that has begun is finished
_PROBED_SPLITS = 3


def run_command(spec: Spec, form: str, is_dry: bool, name: str | None = None) -> None:
    with changed_options(is_command=True, **_options(spec.cluster)):
        notes: list[str] = []
        if spec.data.predicted:
            if is_dry or name is not None:
                raise ValueError("--predicted fits nothing, and has no --dry-run or --detach.")
            return _run_predicted(spec, form)
        call = make_call(spec, notes)
        for note in notes:
            say(note)
        if is_dry:
            return dry_run(call, form)
        usual = _folder(spec, call.study.call) if name is None else folder_named(name)
        folder = Path(spec.out).expanduser() if spec.out else usual
        if name is not None:
            return _detach(spec, call, name, folder)
        try:
            with dcv.options(store=folder), printing_aside():
                results = call.study.run()
                if spec.search.test_size is not None and results._view.winner is not None:
                    results.final_test()
        except ValueError as error:
            if not hasattr(error, "results"):
                raise
            results = error.results  # every fit failed, and the report says why
        except KeyboardInterrupt as interrupt:
            if getattr(interrupt, "results", None) is None:
                raise
            stop(
                f"Interrupted. What has finished is in {folder}: the same command goes on from "
                f"there, and `dcv report {folder}` shows it.",
                INTERRUPTED,
            )
    return deliver(results, folder, spec.levels, form)


def _run_predicted(spec: Spec, form: str) -> None:
    run = bootstrap_of_predicted(spec, notes := list[str]())
    for note in notes:
        say(note)
    folder = Path(spec.out).expanduser() if spec.out else _folder(spec, "predicted")
    with dcv.options(store=folder):
        results = run()
    deliver(results, folder, spec.levels, form)


def _detach(spec: Spec, call: Call, name: str, folder: Path) -> None:
    from dcv.detached.submit import submit_study

    with dcv.options(store=folder):
        submit_study(call.study, name, tests_winner=spec.search.test_size is not None)
    where = [] if spec.cluster.scheduler is None else ["--scheduler", spec.cluster.scheduler]
    rest = shlex.join([name, *where])
    say(f"Submitted. `dcv status {rest}` follows it, and `dcv fetch {rest}` gets the results.")


def on_cluster(scheduler: str | None) -> AbstractContextManager[Any]:
    return changed_options(**_options(Cluster(scheduler=scheduler)))


def folder_named(*parts: str) -> Path:
    words = (re.sub(r"\W+", "_", part).strip("_")[:40] for part in parts)
    return RUNS / ("-".join(filter(None, words)) or "study")


def _options(cluster: Cluster) -> dict[str, Any]:
    if cluster.scheduler is not None:
        from distributed.comm import get_address_host_port

        get_address_host_port(cluster.scheduler)  # a client made from a bad address is slow to die
    check_limit(cluster.jobs or 0, _JOBS_FOR_A_CORE * (os.cpu_count() or 1), "workers")
    return {_OPTIONS.get(key, key): value for key, value in given(cluster).items()}


def _folder(spec: Spec, function: str) -> Path:
    stem = Path(spec.data.file).absolute().name.partition(".")[0]
    return folder_named(stem, spec.data.target, function)


def dry_run(call: Call, form: str) -> None:
    """Print what a study would cost, from its plan and a few timed fits."""
    study = call.study
    with printing_aside():
        table = pd.DataFrame([_cost(call, name) for name in study.models])
    print_table(table, form)
    if "fits" not in table:
        say("Fits on a partitioned table are neither counted nor timed. Nothing was written.")
        return
    n_workers, seconds = place(current_options()).n_local_workers, table["core_seconds"].sum()
    shared = f", or {_duration(seconds / n_workers)} on {n_workers}" if n_workers > 1 else ""
    say(
        f"{table['trials'].sum():,} trials from {table['fits'].sum():,} fits. Estimated time from "
        f"a sample of them: {_duration(seconds)} on one core{shared}. Nothing was written."
    )
    if not isinstance(study, SearchStudy):
        for name, n in call.n_candidates.items():
            say(f"Each fit of {name} is a search: {n:,} candidates on {DEFAULT_FOLDS} folds.")
        return
    if study.strategy in ("halving", "race", "auto"):
        say(
            "These figures give each candidate every split, but the strategy drops most on the way."
        )
    if (budget := checked_budget(study.time_budget)) is not None:
        more = ", and draws further candidates until then" if study.draws_until_due else ""
        say(f"The search ends after {_duration(budget)} at the latest{more}.")


def _cost(call: Call, name: str) -> dict[str, object]:
    study = replace(call.study, models={name: call.study.models[name]})
    if not has_booster(study.models):
        study = replace(study, early_stopping=None)
    if isinstance(study, SearchStudy) and study.strategy in ("bayes", "auto"):
        # These plan no candidates, so random ones stand in.
        study = replace(study, strategy="random", n_candidates=call.n_candidates[name])
    planned = study.plan()
    job, request = planned.job(), planned.steps[-1].request
    n_candidates, n_splits = request.shape
    trials = {"candidates": n_candidates, "splits": n_splits, "trials": n_candidates * n_splits}
    if not isinstance(study.X, pd.DataFrame):  # a probe would bring the rows here
        return {"model": name, **trials}
    chosen, budget = current_options(), _PROBE_SECONDS / len(call.study.models)
    plan = make_plan(job, request, chosen)
    return {
        "model": name,
        **trials,
        "fits": plan.n_fits,
        "fits_if_not_exact": make_plan(job, request, replace(chosen, exact=False)).n_fits,
        "core_seconds": round(_seconds(job, plan, n_splits, budget), 2),
    }


def _seconds(job: Job, plan: Plan, n_splits: int, budget: float) -> float:
    """Estimate a plan's time from units that are timed in a random order, within a budget."""
    units = np.random.default_rng(0).permutation(np.concatenate(plan.groups)).tolist()
    splits = range(n_splits)

    def run(units: list[int], fewest: int) -> list[BlockResult]:
        widths = {unit: max(plan.units[unit].splits_at_once, fewest) for unit in units}
        blocks = [TrialBlock(0, (unit,), splits[:width]) for unit, width in widths.items()]
        with native_threads(1):
            return run_batch(job, [plan], Batch(blocks, budget, splits_to_keep=_PROBED_SPLITS))

    worked = run(units[:1], 1)
    if sum(seconds for seconds, _ in worked[0].costs.values()) < budget:
        job.memo.clear()
        worked = run(units, _PROBED_SPLITS)  # the first fit also paid for imports
    for failure in {failure.message for each in worked for failure in each.outcomes.failures}:
        say(f"A sampled fit failed: {failure}")
    costs = [cost for each in worked for cost in each.costs.values()]
    shared = sum(each.shared_seconds for each in worked) / max(n for _, n in costs)
    return float(np.mean([s / n for s, n in costs]) * len(units) + shared) * len(splits)


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
