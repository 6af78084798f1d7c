"""Folds inside a model that respect what the study knows about the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, KFold, TimeSeriesSplit

from dcv.core.anatomy import package_of
from dcv.core.sklearn_private import num_samples
from dcv.data.labels import label_codes
from dcv.data.table import Table
from dcv.splits.rolling import Rolling
from dcv.splits.safe import DEFAULT_FOLDS, Pair, is_number, is_share, safe_splits, set_aside


def row_metadata_of(table: Table, has_copies: bool) -> np.ndarray | None:
    """A record for each row, which travels with it as a fit argument. None if there is no need."""
    fields = {
        "row": np.arange(table.n_rows) if has_copies else None,
        "group": table.groups,
        "time" if table.time_is_given else "order": table.time,
    }
    known = {name: values for name, values in fields.items() if values is not None}
    return _records(known) if known else None


def _records(fields: dict[str, np.ndarray]) -> np.ndarray:
    n_rows = len(next(iter(fields.values())))
    records = np.empty(n_rows, [(name, values.dtype) for name, values in fields.items()])
    for name, values in fields.items():
        records[name] = values
    return records


def with_cutoffs(metadata: np.ndarray, cv: Any) -> np.ndarray:
    """Add what the `gap` and `horizon` of the study's windows mean for each row, if it has any."""
    time = time_of(metadata)
    if time is None or not isinstance(cv, Rolling | TimeSeriesSplit):
        return metadata
    cutoffs = Rolling(gap=cv.gap, horizon=getattr(cv, "horizon", None)).cutoffs(time)
    if np.array_equal(cutoffs, time):
        return metadata
    fields = {name: metadata[name] for name in metadata.dtype.names or ()}
    return _records(fields | {"cutoff": cutoffs})


def time_of(metadata: np.ndarray) -> np.ndarray | None:
    time = metadata_field(metadata, "time")
    return metadata_field(metadata, "order") if time is None else time


def are_related(metadata: np.ndarray) -> bool:
    """Whether the rows have groups or time, and not only copies."""
    return metadata.dtype.names != ("row",)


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
        table = Table(
            X if self.reads_features else np.empty((len(metadata), 0)),
            y,
            metadata_field(metadata, "group"),
            time_of(metadata),
            time_is_given=metadata_field(metadata, "time") is not None,
        )
        if (rows := metadata_field(metadata, "row")) is None:
            yield from self._purged(table, metadata)
            return
        _, firsts, original = np.unique(rows, return_index=True, return_inverse=True)
        for train, test in self._purged(table.of_rows(firsts), metadata[firsts]):
            yield np.flatnonzero(np.isin(original, train)), np.flatnonzero(np.isin(original, test))

    def _purged(self, table: Table, metadata: np.ndarray) -> list[Pair]:
        """Make the folds, with the study's gap between the rows that each trains and tests on."""
        time, cutoffs = table.time, metadata_field(metadata, "cutoff")
        if time is None or cutoffs is None:
            return list(self._split(table))
        folds = [_with_gap(fold, time, cutoffs) for fold in self._split(table)]
        if is_number(self.cv) and not self.must_partition and not len(folds[0][0]):
            # The windows begin later: the first rows, which can never be tested, count as one.
            merged = np.maximum(time, time[cutoffs <= time.min()].max())
            folds = [_with_gap(f, time, cutoffs) for f in self._split(replace(table, time=merged))]
        if not all(len(train) for train, _ in folds):
            raise ValueError(
                "The study's gap or horizon leaves a split inside the model no rows to train on. "
                "Use fewer inner folds, or fewer or shorter windows."
            )
        return folds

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


def _with_gap(fold: Pair, time: np.ndarray, cutoffs: np.ndarray) -> Pair:
    """Drop the training rows next to a stretch of test rows, on either side of it."""
    train, test = fold
    first, last = time[test].min(), time[test].max()
    if ((time[train] > first) & (time[train] < last)).any():
        return fold  # these folds are not stretches of time
    return train[(time[train] < cutoffs[test].min()) | (cutoffs[train] > last)], test


def validation_split(
    share: float, n_rows: int, y: Any, metadata: np.ndarray | None, classifies: bool, seed: int
) -> Pair:
    """Hold out a share of the training rows, as whole groups and copies, or the latest in time."""
    metadata = _records({"row": np.arange(n_rows)}) if metadata is None else metadata
    fit, held = next(InnerFolds(share, classifies, seed).split(metadata, y, metadata))
    if not classifies or np.ndim(y) > 1:
        return fit, held
    # A model cannot validate on a class that it has not seen. Outside time, it learns it instead.
    classes = label_codes(y, n_rows, "y")
    is_unseen = ~np.isin(classes[held], classes[fit])
    if is_unseen.any() and time_of(metadata) is None:
        units = metadata["group" if are_related(metadata) else "row"][held]
        is_unseen = np.isin(units, units[is_unseen])
        fit = np.union1d(fit, held[is_unseen])
    if is_unseen.all():
        raise ValueError("The validation rows hold only classes that the other rows lack.")
    return fit, held[~is_unseen]


def _stretches(time: np.ndarray, n_folds: int) -> Iterator[Pair]:
    """Folds of neighbouring timestamps."""
    stamps, stamp_of_row = np.unique(time, return_inverse=True)
    for _, tested in KFold(n_folds).split(stamps):
        is_tested = np.isin(stamp_of_row, tested)
        yield np.flatnonzero(~is_tested), np.flatnonzero(is_tested)
