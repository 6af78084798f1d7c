"""From a call's collections, paths and column names to a surveyed source."""

import glob
import os
import uuid
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.core.errors import did_you_mean
from dcv.core.options import current_options, options
from dcv.partitions import is_collection
from dcv.partitions.graph import Graph
from dcv.partitions.passes import Errand, Work, visit
from dcv.partitions.source import Column, Source
from dcv.partitions.survey import PROBE, Survey, count_rows, glimpse
from dcv.scheduler.placement import place
from dcv.scheduler.session import Session
from dcv.worker.request import Job

_SMALL_BYTES = 64 * 2**20
_USUAL_COMPRESSION = 16


def workers_for(source: Source, n_jobs: int | None) -> int | None:
    """Unless it is asked to, the caller reads only a small table itself."""
    n_jobs = current_options().n_jobs if n_jobs is None else n_jobs
    return -1 if n_jobs is None and not source.is_small else n_jobs


def look_at(source: Source, work: Work, n_jobs: int | None, stops: Any = None) -> list[Any]:
    """A pass outside the store: it finds out what the data is, and gives labels, not outcomes."""
    stops = source.occupied if stops is None else stops
    job = Job(Column(source, "X"), None)
    with options(store=None), Session(job, workers_for(source, n_jobs)) as session:
        return list(visit(session, "survey", Errand(work), stops))


def open_source(
    X: Any,
    given: Mapping[str, Any],
    n_jobs: int | None = None,
    *,
    checks: bool = False,
    classifies: bool | None = False,
) -> tuple[Source, Survey]:
    """`given` holds, by role, collections, names of columns, or arrays in memory."""
    is_path = not is_collection(X)
    X, n_bytes = as_collection(X)
    given = {role: values for role, values in given.items() if values is not None}
    named = {role: names for role, names in given.items() if _names_columns(names, X, role)}
    given |= {role: X[names] for role, names in named.items()}
    if named:
        X = X.drop(columns=list({n for v in named.values() for n in np.atleast_1d(v).tolist()}))
        if not len(X.columns):
            raise ValueError("X has no features left once the named columns are taken out.")
    lazy = {role: _cut_as(X, values) for role, values in given.items() if is_collection(values)}
    source = _unsurveyed(X, lazy, n_bytes, is_path and lazy.keys() <= named.keys())
    if in_memory := {role: values for role, values in given.items() if role not in lazy}:
        starts = np.cumsum(
            [0, *look_at(source, count_rows, n_jobs, range(source.graph.n_partitions))]
        )
        for role, values in in_memory.items():
            values = values if isinstance(values, pd.Series | pd.DataFrame) else np.asarray(values)
            if values.shape[:1] != (starts[-1],):
                raise ValueError(f"X has {starts[-1]} rows, but {role} has shape {values.shape}.")
            source.graph.add_values(role, values, starts)
            source.empty[role] = values[:0]
    return source, survey_of(source, n_jobs, checks, classifies)


def survey_of(source: Source, n_jobs: int | None, checks: bool, classifies: bool | None) -> Survey:
    """Completes the source. `checks` is for studies, which refuse missing labels."""
    token = source.graph.token
    digests = current_options().store is not None and token is None
    work = partial(glimpse, checks=checks, classifies=classifies, digests=digests)
    glimpses = look_at(source, work, n_jobs, range(source.graph.n_partitions))
    survey = Survey(glimpses)
    source.starts = np.cumsum([0, *(each.n_rows for each in glimpses)])
    if not source.n_rows:
        raise ValueError("X has no rows.")
    source.n_bytes = np.array([each.n_bytes for each in glimpses])
    source.is_small = source.n_bytes.sum() <= _SMALL_BYTES
    source.categories, source.classes = survey.categories(), survey.classes
    source.digest = token or "".join(each.digest for each in glimpses) or uuid.uuid4().hex
    if glimpses[0].is_sparse:
        source.empty["X"] = sp.csr_matrix(source.empty["X"].shape)
    source.fetch = partial(_fetch, source, n_jobs)
    return survey


def _fetch(source: Source, n_jobs: int | None, role: str) -> list[Any]:
    """Where trials run in the caller, it may be one of them that asks, and none starts a pass."""
    where = place(replace(current_options(), n_jobs=workers_for(source, n_jobs)))
    if where.cluster is None and (where.only_if_it_pays or not where.n_local_workers):
        return [_column(source, number, role) for number in source.occupied]
    return look_at(source, partial(_column, role=role), n_jobs)


def _column(source: Source, number: int, role: str) -> Any:
    return source.read(number, [role]).columns[role]


def as_collection(X: Any) -> tuple[Any, float]:
    """With its size in memory, as far as that is known without reading it."""
    if is_collection(X):
        return _whole_rows(X), np.nan if _is_frame(X) else X.nbytes
    import dask.dataframe as dd

    path = os.fspath(X)
    if {".csv", ".tsv", ".txt", ".xlsx"}.intersection(Path(path.lower()).suffixes):
        raise TypeError(
            f"X must be an array, a table or the path of Parquet files; got {path!r}. "
            "Read that file with dcv.read_table first."
        )
    if "://" in path:
        return dd.read_parquet(path), np.nan
    found = [Path(name) for name in glob.glob(path) or filter(os.path.exists, [path])]
    sizes = [f.stat().st_size for top in found for f in (top, *top.rglob("*")) if f.is_file()]
    if not sizes:
        raise FileNotFoundError(f"X is taken for the path of Parquet files, but {path} has none.")
    return dd.read_parquet(os.path.abspath(path)), _USUAL_COMPRESSION * sum(sizes)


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


def _unsurveyed(X: Any, lazy: Mapping[str, Any], n_bytes: float, is_fresh: bool) -> Source:
    probe = X
    if _is_frame(X) and X.ndim == 2:
        others = [name for name, dtype in X.dtypes.items() if dtype.kind not in "biuf"]
        probe = X[others or list(X.columns[:1])]
    elif not _is_frame(X) and X.dtype.kind in "biuf" and not np.isnan(X.shape[0]):
        import dask.array as da

        if not sp.issparse(da.utils.meta_from_array(X)):
            probe = da.empty(X.shape[:1], chunks=X.chunks[:1], dtype=bool)
    graph = Graph({"X": X, PROBE: probe, **lazy}, is_fresh)
    empty = {
        role: _no_rows(c) if _is_frame(c) else np.empty((0, *c.shape[1:]), c.dtype)
        for role, c in {"X": X, **lazy}.items()
    }
    return Source(graph, empty, graph.holds_its_data or n_bytes <= _SMALL_BYTES)


def _no_rows(frame: Any) -> Any:
    if frame.ndim == 1:
        return pd.Series(dtype=frame.dtype, name=frame.name)
    return pd.DataFrame(columns=frame.columns).astype(frame.dtypes)
