"""A study's rows: in memory, or left in Parquet files that are too large for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcv.cli.spec import MOST_CLASSES
from dcv.files.codes import likely_codes, without_codes
from dcv.files.names import tidy_names
from dcv.files.parquet import ParquetFiles, Reader, RowGroups, from_parts, is_parquet, open_parquet
from dcv.files.reader import read_with_notes, tidy_frame
from dcv.files.settings import Settings

Transform = Callable[[pd.DataFrame], pd.DataFrame]

_ALWAYS_SMALL_BYTES = 128 * 2**20
_COPIES_IN_A_RUN = 8  # as read, prepared and split, here and on the workers
_SAMPLED_PARTS, _SAMPLED_ROWS = 16, 4000


@dataclass
class Rows:
    """A table. If it stays in its `files`, `sample` has a few of its rows; otherwise all."""

    sample: pd.DataFrame
    n_rows: int
    settings: Settings
    files: ParquetFiles | None = None

    def count_values(self, name: str) -> pd.Series:
        """How often each value of a column occurs; of many values, the lowest and the highest."""
        total = None
        for column in self._column_parts(name):
            present = pd.Series(np.asarray(column.dropna()))  # plain, whatever the file stored
            total = pd.concat([total, present.value_counts()]).groupby(level=0).sum()
            if self.files and len(total) > 2 * MOST_CLASSES:
                middle = total.iloc[MOST_CLASSES:-MOST_CLASSES].sum()
                total = total.iloc[np.r_[:MOST_CLASSES, -MOST_CLASSES:0]]
                total.iloc[0] += middle  # so that the counts still add up to the rows
        return total

    def has_gaps(self, names: list[str]) -> bool:
        """Whether a column lacks values, as the sample or the files' footers show."""
        if self.files and set(tidy_names(map(str, self.files.reader.nullable))) & set(names):
            return True
        if self.files and any(self.settings.of("missing", name) for name in names):
            return True
        return bool(self.sample[names].isna().to_numpy().any())

    def transformed(self, transform: Transform) -> Any:
        """The whole table, as a pandas or a Dask frame."""
        if self.files is None:
            return transform(self.sample)
        read = partial(_read, reader=self.files.reader, settings=self.settings, then=transform)
        return from_parts(read, self.files.parts, transform(self.sample)[:0])

    def _column_parts(self, name: str) -> Iterator[pd.Series]:
        if self.files is None:
            yield self.sample[name]
            return
        reader, is_text = self.files.reader, self.sample[name].dtype == "string"
        labels = [*reader.stored_names, *reader.keys]
        label = dict(zip(tidy_names(map(str, labels)), labels, strict=True)).get(name)
        for part in self.files.parts:
            if label is None:  # it is stored as the index
                column = tidy_frame(reader.read([part], []), Settings())[name]
            else:
                column = reader.read([part], [label])[label]
            column = without_codes(column.to_frame(name), self.settings)[name]
            yield column.astype("string") if is_text else column


def _read(part: RowGroups, reader: Reader, settings: Settings, then: Transform) -> pd.DataFrame:
    return then(_tidy(reader.read([part]), settings))


def _tidy(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Tidy a table, and make numbers of hive keys such as year=2024, which are categories."""
    table = tidy_frame(table, settings)
    for name, column in table.select_dtypes("category").items():
        if column.cat.categories.dtype.kind == "i":
            table[name] = np.asarray(column)
    return table


def open_rows(path: Path, settings: Settings, partitioned: bool | None, notes: list[str]) -> Rows:
    remarks: list[str] = []
    if not is_parquet(path):
        if partitioned:
            raise ValueError("Only Parquet files can be read in partitions.")
        table, remarks = read_with_notes(path, settings)
        rows = Rows(table, len(table), settings)
    elif _stays_in_files(files := open_parquet(path), partitioned):
        spread = files.parts[:: -(-len(files.parts) // _SAMPLED_PARTS)]
        sample = _tidy(files.reader.read(spread, head=_SAMPLED_ROWS), settings)
        rows = Rows(sample, files.n_rows, settings, files)
        remarks = [
            "They stay in their files, to be read in partitions; a sample chose the columns."
        ]
    else:
        rows = Rows(_tidy(files.to_pandas(), settings), files.n_rows, settings)
    shape = f"{rows.n_rows:,} rows and {rows.sample.shape[1]:,} columns"
    if is_parquet(path):
        remarks += likely_codes(rows.sample)
    notes += [f"{path.absolute().name} has {shape}.", *remarks]
    return rows


def _stays_in_files(files: ParquetFiles, partitioned: bool | None) -> bool:
    if partitioned is not None or files.n_bytes <= _ALWAYS_SMALL_BYTES:
        return bool(partitioned)
    from distributed.system import MEMORY_LIMIT

    return files.n_bytes * _COPIES_IN_A_RUN > MEMORY_LIMIT
