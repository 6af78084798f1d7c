"""Workbooks, and the files of statistical packages. A library reads each."""

import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook

from dcv.files.cells import PADDING
from dcv.files.grid import Grid
from dcv.files.names import find_column
from dcv.files.settings import Settings

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PACKAGES = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}


def sheet_grid(path: Path, settings: Settings, notes: list[str]) -> Grid:
    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        wanted = [find_column(settings.sheet, names, "sheet")] if settings.sheet else names
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
    if not (filled := [sheet for sheet in sheets if sheet.height]):
        raise ValueError("The sheet is empty.")
    sheet = max(filled, key=lambda sheet: sheet.height * sheet.width)
    if len(filled) > 1:
        notes.append(f"Read {sheet.name!r}, the largest of {len(filled)} sheets; see --sheet.")
    rows = sheet.to_python(skip_empty_area=False)
    columns = [pa.chunked_array([list(map(_as_text, cells))]) for cells in zip(*rows, strict=True)]
    return Grid(columns, np.arange(len(rows)) + 1, {})


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip(PADDING))
    return "" if cell is None else str(cell).removesuffix(".0")


def package_frame(path: Path, kind: str, encoding: str | None) -> pd.DataFrame:
    """An SPSS, Stata or SAS file. Labels replace a column's codes if each code has one."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{kind}")
    table, about = read(str(path), dates_as_pandas_datetime=True, encoding=encoding)
    for name, labels in about.variable_value_labels.items():
        if table[name].dropna().isin(labels).all():
            table[name] = table[name].map(labels)
    return table.mask(table.isin([""]))
