"""The quick way, for a CSV file as programs write them: Arrow parses it straight into types.

It may decline, but never differs from reading every cell as text first.
"""

import csv
import io
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from dcv.files.cells import MISSING, is_name, trimmed, with_nulls
from dcv.files.columns import Column
from dcv.files.layout import find_header, is_total
from dcv.files.names import may_be_index, named_columns, without
from dcv.files.numbers import EXACT_DIGITS
from dcv.files.settings import Settings
from dcv.files.text import evident_separator

_HEAD_BYTES, _HEAD_LINES = 2**13, 5
_LEAST_BLOCK_BYTES, _BLOCK_BYTES_FOR_A_COLUMN = 2**19, 2**13


class _Irregular(Exception):
    pass


def regular_table(path: Path, settings: Settings, notes: list[str]) -> pd.DataFrame | None:
    if settings != Settings(drop=settings.drop, dates=settings.dates) or not path.is_file():
        return None  # a pipe can be read only once
    try:
        header, table = _parse(path)
        _check_rows(table)
        cells = list(map(_values, table.columns))
    except (_Irregular, OSError, ValueError, csv.Error):
        return None
    lines, said = np.arange(2, len(table) + 2), list[str]()
    named = without(named_columns(header, cells, said), settings.drop)
    columns = [Column(name, values, lines, settings, said) for name, values in named.items()]
    if any(column.is_in_doubt or column.decimal == "," for column in columns):
        return None  # then it matters how the parsed numbers were written
    notes += said
    typed = (column.settled(None, None) for column in columns)
    return pd.DataFrame(dict(zip(named, typed, strict=True)), copy=False)


def _parse(path: Path) -> tuple[list[str], Any]:
    """The first rows choose the types, and Arrow refuses a later row that does not fit."""
    with io.BufferedReader(pa.input_stream(path)) as file:
        head = file.readlines(_HEAD_BYTES) + list(islice(file, _HEAD_LINES))
    lines = [line.decode() for line in head[: 1 + _HEAD_LINES]]
    separator = evident_separator(lines, path)
    if separator in (None, ";") or len(lines) < 2:  # with semicolons, 1.234 may be thousands
        raise _Irregular
    header = _header(lines, separator)
    reading = arrow_csv.ReadOptions(column_names=list(map(str, range(len(header)))), skip_rows=1)
    parsing = arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False)
    converting = arrow_csv.ConvertOptions(
        null_values=MISSING,
        strings_can_be_null=True,
        true_values=["true", "True", "TRUE"],
        false_values=["false", "False", "FALSE"],
    )
    reading.use_threads = False
    found = arrow_csv.read_csv(pa.BufferReader(b"".join(head)), reading, parsing, converting)
    types = list(map(_type, header, found.schema.types))
    # A word above numbers is what makes Arrow refuse a header that comes again.
    if not any(pa.types.is_floating(t) and is_name(n) for n, t in zip(header, types, strict=True)):
        raise _Irregular
    converting.column_types = dict(zip(reading.column_names, types, strict=True))
    reading.use_threads = True
    reading.block_size = max(_LEAST_BLOCK_BYTES, _BLOCK_BYTES_FOR_A_COLUMN * len(header))
    table = arrow_csv.read_csv(path, reading, parsing, converting)
    if not header[0] and table.column(0).null_count:
        raise _Irregular
    return header, table


def _header(lines: list[str], separator: str) -> list[str]:
    first = lines[0].removeprefix("\ufeff")
    rows = csv.reader([first, *lines[1:]], delimiter=separator)
    head = {line: [cell.strip() for cell in row] for line, row in enumerate(rows, 1)}
    is_plain = first.rstrip("\r\n").replace(separator, "").isprintable() and ' "' not in first
    is_plain &= len(head) == len(lines)
    if not (is_plain and all(head[1][1:]) and find_header(head) == 1):
        raise _Irregular
    return head[1]


def _type(name: str, found: Any) -> Any:
    if may_be_index(name):
        return pa.large_string()
    if pa.types.is_integer(found) or pa.types.is_floating(found):
        return pa.float64()  # as integers, Arrow would take 0x1F
    if pa.types.is_date(found) or (pa.types.is_timestamp(found) and found.tz is None):
        return pa.timestamp("us")
    return found if pa.types.is_boolean(found) else pa.large_string()


def _check_rows(table: Any) -> None:
    """No row may be empty, and the last may not hold totals."""
    columns = table.columns
    last = next((cell for column in columns if (cell := column[-1]).is_valid), None)
    if last is None or is_total(str(last)):
        raise _Irregular
    parsed = [column for column in columns if column.type != pa.large_string()]
    if all(column.null_count for column in parsed):
        is_empty = np.logical_and.reduce([column.is_null().to_numpy() for column in parsed])
        for column in columns:
            if column.type == pa.large_string():
                cells = with_nulls(trimmed(column.filter(is_empty)), MISSING)
                is_empty[is_empty] = cells.is_null().to_numpy()
        if is_empty.any():
            raise _Irregular


def _values(column: Any) -> Any:
    if column.type == pa.large_string():
        return _text(column.combine_chunks())
    if column.type == pa.bool_() and column.null_count:
        return pd.BooleanDtype().__from_arrow__(column)
    return _numbers(column) if column.type == pa.float64() else column.to_numpy()


def _numbers(column: Any) -> np.ndarray:
    n_missing = column.null_count
    if not n_missing and column[0].as_py().is_integer():
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    values = column.to_numpy()
    n_exact = np.count_nonzero(abs(values.astype(float, copy=False)) < 10**EXACT_DIGITS)
    if n_exact + n_missing < len(values):
        raise _Irregular  # infinity, a NaN spelled in a rare way, or a long code
    return values


def _text(cells: Any) -> Any:
    """Trimmed, which the bytes at the ends of the cells usually show to be needless."""
    _, offsets, characters = cells.buffers()
    starts = np.frombuffer(offsets, np.int64, len(cells) + 1)
    if starts[-1]:
        codes = np.frombuffer(characters, np.int8, starts[-1])  # negative beyond ASCII
        if (lowest := codes.view(np.uint8).min()) < ord(" "):  # such as a cell of two lines
            raise _Irregular
        ends = (codes.take(starts + step, mode="clip") for step in (0, -1))
        if (lowest == ord(" ") or codes.min() < 0) and min(map(np.min, ends)) <= ord(" "):
            cells = with_nulls(trimmed(cells), MISSING)
            if pc.any(pc.starts_with(cells, '"')).as_py():  # a quote that Arrow did not see
                raise _Irregular
    return pa.chunked_array([cells])
