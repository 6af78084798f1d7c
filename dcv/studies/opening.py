"""Opens data and sessions. This is the one module that asks whether data is partitioned."""

from collections.abc import Mapping
from typing import Any

from dcv.data.rows import LazyRows
from dcv.scheduler.session import Session
from dcv.worker.request import Job


def open_session(job: Job, fitting: Mapping[str, Any] | None, n_jobs: int | None = None) -> Session:
    """Make the session of any call. `fitting` holds the fields of a `Fitting`; None if no fits."""
    if not isinstance(job.X, LazyRows):
        return Session(job, n_jobs)
    from dcv.partitions.recorded import RecordedSession
    from dcv.partitions.session import PartitionedSession
    from dcv.partitions.steps import Fitting

    if fitting is None:
        return RecordedSession(job)
    return PartitionedSession(job, Fitting(**fitting), n_jobs)
