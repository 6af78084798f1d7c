"""The pass that gathers the moments of every fold, or of a block of replicates."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from dcv.partitions.assignments import Assignment, Everything
from dcv.partitions.source import Source
from dcv.shortcuts.linear.moments import DenseRows, Moments, runs_of_rows
from dcv.worker.split_data import JobData

_MOST_BYTES_OF_SUMS = 8 * 2**20
_MOST_REPLICATES = 256


class Summed(NamedTuple):
    """The moments of some splits."""

    train: Moments
    test: Moments | None  # only of folds and windows
    total: Moments


def as_doubles(values: Any) -> np.ndarray:
    """Convert to an array of doubles, as (rows, columns)."""
    is_plain = all(isinstance(dtype, np.dtype) for dtype in np.ravel(getattr(values, "dtypes", ())))
    doubles = np.asarray(values, float) if is_plain else values.to_numpy(float, na_value=np.nan)
    return doubles.reshape(len(doubles), -1)


class Sums:
    """Keeps the moments by key, which serve every later round and the refit with no new pass."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._by_key: dict[Any, tuple[Assignment, Any, Moments]] = {}
        n_columns = sum(int(np.prod(source.empty[role].shape[1:])) for role in ("X", "y"))
        self._bytes_of_set = 8 * (1 + n_columns) ** 2

    def _is_by_key(self, assignment: Assignment) -> bool:
        n_keys = assignment.n_keys
        return n_keys is not None and n_keys <= max(11, _MOST_BYTES_OF_SUMS // self._bytes_of_set)

    def splits_at_once(self) -> int:
        return int(np.clip(_MOST_BYTES_OF_SUMS // self._bytes_of_set, 11, _MOST_REPLICATES))

    def of(
        self, data: JobData, assignment: Assignment, numbers: range, weightings: Sequence[Any]
    ) -> list[Summed]:
        """Give the moments of these splits under each weighting: a role, an array or None."""
        if not self._is_by_key(assignment):
            lines = np.eye(len(numbers) + 1)
            found = self._gather(data, assignment, numbers, weightings)
            return [Summed(sets.mixed(lines[:-1]), None, sets.mixed(lines[-1:])) for sets in found]
        known = [self._known(assignment, weights) for weights in weightings]
        if None in known:
            found = self._gather(data, assignment, None, weightings)
            for weights, sets in zip(weightings, found, strict=True):
                self._by_key[_name(weights)] = (assignment, weights, sets)
            known = list(found)
        summed = []
        for sets in filter(None, known):
            sides = assignment.sides(np.arange(len(sets.sums)), numbers)
            summed.append(Summed(*map(sets.mixed, (*sides, np.ones((1, len(sets.sums)))))))
        return summed

    def _known(self, assignment: Assignment, weights: Any) -> Moments | None:
        of, _, sets = self._by_key.get(_name(weights), (None, None, None))
        return sets if of is assignment or isinstance(assignment, Everything) else None

    def _gather(
        self,
        data: JobData,
        assignment: Assignment,
        numbers: range | None,
        weightings: Sequence[Any],
    ) -> list[Moments]:
        n_sets: Any = assignment.n_keys if numbers is None else len(numbers) + 1
        add_up = partial(_sum_partition, assignment, numbers, weightings)
        size = n_sets * self._bytes_of_set * len(weightings)
        totals: list[Moments] = []
        for found in data.map("moments", add_up, self._source.occupied, size):
            own = [Moments(*fields) for fields in found]
            totals = [a + b.moved(a.origin) for a, b in zip(totals, own, strict=False)] or own
        return totals


def _name(weights: Any) -> Any:
    return weights if isinstance(weights, str) else id(weights)


def _sum_partition(
    assignment: Assignment,
    numbers: range | None,
    weightings: Sequence[Any],
    source: Source,
    number: int,
) -> list[list[np.ndarray]]:
    """Add up a partition's products: by key, or for these splits and then for all rows."""
    part = source.read(number, ["X", "y", *weightings, *assignment.roles])
    X, Y = as_doubles(part.columns.pop("X")), as_doubles(part.columns["y"])
    keys, origin = assignment.keys(part), DenseRows(X, Y).origin

    def of_run(weights: np.ndarray | None, run: slice) -> Moments:
        own = None if weights is None else weights[run].astype(float)
        table = DenseRows(np.ascontiguousarray(X[run]), Y[run], own, origin)
        if numbers is not None:
            counts = assignment.sides(keys[run], numbers)[0]
            return table.resampled(np.vstack([counts, np.ones_like(counts[:1])]))
        count = np.bincount(keys[run], minlength=assignment.n_keys or 0)
        sums = np.zeros((len(count), 1 + len(origin), 1 + len(origin)))
        for key in count.nonzero()[0]:
            sums[key] = table.of_rows((keys[run] == key).nonzero()[0]).sums[0]
        return Moments.of_sums(origin, sums, count)

    runs = runs_of_rows(len(X), len(origin), at_least=8192 if numbers is None else 2048)
    with np.errstate(all="ignore"):
        totals = [reduce(add, map(partial(of_run, part.values(w)), runs)) for w in weightings]
    return [[each.origin, each.sums, each.count, each.magnitude] for each in totals]
