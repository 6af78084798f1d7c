"""The process inside a sandbox: it runs the blocks that its worker sends, one at a time."""

import faulthandler
import functools
import os
from contextlib import suppress
from typing import TextIO

from dcv.core.outcomes import Outcomes
from dcv.scheduler.dask.payload import (
    Payload,
    Work,
    make_warnings_portable,
    reply_not_sent,
    reply_to,
)
from dcv.scheduler.processes import connection_to_parent, die_with_parent, end_imports
from dcv.worker.batch import BlockRunner, TrialBlock


def _run(
    block: TrialBlock, timeout: float | None, log: TextIO, work: Work
) -> tuple[Outcomes, float]:
    runner = BlockRunner(work.job, work.plans, splits_to_keep=1)
    if timeout:
        # This watchdog is a thread in C, so it fires even if the fit holds the GIL.
        faulthandler.dump_traceback_later(timeout, file=log, exit=True)
    try:
        with work.job.config.applied():
            outcomes, shared_seconds = runner.run(block)
    finally:
        faulthandler.cancel_dump_traceback_later()
    make_warnings_portable(outcomes, work.code)
    return outcomes, shared_seconds


def main() -> None:
    die_with_parent()
    end_imports()
    worker = connection_to_parent()
    payload_in = functools.lru_cache(maxsize=2)(Payload)
    with suppress(EOFError, OSError), open(os.dup(0), "w") as log:
        # The log came as standard input, which every system passes on.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        faulthandler.enable(log, all_threads=False)
        worker.send(os.getpid())
        while True:
            job, plans, block, timeout = worker.recv()
            run = functools.partial(_run, block, timeout, log)
            try:
                reply = reply_to(payload_in(job), payload_in(plans), run, "A sandbox")
            except FileNotFoundError:
                reply = reply_not_sent()
            worker.send_bytes(reply)
