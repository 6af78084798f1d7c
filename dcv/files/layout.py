"""Which row of a grid is the header, and which rows are data."""

import re
from functools import cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dcv.files.cells import FIGURE, NO_NUMBER, PADDING, is_name, where_all
from dcv.files.grid import HEAD_ROWS, Grid
from dcv.files.settings import Settings

Rows = dict[int, list[str]]

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def lay_out(grid: Grid, settings: Settings, notes: list[str]) -> tuple[list[str], Grid]:
    """The cells of the header, and the rows of data."""
    is_data = ~np.isin(grid.lines, settings.skip_lines)
    is_data[where_all(grid.columns, [""] * len(grid.columns))] = False
    uneven = {n: row for n, row in grid.uneven.items() if any(row) and n not in settings.skip_lines}
    even = grid.rows(np.flatnonzero(is_data)[:HEAD_ROWS])
    head = dict(sorted((even | uneven).items())[:HEAD_ROWS])
    if not head:
        raise ValueError("The file is empty.")
    header = find_header(head) if settings.header is None else int(settings.header)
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
    if not is_data.any():
        raise ValueError("There are no rows of data below the header.")
    _skip_footer(grid, is_data, uneven, notes)
    _refuse_uneven(uneven, len(grid.columns), settings, notes)
    return names, _only(grid, is_data)


def _n_filled(row: list[str]) -> int:
    return len(row) - row.count("")


def is_total(label: str) -> bool:
    return bool(_TOTAL.fullmatch(label.strip(PADDING)))


def find_header(head: Rows) -> int:
    """The row with the most distinct names, of those above the first row of figures."""
    width = sorted(map(_n_filled, head.values()))[(len(head) - 1) * 3 // 4]
    wide = {n: row for n, row in head.items() if _n_filled(row) >= min(max(width / 2, 3), width)}
    first = _first_row_of_figures(wide)
    if first is None:
        line = next((n for n in list(wide)[:3] if n + 1 in head), min(wide))
        if _recurs(wide[line], list(wide.values())):
            raise _no_header(line)
        return line
    names = {n: len(set(filter(is_name, row))) for n, row in head.items() if n < first}
    # A header is as a rule not parted from its data by an empty line, while a title is.
    best = max(names, key=lambda n: (names[n], n + 1 in head), default=None)
    if best is not None and names[best] >= width / 2 and (names[best] > 1 or best + 1 in head):
        return best
    if _counts_up(head[first]):
        return first
    raise _no_header(first)


def _first_row_of_figures(rows: Rows) -> int | None:
    """The first to have figures in most of the columns that mostly hold them."""
    votes = np.zeros((len(rows), max(map(len, rows.values()))), int)
    vote_of = cache(lambda cell: 1 if FIGURE.fullmatch(cell) else -(cell.lower() not in NO_NUMBER))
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
    """As do the names 0, 1, 2 and 2021, 2022, 2023."""
    figures = [cell for cell in row if FIGURE.fullmatch(cell)]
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
    width = len(grid.columns)
    is_used = [pc.any(pc.not_equal(c, "")).as_py() for c in grid.columns[len(names) :]]
    if is_used == [True] and len(grid.lines) == pc.count_distinct(grid.columns[0]).as_py():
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
    """Where tables were pasted together, the header comes again, perhaps under a title."""
    repeats = [row for row in where_all(grid.columns, names) if is_data[row]]
    if not repeats or not any(map(is_name, names)):
        return
    is_data[repeats] = False
    for row in repeats:
        line = int(grid.lines[row]) - 1
        if len(names) > 2 and _n_filled(grid.rows([row - 1]).get(line, [])) == 1:
            is_data[row - 1] = False
        if len(uneven.get(line, ())) == 1:
            del uneven[line]
    notes.append(f"The header comes again on {_listed(grid.lines[repeats])}; skipped.")


def _skip_footer(grid: Grid, is_data: np.ndarray, uneven: Rows, notes: list[str]) -> None:
    position = np.flatnonzero(is_data)[-1]
    ((last, row),) = grid.rows([position]).items()
    column, label = next((i, cell) for i, cell in enumerate(row) if cell)
    if is_total(label) and len(where_all([grid.columns[column]], [label])) == 1:
        is_data[position] = False
        notes.append(f"Line {last} is a row of totals ({label!r}); skipped.")
    if remarks := [n for n, row in uneven.items() if n > last and _n_filled(row) == 1]:
        notes.append(f"The text below the table, on {_listed(remarks)}, was skipped.")
    for line in remarks:
        del uneven[line]


def _refuse_uneven(uneven: Rows, width: int, settings: Settings, notes: list[str]) -> None:
    if uneven and not settings.skip_uneven:
        line = min(uneven)
        others = f" ({len(uneven):,} lines are uneven)" * (len(uneven) > 1)
        raise ValueError(
            f"Line {line} has {len(uneven[line])} cells where the others have {width}{others}. "
            "Correct it, or leave such lines out with --skip-uneven."
        )
    if uneven:
        notes.append(f"Skipped {_listed(list(uneven))}, which did not have {width} cells.")


def _listed(lines: Any) -> str:
    more = f" and {len(lines) - 3:,} more" * (len(lines) > 3)
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:3]))}{more}"


def _only(grid: Grid, is_data: np.ndarray) -> Grid:
    rows = np.flatnonzero(is_data)
    if not rows.size:
        raise ValueError("There are no rows of data below the header.")
    if rows[-1] - rows[0] + 1 == len(rows):  # a slice copies nothing
        columns = [column.slice(rows[0], len(rows)) for column in grid.columns]
    else:
        columns = [column.filter(is_data) for column in grid.columns]
    return Grid(columns, grid.lines[rows], usual_decimal=grid.usual_decimal)
