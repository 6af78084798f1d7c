"""Where a call's work runs. The rules and thresholds are those of docs/running.md."""

import logging
import math
import multiprocessing
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dcv.core.errors import ClusterError
from dcv.core.options import Options
from dcv.scheduler.threads import n_cores
from dcv.shortcuts.protocol import SweepShortcut
from dcv.worker.config import is_in_trial
from dcv.worker.plan import Plan

SECONDS_TO_START = 1.0  # of work on one core, to start local workers for it
SECONDS_TO_START_ONCE = 4.0  # the same, if no later call can use them
SECONDS_TO_START_ON_BUSY_CORES = 10.0  # the same, if they can only use the cores somewhat better
SECONDS_THAT_A_START_COSTS = 2.0  # to fits that keep all cores busy
SECONDS_TO_SEND = 0.1  # of work that is left, to send it to workers that are up
BYTES_SENT_A_SECOND = 1e9  # the time to send the table comes on top of that
LARGE_TABLE_BYTES = 32e6  # from here on, BLAS fills the cores in a sweep

OWN_CODE_STAYS = "your own code stays in this process; n_jobs=-1 would use all cores"
_log = logging.getLogger("dcv")


@dataclass(frozen=True)
class Placement:
    """A cluster, a number of local workers, or with neither, this process."""

    cluster: Any = None  # a client, a cluster or an address
    n_local_workers: int = 0
    only_if_it_pays: bool = False  # nobody asked for the local workers
    reason: str = field(default="", compare=False)


def is_inside_worker() -> bool:
    with suppress(AttributeError, KeyError, ValueError):
        return is_in_trial() or sys.modules["distributed.worker"].get_worker() is not None
    return False


def place(options: Options) -> Placement:
    """Choose a place from the options alone. The first rule that applies decides."""
    n_jobs = options.n_jobs
    if is_inside_worker():
        return Placement(reason="the call is inside a worker or a trial")
    if getattr(options.client, "asynchronous", False):
        raise ClusterError(
            "dcv cannot use an asynchronous client or cluster here: the call would block the "
            "event loop that it needs. Pass a synchronous Client or the scheduler's address, or "
            "make the call with `await asyncio.to_thread(...)`."
        )
    if options.client is not None:
        return Placement(cluster=options.client, reason="client= names it")
    if n_jobs == 1 and options.timeout is None:
        return Placement(reason="n_jobs is 1")
    if (client := _current_client()) is not None:
        if not client.asynchronous:
            return Placement(cluster=client, reason="its client is current")
        _log.warning("dcv: the current Dask client is asynchronous, so its cluster is not used.")
    if n_jobs is not None or options.timeout is not None:
        asked = -1 if n_jobs is None else n_jobs
        n_workers = asked if asked > 0 else max(1, n_cores() + 1 + asked)
        return Placement(n_local_workers=n_workers, reason="n_jobs or timeout is set")
    if multiprocessing.current_process().name != "MainProcess":
        return Placement(reason="it belongs to a pool, which already fills the cores")
    if n_cores() == 1:
        return Placement(reason="this machine has one core")
    return Placement(None, n_cores(), only_if_it_pays=True, reason="no place is asked for")


def _current_client() -> Any:
    # There is none unless someone has imported distributed, which takes a while.
    with suppress(AttributeError, KeyError, ValueError):
        client = sys.modules["distributed.client"].Client.current()
        return None if client.status == "closed" else client
    return None


def reason_to_stay(plans: Sequence[Plan], options: Options, n_bytes: int) -> str | None:
    """Say why these plans go to workers only when asked, or give None if they may move."""
    if any(plan.has_callbacks for plan in plans):
        return "callbacks report to this process"
    if any(plan.has_users_code for plan in plans) and not options.is_command:
        return OWN_CODE_STAYS
    units = (plan.units[unit] for plan in plans for group in plan.groups for unit in group)
    if n_bytes >= LARGE_TABLE_BYTES and all(isinstance(u.shortcut, SweepShortcut) for u in units):
        return "BLAS fills the cores on a table of this size"
    return None


def seconds_to_start(
    plans: Sequence[Plan], options: Options, in_earlier_calls: float, fills_cores: bool
) -> float:
    """Give the seconds of work in a call from which local workers are started for it."""
    least = SECONDS_TO_START_ONCE if options.is_command else SECONDS_TO_START
    if not fills_cores or in_earlier_calls > SECONDS_THAT_A_START_COSTS:  # more calls may follow
        return least
    # The start slows these fits, so it waits for work that repays it, or for shortcuts that do.
    units = [plan.units[unit] for plan in plans for group in plan.groups for unit in group]
    n_saved = sum(len(unit.candidates) - 1 for unit in units)
    repaid = SECONDS_THAT_A_START_COSTS * len(units) / n_saved if n_saved else math.inf
    return max(least, min(repaid, SECONDS_TO_START_ON_BUSY_CORES))


def moving_pays(
    spent: float, left: float, n_bytes: int, are_connected: bool, to_start: float = SECONDS_TO_START
) -> bool:
    """Decide on local workers from the seconds spent so far and those left on one core."""
    to_send = SECONDS_TO_SEND + n_bytes / BYTES_SENT_A_SECOND
    needed = SECONDS_TO_SEND if are_connected else to_start
    # The first trials include imports and cold caches, so an early estimate is far too high.
    return left > to_send and spent + left > needed and spent > min(needed, SECONDS_TO_START) / 4
