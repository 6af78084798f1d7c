"""Shows an adaptive cluster the work that the caller is holding back.

Dask sizes such a cluster by the tasks that it knows, and it knows only a few of ours. So for each
thread that the study could use, it is given a placeholder task that no worker is able to run.
"""

from distributed import Client, Future

from dcv.scheduler.dask.transport import task_key
from dcv.scheduler.dask_private import run_on_loop, set_task_duration

# Dask's default for the time in which an adaptive cluster should clear what is waiting.
SECONDS_FOR_A_SLOT = 5
_NAME = "more-workers"
_NOWHERE = {"dcv-more-workers": 1}
# A cluster of fixed size ignores these tasks, so they are kept few and grow as the cluster does.
_ALWAYS_ALLOWED, _MOST_GROWTH = 64, 4


class Demand:
    """Holds the placeholder tasks that ask a cluster for more threads."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._placeholders: list[Future] = []

    def ask_for(self, n_threads: int, n_present: int) -> None:
        wanted = min(n_threads, max(_ALWAYS_ALLOWED, _MOST_GROWTH * n_present))
        if wanted <= n_present:
            wanted = 0
        # With `no-workers-timeout`, a scheduler fails the tasks that have waited long.
        waiting = [future for future in self._placeholders if future.status == "pending"]
        self._placeholders = waiting[:wanted]
        # Dask adds the running tasks and rounds up, so the first must count for little.
        names = [_NAME if n else "any-worker" for n in range(len(self._placeholders), wanted)]
        if keys := [task_key(name) for name in names]:
            # Dask would take each for half a second, and the cluster would grow less.
            run_on_loop(self._client, set_task_duration(self._client, _NAME, SECONDS_FOR_A_SLOT))
            self._placeholders += self._client.map(len, keys, key=keys, resources=_NOWHERE)

    def close(self) -> None:
        for future in self._placeholders:
            future.release()
        self._placeholders = []
