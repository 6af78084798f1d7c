"""Parameters as plain data, and as the names of candidates."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

_LONGEST_VALUE = 60


def is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(
        value, str | int | float | np.integer | np.floating | np.bool_
    )


def plain_params(settings: Iterable[Mapping[str, Any]]) -> tuple[dict[str, Any], ...]:
    shown: dict[int, tuple[Any, str]] = {}  # an estimator's repr is slow, and grids repeat it

    def plain(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        if type(value) is dict:
            return {plain(key): plain(item) for key, item in value.items()}
        if is_plain(value):
            return value.item() if isinstance(value, np.generic) else value
        if id(value) not in shown:
            shown[id(value)] = (value, " ".join(re.sub(r" at 0x\w+", "", repr(value)).split()))
        return shown[id(value)][1]

    return tuple({name: plain(value) for name, value in params.items()} for params in settings)


def params_texts(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Write settings as in "alpha=0.1". Steps are named only to tell two parameters apart."""
    short = {key: key.rpartition("__")[2] for key in set().union(*settings)}
    uses = Counter(short.values())
    labels = {key: f"{name if uses[name] == 1 else key}=" for key, name in short.items()}
    texts: list[str] = []
    # A column at a time, since a grid has long runs of candidates with the same parameters.
    for keys, alike in groupby(settings, tuple):
        run = list(alike)
        columns = [_labelled(labels[key], [each[key] for each in run]) for key in keys]
        texts += map(", ".join, zip(*columns, strict=True)) if keys else ["default"] * len(run)
    return texts


def _labelled(label: str, values: list[Any]) -> list[str]:
    if set(map(type, values)) != {float}:
        return [label + brief(value) for value in values]
    rounded = map("{:.4g}".format, values)
    return [
        label + (each if "." in each and "e" not in each else str(float(each))) for each in rounded
    ]


def names_from_params(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Name candidates by their parameters, with a number where names would not differ."""
    seen: dict[str, int] = {}
    names = []
    for text in params_texts(settings):
        seen[text] = times = seen.get(text, 0) + 1
        names.append(text if times == 1 else f"{text} #{times}")
    return names


def brief(value: Any) -> str:
    text = str(float(f"{value:.4g}")) if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
