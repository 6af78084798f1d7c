"""A text file or a sheet as a grid of trimmed cells, before its header and types are known."""

import io
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.compression import compr
from fsspec.utils import infer_compression
from pyarrow import csv
from python_calamine import CalamineWorkbook

from dcv.core.errors import did_you_mean
from dcv.files.cells import PADDING
from dcv.files.settings import Settings

Rows = dict[int, list[str]]  # by the line on which each starts

HEAD_ROWS = 200
# Left to choose freely, chardet takes many Western tables for Chinese or Central European.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SEPARATORS = ",\t;|"
_LINE_END = r"\r\n|\r|\n"
_QUOTED = rb'"[^"]*(?:""[^"]*)*'  # up to its closing quote
_UNLIKE_A_CELL = re.compile(r"[\t;|]|,(?![\d ])")  # a comma may be a decimal mark, or in a phrase


@dataclass
class Grid:
    columns: list[Any]  # Arrow arrays of text
    lines: np.ndarray  # where in the file each of their rows starts
    uneven: Rows = field(default_factory=dict)  # the rows of another width
    usual_decimal: str | None = "."  # what 1.234 means if nothing else tells

    def rows(self, positions: Any) -> Rows:
        positions = np.asarray(positions, int)
        cells = zip(*(c.take(positions).to_pylist() for c in self.columns), strict=True)
        return dict(zip(self.lines[positions].tolist(), map(list, cells), strict=True))


class _Fit(NamedTuple):
    """How well a separator suits the first lines of a file. The greatest fit is the best."""

    is_evident: bool  # it is the only one on the first line, and cuts every line alike
    score: int  # the rows of the usual width, and their cells that hold no other separator
    wins_ties: bool  # a comma is the likeliest to be mere text
    width: int


def sheet_grid(path: Path, settings: Settings, notes: list[str]) -> Grid:
    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if settings.sheet not in (None, *names):
            hint = did_you_mean(settings.sheet, names) or f" The sheets are {names}."
            raise ValueError(f"There is no sheet {settings.sheet!r}.{hint}")
        wanted = [settings.sheet] if settings.sheet else names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
        filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise ValueError("The sheet is empty.")
    sheet = max(filled, key=lambda sheet: sheet.height * sheet.width)
    if len(filled) > 1:
        notes.append(f"Read {sheet.name!r}, the largest of {len(filled)} sheets; see --sheet.")
    rows = sheet.to_python(skip_empty_area=False)
    columns = [pa.chunked_array([list(map(_as_text, c))]) for c in zip(*rows, strict=True)]
    return Grid(columns, np.arange(1, len(rows) + 1))


def _as_text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip(PADDING)


def text_grid(path: Path, settings: Settings) -> Grid:
    data = _read_as_utf8(path, settings.encoding)
    head = "".join(islice(io.TextIOWrapper(io.BytesIO(data), "utf-8"), HEAD_ROWS)).encode()
    if not head.strip():
        raise ValueError("The file is empty.")
    # A TSV file does not quote its commas.
    choices = settings.separator or ("\t;" if ".tsv" in path.name.lower() else _SEPARATORS)
    fits = {separator: _fit(head, separator) for separator in choices}
    separator = max(fits, key=fits.__getitem__)
    columns, uneven = _parse(data, separator, width=fits[separator].width)
    lines = _first_lines(data, separator, columns, uneven)
    others: Rows = {}
    for width in {row.actual_columns for row in uneven.values()}:
        texts = {n: f"{row.text}\n" for n, row in uneven.items() if row.actual_columns == width}
        cells, _ = _parse("".join(texts.values()).encode(), separator, width)
        others |= Grid(list(map(_trimmed, cells)), lines[list(texts)]).rows(range(len(texts)))
    columns, lines = list(map(_trimmed, columns)), np.delete(lines, list(uneven))
    return Grid(columns, lines, dict(sorted(others.items())), None if separator == ";" else ".")


def _trimmed(cells: Any) -> Any:
    # Trimming takes as long as parsing, and the bytes of most columns show that it is needless.
    stored = (np.frombuffer(chunk.buffers()[2], np.int8) for chunk in cells.chunks)
    is_bare = all(codes.min(initial=127) > ord(" ") for codes in stored)  # negative beyond ASCII
    return cells if is_bare else pc.utf8_trim(cells, PADDING)


def _read_as_utf8(path: Path, encoding: str | None) -> bytes:
    compression = infer_compression(path.name.lower())
    with path.open("rb") as file:
        data = (compr[compression](file, mode="rb") if compression else file).read()
    if encoding is None:
        if data.isascii():  # nothing to decode
            return data.replace(b"\0", b"")
        found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
        encoding = found["encoding"]
    try:
        return data.decode(encoding or "utf-8").removeprefix("\ufeff").replace("\0", "").encode()
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"This is not a text file ({error}). If it is, name its encoding with --encoding."
        ) from None


def _parse(data: bytes, separator: str, width: int) -> tuple[list[Any], dict[int, Any]]:
    """The columns of the rows of this width, and Arrow's account of the others by position."""
    if f'{separator} "'.encode() in data:  # Arrow sees a quote only at the very start of a cell
        data = re.sub(rb'(?<!%s) *(%s")' % (_inside_cell(separator), _QUOTED), rb"\1", data)
    uneven = {}

    def set_aside(row: Any) -> str:
        uneven[row.number - 1] = row
        return "skip"

    names = list(map(str, range(width)))
    table = csv.read_csv(
        pa.BufferReader(data),
        # With threads, Arrow does not know the numbers of the rows.
        csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table.columns, uneven


def _inside_cell(separator: str) -> bytes:
    return rb"[^\r\n%s]" % re.escape(separator.encode())


def _fit(head: bytes, separator: str) -> _Fit:
    (whole,), cut = _parse(head, separator, width=1)
    widths = Counter(row.actual_columns for row in cut.values())
    width = max(widths, key=lambda n: (widths[n], n), default=1)
    even = [re.sub(r'"[^"]*"', "", row.text) for row in cut.values() if row.actual_columns == width]
    n_rows = len(cut) + sum(bool(cell.strip()) for cell in whole.to_pylist())
    if 0 not in cut and len(even) < max(2, n_rows / 10):  # a stray character in a single column
        return _Fit(False, 0, separator == ",", width)
    is_alone = set(even[0]).intersection(_SEPARATORS) == {separator}
    is_evident = is_alone and 1 in cut and len(even) == n_rows
    cells = separator.join(even).split(separator)
    n_plain = sum(not _UNLIKE_A_CELL.search(cell) for cell in cells)
    return _Fit(is_evident, len(even) + n_plain, separator != ",", width)


def _first_lines(data: bytes, separator: str, columns: list[Any], uneven: dict) -> np.ndarray:
    """The line on which each row starts. An unclosed quote, which swallows rows, is an error."""
    heights = np.ones(len(columns[0]) + len(uneven), int)
    if b'"' in data and data.count(b"\n") + (not data.endswith(b"\n")) != len(heights):
        inside = _inside_cell(separator)
        for cell in re.finditer(rb'(?=")(?<!%s)%s("(?!%s))?' % (inside, _QUOTED, inside), data):
            if not cell[1]:
                line = len(data[: cell.start() + 1].splitlines())
                raise ValueError(f"A quote on line {line} is not closed properly.")
        is_even = ~np.isin(np.arange(len(heights)), list(uneven))
        heights[is_even] += sum(pc.count_substring_regex(c, _LINE_END).to_numpy() for c in columns)
        for position, row in uneven.items():
            heights[position] += len(re.findall(_LINE_END, row.text))
    return heights.cumsum() - heights + 1
