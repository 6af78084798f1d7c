"""The parameters that a search varied, and the kind of axis that suits each."""

from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dcv.results.record import short_names
from dcv.results.view import View

RACES = ("race", "halving")
_CROWDED = 0.2  # of the gap that values would have if they were evenly spaced
_MOST_LISTED = 20


class Parameter(NamedTuple):
    """A parameter that differs among candidates, and each one's value of it."""

    name: str
    values: list[Any]  # the distinct ones, in order
    places: np.ndarray  # each candidate's value, as its place among them
    is_numeric: bool
    scale: str | None = None  # "linear" or "log"; None spaces the values evenly

    @property
    def positions(self) -> np.ndarray:
        """Each candidate's position on the axis."""
        return self.places if self.scale is None else np.array(self.values, float)[self.places]


def _scale(values: list[Any], is_drawn: bool) -> str | None:
    """Choose the scale that spreads numbers more evenly; None if they pile up on both."""
    spreads = {"linear": np.array(values, float)}
    if 0 < 20 * values[0] <= values[-1]:
        spreads["log"] = np.log(spreads["linear"])
    gaps = {
        scale: np.diff(each) * (len(each) - 1) / np.ptp(each) for scale, each in spreads.items()
    }
    scale = min(gaps, key=lambda scale: np.abs(np.cumsum(gaps[scale] - 1)).sum())
    # Some values that were drawn lie close by chance, but each of a short list must be seen.
    allowed = 0.5 if is_drawn or len(values) > _MOST_LISTED else 0
    return scale if np.mean(gaps[scale] < _CROWDED) <= allowed else None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def varied(view: View) -> list[Parameter]:
    """List the parameters that have more than one value."""
    memo, params = view.metrics[0].memo, view.record.params
    if varied not in memo:
        keys = () if view.record.names else dict.fromkeys(chain.from_iterable(params))
        names = short_names(params)
        is_drawn = view.record.strategy not in (None, "grid") or "Random" in view.record.call
        found = (_parameter(names[k], [each.get(k, "not set") for each in params]) for k in keys)
        memo[varied] = [
            each._replace(scale=_scale(each.values, is_drawn)) if each.is_numeric else each
            for each in found
            if len(each.values) > 1
        ]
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
