"""Which columns are numbers, dates, truth values or text."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcv.files.cells import MISSING, NO_NUMBER, cast_or_none, has_mark, is_among, matches
from dcv.files.codes import without_codes
from dcv.files.dates import DATE_LIKE, written_dates
from dcv.files.grid import Grid, lay_out
from dcv.files.names import alike_labels, named_columns
from dcv.files.numbers import NUMBER_LIKE, WITH_POWER, bare_numbers, written_numbers
from dcv.files.settings import Settings

# A column's values by decimal mark or by order of the date; under "" if neither matters.
Readings = dict[str, Any]

_NEARLY_ALL = 0.9
DATE_NAME = re.compile(r"(?<![a-z])date|Date|DATE|(?i:stamp|day$|^month$|^period$|(^|_)dt$)")
_FEW_LEVELS, _MANY_LABELS = 10, 100


def typed_table(grid: Grid, settings: Settings, notes: list[str]) -> pd.DataFrame:
    """The table in a grid. Columns that prove the decimal mark speak for those in doubt."""
    header, grid = lay_out(grid, settings, notes)
    columns, lines = named_columns(header, grid.columns, notes), grid.lines
    settings.text, drop = settings.named(columns)
    typed = [_Column(n, c, lines, settings, notes) for n, c in columns.items() if n not in drop]
    marks = {column.decimal for column in typed} - {None}
    mark = marks.pop() if len(marks) == 1 else None
    is_grouped = mark == "," and any(c.decimal and has_mark(c.cells, ".") for c in typed)  # 1.234,5
    points = grid.usually_points and not is_grouped
    table = pd.DataFrame({column.name: column.values(mark, points) for column in typed}, copy=False)
    return without_codes(table, settings)


class _Column:
    """A column's cells, and each reading that suits all of them."""

    def __init__(self, name: str, cells: Any, lines: Any, settings: Settings, notes: list) -> None:
        self.name, self._lines, self._settings, self._notes = name, lines, settings, notes
        blanks = [""] if (is_text := name in settings.text) else MISSING
        codes = settings.of("missing", name)
        plain = {} if is_text or codes else bare_numbers(cells)  # then nothing is missing
        if not plain and (is_missing := is_among(cells, [*blanks, *codes])).any():
            cells = cells.filter(pa.array(~is_missing, mask=is_missing), "emit_null")
        self.cells = cells
        self._readings = {"": cells.to_pandas()} if is_text else plain or self._read()
        marks = self._readings.keys() & {".", ","}
        self.decimal = marks.pop() if len(marks) == 1 else None  # the mark that it proves

    def values(self, mark: str | None, usually_points: bool) -> Any:
        """The one reading, given the decimal mark that the other columns prove."""
        (key, values), *others = self._readings.items()
        for other_key, other in others:
            if (differs := np.asarray(values != other) & ~pd.isna(values)).any():
                row, flag = int(differs.argmax()), "--decimal" if key == "." else "--dates"
                if key != "." or not (chosen := self._mark(row, mark, usually_points)):
                    raise ValueError(
                        f"{self._at(row)}, which could be {values[row]} or {other[row]}. Pass "
                        f"{flag} {key!r} or {flag} {other_key!r}; for this column alone, {flag} "
                        f"{f'{self.name}={key}'!r}.".replace(" 00:00:00", "")
                    )
                values = self._readings[chosen]
        if values.dtype == float and ((values == np.trunc(values)) & (abs(values) < 2**53)).all():
            values = values.astype(np.int64)
        is_named = values.dtype.kind in "if" and DATE_NAME.search(self.name)
        if is_named and ((values > 20_000) & (values < 60_000)).all():
            self._note("is read as numbers, but may hold a spreadsheet's dates.")
        # An array that Arrow lends cannot be written to.
        return np.require(values, requirements="W") if isinstance(values, np.ndarray) else values

    def _mark(self, row: int, mark: str | None, usually_points: bool) -> str | None:
        """The decimal mark of a cell such as 1.234, unless the signs for it are at odds."""
        if given := self._settings.of("decimal", self.name):
            return given[0]
        cell = self.cells[row].as_py()
        if usually_points and re.search(r"\.|[$€£¥₹] ?-?\d", cell):
            return None if mark == "," else "."
        if mark and mark not in cell and not usually_points:
            self._note(f"has {cell!r}, which is taken for thousands; see --decimal.")
        return mark

    def _at(self, row: int) -> str:
        return f"Line {self._lines[row]} has {str(self.cells[row])[:60]!r} in column {self.name!r}"

    def _note(self, text: str) -> None:
        self._notes.append(f"Column {self.name!r} {text}")

    def _read(self) -> Readings:
        if readings := bare_numbers(self.cells):
            return readings
        if (dates := cast_or_none(self.cells, pa.timestamp("us"))) is not None:
            return {"": dates}
        encoded = self.cells.dictionary_encode().combine_chunks()  # to read each distinct cell once
        distinct, codes = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
        lower = pc.utf8_lower(distinct)
        if is_among(lower, ["true", "false"]).all():
            flags = pd.array(is_among(lower, ["true"])).take(codes, allow_fill=True)
            return {"": flags if encoded.null_count else flags.to_numpy(bool)}
        is_blank = is_among(lower, NO_NUMBER)
        counts = np.where(is_blank, 0, np.bincount(codes + 1)[1:])
        kind, readings = self._best_readings(distinct, counts)
        if not readings or not self._is_of_kind(kind, readings, counts, codes):
            labels = pc.replace_substring(distinct, "\u00a0", " ")
            if len(labels) <= _MANY_LABELS and (pair := alike_labels(labels.to_pylist())):
                self._note(f"has both {pair[0]!r} and {pair[1]!r}, which are kept apart.")
            return {"": labels.take(encoded.indices).to_pandas()}
        if is_blank.any():
            words = ", ".join(map(repr, distinct.filter(is_blank).to_pylist()))
            self._note(f"holds {kind}s, among which {words} is taken as missing.")
        if kind == "number" and matches(distinct, WITH_POWER).any():
            self._note("has K, M or B, taken for thousands, millions and billions; see --text.")
        if (
            kind == "date"
            and matches(distinct, r"\d?\d?\D+(\d+\D)?([3-5]\d|6[0-8])([ T:].*)?").any()
        ):
            years = pd.DatetimeIndex(next(iter(readings.values()))).dropna().year
            self._note(f"has years of two digits, taken for {years.min()} to {years.max()}.")
        take = pd.api.extensions.take
        return {key: take(values, codes, allow_fill=True) for key, values in readings.items()}

    def _best_readings(self, distinct: Any, counts: np.ndarray) -> tuple[str, Readings]:
        """What most cells look like, and the readings that give the most cells a value."""
        has_figures = matches(distinct, "(?s).*[0-9\uff10-\uff19].*").any()  # quick to compile
        if has_figures and _is_common(matches(distinct, DATE_LIKE), counts):
            order = next(iter(self._settings.of("dates", self.name)), None)
            kind, readings = "date", written_dates(distinct, order)
        elif has_figures and _is_common(matches(distinct, NUMBER_LIKE), counts):
            kind, readings = "number", written_numbers(distinct)
        else:
            return "text", {}
        read = {key: counts[~pd.isna(values)].sum() for key, values in readings.items()}
        return kind, {key: readings[key] for key in read if read[key] == max(1, *read.values())}

    def _is_of_kind(self, kind: str, readings: Readings, counts: np.ndarray, codes: Any) -> bool:
        """Whether all the cells were read. It is an error if just a few were not."""
        is_read = ~pd.isna(next(iter(readings.values())))
        is_odd = ~is_read & (counts > 0)
        if not is_odd.any() or not _is_common(is_read, counts):
            return not is_odd.any()
        at = self._at(int(np.argmax(codes == np.argmax(is_odd))))
        n_read, n_odd = counts[is_read].sum(), counts[is_odd].sum()
        is_scale = len(counts) <= _FEW_LEVELS and counts[is_odd].min() > 1  # as 0, 1, 2, 3+
        share = max(n_read / (n_read + n_odd), is_read.sum() / (is_read | is_odd).sum())
        if n_odd == 1 or (share >= _NEARLY_ALL and not is_scale):
            raise ValueError(
                f"{at}, where {n_read:,} of {n_read + n_odd:,} cells are {kind}s. Correct it, or "
                "pass --missing with that value, --skip-line with that line, or --text or --drop "
                "with that column."
            )
        self._notes.append(f"{at}, so that column is text, though many cells are {kind}s.")
        return False


def _is_common(flags: np.ndarray, counts: np.ndarray) -> bool:
    """Whether something is true of most cells, or of nearly all the distinct ones."""
    is_most = counts[flags].sum() > counts.sum() / 2
    return bool(is_most or flags[counts > 0].sum() > _NEARLY_ALL * np.count_nonzero(counts))
