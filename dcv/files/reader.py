"""Reads a file of any supported kind as a data frame."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from dcv.files.codes import likely_codes, without_codes
from dcv.files.columns import typed_table
from dcv.files.formats import PACKAGES, WORKBOOKS, arff_as_csv, package_frame, sheet_grid
from dcv.files.names import no_such_file, tidy_names
from dcv.files.parquet import is_parquet, open_parquet
from dcv.files.settings import Settings
from dcv.files.text import read_text, text_grid


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    separator: str | None = None,
    quotes: bool = True,
    sheet: str | None = None,
    header: int | Literal[False] | None = None,
    skip_lines: int | Sequence[int] = (),
    skip_uneven: bool = False,
    decimal: str | Mapping[str, str] | None = None,
    dates: str | Mapping[str, str] | None = None,
    missing: float | str | Sequence[float | str] | Mapping[str, Any] = (),
    text: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Read a text, Excel, Parquet, ARFF, SPSS, Stata or SAS file as the command line does.

    What is ambiguous is a `ValueError` that names the line and the setting that settles it.
    Whatever was skipped or interpreted comes as a warning.

    Parameters
    ----------
    path : str or path
        A file, or a folder or pattern of Parquet files.
    encoding, separator, sheet : str, optional
        A text's encoding, such as "shift_jis"; the character between its cells, "tab" or
        "space"; the name of a workbook's sheet. By default they are found from the file.
    quotes : bool, default True
        False if quotes are plain characters, which enclose no cells.
    header : int or False, optional
        The line, counted from 1, that holds the names; False if there is none.
    skip_lines : int or list of int
        Lines to leave out, counted from 1.
    skip_uneven : bool, default False
        Leave out the lines that have too few or too many cells.
    decimal, dates : str, or dict of them by column, optional
        The decimal mark, "." or ",", of columns whose cells leave it in doubt; and the order
        of a date such as 01/02/03, which is "dmy", "mdy" or "ymd".
    missing : str, number or list, or dict of them by column
        More ways of writing a missing value. A number matches however it is spelt.
    text, drop : str or list of str
        Columns to take as they are written, and columns to leave out.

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
    if is_parquet(path):
        table = tidy_frame(open_parquet(path).to_pandas(), settings)
        return table, likely_codes(table)
    if not path.exists():
        raise no_such_file(path)
    suffix, notes = path.suffix.lower(), list[str]()
    try:
        if suffix in PACKAGES:
            table = tidy_frame(package_frame(path, PACKAGES[suffix], settings.encoding), settings)
        elif suffix in WORKBOOKS:
            table = typed_table(sheet_grid(path, settings, notes), settings, notes)
        else:
            text = read_text(path, settings.encoding, notes)
            if re.match(r"(?i)(?:\s|%.*+)*+@relation\s", text):
                text = arff_as_csv(text, settings)
            table = typed_table(text_grid(text, path.name, settings), settings, notes)
    except Exception as error:  # each library has errors of its own for a damaged file
        problem = "" if type(error) is ValueError else " cannot be read"
        raise ValueError(f"{path.name}{problem}: {str(error) or repr(error)}") from error
    return table, notes + likely_codes(table)


def tidy_frame(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Give a stored table the form of a text file's: tidy names, and its index as a column."""
    if table.index.names == [None] and table.index.dtype.kind in "iu":
        table.index = pd.RangeIndex(len(table))
    else:
        table = table.reset_index(allow_duplicates=True)
    table.columns = names = tidy_names(map(str, table.columns))
    text, drop = settings.named(names)
    table = without_codes(table.astype(dict.fromkeys(text, "string")) if text else table, settings)
    return table.drop(columns=drop) if drop else table
