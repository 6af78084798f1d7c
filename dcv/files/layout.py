"""Which row of a grid is the header, and which rows are data."""

import re
from functools import cache
from typing import Any

import numpy as np

from dcv.files.cells import NO_NUMBER, is_among
from dcv.files.grid import HEAD_ROWS, Grid, Rows
from dcv.files.names import listed
from dcv.files.settings import Settings

# A number, an amount, a date in figures or a time of day.
_FIGURE = re.compile(r"[-+\u2212($€£¥ ]*[.,]?\d[-+\d.,/:'\sTZeE]*[%)$€£¥]?")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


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
