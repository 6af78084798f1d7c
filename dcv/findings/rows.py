"""Checks that need the rows, and so are made before the fits: of the splits and the features."""

import re
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.data.table import Table
from dcv.findings.finding import Finding, attempt, listed
from dcv.findings.sample import (
    Sample,
    Target,
    balanced_rows,
    chance_distance,
    distance,
    is_in_memory,
    ranks_or_classes,
    sample_of,
    some_rows,
)
from dcv.findings.subjects import repeated_subjects
from dcv.splits.bootstrap import Resamples
from dcv.splits.recipes import Splits

_MOST_PAIRS = 2000
_FEWEST_TESTED = 4
_LEAST_CORRELATION, _LEAST_WHEN_STRATIFIED = 0.3, 0.5
_MOST_SPLITS, _MOST_ROWS_READ = 50, 2**21

# A leak shows in few rows; a row and its copy are seldom both among few.
_WIDE_ROWS, _WIDE_COLUMNS = 1000, 10_000
_LONG_ROWS, _LONG_COLUMNS = 2**15, 32

_FEWEST_ROWS_FOR_LEAK = 20  # beside those of the commonest target; with fewer, luck can look exact
_SUSPECTS = 32  # the columns that are sorted
_MOST_TERMS = 4
_WIDEST_SOLVED = 100
# Shares of the variation that are left unexplained.
_INFORMATIVE, _NEARLY, _TIGHTLY, _EXACTLY = 0.5, 5e-3, 1e-3, 1e-6

_FEWEST_ROWS_FOR_ID = 30
_NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(uu)?id|^id[\W_].*|^index|^unnamed: 0)$|[a-z]I[dD]$")
_MOST_REPEATED = 0.1  # beyond this, they are subjects with several rows
_TIES_EXPECTED = 12  # were the numbers drawn at random; then to see none is no luck

_FEWEST_COPIES, _LEAST_SHARE = 5, 0.02
_BEYOND_CHANCE = 50  # times the pairs of equal rows that independent columns would give
_LEAST_AGREEMENT = 0.9
_MOST_SPLITS_FOR_COPIES, _ENOUGH_TESTED = 100, 500


def findings_of_splits(target: Target | None, splits: Splits, is_free: bool) -> list[Finding]:
    """Run the checks of the splits. `is_free` says that neither groups nor time made them."""
    if target is None:
        return []
    checks = (ordered_rows, class_missing) if is_free else (class_missing,)
    return [found for check in checks if (found := attempt(check, target, splits))]


def ordered_rows(target: Target, splits: Splits) -> Finding | None:
    """Report a first split that tests runs of neighbours, if neighbours have like targets."""
    split, n_rows = splits[0], splits.n_rows
    if len(split.test) < _FEWEST_TESTED or split.train.max() < split.test.min():
        return None  # to test on the last rows only is a choice to move forward
    test = np.sort(split.test)
    if np.mean(np.diff(test) == 1) < (1 + len(test) / n_rows) / 2:
        return None
    before = np.arange(n_rows - 1) if n_rows <= _MOST_PAIRS else some_rows(n_rows - 1, _MOST_PAIRS)
    ranks = ranks_or_classes(target, np.concatenate([before, before + 1]))
    steps = distance(target, *ranks.reshape(2, -1))
    correlation, least = 1 - steps.mean() / chance_distance(target, ranks), _LEAST_CORRELATION
    if target.classes is not None and _is_stratified(target.values, test):
        if np.count_nonzero(np.diff(target.values)) < len(target.classes):
            return None  # sorted by class and nothing else, which strata undo
        least = _LEAST_WHEN_STRATIFIED
    if not correlation > max(least, 4 / np.sqrt(len(before))):
        return None
    text = (
        "The folds are not shuffled, and the rows are in some order: the targets of neighbours "
        f"correlate at {correlation:.2f}. Each fold is then unlike the rows trained on."
    )
    return Finding("ordered_rows", text)


def _is_stratified(classes: np.ndarray, test: np.ndarray) -> bool:
    due = np.bincount(classes) * len(test) / len(classes)
    return bool(np.abs(np.bincount(classes[test], minlength=len(due)) - due).max() <= 2)


