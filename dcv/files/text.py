"""From a text file to a grid.

The libraries that only an untidy file needs are imported late, as they take longer than a read.
"""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from dcv.files.cells import PADDING, trimmed
from dcv.files.grid import HEAD_ROWS, Grid
from dcv.files.settings import Settings

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SEPARATORS = [",", ";", "\t", "|"]
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 2**15


def text_grid(path: Path, settings: Settings) -> Grid:
    data = _as_utf8(_uncompressed(path), settings.encoding)
    sample = "".join(islice(_lines(data), _SAMPLE_LINES))[:_SAMPLE_CHARACTERS]
    if not sample.strip():
        raise ValueError("The file is empty.")
    separator = settings.separator or _separator(sample, path)
    data = _without_spaces_before_quotes(data, separator.encode())
    head = islice(csv.reader(_lines(data), delimiter=separator), HEAD_ROWS)
    widths = Counter(len(row) for row in head if len(row) > 1)
    width = max(widths, key=lambda n: (widths[n], n), default=1)
    table, uneven = _parse(data, separator, width)
    lines = _first_lines(data, separator, len(table) + len(uneven))
    return Grid(
        list(map(trimmed, table.columns)),
        np.delete(lines, list(uneven)),
        {int(lines[row]): cells for row, cells in uneven.items()},
        usual_decimal=None if separator == ";" else ".",
    )


def _uncompressed(path: Path) -> bytes:
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    compression = infer_compression(path.name.lower())
    with path.open("rb") as file:
        return (compr[compression](file, mode="rb") if compression else file).read()


def _as_utf8(data: bytes, encoding: str | None) -> bytes:
    import chardet

    if encoding is None:
        found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
        encoding = found["encoding"]
    if encoding is None:
        raise ValueError("This is not a text file. If it is, name its encoding with --encoding.")
    try:
        return data.decode(encoding).removeprefix("\ufeff").replace("\0", "").encode()
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"The text cannot be decoded ({error}). Set --encoding.") from None


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _choices(path: Path) -> list[str]:
    """A TSV file does not quote its commas."""
    return ["\t", ";"] if ".tsv" in path.name.lower() else _SEPARATORS


def evident_separator(lines: list[str], path: Path) -> str | None:
    """The only one on the first line, if it cuts all the lines alike."""
    found = [each for each in _choices(path) if lines and each in lines[0]]
    widths = set(map(len, csv.reader(lines, delimiter=found[0]))) if len(found) == 1 else set()
    return found[0] if len(widths) == 1 and widths != {1} else None


def _separator(sample: str, path: Path) -> str:
    if evident := evident_separator(list(io.StringIO(sample, newline=""))[:-1], path):
        return evident
    import clevercsv

    choices = _choices(path)
    dialect = clevercsv.Detector().detect(sample, delimiters=choices, method="consistency")
    if dialect is None:
        raise ValueError("What separates the columns is not clear. Name it with --separator.")
    return dialect.delimiter or choices[0]  # a single column has none


def _without_spaces_before_quotes(data: bytes, separator: bytes) -> bytes:
    """Arrow takes a quote for one only at the very start of a cell."""
    if b'"' not in data or separator + b' "' not in data:
        return data
    quoted = rb'(?<![^\r\n%s]) *("[^"]*(?:""[^"]*)*")' % re.escape(separator)
    return re.sub(quoted, rb"\1", data)


def _parse(data: bytes, separator: str, width: int) -> tuple[Any, dict[int, list[str]]]:
    """The rows of this width, and the others by their position."""
    uneven = {}

    def set_aside(row: Any) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(width)))
    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        # With threads, Arrow does not know the numbers of the rows.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, {
        row: [cell.strip(PADDING) for cell in next(csv.reader([text], delimiter=separator))]
        for row, text in uneven.items()
    }


def _first_lines(data: bytes, separator: str, n_rows: int) -> np.ndarray:
    """The line on which each row starts. An unclosed quote, which swallows rows, is an error."""
    if b'"' not in data or data.count(b"\n") + (not data.endswith(b"\n")) == n_rows:
        return np.arange(1, n_rows + 1)
    starts, reader = [1], csv.reader(_lines(data), delimiter=separator, strict=True)
    try:
        for _ in reader:
            starts.append(reader.line_num + 1)
    except csv.Error as error:
        raise ValueError(f"A quote on line {starts[-1]} is not closed properly: {error}.") from None
    return np.array(starts[:-1])
