"""Parquet files, read whole or as pieces of a few row groups."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from dcv.files.names import find_column, tidy_names
from dcv.files.settings import Settings

_PIECE_BYTES = 64 * 2**20


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".parquet", ".parq", ".pq")


def open_parquet(path: Path) -> Any:
    import pyarrow.dataset as ds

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
    if any(map(pa.types.is_decimal, stored.schema.types)):
        plain = [
            f.with_type(pa.float64()) if pa.types.is_decimal(f.type) else f for f in stored.schema
        ]
        stored = stored.cast(pa.schema(plain, stored.schema.metadata))
    table = stored.to_pandas(date_as_object=False)
    if table.index.names == [None] and table.index.dtype.kind in "iu":
        table.index = pd.RangeIndex(len(table))
    else:
        table = table.reset_index(allow_duplicates=True)
    given = table.columns.tolist()
    if (names := tidy_names(map(str, given))) != given:
        table.columns = names
    for name in settings.text:
        name = find_column(name, names)
        table[name] = table[name].astype("string")
    dropped = [find_column(name, names) for name in settings.drop]
    return table.drop(columns=dropped) if dropped else table
