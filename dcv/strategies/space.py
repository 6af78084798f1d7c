"""A search space: lists of values and distributions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import stats
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import check_random_state

from dcv.core.anatomy import Anatomy, package_of
from dcv.core.plain import plain_params
from dcv.strategies.protocol import Params

_EDGE = 1e-4  # of the quantiles, so that a distribution without bounds gives finite values
_MOST_LISTED = 10_000  # whole numbers of a range; more are a distribution


class Space:
    """A checked search space. `parts` holds its dicts; `drawn` names its distributions."""

    def __init__(self, space: Any) -> None:
        parts = list(space) if isinstance(space, list | tuple) else [space]
        if not parts or not all(isinstance(part, Mapping) for part in parts):
            raise TypeError(
                f"space must be a dict of values to try, or a list of such dicts; got {space!r}."
            )
        self.parts = [{k: _from_optuna(v) for k, v in part.items()} for part in parts]
        self.drawn = [k for part in self.parts for k, v in part.items() if hasattr(v, "rvs")]
        self._anatomy = Anatomy()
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
                "or use strategy='random' or 'auto'."
            )
        return list(ParameterGrid(self.parts))

    def at_most(self, n: int) -> int:
        """Limit a number of candidates to the size of the grid, if there is one."""
        sizes = (math.prod(map(len, part.values())) for part in self.parts)
        return n if self.drawn else min(n, sum(sizes))

    def draws(self, seed: int, n: int) -> Iterator[Params]:
        """Yield the `n` candidates that `RandomizedSearchCV` would try with this seed."""
        if self.drawn or self.at_most(2**62) < 2**62:
            yield from ParameterSampler(self.parts, self.at_most(n), random_state=seed)
        else:  # too many to number
            parts = [{**part, "": stats.uniform()} for part in self.parts]
            for params in ParameterSampler(parts, n, random_state=seed):
                yield {name: value for name, value in params.items() if name}

    def key(self, params: Params) -> Any:
        """Make a key that is equal for equal points."""
        return self._anatomy.key(dict(sorted(params.items())))

    def without(self, name: str) -> "Space":
        return Space([{k: v for k, v in part.items() if k != name} for part in self.parts])

    def is_numeric(self, name: str) -> bool:
        """Whether the space is one dict, in which this parameter takes ordered numbers."""
        values = self.parts[0].get(name, [None])
        is_ordered = hasattr(values, "ppf") or _are_numbers(values)
        return len(self.parts) == 1 and is_ordered

    def nearest(self, name: str, value: float) -> Any:
        """Give the value of a numeric parameter that is nearest to this one."""
        values = self.parts[0][name]
        if hasattr(values, "ppf"):
            return _quantile(values, float(np.clip(values.cdf(value), _EDGE, 1 - _EDGE)))
        return min(values, key=lambda each: abs(each - min(value, max(values))))

    def suggest(self, trial: Any) -> Params:
        """Have an optuna trial choose a point."""
        which = trial.suggest_categorical("part", range(len(self.parts)))
        part = sorted(self.parts[which].items())
        return {name: _suggested(trial, f"{which}: {name}", values) for name, values in part}

    def coordinates(self, params: Params) -> dict[str, Any]:
        """Give what a trial must choose to `suggest` these values, as far as the space has them."""
        found = [
            {
                f"{which}: {name}": place
                for name in part.keys() & params.keys()
                if (place := _coordinate(part[name], params[name])) is not None
            }
            for which, part in enumerate(self.parts)
        ]
        which = max(range(len(found)), key=lambda which: len(found[which]))
        return {"part": which, **found[which]}

    def point_like(self, shown: Params) -> Params | None:
        """Find the point that a study's record shows with these plain values, if there is one."""
        for part in (part for part in self.parts if part.keys() == shown.keys()):
            places = {name: _coordinate(values, shown[name]) for name, values in part.items()}
            # Nothing tells what a distribution without quantiles could have drawn.
            known = (name for name, v in part.items() if hasattr(v, "ppf") or not hasattr(v, "rvs"))
            if all(places[name] is not None for name in known):
                return {
                    name: shown[name] if hasattr(values, "rvs") else _listed(values)[places[name]]
                    for name, values in sorted(part.items())
                }
        return None


def _are_numbers(values: Any) -> bool:
    return not hasattr(values, "rvs") and all(isinstance(value, Real) for value in values)


def _listed(values: Any) -> Sequence[Any]:
    return sorted(values) if _are_numbers(values) else values


def _quantile(distribution: Any, share: float) -> float:
    value = distribution.ppf(share)
    return int(value) if hasattr(distribution, "pmf") else float(value)


def _suggested(trial: Any, name: str, values: Any) -> Any:
    if hasattr(values, "ppf"):
        return _quantile(values, trial.suggest_float(name, _EDGE, 1 - _EDGE))
    if hasattr(values, "rvs"):
        return values.rvs(random_state=trial.suggest_int(name, 0, 2**31 - 1))
    if _are_numbers(values):
        return sorted(values)[trial.suggest_int(name, 0, len(values) - 1)]
    return values[trial.suggest_categorical(name, range(len(values)))]


def _coordinate(values: Any, value: Any) -> Any:
    """Undo `_suggested`. Gives None for a value that is not among those to try."""
    if hasattr(values, "ppf"):
        if not (isinstance(value, Real) and values.ppf(0) <= value <= values.ppf(1)):
            return None
        below = values.cdf(value - 1) if hasattr(values, "pmf") else values.cdf(value)
        return float(np.clip((below + values.cdf(value)) / 2, _EDGE, 1 - _EDGE))
    if hasattr(values, "rvs"):
        return None
    wanted, *shown = plain_params({"": each} for each in (value, *_listed(values)))
    return next((place for place, each in enumerate(shown) if repr(each) == repr(wanted)), None)


@dataclass(frozen=True)
class _LogIntegers:
    """Whole numbers from `low` to `high`, even in their logarithms, with scipy's methods."""

    low: int
    high: int
    pmf = None  # it is discrete

    @property
    def _real(self) -> Any:
        return stats.loguniform(self.low - 0.5, self.high + 0.5)

    def ppf(self, share: float) -> int:
        return int(np.clip(np.ceil(self._real.ppf(share) - 0.5 - 1e-9), self.low, self.high))

    def cdf(self, value: float) -> float:
        return self._real.cdf(np.floor(value) + 0.5)

    def rvs(self, random_state: Any = None) -> int:
        return self.ppf(check_random_state(random_state).uniform())


def _from_optuna(values: Any) -> Any:
    """Turn one of optuna's distributions into a list or one like scipy's; leave all else."""
    if package_of(type(values)) != "optuna":
        return values
    if hasattr(values, "choices"):
        return list(values.choices)
    low, high, step = values.low, values.high, values.step
    if low == high:
        return [low]
    if values.log:
        return _LogIntegers(low, high) if isinstance(low, int) else stats.loguniform(low, high)
    if step is None:
        return stats.uniform(low, high - low)
    if step == 1 and isinstance(low, int) and high - low > _MOST_LISTED:
        return stats.randint(low, high + 1)
    return [round(low + step * n, 12) for n in range(round((high - low) / step) + 1)]
