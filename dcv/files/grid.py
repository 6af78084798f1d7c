"""A text file or a sheet as a grid of trimmed cells: its header, and its rows of data."""

import io
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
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
from dcv.files.cells import NO_NUMBER, PADDING, is_among
from dcv.files.names import listed
from dcv.files.settings import Settings

Rows = dict[int, list[str]]  # by the line on which each starts

HEAD_ROWS = 200
# Left to choose freely, chardet takes many Western tables for Chinese or Central European.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SEPARATORS = ",\t;|"
_LINE_END = r"\r\n|\r|\n"
_QUOTED = rb'"[^"]*(?:""[^"]*)*'  # up to its closing quote
_UNLIKE_A_CELL = re.compile(r"[\t;|]|,(?![\d ])")  # a comma may be a decimal mark, or in a phrase

# A number, an amount, a date in figures or a time of day.
_FIGURE = re.compile(r"[-+\u2212($€£¥ ]*[.,]?\d[-+\d.,/:'\sTZeE]*[%)$€£¥]?")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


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


def lay_out(grid: Grid, settings: Settings, notes: list[str]) -> tuple[list[str], Grid]:
    """The cells of the header, and the rows of data."""
    is_data = ~np.isin(grid.lines, settings.skip_lines)
    is_data[_rows_equal_to([""] * len(grid.columns), grid.columns)] = False
    uneven = {n: row for n, row in grid.uneven.items() if any(row) and n not in settings.skip_lines}
    even = grid.rows(np.flatnonzero(is_data)[:HEAD_ROWS])
    head = dict(sorted((even | uneven).items())[:HEAD_ROWS])
    if not head:
        raise ValueError("The file is empty.")
    header = _find_header(head) if settings.header is None else int(settings.header)
    names = [""] * len(grid.columns)
    if header:
        if header not in head:
            raise ValueError(f"Line {header} cannot be the header: it is empty or too far down.")
        names = _aligned(head[header], grid, header)
        has_rule = set("".join(head.get(header + 1, ""))) == {"-"}  # dashes under the names
        is_data &= grid.lines > header + has_rule
        uneven = {line: row for line, row in uneven.items() if line > header}
        if header > min(head):
            notes.append(f"Line {header} is the header; the text above it was skipped.")
        _skip_later_headers(grid, names, is_data, uneven, notes)
    if is_data.any():
        _skip_footer(grid, is_data, uneven, notes)
    if not is_data.any():
        raise ValueError("There are no rows of data below the header.")
    _refuse_uneven(uneven, len(grid.columns), settings, notes)
    rows = np.flatnonzero(is_data)
    is_block = is_data[rows[0] : rows[-1]].all()  # then a slice serves, which copies nothing
    columns = [c[rows[0] : rows[-1] + 1] if is_block else c.filter(is_data) for c in grid.columns]
    return names, Grid(columns, grid.lines[is_data], usual_decimal=grid.usual_decimal)


def _n_filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _is_name(cell: str) -> bool:
    return not _FIGURE.fullmatch(cell) and cell.lower() not in NO_NUMBER


def _rows_equal_to(cells: list[str], columns: list[Any]) -> np.ndarray:
    rows = np.flatnonzero(is_among(columns[0], cells[:1]))
    for column, cell in zip(columns[1:], cells[1:], strict=True):
        rows = rows[is_among(column.take(rows), [cell])] if rows.size else rows
    return rows


