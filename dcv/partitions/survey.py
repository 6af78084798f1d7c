"""The first pass: it reads only labels and columns that are not numbers, and sums them up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.data.rows import approximate_bytes
from dcv.data.time import datetime_columns, sorts_a_panel
from dcv.partitions.source import Source
from dcv.splits.hashing import hash_labels
from dcv.store.digest import digest

PROBE = "probe"  # the columns of X that tell its rows, size, categories and order
# Up to this many groups are known one by one. The lowest hashes of more tell their number.
KNOWN_GROUPS = 4096
_MOST_LIKELY_CLASSES = 10_000


@dataclass
class PartitionStats:
    """Row count, size, classes and groups of one partition."""

    n_rows: int
    n_bytes: float = 0
    is_sparse: bool = False
    categories: dict[tuple[str, Any], Any] = field(default_factory=dict)
    classes: pd.Series | None = None  # the rows of each
    groups: pd.Series | None = None  # by hash, the label of the group's first row
    weights: np.ndarray = field(default_factory=lambda: np.zeros(2))  # their sum, and of squares
    # For each column of dates: the first, the last, and whether they rise, fall, and sort a panel.
    dates: dict[tuple[bool, Any], tuple[Any, Any, bool, bool, bool]] = field(default_factory=dict)
    digest: str = ""


def count_rows(source: Source, number: int) -> int:
    return source.graph.compute(number, [PROBE])[PROBE].shape[0]


def describe_partition(
    source: Source, number: int, *, checks: bool, classifies: bool | None, digests: bool
) -> Any:
    roles = [role for role in source.graph.keys if role != "X" or digests]
    columns = source.graph.compute(number, roles)
    probe = columns.pop(PROBE)
    found = PartitionStats(probe.shape[0], _bytes_of(probe, source.empty["X"]), sp.issparse(probe))
    for role, values in columns.items():
        if values.shape[0] != found.n_rows:
            raise ValueError(
                f"Partition {number} of X has {found.n_rows} rows, but that of {role} has "
                f"{values.shape[0]}. Take both from one table, or partition them alike."
            )
    if digests:  # Dask's names miss a file that a function of the user's reads
        found.digest = digest(sorted(columns.items()))
    for role, values in {**columns, "X": probe}.items():
        dtypes = getattr(values, "dtypes", None)
        for name, dtype in dtypes.items() if isinstance(dtypes, pd.Series) else [(None, dtypes)]:
            if isinstance(dtype, pd.CategoricalDtype):
                found.categories[role, name] = dtype
    if found.n_rows and checks:
        _describe_labels(found, columns, classifies)
        for column in datetime_columns(probe):
            stamps = pd.Index(column)
            trends = stamps.is_monotonic_increasing, stamps.is_monotonic_decreasing
            in_runs = any(trends) or sorts_a_panel(column, probe)
            key = isinstance(column, pd.Index), column.name
            found.dates[key] = (stamps[0], stamps[-1], *trends, in_runs)
    return found


def _describe_labels(
    found: PartitionStats, columns: dict[str, Any], classifies: bool | None
) -> None:
    """Check and count the labels. With `classifies` None, y is classes if it looks like them."""
    for role in ("y", "groups", "time"):
        if role in columns and columns[role].ndim == 1 and pd.isna(columns[role]).any():
            raise ValueError(f"{role} is missing for some rows. Drop or fill them.")
    y = np.asarray(columns["y"]) if classifies is not False and "y" in columns else None
    if y is not None and y.dtype.kind == "f" and (y != y.round()).any():
        if classifies:
            raise ValueError("y is continuous, but a classifier needs classes. Use a regressor.")
    elif y is not None and y.size == len(y):
        counts = pd.Series(y.ravel()).value_counts()
        found.classes = counts if classifies or len(counts) <= _MOST_LIKELY_CLASSES else None
    if "groups" in columns:
        hashes, firsts = np.unique(hash_labels(columns["groups"]), return_index=True)
        labels = 0 if y is None or found.classes is None else y.ravel()[firsts]
        found.groups = pd.Series(labels, hashes).iloc[:KNOWN_GROUPS]
    if "sample_weight" in columns:
        weights = np.asarray(columns["sample_weight"], float)
        if weights.ndim != 1 or not (np.isfinite(weights).all() and weights.min() >= 0):
            raise ValueError("sample_weight must be one finite number, 0 or more, for each row.")
        found.weights = np.array([weights.sum(), weights @ weights])


def _bytes_of(probe: Any, empty: Any) -> float:
    """Estimate the size of a partition of X. Numbers count as doubles, as most fits make them."""
    if sp.issparse(probe):
        return 12.0 * probe.nnz
    size = 8.0 * probe.shape[0] * np.prod(empty.shape[1:])
    if isinstance(probe, pd.DataFrame | pd.Series):
        size += pd.DataFrame(probe).select_dtypes(exclude="number").memory_usage(deep=True).sum()
    elif probe.dtype.kind in "OU":
        size += probe.nbytes + approximate_bytes(probe)
    return float(size)


class Survey:
    """Classes, groups, weights and dates of the whole table."""

    def __init__(self, stats: list[PartitionStats]) -> None:
        self._stats = stats
        self.weights = np.sum([each.weights for each in stats], axis=0)
        self.classes: Any = None
        self.class_counts: Any = None
        self.groups: Any = None
        counted = {number: each.classes for number, each in enumerate(stats) if each.n_rows}
        if counted and all(classes is not None for classes in counted.values()):
            table = pd.DataFrame(counted).sort_index().reindex(columns=range(len(stats)))
            self.classes = np.array(table.index.tolist())
            self.class_counts = table.fillna(0).to_numpy(np.int64).T  # (partitions, classes)
        if seen := [each.groups for each in stats if each.groups is not None]:
            groups = pd.concat(seen)
            self.groups = groups[~groups.index.duplicated()].sort_index().iloc[:KNOWN_GROUPS]

    @property
    def n_groups(self) -> int | None:
        """The number of groups; beyond `KNOWN_GROUPS`, an estimate within a few percent."""
        if self.groups is None or len(self.groups) < KNOWN_GROUPS:
            return None if self.groups is None else len(self.groups)
        return max(KNOWN_GROUPS, round(KNOWN_GROUPS * 2.0**64 / self.groups.index[-1]))

    def categories(self) -> dict[tuple[str, Any], pd.CategoricalDtype]:
        """Unite the partitions' categories, in the order in which `compute` has them."""
        united: dict[tuple[str, Any], pd.CategoricalDtype] = {}
        for each in self._stats:
            for key, dtype in each.categories.items():
                known = united.get(key, dtype).categories
                known = (
                    known.union(dtype.categories, sort=False) if len(known) else dtype.categories
                )
                united[key] = pd.CategoricalDtype(known, dtype.ordered)
        return united

    def dated_index(self) -> tuple[bool, Any] | None:
        dates = next(each.dates for each in self._stats if each.n_rows)
        return next((key for key in dates if key[0]), None)

    def panel_dates(self) -> tuple[bool, Any] | None:
        """Find the first dates that nine rows in ten are sorted by, within their entities."""
        sizes: Counter[tuple[bool, Any]] = Counter()
        for each in (each for each in self._stats if each.n_rows > 1):
            for key, (*_, rises, falls, in_runs) in each.dates.items():
                # A partition's first row is no evidence, and nor is a date that never changes.
                sizes[key] += (each.n_rows - 1) * (in_runs and not (rises and falls))
        least = 0.9 * sum(each.n_rows for each in self._stats)
        return next((key for key, size in sizes.items() if size >= least), None)

    def sorting_dates(self) -> tuple[bool, Any] | None:
        """Find the first dates that the rows are sorted by: whether an index, and the name."""
        dated = [each.dates for each in self._stats if each.n_rows]
        for key in (key for key in dated[0] if all(key in dates for dates in dated)):
            firsts, lasts, rises, falls, _ = zip(*(dates[key] for dates in dated), strict=True)
            ends = pd.Index([end for pair in zip(firsts, lasts, strict=True) for end in pair])
            is_sorted = all(rises) and ends.is_monotonic_increasing
            is_sorted |= all(falls) and ends.is_monotonic_decreasing
            if is_sorted and not ends.hasnans and ends[0] != ends[-1]:
                return key
        return None