def class_missing(target: Target, splits: Splits) -> Finding | None:
    """Report splits whose training or test rows lack a class.

    Resamples are left out: their odd draws are counted elsewhere.
    """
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


def findings_of_features(table: Table, target: Target | None, splits: Splits) -> list[Finding]:
    """Run the checks of the features, on bounded samples of the table."""

    def few(most: int) -> np.ndarray:
        if target is None or target.classes is None:
            return some_rows(table.n_rows, min(most, _WIDE_ROWS))
        return balanced_rows(target.values, min(most, _WIDE_ROWS))

    def many(most: int) -> np.ndarray:
        return some_rows(table.n_rows, min(most, _LONG_ROWS))

    wide = attempt(sample_of, table.X, few, _WIDE_COLUMNS) if is_in_memory(table.X) else None
    if wide is None:
        return []
    is_whole = wide.values.shape == (table.n_rows, *getattr(table.X, "shape", (0, 1))[1:])
    long = (
        wide if is_whole else attempt(lambda: sample_of(table.X, many, _LONG_COLUMNS, hashed=True))
    )
    in_time = table.time is not None
    copies = long and attempt(duplicate_rows, long, target, splits)
    # Whoever gives groups or time has said what new rows will have in common with these.
    is_unsaid = table.groups is None and not table.time_is_given
    telling = None if in_time or copies else long  # copies would look like subjects too
    found = (
        target and attempt(target_leak, wide, target, table.group_codes, in_time),
        attempt(id_column, table.X, wide, table.n_rows, in_time),
        attempt(repeated_subjects, table.X, telling, target, splits) if is_unsaid else None,
        copies,
    )
    return [finding for finding in found if finding]


def target_leak(
    sample: Sample, target: Target, groups: np.ndarray | None, in_time: bool
) -> Finding | None:
    """Report a feature, or a sum of a few, from which the target can be read."""
    values, rows = sample.values, sample.rows
    if values.shape[1] < 2:
        return None
    if groups is not None:
        # A group with one target is one piece of evidence, however many rows it has.
        order = np.lexsort((groups[rows], target.values[rows]))
        changes = (np.diff(groups[rows[order]]) != 0) | (np.diff(target.values[rows[order]]) != 0)
        kept = np.sort(order[np.r_[True, changes]])
        values, rows = values[kept], rows[kept]
    ranks = ranks_or_classes(target, rows)
    if len(rows) - np.bincount(ranks.astype(np.intp)).max() < _FEWEST_ROWS_FOR_LEAK:
        return None
    scaled, y = _standardised(values), _standardised(target.values[rows, None].astype(float))[:, 0]
    suspects = _suspects(scaled, target, ranks)
    # The last value of a slow series is close to the next, and is a fair feature.
    limit = _EXACTLY if in_time else _NEARLY
    shares = _unexplained(values[:, suspects], target, ranks)
    alone = suspects[shares <= limit]
    if len(alone) and target.classes is not None and np.median(shares) < _INFORMATIVE:
        # Most columns tell the classes apart, so they are just distant. Only a label is a leak.
        alone = alone[[_is_label(scaled[:, column], ranks) for column in alone]]
    if len(alone):
        names = listed([sample.name(column) for column in alone])
        subject = names if len(alone) == 1 else f"each of {names}"
        return Finding("target_leak", f"The target can be read from {subject} alone.")
    if target.classes is None and 0 < len(terms := _exact_terms(scaled, y)) <= _MOST_TERMS:
        names = listed([sample.name(column) for column in terms])
        return Finding("target_leak", f"The target is a linear combination of {names}.")
    return None


def _standardised(values: np.ndarray) -> np.ndarray:
    """Scale columns to mean 0 and length 1; 0 where a value is missing or a column constant."""
    present = np.isfinite(values)
    if present.all():
        centred = values - values.mean(axis=0)
    else:
        centred = np.where(present, values - values.mean(axis=0, where=present), 0)
    lengths = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    centred /= np.where(lengths > 0, lengths, 1)
    return centred


