"""Where the table is among the rows of a text file or a sheet: its header, and its data."""

import re
from typing import Any, NamedTuple

import numpy as np

from dcv.files.cells import NO_NUMBER, is_among
from dcv.files.names import listed
from dcv.files.settings import Settings

Rows = dict[int, list[str]]  # by the line on which each starts

HEAD_ROWS, _ROWS_ASKED, _COLUMNS_ASKED = 200, 50, 100

# A number, an amount, a date in figures or a time of day.
_FIGURE = re.compile(r"[-+\u2212($€£¥ ]*[.,]?\d[-+\d.,/:'\sTZeE]*[%)$€£¥]?")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


class Grid(NamedTuple):
    columns: list[Any]  # Arrow arrays of trimmed text
    lines: np.ndarray  # where in the file each of their rows starts
    uneven: Rows  # the rows of another width
    usually_points: bool = True  # whether files of this kind have decimal points

    def rows(self, positions: np.ndarray) -> Rows:
        cells = zip(*(c.take(positions).to_pylist() for c in self.columns), strict=True)
        return dict(zip(self.lines[positions].tolist(), map(list, cells), strict=True))

    def other_than(self, lines: set[int]) -> np.ndarray:
        return np.flatnonzero(~np.isin(self.lines, list(lines)))

    def lines_of(self, cells: list[str]) -> list[int]:
        """The lines of the rows that have just these cells."""
        found = np.flatnonzero(is_among(self.columns[0], cells[:1]))
        for column, cell in zip(self.columns[1:], cells[1:], strict=True):
            found = found[is_among(column.take(found), [cell])] if found.size else found
        return self.lines[found].tolist()


def lay_out(grid: Grid, settings: Settings, notes: list[str]) -> tuple[list[str], Grid]:
    """The cells of the header, and the rows of data."""
    width = len(grid.columns)
    skipped = {*settings.skip_lines, *grid.lines_of([""] * width)}
    uneven = {n: row for n, row in grid.uneven.items() if any(row) and n not in skipped}
    even = grid.rows(grid.other_than(skipped)[:HEAD_ROWS])
    if not (head := dict(sorted((even | uneven).items())[:HEAD_ROWS])):
        raise ValueError("The file is empty.")
    header = _find_header(head) if settings.header is None else int(settings.header)
    if header and header not in head:
        raise ValueError(f"Line {header} cannot be the header: it is empty or too far down.")
    if header > min(head):
        notes.append(f"Line {header} is the header; the text above it was skipped.")
    names = _aligned(head[header], grid.columns, header, notes) if header else [""] * width
    has_rule = header and re.fullmatch("[-=:]*[-=][-=:]*", "".join(head.get(header + 1, "")))
    skipped |= {*range(header + 1 + bool(has_rule))}
    again = [n for n in grid.lines_of(names) if n not in skipped]  # tables pasted together
    if again and any(map(_is_name, names)):
        above = grid.rows(np.flatnonzero(np.isin(grid.lines + 1, again) & (width > 2))) | uneven
        skipped |= {*again, *(n - 1 for n in again if _n_filled(above.get(n - 1, [])) == 1)}
        notes.append(f"The header comes again on {_lines(again)}; skipped.")
    if (last := grid.other_than(skipped)[-1:]).size:
        skipped |= _footer(grid, last, uneven, notes)
    if odd := sorted(uneven.keys() - skipped):
        if not settings.skip_uneven:
            raise ValueError(
                f"Line {odd[0]} has {len(uneven[odd[0]])} cells where the others have {width}. "
                f"Correct {_lines(odd)}, or leave such lines out with --skip-uneven."
            )
        notes.append(f"Skipped {_lines(odd)}, which did not have {width} cells.")
    if not (data := grid.other_than(skipped)).size:
        raise ValueError("There are no rows of data below the header.")
    is_block = data[-1] - data[0] < len(data)  # then a slice serves, which copies nothing
    columns = [c[data[0] : data[-1] + 1] if is_block else c.take(data) for c in grid.columns]
    return names, grid._replace(columns=columns, lines=grid.lines[data])


