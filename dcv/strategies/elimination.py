"""Strategies for a list of candidates, which may drop some of them round by round."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from dcv.stats.scores import complete, present_mean
from dcv.stats.selection import FIRST_ROUND, may_overtake, race_survivors
from dcv.strategies.protocol import Ask, Errors, Params, Standing

ErrorsTo = Callable[[int], Errors]

_LARGEST_BATCH = 2000
_HALVING_FACTOR = 3
_NEGLIGIBLE_ERRORS = 0.5  # a gain of so many standard errors of the final score is not worth a race


class Exhaustive:
    """Strategy that runs every candidate on every split. Subclasses drop some on the way."""

    def __init__(
        self, settings: list[Params], n_splits: int, more: Iterator[Params] | None = None
    ) -> None:
        """Once these candidates are settled, ever larger batches of `more` have their turn."""
        self._more = more or iter(())
        self.settings = settings
        self.n_splits = n_splits
        self._running = np.arange(len(settings))
        self._reached = np.zeros(len(settings), int)

    def next_stop(self, reached: int) -> int:
        """Say how many splits the running candidates should have after the next round."""
        return self.n_splits

    def survivors(self, gains: np.ndarray, errors: ErrorsTo) -> np.ndarray:
        """Give a mask or an index of those that go on, from their scores on the same splits.

        `errors` gives those of their gaps to the one at some position.
        """
        return np.ones(len(gains), bool)

    def ask(self, standing: Standing) -> Ask | None:
        if standing.n_unfinished:
            return None
        if self._reached.any():
            self._drop(standing)
        if not len(self._running):
            n_before = len(self.settings)
            self.settings += islice(
                self._more, max(min(n_before, _LARGEST_BATCH), 2 * standing.n_slots)
            )
            self._running = np.arange(n_before, len(self.settings))
            self._reached = np.pad(self._reached, (0, len(self._running)))
        if not len(self._running):
            return None
        start = int(self._reached[self._running[0]])
        stop = self.next_stop(start) if len(self._running) > 1 else self.n_splits
        self._reached[self._running] = stop = min(stop, self.n_splits)
        return Ask(self._running.tolist(), range(start, stop))

    def n_to_come(self) -> int:
        return int((self.n_splits - self._reached[self._running]).sum())

    def _drop(self, standing: Standing) -> None:
        """Choose who goes on after a round."""
        if not len(self._running):
            return
        gains, counted = standing.gains, standing.counted
        is_due = counted & (np.arange(self.n_splits) < self._reached[:, None])
        has_no_gap = complete(np.where(is_due, gains, 0))
        running = self._running[has_no_gap[self._running]]
        if not len(running):
            self._running = self._best_dropped(gains, has_no_gap)
        elif self._reached[running[0]] == self.n_splits:
            self._running = running[:0]
        else:
            so_far = gains[np.ix_(running, is_due[running[0]])]
            splits = range(self._reached[running[0]])

            def errors(leader: int) -> Errors:
                return standing.errors(running.tolist(), running[leader], splits)

            kept = self.survivors(so_far, errors) if so_far.size else slice(None)
            self._running = np.sort(running[kept])

    def _best_dropped(self, gains: np.ndarray, has_no_gap: np.ndarray) -> np.ndarray:
        """Pick the last candidate dropped, to take over when all that were left have failed."""
        dropped = np.flatnonzero(has_no_gap & (self._reached < self.n_splits))
        return dropped[np.lexsort((-present_mean(gains[dropped]), -self._reached[dropped]))[:1]]


class Halving(Exhaustive):
    """Successive halving (Jamieson and Talwalkar, 2016), with splits as the resource.

    Each round keeps the best third of the candidates and gives them three times the splits.
    """

    def next_stop(self, reached: int) -> int:
        return self._stop(len(self._running), reached)

    def n_to_come(self) -> int:
        n_running, n_trials = len(self._running), 0
        reached = int(self._reached[self._running].min(initial=self.n_splits))
        while reached < self.n_splits:
            n_running = math.ceil(n_running / _HALVING_FACTOR) if reached else n_running
            stop = min(self._stop(n_running, reached), self.n_splits)
            n_trials, reached = n_trials + n_running * (stop - reached), stop
        return n_trials

    def _stop(self, n_running: int, reached: int) -> int:
        n_later_rounds = math.ceil(math.log(n_running, _HALVING_FACTOR) - 1e-9) - 1
        return max(reached + 1, math.ceil(self.n_splits / _HALVING_FACTOR**n_later_rounds))

    def survivors(self, gains: np.ndarray, errors: ErrorsTo) -> np.ndarray:
        best_first = np.argsort(-gains.mean(axis=1), kind="stable")
        return best_first[: math.ceil(len(gains) / _HALVING_FACTOR)]


class Race(Exhaustive):
    """Strategy that drops a candidate once its rows or its splits show that it cannot gain much."""

    first_round = 1

    def next_stop(self, reached: int) -> int:
        # One more split tells less and less, so later rounds are longer.
        return max(self.first_round, reached + 1 + reached // 6)

    def survivors(self, gains: np.ndarray, errors: ErrorsTo) -> np.ndarray:
        means, share = gains.mean(axis=1), gains.shape[1] / self.n_splits
        leader = int(means.argmax())
        keep = race_survivors(gains, negligible=_NEGLIGIBLE_ERRORS / math.sqrt(self.n_splits))
        if keep.sum() > 1:
            keep &= may_overtake(means[leader] - means, *errors(leader), share, _NEGLIGIBLE_ERRORS)
        keep[leader] = True
        return keep


class RaceInTime(Race):
    """A race that waits for later windows, since the first trains on the fewest rows."""

    first_round = FIRST_ROUND
