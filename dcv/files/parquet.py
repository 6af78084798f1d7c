"""Parquet files as one table: which files, in what order, and with which pandas types."""

import glob
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dcv.files.names import no_such_file

_PARTITION_BYTES = 64 * 2**20
_PARQUET_NAME = re.compile(r"(?i)\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd?|brotli|lz4))?$")
_PARQUET_START = b"PAR1\x15"  # with the first byte of a header, which no text has
_NOT_DATA = re.compile(r"\..*|_[^=]*|.*\.crc")  # hidden, or a writer's own, as _temporary is
_WILDCARD = re.compile(r"[*?[]")
_NUMBER = re.compile(r"((?<==)-?\d+(?:\.\d+)?|\d+)")  # a hive key may have a sign and a fraction
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class RowGroups:
    """Consecutive row groups of one file, which make one partition."""

    path: str
    version: str  # of the file, so that Dask's names of tasks change with it
    keys: dict[str, Any]  # hive keys
    numbers: list[int]
    first_row: int  # in the whole table


@dataclass(frozen=True)
class Reader:
    """Reads any row groups and columns, in the types that the whole table has."""

    fs: Any
    schema: pa.Schema
    keys: dict[str, pd.CategoricalDtype]
    nullable: list[Hashable]  # the columns that have a null in some file
    stored_names: dict[Hashable, str]  # of the columns, by their labels in pandas
    index: pd.RangeIndex | None  # unless the files hold one

    def read(
        self, parts: Sequence[RowGroups], columns: Any = None, head: int | None = None
    ) -> pd.DataFrame:
        """Read these parts as one frame; with `head`, at most that many rows of each."""
        columns = [*self.stored_names, *self.keys] if columns is None else list(columns)
        wanted = set(columns)
        unwanted = {name for label, name in self.stored_names.items() if label not in wanted}
        # A table without columns would lose its length.
        names = [name for name in self.schema.names if name not in unwanted] or [min(unwanted)]
        tables = [self._arrow_table(part, names, head) for part in parts]
        frame = _to_pandas(pa.concat_tables(tables))
        if self.index is not None:
            frame.index = self.index[parts[0].first_row :][: len(frame)]
        for key, categories in self.keys.items():
            values = pd.Categorical([part.keys[key] for part in parts], dtype=categories)
            frame[key] = values.repeat(list(map(len, tables)))
        for label in wanted.intersection(self.nullable):
            if isinstance(dtype := frame[label].dtype, np.dtype) and dtype.kind in "iub":
                frame[label] = frame[label].astype(object if dtype.kind == "b" else float)
        return frame if list(frame.columns) == columns else frame[columns]

    def read_partition(self, part: RowGroups, columns: Any = None) -> pd.DataFrame:
        return self.read([part], columns)

    def _arrow_table(self, part: RowGroups, names: list[str], head: int | None) -> pa.Table:
        schema = pa.schema(map(self.schema.field, names), self.schema.metadata)
        with _opened(self.fs, part.path) as file:
            if head:
                table = pa.table(next(file.iter_batches(head, part.numbers, names)))
            else:
                table = file.read_row_groups(part.numbers, names)
            arrays = [
                pa.nulls(len(array)) if array.null_count == len(array) else array
                for array in map(table.column, names)
            ]
            return pa.table(arrays, names).cast(schema)


@dataclass(frozen=True)
class ParquetFiles:
    """A table in Parquet files, of which only the footers have been read."""

    reader: Reader
    parts: list[RowGroups]
    n_rows: int
    n_bytes: int  # in memory, roughly
    token: str  # changes with any file's name, size or time of modification

    def to_pandas(self) -> pd.DataFrame:
        return self.reader.read(self.parts)

    def to_dask(self) -> Any:
        """A Dask DataFrame that reads only the columns that are asked of it."""
        import dask.dataframe as dd

        meta = self.reader.read(self.parts[:1], head=1).iloc[:0]
        categorical = meta.select_dtypes("category").columns.difference(list(self.reader.keys))
        meta = dd.utils.clear_known_categories(meta, categorical)
        return from_parts(self.reader.read_partition, self.parts, meta)


def from_parts(read: Any, parts: list[RowGroups], meta: pd.DataFrame) -> Any:
    """A Dask DataFrame of `read(part)`, whose text keeps the type that pandas gave it."""
    import dask.config
    import dask.dataframe as dd

    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(read, parts, meta=meta, enforce_metadata=False)


def is_parquet(path: Path) -> bool:
    """Whether a local path is a folder, a pattern, or a file named or beginning as Parquet."""
    if path.is_dir() or _PARQUET_NAME.search(path.name):
        return True
    if not path.exists():
        return bool(_WILDCARD.search(str(path)))
    return path.is_file() and _begins_as_parquet(fsspec.filesystem("file"), str(path))


