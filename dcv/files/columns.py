"""Which columns are numbers, dates, truth values or text."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcv.files.cells import MISSING, NO_NUMBER, as_mask, composed, is_among, matches, with_nulls
from dcv.files.dates import look_like_dates, plain_dates, written_dates
from dcv.files.grid import Grid
from dcv.files.numbers import (
    comma_numbers,
    could_be_thousands,
    has_point,
    narrowed,
    plain_numbers,
    written_numbers,
)
from dcv.files.settings import Settings
from dcv.files.words import (
    MANY_LABELS,
    alike_labels,
    begins_with_words,
    few_words,
    is_free_text,
    look_like_numbers,
)

_NEARLY_ALL = 0.9
_DATE_NAME = re.compile(r"(?<![a-z])date|Date|DATE|(?i:stamp)")
_FEW_LEVELS = 10


def typed_columns(
    columns: Mapping[str, Any], grid: Grid, settings: Settings, notes: list[str]
) -> dict[str, Any]:
    typed = {}
    for name, cells in columns.items():
        missing = [*([""] if name in settings.text else MISSING), *settings.missing]
        typed[name] = Column(name, with_nulls(cells, missing), grid.lines, settings, notes)
    marks = {column.decimal for column in typed.values()} - {None}
    mark = marks.pop() if len(marks) == 1 else None
    return {name: column.settled(mark, grid.usual_decimal) for name, column in typed.items()}


class Column:
    """Holds each reading that suits the whole column, until the others settle which is meant.

    `cells` is Arrow text with nulls for what is missing, or values that were parsed already.
    """

    def __init__(
        self, name: str, cells: Any, lines: np.ndarray, settings: Settings, notes: list[str]
    ) -> None:
        self._name, self._lines, self._settings, self._notes = name, lines, settings, notes
        self._cells = cells
        self.decimal: str | None = None  # the mark that this column proves
        if not isinstance(cells, pa.ChunkedArray):
            self._readings = {"": cells}
            self._note_serial_dates(cells)
        elif name in settings.text:
            self._readings = {"": cells.to_pandas()}
        else:
            self._readings = self._words() or self._plain() or self._written()

    @property
    def is_in_doubt(self) -> bool:
        """Whether its decimal mark is left to the other columns."""
        return len(self._readings) > 1 and "." in self._readings

    def settled(self, mark: str | None, usual_mark: str | None) -> Any:
        readings = self._readings
        if self.is_in_doubt:
            mark = mark or (usual_mark if has_point(self._cells) else None)
        values = readings[mark] if mark in readings else self._only_reading()
        values = narrowed(values) if values.dtype == float else values
        # An array that Arrow lends cannot be written to.
        return np.require(values, requirements="W") if isinstance(values, np.ndarray) else values

    def _only_reading(self) -> Any:
        (key, first), *others = self._readings.items()
        if not others:
            return first
        other_key, other = others[0]
        row = np.flatnonzero(np.asarray(first != other) & ~pd.isna(first))[0]
        option = "decimal" if key == "." else "dates"
        raise ValueError(
            f"{self._at(row)}, which could be {first[row]} or {other[row]}. "
            f"Pass --{option} {key!r} or --{option} {other_key!r}.".replace(" 00:00:00", "")
        )

    def _at(self, row: int) -> str:
        cell = self._cells[row].as_py()[:60]
        return f"Line {self._lines[row]} has {cell!r} in column {self._name!r}"

    def _plain(self) -> dict[str, Any] | None:
        """The quick way, for a column as programs write them."""
        if (values := plain_numbers(self._cells)) is not None:
            return self._unless_ambiguous(values)
        if (dates := plain_dates(self._cells)) is not None:
            return {"": dates}
        if self._settings.decimal != "." and (values := comma_numbers(self._cells)) is not None:
            self.decimal = ","
            return {",": values}
        return {"": composed(self._cells).to_pandas()} if is_free_text(self._cells) else None

    def _words(self) -> dict[str, Any] | None:
        """The quick way, for labels that all begin with a letter."""
        if not begins_with_words(self._cells):
            return None
        if is_free_text(self._cells):
            return {"": composed(self._cells).to_pandas()}
        labels = few_words(self._cells)
        self._note_alike(labels)
        return {"": self._cells.to_pandas()} if labels else None

    def _note_serial_dates(self, values: Any) -> None:
        is_named = values.dtype.kind in "if" and _DATE_NAME.search(self._name)
        if is_named and ((values > 20_000) & (values < 60_000)).all():
            self._notes.append(
                f"Column {self._name!r} is read as numbers, but may hold a spreadsheet's dates."
            )

    def _unless_ambiguous(self, values: np.ndarray) -> dict[str, Any] | None:
        self._note_serial_dates(values)
        if could_be_thousands(self._cells):
            return None if has_point(self._cells) else {"": values}
        if self._settings.decimal == "," and has_point(self._cells):
            return None
        self.decimal = "." if has_point(self._cells) else None
        return {"": values}

    def _written(self) -> dict[str, Any]:
        """Each distinct cell is read once."""
        encoded = self._cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
        distinct = encoded.dictionary.cast(pa.string())
        codes = encoded.indices.fill_null(-1).to_numpy()
        counts = np.bincount(codes + 1)[1:]
        lower = pc.utf8_lower(distinct)
        if matches(lower, "true|false").all():
            flags = pd.array(matches(lower, "true")).take(codes, allow_fill=True)
            return {"": flags if encoded.null_count else flags.to_numpy(bool)}
        is_blank = as_mask(is_among(lower, NO_NUMBER))
        counts = np.where(is_blank, 0, counts)
        kind, readings = self._candidates(distinct, counts)
        n_read = {key: counts[~pd.isna(values)].sum() for key, values in readings.items()}
        best = [key for key in readings if n_read[key] and n_read[key] == max(n_read.values())]
        if not best or not self._is_of_kind(kind, ~pd.isna(readings[best[0]]), counts, codes):
            return {"": self._labels(distinct, codes)}
        if is_blank.any():
            words = ", ".join(map(repr, distinct.filter(is_blank).to_pylist()))
            self._notes.append(f"Among the {kind}s of {self._name!r}, {words} is taken as missing.")
        if kind == "number" and len(best) == 1:
            self.decimal = best[0]
        if all(pd.Index(readings[key]).equals(pd.Index(readings[best[0]])) for key in best):
            best = best[:1]
        return {
            key: pd.api.extensions.take(_array(readings[key]), codes, allow_fill=True)
            for key in best
        }

    def _candidates(self, distinct: Any, counts: np.ndarray) -> tuple[str, dict[str, Any]]:
        if _is_common(look_like_dates(distinct), counts):
            return "date", written_dates(distinct, self._settings.dates)
        if _is_common(look_like_numbers(distinct), counts):
            return "number", written_numbers(distinct, self._settings.decimal)
        return "text", {}

    def _is_of_kind(
        self, kind: str, is_read: np.ndarray, counts: np.ndarray, codes: np.ndarray
    ) -> bool:
        """Whether all the cells were read. It is an error if just a few were not."""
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

    def _labels(self, distinct: Any, codes: np.ndarray) -> Any:
        distinct = composed(distinct)
        if len(distinct) <= MANY_LABELS:
            self._note_alike(distinct.to_pylist())
        return distinct.take(pa.array(codes, mask=codes < 0)).to_pandas()

    def _note_alike(self, labels: list[str]) -> None:
        if pair := alike_labels(labels):
            self._notes.append(
                f"Column {self._name!r} has both {pair[0]!r} and {pair[1]!r}, which are kept apart."
            )


def _array(values: Any) -> Any:
    return values.array if isinstance(values, pd.Index) else values


def _is_common(flags: np.ndarray, counts: np.ndarray) -> bool:
    """True of most cells, or of nearly all the distinct ones."""
    is_counted = counts > 0
    return bool(
        counts[flags].sum() > counts.sum() / 2
        or (flags & is_counted).sum() > _NEARLY_ALL * is_counted.sum()
    )
