"""The process inside a sandbox: it runs what its worker sends, one atom at a time."""

import faulthandler
from contextlib import suppress
from typing import TextIO

from dcv.core.outcomes import Outcomes
from dcv.scheduler.cluster.parcel import Parcel
from dcv.scheduler.cluster.replies import make_warnings_portable, reply_with
from dcv.scheduler.processes import connection_to_parent, die_with_parent, end_imports
from dcv.worker.batch import Bench, Piece


def _answer(job: Parcel, plans: Parcel, atom: Piece, timeout: float | None, log: TextIO) -> bytes:
    def run() -> tuple[Outcomes, float]:
        bench = Bench(job.open(), plans.open(), stages_to_keep=1)
        if timeout:
            # This watchdog is a thread in C, so it fires even if the fit holds the GIL.
            faulthandler.dump_traceback_later(timeout, file=log, exit=True)
        try:
            with bench.job.ambient.applied():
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
        job = plans = Parcel([])
        while True:
            new_job, new_plans, atom, timeout = worker.recv()
            job, plans = new_job or job, new_plans or plans
            worker.send_bytes(_answer(job, plans, atom, timeout, log))
