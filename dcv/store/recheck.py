"""Checks stored trials that ran the user's own code, by fitting one of them again.

No hash covers all that such code can read. If a new fit differs from the stored one and a second
agrees with the first, the stored trials are stale. If the new fits differ, the code is random.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dcv.core.errors import StoreError
from dcv.core.outcomes import Outcomes, Status
from dcv.splits.derived import Some
from dcv.store.trials import Trials, may_pass
from dcv.worker.request import Request

Cell = tuple[int, int]
RunAfresh = Callable[[Request], Outcomes]

# Sums round differently on other threads, and more so in work that was shared among trials.
_TOLERANCE = 1e-9
_TOLERANCE_IF_SHARED = 1e-6


class Rechecker:
    """Gives one call the stored trials that it may use, checking each origin only once."""

    def __init__(self, trials: Trials, exact: bool) -> None:
        self._trials, self._exact = trials, exact
        self._sound: set[tuple[str, Any]] = set()  # origins, each with how its trial had ended
        self._uncheckable: set[str] = set()  # keys of code

    def resume(self, name: str, request: Request, run_afresh: RunAfresh) -> Outcomes:
        rejected, n_fits = self._trials.rejected, 0
        while True:
            stored, n_rejected = self._trials.resume(name), len(rejected)
            origins = stored.kept.pop("origin", None)
            if origins is not None:
                for (origin, ending), cell in _samples(stored, origins).items():
                    is_settled = origin in rejected or (origin, ending) in self._sound
                    if not is_settled and origin.partition("_")[0] not in self._uncheckable:
                        self._check(request, run_afresh, stored, origins, cell, ending)
            n_fits += stored.n_fits
            if len(rejected) == n_rejected:
                stored.n_fits = n_fits
                return stored

    def close(self) -> None:
        with suppress(StoreError):  # this only saves checks, and must not hide another error
            self._trials.merge({origin for origin, _ in self._sound} - self._trials.rejected)

    def _check(
        self,
        request: Request,
        run_afresh: RunAfresh,
        stored: Outcomes,
        origins: np.ndarray,
        cell: Cell,
        ending: Any,
    ) -> None:
        (row, column), origin = cell, origins[cell]
        rows = [row]
        if stored.shared[cell] and not self._exact:  # its numbers may depend on its family
            rows = np.flatnonzero(origins[:, column] == origin).tolist()
        start = column - column % request.carry
        again = replace(
            request,
            candidates=[request.candidates[each] for each in rows],
            splits=Some(request.splits, range(start, min(start + request.carry, stored.shape[1]))),
            first_split=request.first_split + start,
        )
        place = (rows.index(row), column - start)
        tolerance = _TOLERANCE_IF_SHARED if stored.shared[cell] else _TOLERANCE
        fresh = [run_afresh(again)]
        is_sound = _agree(_result(stored, cell), _result(fresh[0], place), tolerance)
        if not is_sound and fresh[0].status[place] != Status.TIMEOUT:
            fresh.append(run_afresh(again))
        stored.n_fits += sum(table.n_fits for table in fresh)
        if is_sound:
            self._sound.add((origin, ending))
            return
        if any(may_pass(table)[place] for table in fresh):
            self._trials.rejected.add(origin)
            verdict = "are kept but not used, since a new fit met an error that may pass."
        elif any(table.status[place] == Status.TIMEOUT for table in fresh):
            self._uncheckable.add(origin.partition("_")[0])
            verdict = "are used but could not be checked, since a new fit ran out of time."
        elif _agree(_result(fresh[0], place), _result(fresh[1], place), tolerance):
            self._trials.rejected.add(origin)
            self._trials.mark_stale(origin)
            verdict = (
                "are stale: two new fits agree on another result, so something that your code "
                "reads has changed. They are run anew."
            )
        else:
            self._uncheckable.add(origin.partition("_")[0])
            verdict = (
                "are used but could not be checked, since new fits differ from each other. Seed "
                "your code, or use a new folder whenever something that it reads has changed."
            )
        candidate = request.candidates[row]
        model = candidate.name or type(candidate.estimator).__name__
        warnings.warn(f"The stored trials of {model} {verdict}", stacklevel=2)


def _samples(stored: Outcomes, origins: np.ndarray) -> dict[tuple[str, Any], Cell]:
    """Choose a trial for each origin and each way of ending, such as with a certain error.

    It is of the best candidate, which matters most, and on its worst split, since a perfect score
    would hide a change. Timeouts and crashes cost too much to repeat.
    """
    is_wanted = origins.astype(bool) & np.isin(stored.status, (Status.OK, Status.FAILED))
    endings = np.zeros(stored.shape, object)
    for scores in stored.scores.values():
        endings[np.isnan(scores)] = "no score"
    for failure, cells in stored.failures.items():
        # The frames, without a message that may differ from trial to trial.
        endings[tuple(np.transpose(cells))] = failure.traceback.rpartition(failure.message)[0]
    scores = np.ma.masked_invalid(next(iter(stored.scores.values()), np.zeros(stored.shape)))
    rows, columns = np.nonzero(is_wanted)
    order = np.lexsort((scores.data[rows, columns], -scores.mean(axis=1).filled(-np.inf)[rows]))
    samples: dict[tuple[str, Any], Cell] = {}
    for cell in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        samples.setdefault((origins[cell], endings[cell]), cell)
    return samples


def _result(table: Outcomes, cell: Cell) -> Any:
    scores = {key: each[cell] for key, each in table.scores.items() if not np.isnan(each[cell])}
    kept = {key: each[cell] for key, each in table.kept.items() if each[cell] is not None}
    return table.status[cell], scores, kept


def _agree(one: Any, other: Any, tolerance: float) -> bool:
    """Whether two results are equal, with floats compared to a share of their array's size."""
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(_agree(one[k], other[k], tolerance) for k in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(_agree(a, b, tolerance) for a, b in pairs)
    if isinstance(one, list | tuple) or isinstance(other, list | tuple):
        return False
    one, other = np.asarray(one), np.asarray(other)
    if one.shape != other.shape:
        return False
    if one.dtype == object and one.ndim:
        return _agree(list(one.flat), list(other.flat), tolerance)
    if not {one.dtype.kind, other.dtype.kind} <= {"f", "c"}:
        return np.array_equal(one, other)
    size = np.abs(one[np.isfinite(one)]).max(initial=0)
    return np.allclose(one, other, rtol=0, atol=tolerance * size, equal_nan=True)