def open_parquet(path: str | os.PathLike[str]) -> ParquetFiles:
    """List the files of a path, pattern or URL, and check that they make one table."""
    fs, root, paths = _list_files(os.fspath(path))
    footers = [_Footer(fs, root, each) for each in paths]
    token = hashlib.sha256(repr([(f.path, f.version) for f in footers]).encode()).hexdigest()
    footers = [footer for footer in footers if footer.n_rows]
    if not footers:
        raise ValueError(f"There are no rows of Parquet data in {path}.")
    schema, keys = _common_schema(footers), _type_keys(footers)
    parts, n_rows = [], 0
    for footer in footers:
        step = _PARTITION_BYTES // max(footer.n_bytes.values()) or 1
        groups = list(footer.n_rows)
        for numbers in (groups[start : start + step] for start in range(0, len(groups), step)):
            parts.append(RowGroups(footer.path, footer.version, footer.keys, numbers, n_rows))
            n_rows += sum(footer.n_rows[number] for number in numbers)
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if name not in index]
    stored_names = dict(zip(_to_pandas(schema.empty_table()).columns, names, strict=True))
    n_nulls = sum((footer.n_nulls for footer in footers), Counter())
    nullable = [label for label, name in stored_names.items() if n_nulls[name]]
    nullable += [key for key in keys if any(part.keys[key] is None for part in parts)]
    row_numbers = None if len(names) < len(schema) else _range_index(index, n_rows)
    reader = Reader(fs, schema, keys, nullable, stored_names, row_numbers)
    n_bytes = sum(sum(footer.n_bytes.values()) for footer in footers)
    return ParquetFiles(reader, parts, n_rows, n_bytes, token)


def _list_files(path: str) -> tuple[Any, str, list[str]]:
    """The file system, the folder below which hive keys count, and the data files in order."""
    if "://" in path:
        fs, path = fsspec.core.url_to_fs(path)
        fs.invalidate_cache()
        matches = [path] if fs.exists(path) else fs.glob(path)
    else:
        fs, path = fsspec.filesystem("file"), os.path.expanduser(path)
        matches = [path] if os.path.exists(path) else glob.glob(path, recursive=True)
    if not matches:
        raise no_such_file(Path(path))
    root = path if matches == [path] else os.path.dirname(_WILDCARD.split(path)[0])
    root = fs.info(root or ".")["name"].rstrip("/")
    found = {file for match in matches for file in _walk(fs, root, fs.info(match)["name"])}
    if any(map(_PARQUET_NAME.search, found)):  # then there may be others, such as a README
        found = {
            file for file in found if _PARQUET_NAME.search(file) or _begins_as_parquet(fs, file)
        }
    if not found:
        raise FileNotFoundError(f"{path} has none of the files of a Parquet table.")
    return fs, root, sorted(sorted(found), key=_numeric_order)


def _walk(fs: Any, root: str, path: str) -> Iterator[str]:
    if any(map(_NOT_DATA.fullmatch, path.removeprefix(root).split("/"))):
        return
    if fs.isfile(path):
        yield path
        return
    for entry in fs.ls(path, detail=False):
        if entry.rstrip("/") != path.rstrip("/"):  # object stores may list a folder in itself
            yield from _walk(fs, root, entry)


def _begins_as_parquet(fs: Any, path: str) -> bool:
    return fs.head(path, len(_PARQUET_START)) == _PARQUET_START


def _numeric_order(path: str) -> list[list[Any]]:
    """A sort key by which part.2 comes before part.10, and month=2 before month=10."""
    return [
        [Decimal(text) if place % 2 else text for place, text in enumerate(_NUMBER.split(name))]
        for name in map(unquote, path.split("/"))
    ]


