"""The values to try for a parameter, as they are typed."""

import ast
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from dcv.cli.models import full_name
from dcv.cli.spec import MOST_CANDIDATES, check_limit, from_toml

_NUMBER = r"-?\d*\.?\d+(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"(log:)?({_NUMBER})\.\.({_NUMBER})(?::(\d+))?")
_WHOLE_STEPS = 20  # SciPy has no whole numbers on a log scale
_WORDS = {"none": None, "true": True, "false": False}


def read_space(space: Mapping[str, list[Any] | str], estimator: Any) -> dict[str, Any]:
    names, defaults = {key: full_name(key, estimator) for key in space}, estimator.get_params()
    return {name: _values(key, space[key], defaults[name]) for key, name in names.items()}


def grid_size(space: Mapping[str, Any]) -> int | None:
    """None if a parameter is drawn from a range."""
    if any(hasattr(values, "rvs") for values in space.values()):
        return None
    return math.prod(map(len, space.values()))


def _values(key: str, values: list[Any] | str, default: Any) -> Any:
    if isinstance(values, list):
        return list(map(from_toml, values))
    if found := _RANGE.fullmatch(values.replace(" ", "")):
        low, high = _value(found[2]), _value(found[3])
        is_whole = isinstance(low + high, int) and not isinstance(default, float)
        return _range(key, bool(found[1]), is_whole, low, high, found[4])
    # Commas inside brackets belong to one value, as in (50,50),(100,).
    texts = [text.strip() for text in re.findall(r"(?:\([^)]*\)|\[[^]]*]|\{[^}]*}|[^,])+", values)]
    if any(".." in text for text in texts):
        raise ValueError(
            f"{key}: write a range as 1..50, log:0.01..100 or 0..1:11; got {values!r}."
        )
    return list(map(_value, texts))


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return math.inf if text == "inf" else _WORDS.get(text.lower(), text)


def _range(key: str, is_log: bool, is_whole: bool, low: Any, high: Any, steps: str | None) -> Any:
    if not low < high or (is_log and low <= 0):
        raise ValueError(f"{key}: a range must rise, and with log: must start above 0.")
    if steps is not None or (is_log and is_whole):
        check_limit(n_points := int(steps or _WHOLE_STEPS), MOST_CANDIDATES, "candidates")
        points = (np.geomspace if is_log else np.linspace)(low, high, n_points)
        rounded = (round(p) if is_whole else float(f"{p:.6g}") for p in points.tolist())
        return list(dict.fromkeys(rounded))
    if is_log:
        return stats.loguniform(low, high)
    return stats.randint(low, high + 1) if is_whole else stats.uniform(low, high - low)
