"""From a study's `cv` to splits that respect its classes, groups and time."""

import copy
import warnings
from collections.abc import Iterable
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import sklearn.model_selection as sk
from sklearn.utils.multiclass import type_of_target

from dcv.core.anatomy import is_splitter, package_of
from dcv.core.seeds import derive_seed
from dcv.data.labels import class_codes
from dcv.data.rows import take
from dcv.data.survival import survival_fields
from dcv.data.table import Table
from dcv.splits.balanced_groups import balanced_folds
from dcv.splits.bootstrap import Bootstrap, Resamples
from dcv.splits.drawn import Listed, draw_splits
from dcv.splits.holdout import Holdout
from dcv.splits.recipes import Splits
from dcv.splits.rolling import Rolling

Pair = tuple[np.ndarray, np.ndarray]

DEFAULT_FOLDS = 5
# StratifiedGroupKFold weighs every fold for each group, which many groups neither need nor afford.
_MOST_GROUPS_PLACED_IN_TURN = 4096


def is_number(cv: Any) -> bool:
    return cv is None or (isinstance(cv, Integral) and not isinstance(cv, bool))


def is_share(cv: Any) -> bool:
    """Whether `cv` is the share of its rows that a model holds out."""
    return isinstance(cv, float | np.floating) and bool(0 < cv < 1)


def safe_splits(cv: Any, table: Table, classifies: bool, seed: int, repeats: int = 1) -> Splits:
    """Draw the splits, and refuse those that would leak."""
    n_folds = DEFAULT_FOLDS if cv is None else cv
    if repeats > 1:
        _check_repeatable(n_folds, table)
    if is_number(cv):
        # One generator through all repeats gives the folds of scikit-learn's repeated splitters.
        stream = np.random.RandomState(seed) if table.groups is None else None
        seeds = (stream or (derive_seed(seed, "repeat", n) if n else seed) for n in range(repeats))
        drawn = (_folds(n_folds, table, classifies, each, n) for n, each in enumerate(seeds))
        return Listed(chain.from_iterable(drawn), table.n_rows)
    if type(cv) is Bootstrap:
        _refuse_resampling_in_time(table)
        return Resamples(cv.draws(table.X, table.y, table.groups), cv.n_replicates, table.n_rows)
    if is_splitter(cv):
        splits = _draw(cv, table)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        splits = Listed(cv, table.n_rows)
    else:
        raise TypeError(
            f"cv must be a number of folds, a splitter or pairs of row numbers; got {cv!r}."
        )
    if not len(splits):
        raise ValueError("cv gave no splits. An iterator can be used only once.")
    is_trusted = type(cv) is Rolling or (
        package_of(cv) == "sklearn" and not hasattr(cv, "test_fold")
    )
    if table.groups is not None or table.time_is_given or not is_trusted:
        name = type(cv).__name__ if is_splitter(cv) else "cv"
        for number in range(len(splits)):
            _check(splits[number], table, f"Split {number} of {name}")
    return splits


def set_aside(test_size: Any, cv: Any, table: Table, classifies: bool, seed: int) -> Pair:
    """Divide the rows into those to search and those to test on: the latest, if in time."""
    holdout = Holdout(test_size, seed, stratify=has_strata(table, classifies))
    if table.time is None:
        try:
            return next(holdout.split(table.X, table.y, table.groups))
        except ValueError:  # a class too rare for both sides; any other cause is raised again
            return next(Holdout(test_size, seed).split(table.X, table.y, table.groups))
    size = int(np.ceil(test_size * table.n_rows)) if test_size < 1 else int(test_size)
    gap, horizon = getattr(cv, "gap", 0), getattr(cv, "horizon", None)
    latest = Rolling(1, test_size=size, gap=gap, horizon=horizon, time=table.time)
    return _without_shared_groups(next(latest.split(table.X)), table)


def has_strata(table: Table, classifies: bool) -> bool:
    """Whether splits can keep the shares of a classifier's classes, or of a survival's events."""
    if survival_fields(y := table.y):
        return True
    if y is None or not classifies:
        return False
    # Only floats must all be read to tell classes from amounts.
    sample = y if np.asarray(y).dtype.kind == "f" else take(y, np.arange(min(2, table.n_rows)))
    return type_of_target(sample) in ("binary", "multiclass")


def _check_repeatable(cv: Any, table: Table) -> None:
    codes = table.group_codes
    if not is_number(cv):
        reason = "cv gives its own splits. Pass a number as cv, or a splitter that repeats"
    elif table.time is not None:
        reason = (
            "folds that move forward in time have one order. Pass more of them as cv, or "
            "time=False if order does not matter"
        )
    elif cv == (table.n_rows if codes is None else codes.max() + 1):
        reason = f"each of the {cv} folds tests one row or group in any shuffle. Use fewer folds"
    else:
        return
    raise ValueError(f"repeats shuffles a number of folds anew, but {reason}.")