@contextmanager
def _opened(fs: Any, path: str) -> Iterator[pq.ParquetFile]:
    """Open a file. Damage to it, unlike a failure of the system, is a ValueError."""
    try:
        with pq.ParquetFile(path, filesystem=fs, page_checksum_verification=True) as file:
            yield file
    except (OSError, ValueError, pa.ArrowException) as error:
        if isinstance(error, MemoryError | FileNotFoundError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error


class _Footer:
    """What one file says of itself. A `_metadata` file may be stale, so it is never read."""

    def __init__(self, fs: Any, root: str, path: str) -> None:
        self.path, self.version = path, fs.ukey(path)
        self.n_rows: dict[int, int] = {}  # by row group
        self.n_bytes = Counter[int]()  # by row group
        self.n_nulls = Counter[str]()  # by column
        with _opened(fs, path) as file:
            self.schema = file.schema_arrow
            self.types = dict(zip(self.schema.names, self.schema.types, strict=True))
            if len(self.types) < len(self.schema):
                raise ValueError("two of its columns have the same name.")
            for number in range(file.num_row_groups):
                self._measure(file, number)
        folders = (name.partition("=") for name in path.removeprefix(root).split("/")[:-1])
        self.keys: dict[str, Any] = {
            unquote(key): None if value == _NULL_KEY else unquote(value)
            for key, is_key, value in folders
            if is_key and unquote(key) not in self.types
        }

    def _measure(self, file: pq.ParquetFile, number: int) -> None:
        group = file.metadata.row_group(number)
        if not (group.num_rows and group.num_columns):
            return
        self.n_rows[number] = group.num_rows
        for chunk in map(group.column, range(group.num_columns)):
            name, stats, width = chunk.path_in_schema, chunk.statistics, 8
            if stats is not None and stats.has_null_count:
                self.n_nulls[name] += stats.null_count
            elif name in self.types and chunk.physical_type in ("BOOLEAN", "INT32", "INT64"):
                self.n_nulls[name] += file.read_row_group(number, [name])[name].null_count
            if chunk.physical_type == "BYTE_ARRAY" and stats is not None and stats.has_min_max:
                width += len(stats.max_raw)  # a file holds repeated text once
            self.n_bytes[number] += max(chunk.total_uncompressed_size, width * chunk.num_values)

    def has_values(self, name: str) -> bool:
        is_null = pa.types.is_null(self.types[name])
        return not is_null and self.n_nulls[name] < sum(self.n_rows.values())


def _common_schema(footers: list[_Footer]) -> pa.Schema:
    """The first file's columns, in types that hold the values of every file."""
    first = footers[0]
    for footer in footers:
        odd = {*first.types, *first.keys} ^ {*footer.types, *footer.keys}
        odd |= first.keys.keys() ^ footer.keys.keys()
        if odd := {name for name in odd if not _UNNAMED_INDEX.fullmatch(name)}:
            raise ValueError(
                f"{footer.path} has other columns than {first.path}: only one of them holds "
                f"{', '.join(map(repr, sorted(odd)))}."
            )
    # pandas stores an unnamed index only in the files where it is not a plain range.
    names = [name for name in first.types if all(name in footer.types for footer in footers)]
    types = {name: _common_type(name, footers) for name in names}
    typical = next((footer for footer in footers if types.items() <= footer.types.items()), first)
    metadata, described = typical.schema.metadata, typical.schema.pandas_metadata
    for name in [name for name in types if described and typical.types[name] != types[name]]:
        # pandas' type of a widened column is that of a file in which it is as wide.
        wide: Any = next(
            (f.schema.pandas_metadata for f in footers if f.types[name] == types[name]), {}
        )
        for own in (c for c in (wide or {}).get("columns", ()) if c.get("field_name") == name):
            columns = [own if c.get("field_name") == name else c for c in described["columns"]]
            described["columns"] = columns
            metadata = {**metadata, b"pandas": json.dumps(described)}
    return pa.schema(types, metadata)


def _common_type(name: str, footers: list[_Footer]) -> pa.DataType:
    """The type of a column. A file in which it is all null has no say."""
    footers = [footer for footer in footers if footer.has_values(name)] or footers[:1]
    first, common = footers[0].types[name], pa.schema([])
    for footer in footers:
        kind = footer.types[name]
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        own = pa.schema({name: pa.float64() if pa.types.is_decimal(kind) else kind})
        try:
            common = pa.unify_schemas([common, own], promote_options="permissive")
        except pa.ArrowException:
            raise ValueError(
                f"Column {name!r} is {kind} in {footer.path}, but {first} in {footers[0].path}."
            ) from None
    if pa.types.is_dictionary(first):
        return pa.dictionary(pa.int32(), common.types[0], first.ordered)
    return common.types[0]


def _type_keys(footers: list[_Footer]) -> dict[str, pd.CategoricalDtype]:
    """Make each hive key a category, of integers if all its values are such, as pandas does."""
    dtypes = {}
    for key in footers[0].keys:
        having = [footer.keys for footer in footers if footer.keys[key] is not None]
        are_whole = all(re.fullmatch(r"-?\d{1,18}", keys[key]) for keys in having)
        if are_whole:
            for keys in having:
                keys[key] = int(keys[key])
        values = pd.Index([keys[key] for keys in having]).unique()
        if are_whole and all(abs(value) < 2**31 for value in values):
            values = values.astype(np.int32)
        dtypes[key] = pd.CategoricalDtype(values)
    return dtypes


def _range_index(described: list[Any], n_rows: int) -> pd.RangeIndex:
    """The range that pandas noted in a file if it spans the table, or else the row numbers."""
    if described and isinstance(noted := described[0], dict):
        index = pd.RangeIndex(noted["start"], noted["stop"], noted["step"], name=noted["name"])
        if len(index) == n_rows:
            return index
    return pd.RangeIndex(n_rows)


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    frame = table.to_pandas(date_as_object=False)
    if frame.index.name == "__null_dask_index__":
        frame.index.name = None
    return frame
