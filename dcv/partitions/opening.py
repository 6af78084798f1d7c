"""From a call's collections, paths and column names to a surveyed source."""

import os
import uuid
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.core.errors import did_you_mean
from dcv.core.options import current_options, options
from dcv.data.labels import group_labels
from dcv.files.parquet import open_parquet
from dcv.partitions import is_collection
from dcv.partitions.column import Column
from dcv.partitions.graph import Graph
from dcv.partitions.source import Source
from dcv.partitions.survey import PROBE, Survey, count_rows, describe_partition
from dcv.scheduler.session import Session
from dcv.worker.request import Job

_SMALL_BYTES = 64 * 2**20
_MAY_NAME_A_COLUMN = ("groups", "sample_weight")


def survey_pass(source: Source, look: Any, n_jobs: int | None, numbers: Any = None) -> list[Any]:
    """Map `look(source, number)` over the partitions, outside the store, to survey them."""
    numbers = source.occupied if numbers is None else numbers
    with options(store=None), Session(Job(Column(source, "X"), None), n_jobs) as session:
        return list(session.map("survey", look, numbers))


def with_columns(arguments: Mapping[str, Any], n_jobs: int | None) -> dict[str, Any]:
    """Give a drop-in new values for X, y, groups and params. Only groups come to the caller."""
    params = arguments.get("params") or {}
    lazy = {
        name: value
        for name, value in params.items()
        if is_collection(value) or (isinstance(value, str) and name.endswith(_MAY_NAME_A_COLUMN))
    }
    own = {name: arguments[name] for name in ("y", "groups") if arguments.get(name) is not None}
    source, _ = open_source(arguments["X"], own | lazy, n_jobs)

    def columns(roles: Any) -> dict[str, Any]:
        return {r: source.whole(r) if r == "groups" else Column(source, r) for r in roles}

    return columns(["X", *own]) | ({"params": {**params, **columns(lazy)}} if lazy else {})


def open_source(
    X: Any,
    given: Mapping[str, Any],
    n_jobs: int | None = None,
    *,
    checks: bool = False,
    classifies: bool | None = False,
) -> tuple[Source, Survey]:
    """Open and survey a table. `given` holds, by role, collections, names of columns or arrays."""
    X, n_bytes, token = as_collection(X)
    given = {role: values for role, values in given.items() if values is not None}
    named = {role: names for role, names in given.items() if _names_columns(names, X, role)}
    given |= {role: X[names] for role, names in named.items()}
    if named:
        X = X.drop(columns=list({n for v in named.values() for n in np.atleast_1d(v).tolist()}))
        if not len(X.columns):
            raise ValueError("X has no features left once the named columns are taken out.")
    lazy = {role: _cut_as(X, values) for role, values in given.items() if is_collection(values)}
    source = _unsurveyed(X, lazy, n_bytes)
    if token is not None and given.keys() == named.keys():
        source.token = repr((token, named))
    if in_memory := {role: values for role, values in given.items() if role not in lazy}:
        starts = np.cumsum(
            [0, *survey_pass(source, count_rows, n_jobs, range(source.graph.n_partitions))]
        )
        for role, values in in_memory.items():
            values = values if isinstance(values, pd.Series | pd.DataFrame) else np.asarray(values)
            if values.shape[:1] != (starts[-1],):
                raise ValueError(f"X has {starts[-1]} rows, but {role} has shape {values.shape}.")
            source.graph.add_values(role, values, starts)
            source.empty[role] = values[:0]
    if "groups" in given and source.empty["groups"].shape[1:] not in ((), (1,)):
        source.graph.add_derived("groups", group_labels, "groups")
        source.empty["groups"] = group_labels(source.empty["groups"])
    return source, survey_of(source, n_jobs, checks, classifies)


