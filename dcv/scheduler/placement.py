"""Where a call's work runs: the first rule that applies decides."""

import multiprocessing
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dcv.core.options import Options
from dcv.scheduler.threads import n_cores
from dcv.worker.config import is_in_trial


@dataclass(frozen=True)
class Placement:
    """In this process, unless it names a cluster or a number of local workers."""

    cluster: Any = None  # a client, a cluster or an address
    n_local_workers: int = 0
    only_if_it_pays: bool = False


def is_inside_worker() -> bool:
    with suppress(AttributeError, KeyError, ValueError):
        return is_in_trial() or sys.modules["distributed.worker"].get_worker() is not None
    return False


def place(options: Options) -> Placement:
    n_jobs = options.n_jobs
    if is_inside_worker():
        return Placement()
    if options.client is not None:
        return Placement(cluster=options.client)
    if n_jobs == 1 and options.timeout is None:
        return Placement()
    if (client := _current_client()) is not None:
        return Placement(cluster=client)
    if n_jobs is not None or options.timeout is not None:
        asked = -1 if n_jobs is None else n_jobs
        return Placement(n_local_workers=asked if asked > 0 else max(1, n_cores() + 1 + asked))
    # Whoever started a pool of processes has already filled the cores.
    is_pooled = multiprocessing.current_process().name != "MainProcess"
    if is_pooled or n_cores() == 1 or os.name != "posix":
        return Placement()
    return Placement(n_local_workers=n_cores(), only_if_it_pays=True)


def _current_client() -> Any:
    # There is none unless someone has imported distributed, which takes a while.
    with suppress(AttributeError, KeyError, ValueError):
        client = sys.modules["distributed.client"].Client.current()
        return None if client.asynchronous or client.status == "closed" else client
    return None
