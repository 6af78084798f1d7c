"""Reads a file of any supported kind as a data frame."""

import lzma
import os
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from dcv.files.columns import typed_columns
from dcv.files.grid import lay_out, sheet_grid, text_grid
from dcv.files.names import find_column, named_columns, no_such_file, tidy_names
from dcv.files.parquet import is_parquet, open_parquet
from dcv.files.settings import Settings

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_BAD_ARCHIVE = (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    header: int | Literal[False] | None = None,
    skip_lines: int | Sequence[int] = (),
    skip_uneven: bool = False,
    decimal: Literal[".", ","] | None = None,
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    missing: str | Sequence[str] = (),
    text: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, compressed CSV, Excel or Parquet file as the command line does.

    What is ambiguous is a `ValueError` that names the line and the setting that settles it.
    Whatever was skipped or interpreted comes as a warning.

    Parameters
    ----------
    path : str or path
        A file, or a folder or pattern of Parquet files.
    encoding : str, optional
        Of a text file, such as "shift_jis". Unicode and Windows-1252 are recognised.
    separator : str, optional
        The character between cells, or "tab". By default it is found from the file.
    sheet : str, optional
        The name of a workbook's sheet. By default the largest is read.
    header : int or False, optional
        The line, counted from 1, that holds the names; False if there is none.
    skip_lines : int or list of int
        Lines to leave out, counted from 1.
    skip_uneven : bool, default False
        Leave out the lines that have too few or too many cells.
    decimal : {".", ","}, optional
        The decimal mark.
    dates : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in a date such as 01/02/03.
    missing : str or list of str
        More ways of writing a missing value.
    text : str or list of str
        Columns to take as they are written.
    drop : str or list of str
        Columns to leave out.

    Returns
    -------
    pandas.DataFrame
        With distinct column names, and rows numbered from 0. An index that a Parquet file
        stores becomes a column, unless it is unnamed integers.
    """
    settings = Settings(**{name: value for name, value in locals().items() if name != "path"})
    table, notes = read_with_notes(Path(path).expanduser(), settings)
    for note in notes:
        warnings.warn(f"{Path(path).name}: {note}", stacklevel=2)
    return table


def read_with_notes(path: Path, settings: Settings) -> tuple[pd.DataFrame, list[str]]:
    """The table, and what was skipped or interpreted. Every error names the file."""
    notes: list[str] = []
    if is_parquet(path):
        return tidy_frame(open_parquet(path).to_pandas(), settings), notes
    if not path.exists():
        raise no_such_file(path)
    try:
        return _read_cells(path, settings, notes), notes
    except (OSError, CalamineError, pa.ArrowException, *_BAD_ARCHIVE) as error:
        raise ValueError(f"{path.name} cannot be read: {error}") from error
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _read_cells(path: Path, settings: Settings, notes: list[str]) -> pd.DataFrame:
    is_workbook = path.suffix.lower() in _WORKBOOKS
    grid = sheet_grid(path, settings, notes) if is_workbook else text_grid(path, settings)
    header, grid = lay_out(grid, settings, notes)
    columns = named_columns(header, grid.columns, notes)
    settings = replace(settings, text=[find_column(name, columns) for name in settings.text])
    for name in {find_column(name, columns) for name in settings.drop}:
        del columns[name]
    return pd.DataFrame(typed_columns(columns, grid, settings, notes), copy=False)


def tidy_frame(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Give a stored table the form of a text file's: tidy names, and its index as a column."""
    if table.index.names == [None] and table.index.dtype.kind in "iu":
        table.index = pd.RangeIndex(len(table))
    else:
        table = table.reset_index(allow_duplicates=True)
    table.columns = names = tidy_names(map(str, table.columns))
    for name in settings.text:
        name = find_column(name, names)
        table[name] = table[name].astype("string")
    dropped = [find_column(name, names) for name in settings.drop]
    return table.drop(columns=dropped) if dropped else table
