"""From a sheet of a workbook to a grid."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook

from dcv.core.errors import did_you_mean
from dcv.files.cells import PADDING
from dcv.files.grid import Grid
from dcv.files.settings import Settings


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
