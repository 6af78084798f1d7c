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
import pyarrow.compute as pc
from python_calamine import CalamineError

from dcv.core.errors import did_you_mean
from dcv.files.cells import matches
from dcv.files.columns import typed_columns
from dcv.files.grid import Grid, sheet_grid, text_grid
from dcv.files.layout import lay_out
from dcv.files.names import find_column, tidy_names
from dcv.files.parquet import as_frame, is_parquet, open_parquet
from dcv.files.settings import Settings

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")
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
    with explaining(path):
        if is_parquet(path):
            return as_frame(open_parquet(path).to_table(), settings), notes
        if path.suffix.lower() in _WORKBOOKS:
            return _from_grid(sheet_grid(path, settings, notes), settings, notes), notes
        return _from_grid(text_grid(path, settings), settings, notes), notes


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Whatever is wrong with the file is one error that names it."""
    if not path.exists():
        beside = os.listdir(path.parent) if path.parent.is_dir() else ()
        raise FileNotFoundError(f"There is no file {str(path)!r}.{did_you_mean(path.name, beside)}")
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{path.name} cannot be read: {error}") from error
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _from_grid(grid: Grid, settings: Settings, notes: list[str]) -> pd.DataFrame:
    header, grid = lay_out(grid, settings, notes)
    named = [
        (name, cells)
        for name, cells in zip(header, grid.columns, strict=True)
        if name or pc.any(pc.not_equal(cells, "")).as_py()
    ]
    # A table that was saved, read and saved again has two.
    while any(header) and len(named) > 1 and _is_saved_index(*named[0]):
        del named[0]
    given = [name for name, _ in named]
    columns = dict(zip(tidy_names(given), (cells for _, cells in named), strict=True))
    if twice := [name for name in columns if given.count(name) > 1]:
        notes.append(f"Several columns are named {twice[0]!r}; the later ones get _2, _3.")
    settings = replace(settings, text=[find_column(name, columns) for name in settings.text])
    for name in {find_column(name, columns) for name in settings.drop}:
        del columns[name]
    return pd.DataFrame(typed_columns(columns, grid, settings, notes), copy=False)


def _is_saved_index(name: str, cells: Any) -> bool:
    return name.partition(".")[0] in _INDEX_NAMES and bool(matches(cells, r"\d+").all())
