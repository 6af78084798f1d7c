"""Random streams for trials and calls that have no seed of their own.

numpy's global generator belongs to the user. It is swapped for a stand-in only where draws must
repeat: after `np.random.seed`, and under a store.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ParamSpec, TypeVar

import numpy as np

from dcv.core.anatomy import package_of
from dcv.core.options import current_options
from dcv.core.seeds import derive_seed, is_globally_seeded, takes_seed
from dcv.worker.config import Shared, is_in_trial

P = ParamSpec("P")
T = TypeVar("T")


class _StandInGenerator(Shared):
    """Context manager that takes the place of numpy's global generator, and counts its uses."""

    def __init__(self) -> None:
        super().__init__(self._swapped_in)
        self.bits: np.random.MT19937 = np.random.MT19937(0)
        self._seed: int | None = None
        self._n_uses = 0

    @contextmanager
    def _swapped_in(self) -> Iterator[None]:
        original, state = np.random.mtrand.get_bit_generator(), np.random.get_state(legacy=False)
        np.random.mtrand.set_bit_generator(self.bits)
        try:
            yield
        finally:
            np.random.mtrand.set_bit_generator(original)
            np.random.set_state(state)  # for the normal variate that it holds in reserve

    def count_uses(self, new_seed: int | None = None) -> int:
        """Give a count that grows if anything has drawn since the last seeding; then seed anew."""
        with self._lock:
            # Seeding stores the seed as the twister's first word; the first draw replaces it.
            first_word = self.bits.state["state"]["key"][0]
            self._n_uses += int(self._seed is not None and first_word != self._seed)
            if new_seed is not None:
                np.random.seed(new_seed)
                self._seed = new_seed
            return self._n_uses


_for_trials, _for_calls = _StandInGenerator(), _StandInGenerator()


def is_unseeded(estimator: Any) -> bool:
    """Whether it is scikit-learn's and has no seed. Other libraries read None in other ways."""
    return package_of(estimator) == "sklearn" and vars(estimator).get("random_state", 0) is None


class TrialSeeder(ExitStack):
    """Context manager that seeds unseeded estimators. Afterwards `used_rng` says if any drew."""

    def __init__(self, must_repeat: bool) -> None:
        super().__init__()
        self.used_rng = False
        self._must_repeat = must_repeat
        self._n_uses_before: int | None = None

    def seed(self, estimator: Any, ids: tuple[Any, ...]) -> bool:
        """Give an unseeded estimator a generator of its own, and say whether it took one."""
        if not is_unseeded(estimator):
            return False
        if not takes_seed(vars(estimator)):
            self.seed_globally(ids)
            return False
        stream = np.random.PCG64(derive_seed(*ids))
        estimator.random_state, before = np.random.RandomState(stream), stream.state
        self.callback(self._note_use, lambda: stream.state != before)
        return True

    def seed_globally(self, ids: tuple[Any, ...]) -> None:
        """Seed the global generator for code that may draw from it, if its draws must repeat."""
        if not self._must_repeat:
            return
        seed = derive_seed(*ids, "global")
        if self._n_uses_before is not None:
            _for_trials.count_uses(seed)
            return
        self.enter_context(_for_trials)
        self._n_uses_before = _for_trials.count_uses(seed)
        self.callback(self._note_use, lambda: _for_trials.count_uses() != self._n_uses_before)

    def _note_use(self, has_drawn: Callable[[], bool]) -> None:
        self.used_rng |= has_drawn()


class _Turns:
    """Lets threads run side by side, until one asks to run alone."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._has_company: dict[int, bool] = {}  # for each thread that is running
        self._n_waiting_to_be_alone = 0

    @contextmanager
    def turn(self, alone: bool) -> Iterator[Callable[[], bool]]:
        me, running = threading.get_ident(), self._has_company
        try:
            with self._changed:
                self._n_waiting_to_be_alone += alone
                self._changed.wait_for(
                    lambda: not (running if alone else self._n_waiting_to_be_alone)
                )
                running.update(dict.fromkeys([*running, me], bool(running)))
            yield lambda: running[me]
        finally:
            with self._changed:
                running.pop(me, None)
                self._n_waiting_to_be_alone -= alone
                self._changed.notify_all()


_turns = _Turns()


def undisturbed(work: Callable[[bool], T], drew: Callable[[T], bool], alone: bool) -> T:
    """Run `work`, and again alone if it drew numbers while another thread shared the generator.

    `work` is told whether this is the second try.
    """
    with _turns.turn(alone) as had_company:
        result = work(False)
        if not had_company() or not drew(result):
            return result
    with _turns.turn(alone=True):
        return work(True)


# For each run folder, where its next call begins. Only a call that ends moves that on, so a
# script draws the same each time it is run, and calls in a loop still differ from each other.
_FIRST_STATE = _for_calls.bits.state
_states: dict[str, Any] = {}


def resumable(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a drop-in, so that a call that was never seeded draws the same when it resumes."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if is_globally_seeded() or is_in_trial():
            return function(*args, **kwargs)
        store = current_options().store
        if store is None:
            state = np.random.mtrand.get_bit_generator().state
            try:
                return function(*args, **kwargs)
            except BaseException as error:
                if hasattr(error, "store") and state["bit_generator"] == "MT19937":
                    _states[error.store] = state
                raise
        folder = os.path.abspath(store)
        with _for_calls:
            _for_calls.bits.state = _states.get(folder, _FIRST_STATE)
            answer = function(*args, **kwargs)
            _states[folder] = _for_calls.bits.state
            return answer

    return call
