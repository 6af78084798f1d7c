"""Which trials to run next. A strategy asks and is told; it never runs anything itself."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from dcv.core.anatomy import Anatomy
from dcv.stats.scores import complete, present_mean
from dcv.stats.selection import FIRST_ROUND, race_survivors

Params = Mapping[str, Any]

_HALVING_FACTOR = 3
_NEGLIGIBLE_ERRORS = 0.5  # a gain of so many standard errors of the final score is not worth a race

# Rounds have a fixed size, so that the proposals do not depend on the number of workers.
_FIRST_ROUND, _LATER_ROUNDS = 10, 4
_TRIES = 10  # for a proposal that is new
_EDGE = 1e-4  # of the quantiles, so that a distribution without bounds gives finite values

_verbosity_lock = threading.Lock()


class Ask(NamedTuple):
    """One round: these candidates, by their place in `settings`, on these splits."""

    candidates: Sequence[int]
    splits: range


class Strategy(Protocol):
    """A chooser of trials. Its asks follow from its seed and the scores, never from timing."""

    settings: list[Params]  # the candidates so far; only ever appended to

    def ask(self) -> Ask | None:
        """Return the next round, or None when the search is over."""

    def tell(self, gains: np.ndarray, counted: np.ndarray) -> None:
        """Take all scores so far, as (candidates, splits): greater is better, NaN is missing.

        `counted` marks the splits on which a candidate needs a score.
        """


class Space:
    """A checked search space. `parts` holds its dicts; `drawn` names its distributions."""

    def __init__(self, space: Any) -> None:
        self.parts: list[Params] = list(space) if isinstance(space, list | tuple) else [space]
        if not self.parts or not all(isinstance(part, Mapping) for part in self.parts):
            raise TypeError(
                f"space must be a dict of values to try, or a list of such dicts; got {space!r}."
            )
        self.drawn = [k for part in self.parts for k, v in part.items() if hasattr(v, "rvs")]
        for name, values in (item for part in self.parts for item in part.items()):
            is_list = isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
            if not hasattr(values, "rvs") and not (is_list and len(values)):
                raise ValueError(
                    f"space[{name!r}] must be a distribution or a list with a value in it; "
                    f"got {values!r}."
                )

    def grid(self) -> list[Params]:
        """List every combination, as `GridSearchCV` would."""
        if self.drawn:
            raise ValueError(
                f"space[{self.drawn[0]!r}] is a distribution, which has no grid. List its values, "
                "or use strategy='random' or 'bayes'."
            )
        return list(ParameterGrid(self.parts))

    def at_most(self, n: int) -> int:
        """Limit a number of candidates to the size of the grid, if there is one."""
        return n if self.drawn else min(n, len(ParameterGrid(self.parts)))

    def sample(self, n: int, seed: int) -> list[Params]:
        """Draw the candidates that `RandomizedSearchCV` would try with this seed."""
        return list(ParameterSampler(self.parts, self.at_most(n), random_state=seed))


class Exhaustive:
    """Strategy that runs every candidate on every split. Subclasses drop some on the way."""

    def __init__(self, settings: list[Params], n_splits: int) -> None:
        self.settings = settings
        self.n_splits = n_splits
        self._running = np.arange(len(settings))
        self._reached = np.zeros(len(settings), int)

    def next_stop(self, reached: int) -> int:
        """Say how many splits the running candidates should have after the next round."""
        return self.n_splits

    def survivors(self, gains: np.ndarray) -> np.ndarray:
        """Give a mask or an index of those that go on, from their scores on the same splits."""
        return np.ones(len(gains), bool)

    def ask(self) -> Ask | None:
        if not len(self._running):
            return None
        start = int(self._reached[self._running[0]])
        stop = self.next_stop(start) if len(self._running) > 1 else self.n_splits
        self._reached[self._running] = stop = min(stop, self.n_splits)
        return Ask(self._running.tolist(), range(start, stop))

    def tell(self, gains: np.ndarray, counted: np.ndarray) -> None:
        is_due = counted & (np.arange(self.n_splits) < self._reached[:, None])
        has_no_gap = complete(np.where(is_due, gains, 0))
        running = self._running[has_no_gap[self._running]]
        if not len(running):
            self._running = self._best_dropped(gains, has_no_gap)
        elif self._reached[running[0]] == self.n_splits:
            self._running = running[:0]
        else:
            so_far = gains[np.ix_(running, is_due[running[0]])]
            self._running = np.sort(running[self.survivors(so_far)]) if so_far.size else running

    def _best_dropped(self, gains: np.ndarray, has_no_gap: np.ndarray) -> np.ndarray:
        """Pick the last candidate dropped, to take over when all that were left have failed."""
        dropped = np.flatnonzero(has_no_gap & (self._reached < self.n_splits))
        return dropped[np.lexsort((-present_mean(gains[dropped]), -self._reached[dropped]))[:1]]


class Halving(Exhaustive):
    """Successive halving (Jamieson and Talwalkar, 2016), with splits as the resource.

    Each round keeps the best third of the candidates and gives them three times the splits.
    """

    def next_stop(self, reached: int) -> int:
        n_later_rounds = math.ceil(math.log(len(self._running), _HALVING_FACTOR) - 1e-9) - 1
        return max(reached + 1, math.ceil(self.n_splits / _HALVING_FACTOR**n_later_rounds))

    def survivors(self, gains: np.ndarray) -> np.ndarray:
        best_first = np.argsort(-gains.mean(axis=1), kind="stable")
        return best_first[: math.ceil(len(gains) / _HALVING_FACTOR)]


class Race(Exhaustive):
    """Strategy that drops a candidate once it clearly cannot beat the leader by much."""

    def next_stop(self, reached: int) -> int:
        # One more split tells less and less, so later rounds are longer.
        return max(FIRST_ROUND, reached + 1 + reached // 6)

    def survivors(self, gains: np.ndarray) -> np.ndarray:
        return race_survivors(gains, negligible=_NEGLIGIBLE_ERRORS / math.sqrt(self.n_splits))


class Bayes:
    """Bayesian optimisation: optuna's tree-structured Parzen estimator proposes the candidates.

    It does so in rounds, from the mean scores of the earlier ones.
    """

    def __init__(self, space: Space, n_candidates: int, n_splits: int, seed: int) -> None:
        try:
            import optuna
        except ImportError as error:
            raise ImportError(
                "strategy='bayes' needs optuna. Install it with: pip install 'dcv[bayes]'"
            ) from error
        self.settings: list[Params] = []
        self._space, self._n_splits = space, n_splits
        self._n_candidates = space.at_most(n_candidates)
        self._optuna = optuna
        self._anatomy = Anatomy()
        self._numbers: dict[Any, int] = {}
        self._waiting: list[tuple[Any, int]] = []
        # The last resort when proposals repeat, as they do in a small space.
        self._spares = iter(space.sample(2 * n_candidates, seed))
        sampler = optuna.samplers.TPESampler(n_startup_trials=_FIRST_ROUND, seed=seed)
        with self._quietly():
            self._study = optuna.create_study(direction="maximize", sampler=sampler)

    def ask(self) -> Ask | None:
        start = len(self.settings)
        stop = min(self._n_candidates, start + (_LATER_ROUNDS if start else _FIRST_ROUND))
        with self._quietly():
            while len(self.settings) < stop and self._propose():
                pass
        new = range(start, len(self.settings))
        return Ask(new, range(self._n_splits)) if new else None

    def tell(self, gains: np.ndarray, counted: np.ndarray) -> None:
        with self._quietly():
            for trial, number in self._waiting:
                mean = gains[number, counted].mean() if counted.any() else np.nan
                # Rounded, since a shortcut's last digits must not reorder tied candidates.
                # A failure counts as the worst score, so that its region is left alone.
                self._study.tell(trial, float(f"{mean:.10g}") if np.isfinite(mean) else -np.inf)
        self._waiting = []

    def _propose(self) -> bool:
        """Add a candidate that is new, and tell whether one was found."""
        for _ in range(_TRIES):
            trial = self._study.ask()
            number, is_new = self._number(self._suggest(trial))
            self._waiting.append((trial, number))
            if is_new:
                return True
        return any(self._number(params)[1] for params in self._spares)

    def _number(self, params: Params) -> tuple[int, bool]:
        """Return the number of the candidate with these parameters, and whether it is new."""
        key = self._anatomy.key(dict(sorted(params.items())))
        if is_new := key not in self._numbers:
            self._numbers[key] = len(self.settings)
            self.settings.append(params)
        return self._numbers[key], is_new

    def _suggest(self, trial: Any) -> Params:
        parts = self._space.parts
        which = trial.suggest_categorical("part", range(len(parts)))
        return {
            name: _suggest_value(trial, f"{which}: {name}", values)
            for name, values in sorted(parts[which].items())
        }

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        logging = self._optuna.logging
        with _verbosity_lock:
            before = logging.get_verbosity()
            logging.set_verbosity(logging.WARNING)
            try:
                yield
            finally:
                logging.set_verbosity(before)


def _suggest_value(trial: Any, name: str, values: Any) -> Any:
    """Ask optuna for one parameter's value, from a distribution or a list."""
    if hasattr(values, "ppf"):
        value = values.ppf(trial.suggest_float(name, _EDGE, 1 - _EDGE))
        return int(value) if hasattr(values, "pmf") else float(value)
    if hasattr(values, "rvs"):
        return values.rvs(random_state=trial.suggest_int(name, 0, 2**31 - 1))
    if all(isinstance(value, Real) for value in values):
        return sorted(values)[trial.suggest_int(name, 0, len(values) - 1)]
    return values[trial.suggest_categorical(name, range(len(values)))]
