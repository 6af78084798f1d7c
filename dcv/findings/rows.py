"""The findings that need the rows, and so are made before the fits."""

from dcv.data.table import Table
from dcv.findings.duplicates import duplicate_rows
from dcv.findings.finding import Finding, attempt
from dcv.findings.folds import class_missing, ordered_rows
from dcv.findings.identifiers import id_column
from dcv.findings.leaks import target_leak
from dcv.findings.sample import sample_of
from dcv.findings.target import Target
from dcv.splits.recipes import Splits

# Rows and columns. A leak shows in few rows; a row and its copy are seldom both among few.
_WIDE, _LONG = (1000, 10_000), (2**15, 32)


def findings_of_splits(target: Target | None, splits: Splits, is_free: bool) -> list[Finding]:
    """`is_free` says that neither groups nor time decided the splits."""
    if target is None:
        return []
    checks = (ordered_rows, class_missing) if is_free else (class_missing,)
    return [found for check in checks if (found := attempt(check, target, splits))]


def findings_of_features(table: Table, target: Target | None, splits: Splits) -> list[Finding]:
    if (wide := attempt(sample_of, table.X, *_WIDE)) is None:
        return []
    is_whole = wide.values.shape == (table.n_rows, *getattr(table.X, "shape", (0, 1))[1:])
    long = wide if is_whole else attempt(lambda: sample_of(table.X, *_LONG, folded=True))
    in_time = table.time is not None
    found = (
        target and attempt(target_leak, wide, target, table.group_codes, in_time),
        attempt(id_column, wide, table.n_rows, in_time),
        long and attempt(duplicate_rows, long, target, splits),
    )
    return [finding for finding in found if finding]
