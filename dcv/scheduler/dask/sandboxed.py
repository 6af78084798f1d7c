"""The process inside a sandbox: it runs what its worker sends, one atom at a time."""

import faulthandler
from contextlib import suppress
from typing import TextIO

from dcv.core.outcomes import Outcomes
from dcv.scheduler.dask.payload import Payload
from dcv.scheduler.dask.replies import make_warnings_portable, reply_with
from dcv.scheduler.processes import connection_to_parent, die_with_parent, end_imports
from dcv.worker.batch import BlockRunner, TrialBlock


def _answer(
    job: Payload, plans: Payload, atom: TrialBlock, timeout: float | None, log: TextIO
) -> bytes:
    def run() -> tuple[Outcomes, float]:
        bench = BlockRunner(job.open(), plans.open(), splits_to_keep=1)
        if timeout:
            # This watchdog is a thread in C, so it fires even if the fit holds the GIL.
            faulthandler.dump_traceback_later(timeout, file=log, exit=True)
        try:
            with bench.job.config.applied():
                outcomes, shared_seconds = bench.run(atom)
        finally:
            faulthandler.cancel_dump_traceback_later()
        make_warnings_portable(outcomes, job.code + plans.code)
        return outcomes, shared_seconds

    return reply_with(run, lambda: job.code + plans.code)


def main() -> None:
    die_with_parent()
    end_imports()
    worker = connection_to_parent()
    with suppress(EOFError, OSError), open(worker.recv(), "w") as log:
        faulthandler.enable(log, all_threads=False)
        worker.send("ready")
        job = plans = Payload([])
        while True:
            new_job, new_plans, atom, timeout = worker.recv()
            job, plans = new_job or job, new_plans or plans
            worker.send_bytes(_answer(job, plans, atom, timeout, log))
