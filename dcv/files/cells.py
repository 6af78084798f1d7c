"""Questions about columns of text cells."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# Missing in any column.
MISSING = (
    "",
    "NA",
    "N/A",
    "n/a",
    "NaN",
    "nan",
    "NULL",
    "null",
    "<NA>",
    "NaT",
    "?",
    r"\N",
    *_SPREADSHEET_ERRORS,
)
# Missing among numbers or dates, in any letter case. Among words they may be a category.
NO_NUMBER = {*map(str.lower, MISSING), "none", "missing", "-", "--", "\u2013", "\u2014", ".", ".."}
PADDING = " \t\r\n\u00a0\u200b\u202f\u3000\ufeff"
# A number, an amount, a date in figures or a time of day.
FIGURE = re.compile(r"[-+\u2212($€£¥ ]*[.,]?\d[-+\d.,/:'\sTZeE]*[%)$€£¥]?")


def is_name(cell: str) -> bool:
    return not FIGURE.fullmatch(cell) and cell.lower() not in NO_NUMBER


def trimmed(cells: Any) -> Any:
    return pc.utf8_trim(cells, PADDING)


def with_nulls(cells: Any, missing: Iterable[str]) -> Any:
    is_missing = is_among(cells, missing)
    if not pc.any(is_missing).as_py():
        return cells
    # Before Arrow 24, `if_else` on the cells themselves corrupts them if they are a slice.
    return cells.filter(pc.if_else(is_missing, None, True), null_selection_behavior="emit_null")


def matches(cells: Any, pattern: str) -> np.ndarray:
    return as_mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def is_among(cells: Any, values: Iterable[str]) -> Any:
    return pc.is_in(cells, pa.array(list(values), pa.string()))


def as_mask(flags: Any) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def normalized(cells: Any, form: Literal["NFC", "NFKC"]) -> Any:
    """Arrow's `utf8_normalize`, at least up to release 24, leaves accents apart in any form."""
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    distinct = pc.unique(cells).drop_null()
    forms = [unicodedata.normalize(form, cell) for cell in distinct.to_pylist()]
    return pa.array(forms, cells.type).take(pc.index_in(cells, distinct))


def composed(cells: Any) -> Any:
    """Text that looks the same is the same: one form for accents, and one kind of space."""
    if pc.all(pc.string_is_ascii(cells)).as_py():
        return cells
    return pc.replace_substring(normalized(cells, "NFC"), "\u00a0", " ")


def where_all(columns: Sequence[Any], cells: Sequence[str]) -> np.ndarray:
    """The positions of the rows that consist of these cells."""
    rows = np.flatnonzero(as_mask(pc.equal(columns[0], cells[0])))
    for column, cell in zip(columns[1:], cells[1:], strict=True):
        if rows.size:
            rows = rows[as_mask(pc.equal(column.take(rows), cell))]
    return rows
