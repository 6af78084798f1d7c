"""What a record keeps so that a report can show the splits, and name the models."""

from dataclasses import replace
from typing import Any

import numpy as np

from dcv.results.params import is_plain
from dcv.results.record import TESTED, Design
from dcv.splits.bootstrap import Resamples
from dcv.splits.recipes import Splits

_MOST_SPLITS, _MOST_ROWS = 10, 200
_MOST_WINDOWS, _LONGEST_SPLITTER = 5000, 200


def sketched(
    design: Design, splits: Splits, time: np.ndarray | None = None, groups: Any = None
) -> Design:
    """Rows are in order of time, or else of their groups' codes."""
    if hasattr(splits, "design"):  # partitioned splits, whose rows are not listed here
        return design
    n_rows, keys = splits.n_rows, groups if time is None else time
    picked = np.linspace(0, n_rows - 1, min(n_rows, _MOST_ROWS)).round().astype(np.intp)
    picked = picked if keys is None else np.argsort(keys, kind="stable")[picked]
    lines = []
    for split in splits.block(range(min(len(splits), _MOST_SPLITS))).each:
        if isinstance(splits, Resamples):
            uses = np.bincount(split.train, minlength=n_rows).clip(max=2)
        else:
            uses = np.zeros(n_rows, np.int8)
            uses.put(split.train.astype(np.intp, copy=False), 1, mode="wrap")
        uses.put(split.test.astype(np.intp, copy=False), TESTED, mode="wrap")
        lines.append(uses[picked])
    starts: tuple[str, ...] = ()
    if time is not None and time.dtype.kind == "M" and len(splits) <= _MOST_WINDOWS:
        first = np.array([time[splits[number].test].min() for number in range(len(splits))])
        starts = tuple(np.datetime_as_string(first, unit="auto").tolist())
    return replace(design, sketch=np.array(lines, np.int8), window_starts=starts)


def splitter_text(cv: Any) -> str:
    """Not its repr: scikit-learn's changes the warning filters, which no thread may do."""
    if not hasattr(cv, "split"):
        return "listed by the caller"
    settings = getattr(cv, "cvargs", {}) | getattr(cv, "__dict__", {})
    shown = [
        f"{k}={v}" for k, v in settings.items() if k[0] != "_" and v is not None and is_plain(v)
    ]
    text = " with ".join(filter(None, [type(cv).__name__, ", ".join(shown)]))
    return text if len(text) <= _LONGEST_SPLITTER else type(cv).__name__


def model_text(model: Any) -> str:
    """By classes alone, since an estimator's repr is slow."""
    steps = getattr(model, "steps", None)
    if isinstance(steps, list):
        return " + ".join(model_text(step) for _, step in steps if hasattr(step, "fit"))
    inner = getattr(model, "estimator", None)
    if inner is not None and "estimator" not in model.get_params(deep=False):
        inner = None  # such as the tree that a forest keeps as its pattern
    return type(model).__name__ + ("" if inner is None else f" of {model_text(inner)}")