def _folds(n_folds: int, table: Table, classifies: bool, seed: Any, repeat: int) -> list[Pair]:
    if n_folds < 2:
        raise ValueError(
            f"cv={n_folds} is too few folds: it takes 2 or more. For one split, use "
            "dcv.splits.Holdout."
        )
    codes = table.group_codes
    n_units, units = (table.n_rows, "rows") if codes is None else (int(codes.max()) + 1, "groups")
    if n_folds > n_units:
        raise ValueError(f"cv={n_folds} asks for more folds than there are {units}: {n_units}.")
    if table.time is not None:
        windows = Rolling(n_folds, time=table.time).split(table.X)
        return [_without_shared_groups(window, table) for window in windows]
    plain, stratified = sk.KFold, sk.StratifiedKFold
    if codes is not None:
        plain, stratified = sk.GroupKFold, sk.StratifiedGroupKFold
    rows = np.empty((table.n_rows, 0))
    if has_strata(table, classifies):
        classes = class_codes(table.y, table.n_rows)
        # StratifiedGroupKFold shuffles only like groups, so its repeats would hardly differ.
        if codes is not None and (repeat or n_units > _MOST_GROUPS_PLACED_IN_TURN):
            fold = balanced_folds(codes, classes, n_folds, np.random.RandomState(seed))[codes]
            return [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in range(n_folds)]
        if np.bincount(classes).max() >= n_folds:
            with warnings.catch_warnings(action="ignore"):  # of a class rarer than the folds
                splitter = stratified(n_folds, shuffle=True, random_state=seed)
                folds = list(splitter.split(rows, classes, codes))
            if all(len(test) for _, test in folds):
                return folds
    return list(plain(n_folds, shuffle=True, random_state=seed).split(rows, None, codes))


def _without_shared_groups(pair: Pair, table: Table) -> Pair:
    train, test = pair
    if (codes := table.group_codes) is not None:
        train = train[~np.isin(codes[train], codes[test])]
        if not len(train):
            raise ValueError(
                "Every group that could be trained on is also in the test window, so the splits "
                "cannot both keep groups whole and move forward in time. Leave out groups to "
                "score the future of known groups, or pass time=False to score new groups."
            )
    return train, test


def _draw(splitter: Any, table: Table) -> Splits:
    if isinstance(splitter, Rolling) and table.time is not None:
        splitter = splitter.with_time(table.time)
    elif isinstance(getattr(splitter, "random_state", None), np.random.RandomState):
        splitter = copy.deepcopy(splitter)  # drawing would move the user's generator on
    ignores_groups = package_of(splitter) == "sklearn" and "Group" not in type(splitter).__name__
    metadata = {} if table.groups is None or ignores_groups else {"groups": table.groups}
    return draw_splits(splitter, table.X, table.y, **metadata)


def _refuse_resampling_in_time(table: Table) -> None:
    if table.time is not None:
        reason = "time is given" if table.time_is_given else "they are sorted by date"
        raise ValueError(
            f"These rows are in time ({reason}), and a model refitted on a resample would see "
            "the future. Use dcv.evaluate, whose folds move forward, and "
            "dcv.bootstrap_predictions(block=...) on its predictions; or pass time=False if "
            "order does not matter."
        )


def _check(split: Any, table: Table, name: str) -> None:
    train, test = split.train, split.test
    for rows, side in ((train, "training"), (test, "test")):
        if not rows.size:
            raise ValueError(f"{name} has no {side} rows.")
        is_index = rows.ndim == 1 and rows.dtype.kind == "i"
        if not is_index or rows.min() < 0 or rows.max() >= table.n_rows:
            raise ValueError(
                f"{name} must give {side} rows as numbers from 0 to {table.n_rows - 1}."
            )
    if np.isin(test, train).any():
        raise ValueError(f"{name} tests on rows that it trains on. Keep the two apart.")
    codes = table.group_codes
    if codes is not None and np.isin(codes[test], codes[train]).any():
        raise ValueError(
            f"{name} cuts through groups: one has rows on both sides. Pass a number as cv, or a "
            "splitter that keeps groups whole, such as GroupKFold or GroupShuffleSplit."
        )
    time = table.time
    if time is not None and table.time_is_given and time[train].max() > time[test].min():
        raise ValueError(
            f"{name} trains on the future: rows later in time than some that it tests. Pass a "
            "number or dcv.splits.Rolling as cv, or time=False if order does not matter."
        )
