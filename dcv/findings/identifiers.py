"""Columns that name their rows."""

import re

import numpy as np

from dcv.findings.finding import Finding, listed
from dcv.findings.sample import Sample

_FEWEST_ROWS = 30
_NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(uu)?id|^id[\W_].*|^index|^unnamed: 0)$|[a-z]I[dD]$")
_TIES_EXPECTED = 12  # were the numbers drawn at random; then to see none is no luck


def id_column(sample: Sample, n_rows: int, in_time: bool) -> Finding | None:
    """Whole numbers or single words that never repeat. In time, a counter may be a fair trend."""
    values = sample.values
    if values.shape[1] < 2 or len(values) < _FEWEST_ROWS:
        return None
    first = values[:_FEWEST_ROWS]
    columns = np.flatnonzero((first == first.round()).all(axis=0))
    for part in (first, values):  # most columns repeat early
        ordered = np.sort(part[:, columns], axis=0)
        columns = columns[(ordered[1:] > ordered[:-1]).all(axis=0)]
    found = [
        sample.name(column)
        for column in columns.tolist()
        if _NAMED_AS_ID.search(str(sample.names[column]))
        or (not in_time and _looks_assigned(sample, column, n_rows))
    ]
    if not found:
        return None
    text = f"No value repeats in {listed(found)}, as in an id, which says nothing about new rows."
    return Finding("id_column", text)


def _looks_assigned(sample: Sample, column: int, n_rows: int) -> bool:
    if column in sample.originals:
        words = sample.originals[column][:_FEWEST_ROWS]
        return all(isinstance(word, str) and " " not in word for word in words)
    numbers = sample.values[:, column]
    span = np.ptp(numbers)
    if (numbers != numbers.round()).any():
        return False
    counts_rows = span <= 3 * n_rows and (np.diff(numbers[sample.rows.argsort()]) > 0).all()
    return bool(counts_rows or len(numbers) ** 2 / (2 * span) >= _TIES_EXPECTED)
