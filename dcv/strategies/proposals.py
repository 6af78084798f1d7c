"""Candidates that are proposed from the scores so far, by optuna."""

import math
import threading
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dcv.strategies.protocol import Ask, Params, Standing
from dcv.strategies.space import Space
from dcv.strategies.surrogate import Surrogate

N_RANDOM = 10  # proposals come before any that follow the scores
_FEWEST_IN_FLIGHT = 4
_TRIES = 10  # for a proposal that is new
_SPARES = 10_000

_verbosity_lock = threading.Lock()


class Proposer:
    """Proposes new points of a space, by a tree-structured Parzen estimator.

    Points that still wait for their scores count as bad ones, so that proposals differ.
    """

    def __init__(self, space: Space, seed: int, strategy: str) -> None:
        try:
            import optuna
        except ImportError as error:
            raise ImportError(
                f"strategy={strategy!r} needs optuna. Install it with: pip install 'dcv[bayes]'"
            ) from error
        self.points: list[Params] = []
        self._space, self._optuna = space, optuna
        self._numbers: dict[Any, int] = {}
        self._waiting: dict[int, list[Any]] = {}  # optuna's trials, by point
        self._values: dict[int, float] = {}
        self._trials: dict[
            int, Any
        ] = {}  # for each point with a score, one that optuna has finished
        self._surrogates: dict[int, Surrogate] = {}  # for each part of the space
        self._seed, self._n_refined_from = seed, 0
        # The last resort when proposals repeat, as they do in a small space.
        self._spares = space.draws(seed, _SPARES)
        with self._quietly():
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=N_RANDOM, seed=seed, multivariate=True, constant_liar=True
            )
            self._study = optuna.create_study(direction="maximize", sampler=sampler)

    def propose(self, near: Params | None = None) -> int | None:
        """Add a new point and give its number; None if there is none.

        It takes from `near` the values that the space has.
        """
        with self._quietly():
            if near is not None:
                self._study.enqueue_trial(self._space.coordinates(near))
            for _ in range(_TRIES):
                trial, n_before = self._study.ask(), len(self.points)
                number = self._number(self._space.suggest(trial))
                if number in self._values:
                    self._study.tell(trial, self._values[number])
                else:
                    self._waiting.setdefault(number, []).append(trial)
                if number == n_before:
                    return number
        n_before = len(self.points)
        return next((n_before for each in self._spares if self._number(each) == n_before), None)

    def refine(self) -> int | None:
        """Add a point near the best ones, as a surrogate suggests, or else propose one.

        It moves the ordered numbers, and keeps the other choices of the point that it starts from.
        """
        # Without news it would suggest the same place again.
        has_news, self._n_refined_from = len(self._trials) > self._n_refined_from, len(self._trials)
        leader = max(self._trials.values(), key=lambda trial: trial.value, default=None)
        if leader is None or leader.value == -np.inf or not has_news:
            return self.propose()
        alike = [t for t in self._trials.values() if t.params["part"] == leader.params["part"]]
        ranges = {k: (d.low, d.high) for k, d in leader.distributions.items() if hasattr(d, "low")}
        ranges = {name: ends for name, ends in ranges.items() if ends[0] < ends[1]}
        if not ranges or len(alike) < N_RANDOM:
            return self.propose()
        low, high = np.transpose([*ranges.values()])
        places = np.array([[trial.params[name] for name in ranges] for trial in alike])
        if (part := leader.params["part"]) not in self._surrogates:
            self._surrogates[part] = Surrogate(len(ranges), self._seed)
        start, found = self._surrogates[part].step(
            (places - low) / (high - low), np.array([trial.value for trial in alike])
        )
        chosen = dict(alike[start].params)
        for name, place in zip(ranges, np.clip(low + found * (high - low), low, high), strict=True):
            chosen[name] = round(place) if isinstance(chosen[name], int) else float(place)
        with self._quietly():
            self._study.enqueue_trial(chosen)
        return self.propose()

    def adopt(self, params: Params) -> int:
        """Add a point that an earlier run proposed, and give its number."""
        if (key := self._space.key(params)) not in self._numbers:
            with self._quietly():
                self._study.enqueue_trial(self._space.coordinates(params))
                self._space.suggest(trial := self._study.ask())
            self._waiting[self._number(params)] = [trial]
        return self._numbers[key]

    def tell(self, number: int, gain: float) -> None:
        """Take a point's score. A failure counts as the worst, so that its region is left alone."""
        # Rounded, since a shortcut's last digits must not reorder tied candidates.
        self._values[number] = float(f"{gain:.10g}") if np.isfinite(gain) else -np.inf
        with self._quietly():
            for trial in self._waiting.pop(number, ()):
                self._trials[number] = self._study.tell(trial, self._values[number])

    def _number(self, params: Params) -> int:
        key = self._space.key(params)
        if key not in self._numbers:
            self._numbers[key] = len(self.points)
            self.points.append(params)
        return self._numbers[key]

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        logging = self._optuna.logging
        with _verbosity_lock, warnings.catch_warnings():
            warnings.simplefilter("ignore", self._optuna.exceptions.ExperimentalWarning)
            before = logging.get_verbosity()
            logging.set_verbosity(logging.ERROR)
            try:
                yield
            finally:
                logging.set_verbosity(before)


class Bayes:
    """Bayesian optimisation: each proposal is scored on every split.

    A proposal knows the scores of all but the last few, however soon those come. How many those are
    follows from the number of slots, so timing decides nothing.
    """

    def __init__(self, space: Space, n_candidates: int, n_splits: int, seed: int) -> None:
        self._proposer = Proposer(space, seed, "bayes")
        self.settings = self._proposer.points
        self._n_candidates, self._splits = space.at_most(n_candidates), range(n_splits)
        self._untold: deque[int] = deque()
        self._space = space
        self._earlier: list[Params | None] = []

    def resume(self, settings: Sequence[Params], finished: np.ndarray) -> None:
        """Note an earlier run's candidates, as its record shows them."""
        self._earlier = list(map(self._space.point_like, settings))

    def n_to_come(self) -> int:
        return (self._n_candidates - len(self.settings)) * len(self._splits)

    def ask(self, standing: Standing) -> Ask | None:
        width = max(_FEWEST_IN_FLIGHT, math.ceil(1.5 * standing.n_slots / len(self._splits)))
        start = len(self.settings)
        while len(self.settings) < self._n_candidates:
            if len(self.settings) >= N_RANDOM and not self._tell_all_but(width - 1, standing):
                break
            if (number := self._proposer.propose()) is None:
                self._n_candidates = len(self.settings)
            else:
                self._untold.append(number)
                self._adopt_if_parted(number)
        new = range(start, len(self.settings))
        return Ask(new, self._splits) if new else None

    def _adopt_if_parted(self, number: int) -> None:
        """Take over an earlier run's other candidates once it differs, as on other slots it may."""
        rest, key = self._earlier[number:], self._space.key
        if rest and rest[0] is not None and key(rest[0]) != key(self.settings[number]):
            self._earlier = []
            for params in filter(None, rest):
                if len(self.settings) < self._n_candidates:
                    self._proposer.adopt(params)
            self._untold.extend(range(number + 1, len(self.settings)))

    def _tell_all_but(self, n_last: int, standing: Standing) -> bool:
        """Pass on the scores in the order of the proposals. False if one has yet to come."""
        while len(self._untold) > n_last:
            number = self._untold[0]
            if number >= len(standing.finished) or not standing.finished[number].all():
                return False
            gains = standing.gains[self._untold.popleft(), standing.counted]
            self._proposer.tell(number, gains.mean() if len(gains) else np.nan)
        return True
