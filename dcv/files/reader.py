"""`dcv.read_table`."""

import csv
import lzma
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from dcv.files.columns import typed_columns
from dcv.files.grid import Grid
from dcv.files.layout import lay_out
from dcv.files.names import find_column, named_columns, no_such_file, tidy_names, without
from dcv.files.parquet import is_parquet, open_parquet
from dcv.files.regular import regular_table
from dcv.files.settings import Settings
from dcv.files.text import text_grid
from dcv.files.workbook import sheet_grid

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DAMAGE = (
    *(OSError, EOFError, csv.Error, CalamineError, pa.ArrowException),
    *(lzma.LZMAError, zipfile.BadZipFile, zlib.error),
)


def read_table(path: str | os.PathLike[str], **settings: Any) -> pd.DataFrame:
    """Read a CSV, TSV, compressed CSV, Excel or Parquet file as the command line does.

    What is ambiguous is a `ValueError` that names the line and the setting that settles it.
    Whatever was skipped or interpreted comes as a warning.

    Parameters
    ----------
    encoding, separator, sheet : str
        By default they are found from the file.
    header : int or False
        The line, counted from 1, that holds the names; False if there is none.
    skip_lines : list of int
    skip_uneven : bool
        Leave out the lines that have too few or too many cells.
    decimal : "." or ","
    dates : "dmy", "mdy" or "ymd"
    missing : list of str
        More ways of writing a missing value.
    text, drop : list of str
        Columns to take as they are written, and columns to leave out.
    """
    table, notes = read_with_notes(Path(path).expanduser(), Settings(**settings))
    for note in notes:
        warnings.warn(f"{Path(path).name}: {note}", stacklevel=2)
    return table


def read_with_notes(path: Path, settings: Settings) -> tuple[pd.DataFrame, list[str]]:
    notes: list[str] = []
    if is_parquet(path):
        return tidy_frame(open_parquet(path).to_pandas(), settings), notes
    with explaining(path):
        if path.suffix.lower() in _WORKBOOKS:
            return _from_grid(sheet_grid(path, settings, notes), settings, notes), notes
        if (table := regular_table(path, settings, notes)) is not None:
            return table, notes
        return _from_grid(text_grid(path, settings), settings, notes), notes


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Whatever is wrong with the file is one error that names it."""
    if not path.exists():
        raise no_such_file(path)
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{path.name} cannot be read: {error}") from error
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _from_grid(grid: Grid, settings: Settings, notes: list[str]) -> pd.DataFrame:
    header, grid = lay_out(grid, settings, notes)
    columns = named_columns(header, grid.columns, notes)
    settings = replace(settings, text=[find_column(name, columns) for name in settings.text])
    return pd.DataFrame(
        typed_columns(without(columns, settings.drop), grid, settings, notes), copy=False
    )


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
