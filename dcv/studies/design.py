"""What a study records about its splits."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.multiclass import type_of_target

from dcv.data.labels import label_codes
from dcv.data.table import Table
from dcv.results.design import design_of
from dcv.results.record import Design, HeldOut, Measure
from dcv.results.sketch import splitter_text
from dcv.splits.bootstrap import Resamples
from dcv.splits.recipes import Splits
from dcv.splits.safe import is_number
from dcv.stats.jackknife import rows_per_block

# With more rows or groups than this outside the commonest class, an odd draw has no chance.
_FEW_UNITS = 50
_NEED_SEVERAL_ROWS = (
    "auc f1 fbeta r2 d2_ precision recall jaccard balanced matthews explained kappa"
)
_ABSOLUTE_ON_ONE_ROW = "root_mean max_error median_absolute"


def describe_splits(table: Table, splits: Splits, classifies: bool) -> Design:
    codes = table.group_codes
    design = design_of(
        splits,
        table.weights,
        n_groups=None if codes is None else int(codes.max()) + 1,
        in_time=table.time is not None,
    )
    if isinstance(splits, Resamples):
        return replace(design, odd_draws=_odd_draws(table, splits, classifies))
    return design


def describe_splitter(cv: Any, table: Table, classifies: bool) -> str:
    if not is_number(cv):
        return splitter_text(cv)
    if table.time is not None:
        return "expanding windows, each tested on the rows that follow it in time"
    units = "" if table.groups is None else " of whole groups"
    return f"shuffled folds{units}{', stratified where the classes allowed' * classifies}"


def check_metrics_suit(measures: tuple[Measure, ...], design: Design) -> None:
    for measure in measures if design.test_size == 1 and design.kind != "bootstrap" else ():
        function = measure.recipe["function"] if measure.recipe else ""
        if any(word in function for word in _NEED_SEVERAL_ROWS.split()):
            raise ValueError(
                f"{measure.name} has no value on one row, which is all that each split tests, as "
                "in leave-one-out. Use k-fold, such as cv=10, or a metric like mae or accuracy."
            )
        if any(word in function for word in _ABSOLUTE_ON_ONE_ROW.split()):
            raise ValueError(
                f"{measure.name} is just an absolute error on one row, which is all that each "
                "split tests, as in leave-one-out. Use k-fold, such as cv=10, or mse or mae."
            )


def with_held_out(design: Design, table: Table, splits: Splits, numbering: Any = None) -> Design:
    """`numbering` gives the position in the user's data of each row of the table."""
    tests = [splits[number].test for number in range(len(splits))]
    rows = np.concatenate(tests)
    targets, weights, groups = (
        None if values is None else values[rows]
        for values in (_plain_targets(table.y), table.weights, table.group_codes)
    )
    starts = np.cumsum([0, *map(len, tests)])
    shown = rows if numbering is None else numbering[rows]
    return replace(design, held_out=HeldOut(shown, starts, targets, weights, groups))


def _plain_targets(y: Any) -> np.ndarray | None:
    if y is None or sp.issparse(y):
        return None
    values = np.asarray(y)
    values = np.array(values.tolist()) if values.dtype == object else values
    values = values[:, 0] if values.shape[1:] == (1,) else values
    return None if values.dtype == object else values


def _odd_draws(table: Table, splits: Resamples, classifies: bool) -> dict[str, np.ndarray]:
    n_rows = table.n_rows
    units = np.arange(n_rows) if table.group_codes is None else table.group_codes
    classes, others = None, units
    if classifies and type_of_target(table.y) in ("binary", "multiclass"):
        classes = label_codes(table.y, n_rows, "y").astype(int)
        others = units[classes != np.bincount(classes).argmax()]
    if np.count_nonzero(np.bincount(others)) > _FEW_UNITS:
        return {}
    found = []
    for start in range(0, len(splits), step := rows_per_block(n_rows)):
        left_out = splits.draws.counts(range(len(splits))[start : start + step]) == 0
        sides = (_is_one_class(classes, side) for side in (~left_out, left_out))
        found.append([~left_out.any(axis=1), *sides])
    codes = ("nothing_left_out", "one_class_drawn", "one_class_left_out")
    marked = zip(codes, np.concatenate(found, axis=1), strict=True)
    return {code: np.flatnonzero(is_odd) for code, is_odd in marked if is_odd.any()}


def _is_one_class(classes: np.ndarray | None, present: np.ndarray) -> np.ndarray:
    if classes is None:
        return np.zeros(len(present), bool)
    first = classes[present.argmax(axis=1), None]
    return present.any(axis=1) & ~(present & (classes != first)).any(axis=1)
