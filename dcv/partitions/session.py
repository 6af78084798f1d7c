from typing import Any

from dcv.scheduler.session import Session


def PartitionedSession(job: Any, fitting: Any, n_jobs: Any = None) -> Session:
    job.fitting = fitting
    return Session(job, n_jobs)
