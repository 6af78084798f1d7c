"""Questions about columns of text cells, which are Arrow arrays."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Missing in any column: the usual words, and a spreadsheet's errors.
MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "?", r"\N"]
MISSING += ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# Missing among numbers or dates, in any letter case. Among words they may be a category.
NO_NUMBER = {*map(str.lower, MISSING), "none", "missing", "-", "--", "\u2013", "\u2014", ".", ".."}
PADDING = " \t\r\n\x1a\u00a0\u200b\u202f\u3000\ufeff"
_FIRST_CELLS = 20  # these are tried first, since they rule out most columns
_as_array = lru_cache(lambda *values: pa.array(values, pa.string()))


def matches(cells: Any, pattern: str) -> np.ndarray:
    flags = pc.match_substring_regex(cells, f"^(?:{pattern})$")
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def all_match(cells: Any, pattern: str) -> bool:
    """Whether every cell that is not null matches."""
    first = cells[:_FIRST_CELLS].to_pylist()
    may = all(cell is None or re.fullmatch(pattern, cell) for cell in first)
    return may and bool(matches(cells.drop_null(), pattern).all())


def has_mark(cells: Any, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, mark)).as_py())


def is_among(cells: Any, values: Iterable[str]) -> np.ndarray:
    return pc.is_in(cells, _as_array(*values)).to_numpy(zero_copy_only=False)


def cast_or_none(cells: Any, kind: pa.DataType) -> np.ndarray | None:
    """The cells' values, if Arrow can read all of them as this type."""
    try:
        cells[:_FIRST_CELLS].cast(kind)
        return cells.cast(kind).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
