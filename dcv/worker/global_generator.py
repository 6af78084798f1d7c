"""Shares numpy's global generator among trials, which may run on several threads of a process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from dcv.worker.config import Shared, swapping_global_generator

T = TypeVar("T")


class _Borrowed:
    """While trials hold it, the global generator is a spare one, and the user's is untouched."""

    def __init__(self) -> None:
        spare = np.random.MT19937(0)
        self.held = Shared(lambda: swapping_global_generator(spare))
        self._lock = threading.Lock()
        self._seed: int | None = None
        self._n_uses = 0

    def seed(self, seed: int) -> int:
        """Gives `count_uses`, as of now."""
        with self._lock:
            self._look()
            np.random.seed(seed)
            self._seed = seed
            return self._n_uses

    def count_uses(self) -> int:
        """It grows whenever something has drawn since the last seeding."""
        with self._lock:
            self._look()
            return self._n_uses

    def _look(self) -> None:
        # Seeding stores the seed as the twister's first word; the first draw replaces it.
        first_word = np.random.get_state(legacy=False)["state"]["key"][0]
        self._n_uses += int(self._seed is not None and first_word != self._seed)


borrowed = _Borrowed()


class _Turns:
    """Threads run side by side, until one asks to be alone."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._has_company: dict[int, bool] = {}  # for each thread that is running
        self._n_wanting_solitude = 0

    @contextmanager
    def turn(self, alone: bool) -> Iterator[Callable[[], bool]]:
        me, running = threading.get_ident(), self._has_company
        try:
            with self._changed:
                self._n_wanting_solitude += alone
                self._changed.wait_for(lambda: not (running if alone else self._n_wanting_solitude))
                running.update(dict.fromkeys([*running, me], bool(running)))
            yield lambda: running[me]
        finally:
            with self._changed:
                running.pop(me, None)
                self._n_wanting_solitude -= alone
                self._changed.notify_all()


_turns = _Turns()


def undisturbed(
    work: Callable[[bool], T], drew: Callable[[T], bool], alone: bool
) -> tuple[T, bool]:
    """Run `work`, and again alone if it drew numbers beside another thread's.

    `work` is told whether it is a second try. Also gives whether it drew while it was alone.
    """
    with _turns.turn(alone) as had_company:
        result = work(False)
        if not had_company() or not drew(result):
            return result, drew(result)
    with _turns.turn(alone=True):
        result = work(True)
    return result, drew(result)