def _find_header(head: Rows) -> int:
    """The row with the most distinct names, of those above the first row of figures."""
    width = sorted(map(_n_filled, head.values()))[(len(head) - 1) * 3 // 4]
    wide = {n: row for n, row in head.items() if _n_filled(row) >= min(max(width / 2, 3), width)}
    first = _first_row_of_figures(wide)
    if first is None:
        line = next((n for n in list(wide)[:3] if n + 1 in head), min(wide))
        if _recurs(wide[line], list(wide.values())):
            raise _no_header(line)
        return line
    names = {n: len(set(filter(_is_name, row))) for n, row in head.items() if n < first}
    # A header is as a rule not parted from its data by an empty line, while a title is.
    best = max(names, key=lambda n: (names[n], n + 1 in head), default=None)
    if best is not None and names[best] >= width / 2 and (names[best] > 1 or best + 1 in head):
        return best
    if _counts_up(head[first]):
        return first
    raise _no_header(first)


def _first_row_of_figures(rows: Rows) -> int | None:
    """The first row that has figures in most of the columns that mostly hold them."""
    votes = np.zeros((len(rows), max(map(len, rows.values()))), int)
    vote_of = cache(lambda cell: 1 if _FIGURE.fullmatch(cell) else -(cell.lower() not in NO_NUMBER))
    for vote, row in zip(votes, rows.values(), strict=True):
        vote[: len(row)] = list(map(vote_of, row))
    typed = votes[:, votes[1:].sum(axis=0) > 0]
    return next((line for line, row in zip(rows, typed, strict=True) if row.sum() > 0), None)


def _recurs(first: list[str], rows: list[list[str]]) -> bool:
    """Whether most of a row's cells come again further down their columns."""
    others = [row for row in rows if row != first and len(row) == len(first)]
    return (
        sum(any(row[i] == cell for row in others) for i, cell in enumerate(first)) > len(first) / 2
    )


def _counts_up(row: list[str]) -> bool:
    """Whether its figures count up, as the names 0, 1, 2 and 2021, 2022, 2023 do."""
    figures = [cell for cell in row if _FIGURE.fullmatch(cell)]
    if len(figures) < 3 or not all(map(str.isdecimal, figures)):
        return False
    return bool((np.diff(list(map(int, figures))) == 1).all())


def _no_header(line: int) -> ValueError:
    return ValueError(
        f"There seems to be no header: line {line} looks like data. Pass --no-header "
        f"(header=False) to name the columns column_1, column_2 and so on, or --header {line} "
        "if that line does hold the names. If an earlier line does, set --separator."
    )


def _aligned(names: list[str], grid: Grid, line: int) -> list[str]:
    """The header's cells, one for each column."""
    width = len(grid.columns)
    is_used = [not is_among(c, [""]).all() for c in grid.columns[len(names) :]]
    if is_used == [True] and len(grid.lines) == len(grid.columns[0].unique()):
        return ["", *names]  # R writes no name above its row names
    if any(is_used) or any(names[width:]):
        raise ValueError(
            f"The header on line {line} has {len(names)} cells, but most rows have {width}. "
            "Correct the file, or set --separator or --header."
        )
    return (names + [""] * width)[:width]


def _skip_later_headers(
    grid: Grid, names: list[str], is_data: np.ndarray, uneven: Rows, notes: list[str]
) -> None:
    """Skip the header, and a title above it, where tables were pasted together."""
    repeats = [row for row in _rows_equal_to(names, grid.columns) if is_data[row]]
    if not repeats or not any(map(_is_name, names)):
        return
    is_data[repeats] = False
    for row in repeats:
        line = int(grid.lines[row]) - 1
        if len(names) > 2 and _n_filled(grid.rows([row - 1]).get(line, [])) == 1:
            is_data[row - 1] = False
        if len(uneven.get(line, ())) == 1:
            del uneven[line]
    notes.append(f"The header comes again on {_lines(grid.lines[repeats].tolist())}; skipped.")


def _skip_footer(grid: Grid, is_data: np.ndarray, uneven: Rows, notes: list[str]) -> None:
    position = np.flatnonzero(is_data)[-1]
    ((last, row),) = grid.rows([position]).items()
    column, label = next((i, cell) for i, cell in enumerate(row) if cell)
    if _TOTAL.fullmatch(label) and is_among(grid.columns[column], [label]).sum() == 1:
        is_data[position] = False
        notes.append(f"Line {last} is a row of totals ({label!r}); skipped.")
    if remarks := [n for n, row in uneven.items() if n > last and _n_filled(row) == 1]:
        notes.append(f"The text below the table, on {_lines(remarks)}, was skipped.")
    for line in remarks:
        del uneven[line]


def _refuse_uneven(uneven: Rows, width: int, settings: Settings, notes: list[str]) -> None:
    if uneven and not settings.skip_uneven:
        line = min(uneven)
        others = f" ({len(uneven):,} lines are uneven)" if len(uneven) > 1 else ""
        raise ValueError(
            f"Line {line} has {len(uneven[line])} cells where the others have {width}{others}. "
            "Correct it, or leave such lines out with --skip-uneven."
        )
    if uneven:
        notes.append(f"Skipped {_lines(list(uneven))}, which did not have {width} cells.")


def _lines(lines: list[int]) -> str:
    return f"lines {listed(lines, 3)}" if len(lines) > 1 else f"line {lines[0]}"
