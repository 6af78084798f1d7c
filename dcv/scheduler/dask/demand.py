"""Shows an adaptive cluster the work that the caller is holding back.

Dask sizes such a cluster by the tasks that it knows, and it knows only a window of ours. So for
each thread that the study could use, one task stands in that no worker is able to run.
"""

from contextlib import suppress

import dask.config
from distributed import Client, Future

from dcv.scheduler.dask.transport import task_key

# Dask's default for the time in which an adaptive cluster should clear what is waiting.
SECONDS_FOR_A_SLOT = 5
_NAME = "more-workers"
_NOWHERE = {"dcv-more-workers": 1}
# A cluster of fixed size ignores these tasks, so they are kept few and grow as the cluster does.
_ALWAYS_ALLOWED, _MOST_GROWTH = 64, 4


class Demand:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._stand_ins: list[Future] = []
        self._is_explained = False

    def ask_for(self, n_threads: int, n_present: int) -> None:
        wanted = min(n_threads, max(_ALWAYS_ALLOWED, _MOST_GROWTH * n_present))
        if wanted <= n_present:
            wanted = 0
        # With `no-workers-timeout`, a scheduler fails the tasks that have waited long.
        waiting = [future for future in self._stand_ins if future.status == "pending"]
        self._stand_ins = waiting[:wanted]
        # Dask adds the running tasks and rounds up, so the first stand-in must count for little.
        names = [_NAME if n else "any-worker" for n in range(len(self._stand_ins), wanted)]
        if keys := [task_key(name) for name in names]:
            self._explain()
            self._stand_ins += self._client.map(len, keys, key=keys, resources=_NOWHERE)

    def _explain(self) -> None:
        """Untold, Dask takes a stand-in for half a second, and the cluster grows less."""
        if not self._is_explained:
            self._is_explained = True
            setting = {f"distributed.scheduler.default-task-durations.{_NAME}": SECONDS_FOR_A_SLOT}
            with suppress(Exception):
                self._client.run_on_scheduler(dask.config.set, setting)

    def close(self) -> None:
        for future in self._stand_ins:
            future.release()
        self._stand_ins = []
