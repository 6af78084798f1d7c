"""Which columns are numbers, dates, truth values or text."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcv.files.cells import MISSING, NO_NUMBER, cast_or_none, is_among, normalized
from dcv.files.dates import look_like_dates, written_dates
from dcv.files.grid import Grid
from dcv.files.names import alike_labels
from dcv.files.numbers import bare_numbers, has_point, look_like_numbers, narrowed, written_numbers
from dcv.files.settings import Settings

# A column's values by decimal mark or by order of the date; under "" if neither matters.
Readings = dict[str, Any]

_NEARLY_ALL = 0.9
_DATE_NAME = re.compile(r"(?<![a-z])date|Date|DATE|(?i:stamp)")
_FEW_LEVELS, _MANY_LABELS = 10, 100


def typed_columns(
    columns: Mapping[str, Any], grid: Grid, settings: Settings, notes: list[str]
) -> dict[str, Any]:
    """Each column's values. One that proves the decimal mark settles it for those in doubt."""
    typed = {name: _Column(name, cells, grid, settings, notes) for name, cells in columns.items()}
    marks = {column.decimal for column in typed.values()} - {None}
    mark = marks.pop() if len(marks) == 1 else None
    return {name: column.values(mark) for name, column in typed.items()}


class _Column:
    """A column's cells, and each reading that suits all of them."""

    def __init__(
        self, name: str, cells: Any, grid: Grid, settings: Settings, notes: list[str]
    ) -> None:
        self._name, self._grid, self._settings, self._notes = name, grid, settings, notes
        is_verbatim = name in settings.text
        is_missing = is_among(cells, [*([""] if is_verbatim else MISSING), *settings.missing])
        if is_missing.any():
            cells = cells.filter(pa.array(~is_missing, mask=is_missing), "emit_null")
        self._cells = cells
        self._readings = {"": cells.to_pandas()} if is_verbatim else self._read()

    @property
    def decimal(self) -> str | None:
        """The decimal mark that this column proves, if any."""
        marks = self._readings.keys() & {".", ","}
        return marks.pop() if len(marks) == 1 else None

    def values(self, mark: str | None) -> Any:
        """The one reading, given the decimal mark that the other columns prove."""
        values = self._readings[mark] if mark in self._readings else self._unambiguous()
        values = narrowed(values) if values.dtype == float else values
        is_named = values.dtype.kind in "if" and _DATE_NAME.search(self._name)
        if is_named and ((values > 20_000) & (values < 60_000)).all():
            self._notes.append(
                f"Column {self._name!r} is read as numbers, but may hold a spreadsheet's dates."
            )
        # An array that Arrow lends cannot be written to.
        return np.require(values, requirements="W") if isinstance(values, np.ndarray) else values

    def _unambiguous(self) -> Any:
        (key, first), *others = self._readings.items()
        for other_key, other in others:
            differs = np.asarray(first != other) & ~pd.isna(first)
            if not differs.any() or (key == self._grid.usual_decimal and has_point(self._cells)):
                continue
            row, option = int(differs.argmax()), "decimal" if key == "." else "dates"
            raise ValueError(
                f"{self._at(row)}, which could be {first[row]} or {other[row]}. "
                f"Pass --{option} {key!r} or --{option} {other_key!r}.".replace(" 00:00:00", "")
            )
        return first

    def _at(self, row: int) -> str:
        cell = self._cells[row].as_py()[:60]
        return f"Line {self._grid.lines[row]} has {cell!r} in column {self._name!r}"

    def _read(self) -> Readings:
        if readings := bare_numbers(self._cells, self._settings.decimal):
            return readings
        if (dates := cast_or_none(self._cells, pa.timestamp("us"))) is not None:
            return {"": dates}
        # Each distinct cell is read once.
        encoded = self._cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
        distinct = encoded.dictionary.cast(pa.string())
        codes = encoded.indices.fill_null(-1).to_numpy()
        lower = pc.utf8_lower(distinct)
        if is_among(lower, ["true", "false"]).all():
            flags = pd.array(is_among(lower, ["true"])).take(codes, allow_fill=True)
            return {"": flags if encoded.null_count else flags.to_numpy(bool)}
        is_blank = is_among(lower, NO_NUMBER)
        counts = np.where(is_blank, 0, np.bincount(codes + 1)[1:])
        kind, readings = self._best_readings(distinct, counts)
        if not readings or not self._is_of_kind(kind, readings, counts, codes):
            return {"": self._labels(distinct).take(encoded.indices).to_pandas()}
        if is_blank.any():
            words = ", ".join(map(repr, distinct.filter(is_blank).to_pylist()))
            self._notes.append(f"Among the {kind}s of {self._name!r}, {words} is taken as missing.")
        take = pd.api.extensions.take
        return {key: take(values, codes, allow_fill=True) for key, values in readings.items()}

    def _best_readings(self, distinct: Any, counts: np.ndarray) -> tuple[str, Readings]:
        """What most cells look like, and the readings that give the most cells a value."""
        readings: Readings
        if _is_common(look_like_dates(distinct), counts):
            kind, readings = "date", written_dates(distinct, self._settings.dates)
        elif _is_common(look_like_numbers(distinct), counts):
            kind, readings = "number", written_numbers(distinct, self._settings.decimal)
        else:
            return "text", {}
        n_read = {key: counts[~pd.isna(values)].sum() for key, values in readings.items()}
        return kind, {
            key: readings[key] for key, n in n_read.items() if n == max(1, *n_read.values())
        }

    def _is_of_kind(
        self, kind: str, readings: Readings, counts: np.ndarray, codes: np.ndarray
    ) -> bool:
        """Whether all the cells were read. It is an error if just a few were not."""
        is_read = ~pd.isna(next(iter(readings.values())))
        is_odd = ~is_read & (counts > 0)
        if not is_odd.any():
            return True
        if not _is_common(is_read, counts):
            return False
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

    def _labels(self, distinct: Any) -> Any:
        """Make text that looks the same equal: one form for accents, and one kind of space."""
        labels = pc.replace_substring(normalized(distinct, "NFC"), "\u00a0", " ")
        if len(labels) <= _MANY_LABELS and (pair := alike_labels(labels.to_pylist())):
            self._notes.append(
                f"Column {self._name!r} has both {pair[0]!r} and {pair[1]!r}, which are kept apart."
            )
        return labels


def _is_common(flags: np.ndarray, counts: np.ndarray) -> bool:
    """Whether something is true of most cells, or of nearly all the distinct ones."""
    is_counted = counts > 0
    return bool(
        counts[flags].sum() > counts.sum() / 2
        or (flags & is_counted).sum() > _NEARLY_ALL * is_counted.sum()
    )
