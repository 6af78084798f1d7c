"""The formats other than delimited text and Parquet: workbooks, ARFF, SPSS, Stata and SAS."""

import re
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

_QUOTED = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_ATTRIBUTE = rf"(?im)^\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{\s*({_QUOTED}|[^,}}]+))?"
# A quoted cell; or a remark, a missing value or a spare comma, which CSV leaves out.
_NOT_CSV = rf"(?m)(?<![^,\s])(?:({_QUOTED})|%.*|\?(?![^,\s]))|,(?=[ \t]*(,|$))"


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


def arff_as_csv(text: str, settings: Settings) -> str:
    """The same lines as CSV. The header and the nominal columns are put in `settings`."""
    head, *body = re.split(r"(?im)^[ \t]*@data\b.*", text, maxsplit=1)
    found = re.findall(_ATTRIBUTE, head)  # each name, with its first label if it is nominal
    settings.header, settings.separator, settings.decimal[""] = head.count("\n") + 1, ",", ["."]
    settings.text = [*settings.text, *(_unquoted(name) for name, label in found if label)]

    def dense(row: re.Match[str]) -> str:  # a sparse row leaves out zeros and first labels
        given = dict(re.findall(rf"(\d+)\s+({_QUOTED}|[^,]+)", row[1]))
        return ",".join(given.get(str(i), label or "0") for i, (_, label) in enumerate(found))

    rows = re.sub(r"(?m)^[ \t]*\{(.*)\}[ \t]*$", dense, "".join(body))
    rows = "\n" * head.count("\n") + ",".join(name for name, _ in found) + rows
    return re.sub(_NOT_CSV, _as_csv, rows)


def _as_csv(found: re.Match[str]) -> str:
    return '"' + _unquoted(found[1]).replace('"', '""') + '"' if found[1] else ""


def _unquoted(cell: str) -> str:
    plain = re.sub(r"\\(.)", lambda escape: escape[1].strip("nrt") or " ", cell[1:-1])
    return plain if cell[0] in "'\"" else cell


def package_frame(path: Path, kind: str, encoding: str | None) -> pd.DataFrame:
    """An SPSS, Stata or SAS file. Labels replace a column's codes if each code has one."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{kind}")
    table, about = read(str(path), dates_as_pandas_datetime=True, encoding=encoding)
    for name, labels in about.variable_value_labels.items():
        if table[name].dropna().isin(labels).all():
            table[name] = table[name].map(labels)
    return table.mask(table.isin([""]))