def _suspects(scaled: np.ndarray, target: Target, ranks: np.ndarray) -> np.ndarray:
    """Find the columns most correlated with the target, or with its commonest classes."""
    if scaled.shape[1] <= _SUSPECTS:
        return np.arange(scaled.shape[1])
    signals = ranks[:, None]
    if target.classes is not None:
        signals = signals == np.argsort(-np.bincount(ranks))[:_SUSPECTS]
    strength = np.square(_standardised(signals * 1.0).T @ scaled).sum(axis=0)
    return np.sort(np.argsort(-strength)[:_SUSPECTS])


def _unexplained(values: np.ndarray, target: Target, ranks: np.ndarray) -> np.ndarray:
    """Measure how far apart the targets of neighbours are, with rows sorted by each column.

    It is 1 for an unrelated column, and 0 for the target itself or any rising or falling function
    of it. Rows that tie in a column stay in their random order.
    """
    order = np.argsort(values.T, kind="stable")
    ordered, ideal = ranks[order], np.sort(ranks)
    steps = distance(target, ordered[:, 1:], ordered[:, :-1])
    least = distance(target, ideal[1:], ideal[:-1]).sum()
    chance = chance_distance(target, ranks)
    shares = (steps.sum(axis=1) - least) / (chance * len(ranks) - least)
    n_present = len(ranks) - np.isnan(values).sum(axis=0)
    for column in np.flatnonzero((n_present < len(ranks)) & (n_present > len(ranks) / 2)):
        own = ordered[column, : n_present[column]]  # the missing sort last
        expected = chance_distance(target, own) * len(own)
        if expected > chance * len(ranks) / 2:
            share = (steps[column, : len(own) - 1].sum() - least) / (expected - least)
            shares[column] = min(shares[column], share)
    return shares if chance * len(ranks) > 2 * least else np.ones(len(shares))


def _is_label(scaled: np.ndarray, classes: np.ndarray) -> bool:
    """Tell whether a column has few values, or hardly varies within a class."""
    means = np.bincount(classes, scaled) / np.bincount(classes).clip(1)
    is_tight = np.square(scaled - means[classes]).sum() <= _TIGHTLY
    return bool(is_tight or len(np.unique(scaled)) <= len(scaled) / 10)


