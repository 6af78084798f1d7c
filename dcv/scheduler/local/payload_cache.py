"""The parcels that a local worker has opened. They come as files, so no task has to bring them.

Dask's scheduler imports this module, so it imports nothing heavy itself.
"""

import os
import pickle
from typing import Any

_parcels: dict[str, Any] = {}


def run_from_files(job: bytes, plans: bytes, order: bytes) -> bytes:
    """The task of a local worker. `job` and `plans` say where their files are."""
    from dcv.scheduler.dask.payload import Payload
    from dcv.scheduler.dask.task import JobPayload

    clear_out()
    return _parcel(JobPayload, job)(_parcel(Payload, plans), order)


def _parcel(kind: type, pickled_label: bytes) -> Any:
    path, places, surroundings = pickle.loads(pickled_label)
    if (parcel := _parcels.get(path)) is None:
        parcel = _parcels[path] = kind((path, places), surroundings)
    return parcel


def clear_out() -> None:
    """Drop the parcels whose files the caller has deleted."""
    for path in list(_parcels):
        if not os.path.exists(path):
            _parcels.pop(path, None)
