"""Bayesian optimisation: optuna's tree-structured Parzen estimator proposes the candidates."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from dcv.core.anatomy import Anatomy
from dcv.strategies.protocol import Ask, Params
from dcv.strategies.space import Space

# Rounds have a fixed size, so that the proposals do not depend on the number of workers.
_FIRST_ROUND, _LATER_ROUNDS = 10, 4
_TRIES = 10  # for a proposal that is new
_EDGE = 1e-4  # of the quantiles, so that a distribution without bounds gives finite values

_verbosity_lock = threading.Lock()


class Bayes:
    """Strategy that proposes candidates in rounds, from the mean scores of the earlier ones."""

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
