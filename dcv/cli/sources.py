"""A study's rows: in memory, or left in Parquet files that are too large for it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dcv.cli.target import MOST_CLASSES
from dcv.files.names import tidy_names
from dcv.files.parquet import as_frame, bytes_in_memory, is_parquet, open_parquet, pieces_of
from dcv.files.reader import explaining, read_with_notes
from dcv.files.settings import Settings

Shape = Callable[[pd.DataFrame], pd.DataFrame]

_ALWAYS_SMALL_BYTES = 128 * 2**20
_COPIES_IN_A_RUN = 8  # as read, prepared and split, here and on the workers
_SAMPLED_PIECES, _SAMPLED_ROWS = 16, 4000


class InMemory:
    is_whole = True

    def __init__(self, table: pd.DataFrame) -> None:
        self.sample, self.n_rows = table, len(table)

    def counts(self, name: str) -> tuple[pd.Series, int]:
        """How often each value of a column occurs, and how often none does."""
        return _counts(self.sample[name])

    def has_gaps(self, names: list[str]) -> bool:
        return _has_gaps(self.sample, names)

    def shaped(self, shape: Shape) -> Any:
        return shape(self.sample)


class OnDisk:
    is_whole = False

    def __init__(self, dataset: Any, settings: Settings) -> None:
        self._schema, self._settings, self._pieces = dataset.schema, settings, pieces_of(dataset)
        self._stored_names = dict(
            zip(tidy_names(self._schema.names), self._schema.names, strict=True)
        )
        self.n_rows = dataset.count_rows()
        spread = self._pieces[:: -(-len(self._pieces) // _SAMPLED_PIECES)]
        heads = [piece.scanner(schema=self._schema).head(_SAMPLED_ROWS) for piece in spread]
        self.sample = as_frame(pa.concat_tables(heads), settings)

    def counts(self, name: str) -> tuple[pd.Series, int]:
        """Of a column with more values than there can be classes, the lowest and the highest."""
        total, n_missing, stored = None, 0, self._stored_names[name]
        for piece in self._pieces:
            table = piece.to_table(schema=self._schema, columns=[stored]).replace_schema_metadata()
            column = as_frame(table, Settings()).iloc[:, 0]
            is_text = self.sample[name].dtype == "string"
            counts, n = _counts(column.astype("string") if is_text else column)
            total, n_missing = pd.concat([total, counts]).groupby(level=0).sum(), n_missing + n
            if len(total) > 2 * MOST_CLASSES:
                total = total.iloc[np.r_[:MOST_CLASSES, -MOST_CLASSES:0]]
        return total, n_missing

    def has_gaps(self, names: list[str]) -> bool:
        """As the sample shows, or the files' own statistics."""
        stored = {self._stored_names[name] for name in names}
        chunks = (
            group.metadata.column(number)
            for piece in self._pieces
            for group in piece.row_groups
            for number in range(group.metadata.num_columns)
        )
        return _has_gaps(self.sample, names) or any(
            chunk.path_in_schema in stored and chunk.statistics and chunk.statistics.null_count
            for chunk in chunks
        )

    def shaped(self, shape: Shape) -> Any:
        import dask.config
        import dask.dataframe as dd

        read = partial(_read, schema=self._schema, settings=self._settings, shape=shape)
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(
                read, self._pieces, meta=shape(self.sample)[:0], enforce_metadata=False
            )


def _read(piece: Any, schema: Any, settings: Settings, shape: Shape) -> pd.DataFrame:
    return shape(as_frame(piece.to_table(schema=schema, use_threads=False), settings))


def _has_gaps(table: pd.DataFrame, names: list[str]) -> bool:
    return bool(table[names].isna().to_numpy().any())


def _counts(column: pd.Series) -> tuple[pd.Series, int]:
    present = np.asarray(column.dropna())  # of a plain type, whatever the file stored
    if present.dtype.kind in "iuf":  # quicker than hashing, and the values are wanted in order
        values, counts = np.unique(present, return_counts=True)
        return pd.Series(counts, values), len(column) - len(present)
    return pd.Series(present).value_counts(), len(column) - len(present)


def open_rows(
    path: Path, settings: Settings, partitioned: bool | None, notes: list[str]
) -> InMemory | OnDisk:
    rows: InMemory | OnDisk | None = None
    remarks = ["They stay in their files, to be read in partitions; a sample chose the columns."]
    if is_parquet(path) and partitioned is not False:
        with explaining(path):
            dataset = open_parquet(path.absolute())
            if partitioned or _is_large(dataset):
                rows = OnDisk(dataset, settings)
    elif partitioned:
        raise ValueError("Only Parquet files can be read in partitions.")
    if rows is None:
        table, remarks = read_with_notes(path, settings)
        rows = InMemory(table)
    shape = f"{rows.n_rows:,} rows and {rows.sample.shape[1]:,} columns"
    notes += [f"{path.absolute().name} has {shape}.", *remarks]
    return rows


def _is_large(dataset: Any) -> bool:
    groups = (group for file in dataset.get_fragments() for group in file.row_groups)
    n_bytes = sum(bytes_in_memory(group, dataset.schema) for group in groups)
    if n_bytes <= _ALWAYS_SMALL_BYTES:
        return False
    from distributed.system import MEMORY_LIMIT

    return n_bytes * _COPIES_IN_A_RUN > MEMORY_LIMIT
