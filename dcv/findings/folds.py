"""Splits that are not fair samples of the target."""

import numpy as np

from dcv.findings.finding import Finding, listed
from dcv.findings.sample import some_rows
from dcv.findings.target import Target, chance_unlikeness, levelled, unlikeness
from dcv.splits.bootstrap import Resamples
from dcv.splits.recipes import Splits

_MOST_PAIRS = 2000
_FEWEST_TESTED = 4
_LEAST_LIKENESS, _LEAST_WHEN_STRATIFIED = 0.3, 0.5
_MOST_SPLITS, _MOST_ROWS_READ = 50, 2**21


def ordered_rows(target: Target, splits: Splits) -> Finding | None:
    """The first split tests runs of neighbours, and neighbours have like targets."""
    split, n_rows = splits[0], splits.n_rows
    if len(split.test) < _FEWEST_TESTED or split.train.max() < split.test.min():
        return None  # to test on the last rows only is a choice to move forward
    test = np.sort(split.test)
    if np.mean(np.diff(test) == 1) < (1 + len(test) / n_rows) / 2:
        return None
    before = np.arange(n_rows - 1) if n_rows <= _MOST_PAIRS else some_rows(n_rows - 1, _MOST_PAIRS)
    levels = levelled(target, np.concatenate([before, before + 1]))
    steps = unlikeness(target, *levels.reshape(2, -1))
    likeness, least = 1 - steps.mean() / chance_unlikeness(target, levels), _LEAST_LIKENESS
    if target.classes is not None and _is_stratified(target.values, test):
        if np.count_nonzero(np.diff(target.values)) < len(target.classes):
            return None  # sorted by class and nothing else, which strata undo
        least = _LEAST_WHEN_STRATIFIED
    if not likeness > max(least, 4 / np.sqrt(len(before))):
        return None
    text = (
        "The folds are not shuffled, and the rows are in some order: the targets of neighbours "
        f"correlate at {likeness:.2f}. Each fold is then unlike the rows trained on."
    )
    return Finding("ordered_rows", text)


def _is_stratified(classes: np.ndarray, test: np.ndarray) -> bool:
    due = np.bincount(classes) * len(test) / len(classes)
    return bool(np.abs(np.bincount(classes[test], minlength=len(due)) - due).max() <= 2)


def class_missing(target: Target, splits: Splits) -> Finding | None:
    """Resamples are left out: their odd draws are counted elsewhere."""
    if target.classes is None or isinstance(splits, Resamples):
        return None
    n_classes = len(target.classes)
    n_read = min(len(splits), _MOST_SPLITS, max(1, _MOST_ROWS_READ // splits.n_rows))
    sides = [
        side for split in splits.block(range(n_read)).each for side in (split.train, split.test)
    ]
    counts = [np.bincount(target.values[rows], minlength=n_classes) for rows in sides]
    lacks = (np.array(counts) == 0).reshape(n_read, 2, n_classes)
    if max(map(len, sides[1::2])) == 1:  # leave-one-out tests one class by design
        lacks[:, 1] = False
    for side, name in enumerate(("training", "test")):
        if n_splits := np.count_nonzero(lacks[:, side].any(axis=1)):
            labels = listed(list(map(repr, target.classes[lacks[:, side].any(axis=0)].tolist())))
            among = f"{n_read}" if n_read == len(splits) else f"the first {n_read}"
            text = f"The {name} rows of {n_splits} of {among} splits lack a class ({labels})."
            return Finding("class_missing", text)
    return None