def _footer(grid: Grid, last: np.ndarray, uneven: Rows, notes: list[str]) -> set[int]:
    """The lines of a last row of totals, and of the single cells below it."""
    ((line, row),) = grid.rows(last).items()
    if footer := sorted(n for n, row in uneven.items() if n > line and _n_filled(row) == 1):
        notes.append(f"The text below the table, on {_lines(footer)}, was skipped.")
    column, label = next((i, cell) for i, cell in enumerate(row) if cell)
    if _TOTAL.fullmatch(label) and is_among(grid.columns[column], [label]).sum() == 1:
        notes.append(f"Line {line} is a row of totals ({label!r}); skipped.")
        footer.append(line)
    return set(footer)


def _lines(lines: list[int]) -> str:
    return f"lines {listed(lines, 3)}" if len(lines) > 1 else f"line {lines[0]}"


def _n_filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _is_name(cell: str) -> bool:
    return not _FIGURE.fullmatch(cell) and cell.lower() not in NO_NUMBER


def _find_header(head: Rows) -> int:
    """The row with the most distinct names, of those above the first row of figures."""
    width = sorted(map(_n_filled, head.values()))[(len(head) - 1) * 3 // 4]
    wide = {n: row for n, row in head.items() if _n_filled(row) >= min(max(width / 2, 3), width)}
    first = _first_row_of_figures({n: wide[n][:_COLUMNS_ASKED] for n in list(wide)[:_ROWS_ASKED]})
    if first is None:  # a table of words, whose names do not come again in their columns
        first = next((n for n in list(wide)[:3] if n + 1 in head), min(wide))
        rows = [row for row in wide.values() if row != wide[first] and len(row) == len(wide[first])]
        recur = [cell in below for cell, *below in zip(wide[first], *rows, strict=True) if cell]
        if sum(recur) <= len(recur) / 2:
            return first
    else:
        names = {n: len(set(filter(_is_name, row))) for n, row in head.items() if n < first}
        # Prose has too many cells, and a title is as a rule parted from the data by an empty line.
        rank = {n: (_n_filled(head[n]) <= len(head[first]), names[n], n + 1 in head) for n in names}
        best = max((n for n in names if names[n] >= width / 2), key=rank.__getitem__, default=0)
        if best and (names[best] > 1 or best + 1 in head):
            return best
        values = [int(c) if c.isdecimal() else np.nan for c in head[first] if _FIGURE.fullmatch(c)]
        if len(values) > 2 and (np.diff(values) == 1).all():  # as 2021, 2022, 2023 count up
            return first
    raise ValueError(
        f"There seems to be no header: line {first} looks like data. Pass --no-header "
        f"(header=False) to name the columns column_1, column_2 and so on, or --header {first} "
        "if that line does hold the names. If an earlier line does, set --separator."
    )


def _first_row_of_figures(rows: Rows) -> int | None:
    """The first row that has figures in most of the columns that mostly hold them."""
    votes = np.zeros((len(rows), max(map(len, rows.values()))), int)
    for vote, row in zip(votes, rows.values(), strict=True):
        vote[: len(row)] = [1 if _FIGURE.fullmatch(cell) else -_is_name(cell) for cell in row]
    typed = votes[:, votes[1:].sum(axis=0) > 0]
    return next((line for line, row in zip(rows, typed, strict=True) if row.sum() > 0), None)


def _aligned(names: list[str], columns: list[Any], line: int, notes: list[str]) -> list[str]:
    """The header's cells, one for each column."""
    width, is_used = len(columns), [not is_among(c, [""]).all() for c in columns[len(names) :]]
    if is_used == [True] and len(columns[0]) == len(columns[0].unique()):
        notes.append("The header is a cell short, so the first column is taken for R's row names.")
        return ["", *names]
    if any(is_used) or any(names[width:]):
        raise ValueError(
            f"The header on line {line} has {len(names)} cells, but most rows have {width}. "
            "Correct the file, or set --separator or --header."
        )
    return (names + [""] * width)[:width]
