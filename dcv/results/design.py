"""From splits to the sizes and overlaps that a record keeps of them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dcv.results.record import Design
from dcv.splits.bootstrap import Resamples
from dcv.splits.drawn import EachRowOut
from dcv.splits.recipes import Splits


def design_of(splits: Splits, weights: np.ndarray | None = None, **known: Any) -> Design:
    if hasattr(splits, "design"):  # partitioned splits, whose rows are not listed here
        design = splits.design()
        return replace(design, repeat_size=design.n_splits * (design.kind == "folds"), **known)
    n_rows, n_splits = splits.n_rows, len(splits)
    if isinstance(splits, Resamples):
        return Design("bootstrap", n_rows, n_splits, n_rows, n_rows / math.e, n_rows, **known)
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
    known["repeat_size"] = n_splits if isinstance(splits, EachRowOut) else _repeat_size(splits)
    return Design(kind, n_rows, n_splits, train_size, test_size, n_tested, n_folds, **known)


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
