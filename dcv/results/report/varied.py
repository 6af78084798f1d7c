"""The parameters in which a search's candidates differ."""

from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dcv.results.view import View

RACES = ("race", "halving")


class Parameter(NamedTuple):
    """A parameter that differs among candidates, and each one's value of it."""

    name: str
    values: list[Any]  # the distinct ones, in order
    places: np.ndarray  # each candidate's value, as its place among them
    is_numeric: bool

    @property
    def positions(self) -> np.ndarray:
        return np.array(self.values, float)[self.places] if self.is_numeric else self.places

    @property
    def scale(self) -> str:
        """The kind of axis: logarithmic if that spreads the values more evenly."""
        if not self.is_numeric or not 0 < 20 * self.values[0] <= self.values[-1]:
            return "linear"
        values = np.array(self.values, float)
        evenly = np.linspace(0, 1, len(values))
        logged, plain = (np.corrcoef(each, evenly)[0, 1] for each in (np.log(values), values))
        return "log" if logged > plain else "linear"


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def varied(view: View) -> list[Parameter]:
    """List the parameters that have more than one value."""
    memo, params = view.metrics[0].memo, view.record.params
    if varied not in memo:
        names = () if view.record.names else dict.fromkeys(chain.from_iterable(params))
        found = (_parameter(name, [each.get(name, "not set") for each in params]) for name in names)
        memo[varied] = [each for each in found if len(each.values) > 1]
    return memo[varied]


def _parameter(name: str, own: list[Any]) -> Parameter:
    if set(map(type, own)) in ({float}, {int}):
        numbers, places = np.unique(own, return_inverse=True)
        return Parameter(
            name, numbers.tolist(), places, bool(np.isfinite(numbers.astype(float)).all())
        )
    texts = list(map(repr, own))
    distinct = dict(zip(texts, own, strict=True))
    order = sorted(distinct, key=lambda text: _place(distinct[text]))
    values, place = [distinct[text] for text in order], {text: n for n, text in enumerate(order)}
    is_numeric = all(_is_number(value) and np.isfinite(value) for value in values)
    return Parameter(name, values, np.array([place[text] for text in texts]), is_numeric)


def _place(value: Any) -> tuple[int, float]:
    return (0, value) if _is_number(value) else (1, 0)


def comparable(view: View) -> list[Parameter]:
    """List the varied parameters; none after a race, which scored on different splits."""
    return [] if view.record.strategy in RACES else varied(view)
