"""The check for a feature that tells a model which subject a row is from."""

from typing import Any

import numpy as np
import pandas as pd

from dcv.data.subjects import is_named_as_time, repeated_id, subject_codes
from dcv.findings.finding import Finding
from dcv.findings.sample import Sample, Target, ranks_or_classes
from dcv.splits.recipes import Splits

_FEWEST_IN_PANEL, _FEWEST_ALIKE = 8, 15
_FEWEST_COLLISIONS = 12  # of entity and time, expected by chance; then to see none is no luck
_MOST_UNEXPLAINED = 0.2


def repeated_subjects(
    X: Any, sample: Sample | None, target: Target | None, splits: Splits
) -> Finding | None:
    """Report a column that looks like the id of subjects with rows on both sides of a split.

    It is known by its name or, given a sample, by its rows.
    """
    split = splits[0]
    if found := repeated_id(X):
        name, rows, codes = repr(str(found[0])), np.arange(splits.n_rows), found[1]
    elif sample is not None and (unnamed := _unnamed_subjects(sample, target)):
        name, rows, codes = sample.name(unnamed[0]), sample.rows, unnamed[1]
    else:
        return None
    trained, tested = (codes[np.isin(rows, side)] for side in (split.train, split.test))
    share = np.isin(tested, trained[trained >= 0]).mean()
    if not share > 0:
        return None
    text = (
        f"The values of {name} look like subjects that have several rows each, and {share:.0%} of "
        "the test rows are of one that was trained on. The scores are then for known subjects."
    )
    return Finding("repeated_subjects", text)


def _unnamed_subjects(sample: Sample, target: Target | None) -> tuple[int, np.ndarray] | None:
    times = [
        pd.factorize(sample.values[:, column])[0]
        for column, name in enumerate(sample.names)
        if is_named_as_time(name) or _holds_dates(sample, column)
    ]
    for column, name in enumerate(sample.names):
        values = sample.values[:, column]
        if is_named_as_time(name) or _holds_dates(sample, column) or _has_fractions(values):
            continue
        if (codes := subject_codes(values, _FEWEST_IN_PANEL)) is None:
            continue
        is_text = column in sample.originals
        n_runs = np.count_nonzero(np.diff(codes[sample.rows.argsort()])) + 1
        is_label = is_text or n_runs == codes.max() + 1
        if is_label and any(_is_panel(codes, time) for time in times):
            return column, codes
        if target is not None and _are_alike(codes, None if is_text else values, target, sample):
            return column, codes
    return None


def _holds_dates(sample: Sample, column: int) -> bool:
    return column in sample.originals and sample.originals[column].dtype.kind == "M"


def _has_fractions(values: np.ndarray) -> bool:
    return bool((values[:20] % 1 > 0).any())


def _is_panel(codes: np.ndarray, times: np.ndarray) -> bool:
    """Whether each entity has one row for each time, which chance would not give."""
    counts, shares = np.bincount(codes + 1), np.bincount(times + 1) / len(times)
    by_chance = float(counts @ (counts - 1) / 2 * (shares @ shares))
    n_collisions = len(codes) - len(np.unique((codes + 1) * (times.max() + 2) + times + 1))
    is_unique = n_collisions <= min(len(codes) / 100, by_chance / 10)
    return bool(is_unique and by_chance >= _FEWEST_COLLISIONS)


def _are_alike(
    codes: np.ndarray, numbers: np.ndarray | None, target: Target, sample: Sample
) -> bool:
    """Whether the rows of one label have nearly one target, though near numbers do not."""
    if codes.max() + 1 < _FEWEST_ALIKE:
        return False
    y = ranks_or_classes(target, sample.rows)
    if target.classes is not None:
        y = y == np.bincount(y).argmax()
    by_label = pd.Series(y * 1.0).groupby(codes if numbers is None else numbers)
    means, counts = by_label.mean(), by_label.size()
    within = (by_label.var(ddof=0) * counts).sum() / (counts.sum() - len(counts))
    if not within < _MOST_UNEXPLAINED * y.var():
        return False
    # The means at neighbouring values of a real amount are close. Those of ids are unrelated.
    return numbers is None or bool(np.square(np.diff(means)).mean() > means.var())
