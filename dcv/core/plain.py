"""Parameters as plain values, which can be shown and stored."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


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
