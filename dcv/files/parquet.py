"""Parquet files, read whole or as pieces of a few row groups."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from dcv.files.names import find_column, tidy_names
from dcv.files.settings import Settings

_PIECE_BYTES = 64 * 2**20


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".parquet", ".parq", ".pq")


def open_parquet(path: Path) -> Any:
    dataset = ds.dataset(path, format="parquet", partitioning="hive")
    if not dataset.count_rows():
        raise ValueError("There are no rows of Parquet data.")
    return dataset


def bytes_in_memory(group: Any, schema: Any) -> int:
    """Of a row group, roughly."""
    return max(group.total_byte_size, 8 * group.num_rows * len(schema))


def pieces_of(dataset: Any) -> list[Any]:
    pieces = []
    for file in dataset.get_fragments():
        if groups := [group for group in file.row_groups if group.num_rows]:
            step = _PIECE_BYTES // max(bytes_in_memory(g, dataset.schema) for g in groups) or 1
            runs = (groups[start : start + step] for start in range(0, len(groups), step))
            pieces += [file.subset(row_group_ids=[group.id for group in run]) for run in runs]
    return pieces


def as_frame(stored: Any, settings: Settings) -> pd.DataFrame:
    plain = [f.with_type(pa.float64()) if pa.types.is_decimal(f.type) else f for f in stored.schema]
    table = stored.cast(pa.schema(plain, stored.schema.metadata)).to_pandas(date_as_object=False)
    is_row_number = table.index.names == [None] and table.index.dtype.kind in "iu"
    table = table.reset_index(drop=is_row_number, allow_duplicates=True)
    table.columns = tidy_names(map(str, table.columns))
    table = table.astype({find_column(name, table.columns): "string" for name in settings.text})
    return table.drop(columns=[find_column(name, table.columns) for name in settings.drop])