def _exact_terms(scaled: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Find the columns that least squares needs to give the target exactly; none if it cannot."""
    n_rows, width = scaled.shape
    is_narrow = width <= min(_WIDEST_SOLVED, n_rows - _FEWEST_ROWS_FOR_LEAK / 2)
    pool = np.arange(width) if is_narrow else _greedy_pool(scaled, y)
    columns = scaled[:, pool]
    # The ridge shares a weight among collinear columns, and leaves the idle ones at 0.
    slopes = np.linalg.solve(columns.T @ columns + 1e-11 * np.eye(len(pool)), y @ columns)
    is_exact = np.square(y - columns @ slopes).sum() <= _EXACTLY
    return np.sort(pool[is_exact & (np.square(slopes) > _EXACTLY)])


def _greedy_pool(scaled: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Pick columns by orthogonal matching pursuit, with room for a few wrong picks."""
    pool: list[int] = []
    left = y
    for _ in range(2 * _MOST_TERMS):
        pool.append(int(np.abs(left @ scaled).argmax()))
        left = y - scaled[:, pool] @ np.linalg.lstsq(scaled[:, pool], y)[0]
    return np.unique(pool)


def id_column(X: Any, sample: Sample, n_rows: int, in_time: bool) -> Finding | None:
    """Report columns of whole numbers or single words that hardly repeat.

    In time, a counter may be a fair trend, so only its name can give it away.
    """
    values = sample.values
    if values.shape[1] < 2 or len(values) < _FEWEST_ROWS_FOR_ID:
        return None
    first = values[:_FEWEST_ROWS_FOR_ID]
    columns = np.flatnonzero((first == first.round()).all(axis=0))
    for part in (first, values):  # most columns repeat early
        ordered = np.sort(part[:, columns], axis=0)
        columns = columns[(ordered[1:] > ordered[:-1]).all(axis=0)]
    repeats = {
        sample.name(column): _share_repeated(X, sample.names[column])
        for column in columns.tolist()
        if _NAMED_AS_ID.search(str(sample.names[column]))
        or (not in_time and _looks_assigned(sample, column, n_rows))
    }
    if not (found := [name for name in repeats if repeats[name] < _MOST_REPEATED]):
        return None
    which = "Few values repeat" if any(map(repeats.get, found)) else "No value repeats"
    text = f"{which} in {listed(found)}, as in an id, which says nothing about new rows."
    return Finding("id_column", text)


def _share_repeated(X: Any, name: Any) -> float:
    """Count the repeats in a whole column, since a sample seldom holds both of two equal values."""
    if hasattr(X, "columns"):
        column = X[name]
    elif sp.issparse(X):
        column = X[:, [name]].toarray()
    else:
        column = np.asarray(X, object if isinstance(X, list | tuple) else None)
        column = column[:, *np.unravel_index(name, column.shape[1:])]
    return float(pd.Series(np.ravel(np.asarray(column))).duplicated().mean())


def _looks_assigned(sample: Sample, column: int, n_rows: int) -> bool:
    """Tell whether a column's values are too distinct, or too orderly, to be measurements."""
    if column in sample.originals:
        words = sample.originals[column][:_FEWEST_ROWS_FOR_ID]
        return all(isinstance(word, str) and " " not in word for word in words)
    numbers = sample.values[:, column]
    span = np.ptp(numbers)
    if (numbers != numbers.round()).any():
        return False
    counts_rows = span <= 3 * n_rows and (np.diff(numbers[sample.rows.argsort()]) > 0).all()
    return bool(counts_rows or len(numbers) ** 2 / (2 * span) >= _TIES_EXPECTED)


def duplicate_rows(sample: Sample, target: Target | None, splits: Splits) -> Finding | None:
    """Report test rows that have a copy among the training rows.

    Rows of a few discrete columns are often equal without being copies, and do no harm.
    """
    keys = _row_hashes(sample.values)
    ordered = np.sort(keys)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) < _FEWEST_COPIES:
        return None
    _, firsts, row_ids = np.unique(keys, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(firsts[row_ids] != np.arange(len(keys)))
    by_chance = _chance_of_equal_rows(sample.values[firsts]) * len(firsts) ** 2 / 2
    if len(repeats) < _BEYOND_CHANCE * by_chance:
        return None
    if target is not None:
        y = target.values[sample.rows]
        if np.mean(y[repeats] == y[firsts[row_ids[repeats]]]) < _LEAST_AGREEMENT:
            return None
    n_copied, n_tested = _count_leaked_copies(sample.rows, row_ids, splits)
    seen = len(keys) / splits.n_rows  # the chance that a row's copy is in the sample too
    if not n_copied or n_copied < _LEAST_SHARE * seen * n_tested:
        return None
    share = f"{'About' if seen == 1 else 'At least'} {n_copied / n_tested:.1%}"
    text = f"{share} of the test rows have a copy among the training rows, which flatters a model."
    return Finding("duplicate_rows", text)


def _row_hashes(values: np.ndarray) -> np.ndarray:
    """Hash each row."""
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    bits ^= bits >> 32  # whole numbers differ in their high bits only
    factors = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64)
    return bits @ (2 * factors + 1)


def _chance_of_equal_rows(distinct: np.ndarray) -> float:
    """Estimate the chance that two rows would be equal if the columns were independent."""
    chance, n = 1.0, len(distinct)
    for column in distinct.T:
        counts = np.unique(column, return_counts=True)[1]
        chance *= float(counts @ (counts - 1)) / (n * (n - 1)) if n > 1 else 1
    return chance


def _count_leaked_copies(rows: np.ndarray, row_ids: np.ndarray, splits: Splits) -> tuple[int, int]:
    """Count, over the first splits, the sampled test rows with a copy in training, and all."""
    n_copied = n_tested = 0
    for number in range(min(len(splits), _MOST_SPLITS_FOR_COPIES)):
        split = splits[number]
        trained, tested = (row_ids[np.isin(rows, side)] for side in (split.train, split.test))
        n_copied += int(np.isin(tested, trained).sum())
        n_tested += len(tested)
        if n_tested >= min(len(rows), _ENOUGH_TESTED):
            break
    return n_copied, n_tested
