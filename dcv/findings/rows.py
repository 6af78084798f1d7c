"""The findings that need the rows, and so are made before the fits."""

import numpy as np

from dcv.data.table import Table
from dcv.findings.duplicates import duplicate_rows
from dcv.findings.finding import Finding, attempt
from dcv.findings.folds import class_missing, ordered_rows
from dcv.findings.identifiers import id_column
from dcv.findings.leaks import target_leak
from dcv.findings.sample import balanced_rows, is_in_memory, sample_of, some_rows
from dcv.findings.target import Target
from dcv.splits.recipes import Splits

# A leak shows in few rows; a row and its copy are seldom both among few.
_WIDE_ROWS, _WIDE_COLUMNS = 1000, 10_000
_LONG_ROWS, _LONG_COLUMNS = 2**15, 32


def findings_of_splits(target: Target | None, splits: Splits, is_free: bool) -> list[Finding]:
    """`is_free` says that neither groups nor time decided the splits."""
    if target is None:
        return []
    checks = (ordered_rows, class_missing) if is_free else (class_missing,)
    return [found for check in checks if (found := attempt(check, target, splits))]


def findings_of_features(table: Table, target: Target | None, splits: Splits) -> list[Finding]:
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
        wide if is_whole else attempt(lambda: sample_of(table.X, many, _LONG_COLUMNS, folded=True))
    )
    in_time = table.time is not None
    found = (
        target and attempt(target_leak, wide, target, table.group_codes, in_time),
        attempt(id_column, wide, table.n_rows, in_time),
        long and attempt(duplicate_rows, long, target, splits),
    )
    return [finding for finding in found if finding]
