"""Notices user's code that changes its own variables, which it could not do from a worker."""

import time

from dcv.scheduler.loop import RunLoop
from dcv.store.digest import Unidentifiable, digest

_WATCH_SECONDS = 0.2


class SideEffects:
    def __init__(self, loop: RunLoop) -> None:
        self._loop = loop
        self._requests = [plan.request for plan in loop.plans if plan.has_users_code]
        self._first: tuple[float, int, str | None] | None = None
        self._are_absent = None if self._requests else True

    def seem_absent(self) -> bool:
        """False until the code has been watched for a moment while trials ran."""
        if self._first is None and self._are_absent is None:
            state = self._state()
            self._first = (time.monotonic(), self._loop.n_returned, state)
        elif self._first and self._are_absent is None:
            since, n_returned, state = self._first
            has_seen_a_batch = self._loop.n_returned > n_returned + 1
            if has_seen_a_batch or time.monotonic() - since > _WATCH_SECONDS:
                self._are_absent = state is not None and state == self._state()
        return bool(self._are_absent)

    def _state(self) -> str | None:
        estimators = {id(c.estimator): c.estimator for r in self._requests for c in r.candidates}
        scorers = [scorer.function for request in self._requests for scorer in request.scorers]
        try:
            return digest(*estimators.values(), *scorers)
        except Unidentifiable:
            return None