def survey_of(source: Source, n_jobs: int | None, checks: bool, classifies: bool | None) -> Survey:
    """Survey the partitions and complete the source. `checks` refuses missing labels."""
    token = source.token or source.graph.token
    digests = current_options().store is not None and token is None
    work = partial(describe_partition, checks=checks, classifies=classifies, digests=digests)
    stats = survey_pass(source, work, n_jobs, range(source.graph.n_partitions))
    survey = Survey(stats)
    source.starts = np.cumsum([0, *(each.n_rows for each in stats)])
    if not source.n_rows:
        raise ValueError("X has no rows.")
    source.n_bytes = np.array([each.n_bytes for each in stats])
    source.is_small = source.n_bytes.sum() <= _SMALL_BYTES
    source.categories, source.classes = survey.categories(), survey.classes
    source.digest = token or "".join(each.digest for each in stats) or uuid.uuid4().hex
    if stats[0].is_sparse:
        source.empty["X"] = sp.csr_matrix(source.empty["X"].shape)
    source.fetch = lambda role: survey_pass(source, partial(_column, role=role), n_jobs)
    return survey


def _column(source: Source, number: int, role: str) -> Any:
    return source.read(number, [role]).columns[role]


def as_collection(X: Any) -> tuple[Any, float, str | None]:
    """Give X as a Dask collection, its size in memory if that is known, and its files' token."""
    if is_collection(X):
        return _whole_rows(X), np.nan if _is_frame(X) else X.nbytes, None
    path = os.fspath(X)
    if {".csv", ".tsv", ".txt", ".xlsx"}.intersection(Path(path.lower()).suffixes):
        raise TypeError(
            f"X must be an array, a table or the path of Parquet files; got {path!r}. "
            "Read that file with dcv.read_table first."
        )
    try:
        files = open_parquet(path)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"X is taken for the path of Parquet files. {error}") from None
    return files.to_dask(), files.n_bytes, files.token


def _is_frame(collection: Any) -> bool:
    return not hasattr(collection, "chunks")


def _whole_rows(collection: Any) -> Any:
    if _is_frame(collection) or max(collection.numblocks[1:], default=1) == 1:
        return collection
    return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))


def _cut_as(X: Any, values: Any) -> Any:
    if not (_is_frame(X) or _is_frame(values)) and X.shape[0] == values.shape[0]:
        values = values.rechunk({0: X.chunks[0]})
    return _whole_rows(values)


def _names_columns(names: Any, X: Any, role: str) -> bool:
    columns = getattr(X, "columns", ())
    if not isinstance(names, str):
        is_list = isinstance(names, list) and 0 < len(names) <= len(columns)
        return is_list and all(isinstance(name, str) and name in columns for name in names)
    if names not in columns:
        raise ValueError(f"{role}={names!r} is not a column of X.{did_you_mean(names, columns)}")
    return True


def _unsurveyed(X: Any, lazy: Mapping[str, Any], n_bytes: float) -> Source:
    probe = X
    if _is_frame(X) and X.ndim == 2:
        others = [name for name, dtype in X.dtypes.items() if dtype.kind not in "biuf"]
        probe = X[others or list(X.columns[:1])]
    elif not _is_frame(X) and X.dtype.kind in "biuf" and not np.isnan(X.shape[0]):
        import dask.array as da

        if not sp.issparse(da.utils.meta_from_array(X)):
            probe = da.empty(X.shape[:1], chunks=X.chunks[:1], dtype=bool)
    graph = Graph({"X": X, PROBE: probe, **lazy}, False)
    empty = {
        role: _no_rows(c) if _is_frame(c) else np.empty((0, *c.shape[1:]), c.dtype)
        for role, c in {"X": X, **lazy}.items()
    }
    return Source(graph, empty, graph.holds_its_data or n_bytes <= _SMALL_BYTES)


def _no_rows(frame: Any) -> Any:
    if frame.ndim == 1:
        return pd.Series(dtype=frame.dtype, name=frame.name)
    return pd.DataFrame(columns=frame.columns).astype(frame.dtypes)
