"""Folds inside a model that respect what the study knows about the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, KFold

from dcv.core.anatomy import package_of
from dcv.core.sklearn_private import num_samples
from dcv.data.table import Table
from dcv.splits.safe import DEFAULT_FOLDS, Pair, is_number, is_share, safe_splits, set_aside


def row_metadata_of(table: Table, has_copies: bool) -> np.ndarray | None:
    """A record for each row, which travels with it as a fit argument. None if there is no need."""
    fields = {
        "row": np.arange(table.n_rows) if has_copies else None,
        "group": table.groups,
        "time" if table.time_is_given else "order": table.time,
    }
    known = {name: values for name, values in fields.items() if values is not None}
    if not known:
        return None
    metadata = np.empty(table.n_rows, [(name, values.dtype) for name, values in known.items()])
    for name, values in known.items():
        metadata[name] = values
    return metadata


def metadata_field(metadata: np.ndarray, name: str) -> np.ndarray | None:
    return metadata[name] if name in (metadata.dtype.names or ()) else None


def metadata_for(X: Any, routed: np.ndarray | None, bound: np.ndarray | None) -> np.ndarray:
    """Give the metadata that came with these rows, else the whole fit's if they are its rows."""
    metadata = bound if routed is None else routed
    if (
        metadata is None
        or not getattr(metadata, "dtype", np.dtype(int)).names
        or len(metadata) != num_samples(X)
    ):
        raise ValueError(
            "A part of this model splits its rows, but a step around it changes them without "
            "passing on which they are, so groups, time and copies cannot be kept apart."
        )
    return metadata


@dataclass(eq=False, repr=False)
class InnerFolds(BaseCrossValidator):
    """Stands in for a model's `cv`. It takes row metadata where other splitters take groups."""

    cv: Any
    classifies: bool
    seed: int
    must_partition: bool = False  # its owner predicts every row once, which windows do not allow
    marks: np.ndarray | None = None  # the row metadata of the whole fit; pickles hold this name

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __repr__(self) -> str:
        return f"InnerFolds({self.cv!r})"

    @property
    def reads_features(self) -> bool:
        return package_of(self.cv) not in ("sklearn", "builtins", "dcv")

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        if is_number(self.cv):
            return self.cv or DEFAULT_FOLDS
        if is_share(self.cv):
            return 1
        return self.cv.get_n_splits() if X is None else sum(1 for _ in self.split(X, y, groups))

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Pair]:
        metadata = metadata_for(X, groups, self.marks)
        time = metadata_field(metadata, "time")
        table = Table(
            X if self.reads_features else np.empty((len(metadata), 0)),
            y,
            metadata_field(metadata, "group"),
            metadata_field(metadata, "order") if time is None else time,
            time_is_given=time is not None,
        )
        if (rows := metadata_field(metadata, "row")) is None:
            yield from self._split(table)
            return
        _, firsts, original = np.unique(rows, return_index=True, return_inverse=True)
        for train, test in self._split(table.of_rows(firsts)):
            yield np.flatnonzero(np.isin(original, train)), np.flatnonzero(np.isin(original, test))

    def _split(self, table: Table) -> Iterator[Pair]:
        if is_share(self.cv):
            yield set_aside(self.cv, None, table, self.classifies, self.seed)
            return
        if self.must_partition and table.time is not None:
            if is_number(self.cv) and table.groups is None:
                yield from _stretches(table.time, self.get_n_splits())
                return
            table = replace(table, time=None, time_is_given=False)
        splits = safe_splits(self.cv, table, self.classifies, self.seed)
        for number in range(len(splits)):
            split = splits[number]
            yield split.train, split.test


def _stretches(time: np.ndarray, n_folds: int) -> Iterator[Pair]:
    """Folds of neighbouring timestamps."""
    stamps, stamp_of_row = np.unique(time, return_inverse=True)
    for _, tested in KFold(n_folds).split(stamps):
        is_tested = np.isin(stamp_of_row, tested)
        yield np.flatnonzero(~is_tested), np.flatnonzero(is_tested)
