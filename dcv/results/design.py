"""From splits to the sizes, overlaps and sketch that a record keeps of them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dcv.data.table import Table
from dcv.results.params import is_plain
from dcv.results.record import TESTED, Design
from dcv.splits.bootstrap import Resamples
from dcv.splits.drawn import EachRowOut
from dcv.splits.recipes import Splits

_MOST_SPLITS, _MOST_ROWS = 10, 200
_MOST_WINDOWS, _LONGEST_SPLITTER = 5000, 200


def design_of(splits: Splits, table: Table | None = None) -> Design:
    """Describe splits, with the groups, time and weights of their table if it is given."""
    if hasattr(splits, "design"):  # they do not list their rows, and describe themselves
        design = splits.design()
        return replace(design, repeat_size=design.n_splits if design.kind == "folds" else 0)
    table = table or Table(None)
    codes = table.group_codes
    n_groups = None if codes is None else int(codes.max()) + 1
    design = replace(
        _sizes(splits, table.weights), n_groups=n_groups, in_time=table.time is not None
    )
    return _sketched(design, splits, table.time, codes)


def _sizes(splits: Splits, weights: np.ndarray | None) -> Design:
    n_rows, n_splits = splits.n_rows, len(splits)
    if isinstance(splits, Resamples):
        return Design("bootstrap", n_rows, n_splits, n_rows, n_rows / math.e, n_rows)
    tested = np.full(n_rows, isinstance(splits, EachRowOut))
    for number in range(n_splits):
        if tested.all():
            break
        tested[splits[number].test.astype(np.intp, copy=False)] = True
    train_size, test_size = map(float, splits.mean_sizes())
    n_tested = float(tested.sum())
    n_folds = max(1, round(n_tested / max(test_size, 1)))
    if weights is not None and weights[tested].any():
        n_tested = float(weights[tested].sum() ** 2 / np.square(weights[tested]).sum())
    kind: Any = "holdout" if n_splits == 1 else "folds"
    repeat = n_splits if isinstance(splits, EachRowOut) else _repeat_size(splits)
    return Design(
        kind, n_rows, n_splits, train_size, test_size, n_tested, n_folds, repeat_size=repeat
    )


def _repeat_size(splits: Splits) -> int:
    size, last_repeat = len(splits), np.full(splits.n_rows, -1)
    for number in range(len(splits)):
        test = splits[number].test.astype(np.intp, copy=False)
        if (last_repeat[test] == number // size).any():
            if number < 2 or size < len(splits):
                return 0
            size = number
        last_repeat[test] = number // size
    return 0 if len(splits) % size else size


def _sketched(design: Design, splits: Splits, time: np.ndarray | None, groups: Any) -> Design:
    """Add a picture of the first splits, with the rows in order of time or else of groups."""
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
    """Describe a splitter. scikit-learn's repr changes the warning filters, as no thread may."""
    if not hasattr(cv, "split"):
        return "listed by the caller"
    settings = getattr(cv, "cvargs", {}) | getattr(cv, "__dict__", {})
    shown = [
        f"{k}={v}" for k, v in settings.items() if k[0] != "_" and v is not None and is_plain(v)
    ]
    text = " with ".join(filter(None, [type(cv).__name__, ", ".join(shown)]))
    return text if len(text) <= _LONGEST_SPLITTER else type(cv).__name__
