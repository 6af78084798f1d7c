"""What `dcv status`, `dcv fetch` and `dcv cancel` do."""

import time
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dcv.cli.output import deliver, print_table
from dcv.cli.run_command import folder_named
from dcv.cli.terminal import FAILED, INTERRUPTED, say, stop
from dcv.detached.entry import Entry
from dcv.detached.handle import attach, chosen_cluster, progress_of
from dcv.scheduler.dask.clients import connected

_COLUMNS = ["name", "status", "submitted", "progress", "message"]


def status(name: str | None, form: str) -> None:
    with connected(chosen_cluster()) as client:
        entries = Entry.all_on(client).values() if name is None else [Entry.named(client, name)]
        rows = list(map(_row, entries))
    if rows or form != "table":
        print_table(pd.DataFrame(rows, columns=_COLUMNS), form)
    else:
        say("The cluster has no detached studies.")


def _row(entry: Entry) -> list[str]:
    progress = progress_of(entry, state := entry.state())
    submitted = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.header.began))
    status = state.get("status", "running")
    return [entry.header.name, status, submitted, progress.text, progress.message]


def fetch(name: str, out: Path | None, waits: bool, levels: Sequence[float], form: str) -> None:
    study = attach(name)
    folder = out or study._store or folder_named(name)
    try:
        results, progress = study.copy_to(folder, waits)
    except KeyboardInterrupt:
        stop(f"Interrupted. {name} stays on the cluster; `dcv cancel` would stop it.", INTERRUPTED)
    has_trials = results.work.n_finished > 0
    if progress.status != "finished" and has_trials:
        say(f"These are the trials that have finished. {name} is {progress.status}.")
    if has_trials:
        deliver(results, folder, levels, form)
    if progress.status == "failed":
        stop(f"Error: {name} failed. {progress.message}", FAILED)
    if not has_trials:
        stop(f"No trial has finished. {name} is {progress.status}.", FAILED)


def cancel(name: str, removes: bool) -> None:
    study = attach(name)
    if removes:
        study.remove()
        say(f"{name} is removed.")
    else:
        study.cancel()
        say(f"{name} is {study.status}. `dcv fetch` gives the trials that finished.")
