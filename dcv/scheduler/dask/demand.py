"""Shows an adaptive cluster the work that the caller is holding back.

Dask sizes such a cluster by the tasks that it knows, and it knows only a few of ours. So its
scheduler is told how many threads the study could use.
"""

import uuid

from distributed import Client, Future

from dcv.scheduler.dask.transport import task_key
from dcv.scheduler.dask_private import ask_for_threads, run_on_loop

# Dask's default for the time in which an adaptive cluster should clear what is waiting.
SECONDS_FOR_A_SLOT = 5
_NOWHERE = {"dcv-any-worker": 1}
_ALWAYS_ALLOWED, _MOST_GROWTH = 64, 4


class Demand:
    """Asks a cluster for more threads, until it is closed or its client is gone."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._name = uuid.uuid4().hex
        self._n_asked = self._n_requests = 0
        self._placeholder: Future | None = None

    def ask_for(self, n_threads: int, n_present: int) -> None:
        wanted = min(n_threads, max(_ALWAYS_ALLOWED, _MOST_GROWTH * n_present))
        wanted = wanted if wanted > n_present else 0
        if wanted != self._n_asked and self._client.status == "running":
            self._n_asked, self._n_requests = wanted, self._n_requests + 1
            asking = ask_for_threads(self._client, self._name, self._n_requests, wanted)
            run_on_loop(self._client, asking)
        # A task that no worker can run keeps a scheduler without workers from closing as idle.
        if n_present or not wanted:
            self._placeholder = None
        elif self._placeholder is None or self._placeholder.status != "pending":
            key = task_key("any-worker")
            self._placeholder = self._client.submit(int, key=key, resources=_NOWHERE)

    def close(self) -> None:
        self.ask_for(0, 0)
