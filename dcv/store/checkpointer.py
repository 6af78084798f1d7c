"""Keeps one call's outcomes, and checks the stored ones that it resumes.

Outcomes go to the run folder as they arrive, or to a temporary one if the call is interrupted.

No hash covers all that the user's own code can read, so one stored trial of it is fitted again. If
that fit differs from the stored one and a second agrees with the first, the stored trials are
stale. If the new fits differ, the code is random.
"""

import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dcv.core.errors import StoreError
from dcv.core.options import Options
from dcv.core.outcomes import Outcomes, Status
from dcv.splits.derived import Some
from dcv.store.journal import Journal
from dcv.store.keys import KeyMaker
from dcv.store.rescoring import rescored_trials
from dcv.store.trials import Trials, code_of, may_pass
from dcv.worker.request import Candidate, Job, Request

Cell = tuple[int, int]
RunAfresh = Callable[[Request], Outcomes]

# Sums round differently on other threads, and more so in work that was shared among trials.
_TOLERANCE = 1e-9
_TOLERANCE_IF_SHARED = 1e-6
_MANY_SPLITS = 16  # some inexact shortcuts decline a single split, and then its digits differ


@dataclass
class Run:
    request: Request
    outcomes: Outcomes
    name: str | None = None  # in the journal


class Checkpointer:
    """Gives each request of a call its table, and keeps what is added to it."""

    def __init__(self, job: Job, options: Options) -> None:
        self.trials = None if options.store is None else Trials(Journal(options.store, writes=True))
        self._rechecker = None if self.trials is None else Rechecker(self.trials, options.exact)
        self._job, self._key_maker = job, KeyMaker(job, options)
        self._runs: dict[int, Run] = {}

    def begin(self, request: Request, run_afresh: RunAfresh) -> Run:
        """Make a table for the request, holding whatever is stored and still holds."""
        run = Run(request, Outcomes(*request.shape))
        if self.trials and self._rechecker and all(request.shape):
            run.name = self.trials.register(keys := self._key_maker.keys(request))
            if not request.keep_models:
                stored = partial(self.trials.resume, run.name)
                run.outcomes = self._rechecker.resume(stored, request, run_afresh)
                if keys.fits and not run.outcomes.finished.all():
                    self._add_rescored(run, run_afresh)
        self._runs[id(request)] = run  # only now, since other threads may be looking
        return run

    def _add_rescored(self, run: Run, run_afresh: RunAfresh) -> None:
        """Fill in the trials that stored ones can answer from their responses."""
        assert self.trials and self._rechecker and run.name
        request, is_missing = run.request, ~run.outcomes.finished
        stored = partial(rescored_trials, self.trials, run.name, self._job, request, is_missing)
        found, rows = (
            self._rechecker.resume(stored, request, run_afresh),
            np.arange(len(is_missing)),
        )
        run.outcomes.copy_missing(found, found.finished, rows, rows, 0)
        self.keep(run.name, rows.tolist(), 0, found)

    def begin_pass(self, function: Any, items: Sequence[int]) -> tuple[str | None, Outcomes]:
        """Make a table for a function mapped over the data, and give its name in the journal."""
        if self.trials is None:
            return None, Outcomes(1, len(items))
        name = self.trials.register(self._key_maker.keys_of_pass(function, items))
        return name, self.trials.resume(name)

    def keep(self, name: str | None, rows: Sequence[int], first: int, outcomes: Outcomes) -> None:
        """Write outcomes to the run folder, if there is one. `first` is their first column."""
        if self.trials is not None and name is not None:
            self.trials.write(name, rows, first, outcomes)

    def run_of(self, request: Request) -> Run | None:
        return self._runs.get(id(request))

    def name_of(self, request: Request) -> str | None:
        run = self.run_of(request)
        return run.name if run else None

    @property
    def n_finished(self) -> int:
        return sum(int(run.outcomes.finished.sum()) for run in list(self._runs.values()))

    def rescue(self) -> None:
        """Without a run folder, make a temporary one for what has finished."""
        if self.trials is None and self.n_finished:
            self.trials = Trials(Journal(tempfile.mkdtemp(prefix="dcv-run-"), writes=True))
            for run in self._runs.values():
                run.name = self.trials.register(self._key_maker.keys(run.request))
                self.keep(run.name, range(run.outcomes.shape[0]), 0, run.outcomes)

    def close(self) -> None:
        self._runs.clear()
        if self.trials is not None:
            with closing(self.trials.journal):
                self._key_maker.digester.excuse_changes()
                if self._rechecker is not None:
                    self._rechecker.close()


class Verdict(Enum):
    """What a check found, in the words of its warning."""

    SOUND = ""
    STALE = (
        "are stale: two new fits agree on another result, so something that your code reads has "
        "changed. They are run anew."
    )
    RANDOM = (
        "are used but could not be checked, since new fits differ from each other. Seed your "
        "code, or use a new folder whenever something that it reads has changed."
    )
    TIMEOUT = "are used but could not be checked, since a new fit ran out of time."
    ERROR = "are kept but not used, since a new fit met an error that may pass."


class Rechecker:
    """Gives one call the stored trials that it may use, checking each origin only once."""

    def __init__(self, trials: Trials, exact: bool | None) -> None:
        self._trials, self._exact = trials, exact
        self._sound: set[tuple[str, Any]] = set()  # origins, each with how its trial had ended
        self._uncheckable: set[str] = set()  # keys of code

    def resume(
        self, find: Callable[[], Outcomes], request: Request, run_afresh: RunAfresh
    ) -> Outcomes:
        rejected, n_fits = self._trials.rejected, 0
        while True:  # rejected trials may have hidden others, which need a check of their own
            stored, n_rejected = find(), len(rejected)
            origins = stored.kept.pop("origin", np.zeros(stored.shape, bool))
            for (origin, ending), cell in _samples(stored, origins).items():
                is_settled = origin in rejected or code_of(origin) in self._uncheckable
                if is_settled or (origin, ending) in self._sound:
                    continue
                family = None
                if stored.shared[cell] and not self._exact:
                    family = np.flatnonzero(origins[:, cell[1]] == origin).tolist()
                verdict = _check(request, run_afresh, stored, cell, family)
                self._record(verdict, origin, ending, request.candidates[cell[0]])
            n_fits += stored.n_fits
            if len(rejected) == n_rejected:
                stored.n_fits = n_fits
                return stored

    def _record(self, verdict: Verdict, origin: str, ending: Any, candidate: Candidate) -> None:
        if verdict is Verdict.SOUND:
            self._sound.add((origin, ending))
            return
        if verdict in (Verdict.STALE, Verdict.ERROR):
            self._trials.reject(origin, for_good=verdict is Verdict.STALE)
        else:
            self._uncheckable.add(code_of(origin))
        model = candidate.name or type(candidate.estimator).__name__
        warnings.warn(f"The stored trials of {model} {verdict.value}", stacklevel=2)

    def close(self) -> None:
        with suppress(StoreError):  # this only saves checks, and must not hide another error
            self._trials.merge({origin for origin, _ in self._sound} - self._trials.rejected)


class _Result(NamedTuple):
    status: int
    may_pass: bool
    values: dict[Any, Any]  # scores, responses and the statistic


def _check(
    request: Request, run_afresh: RunAfresh, stored: Outcomes, cell: Cell, family: list[int] | None
) -> Verdict:
    """Fit a trial again, and add the fits to `stored.n_fits`.

    `family` lists the candidates with which an inexact shortcut may have fitted it.
    """
    (row, column), rows = cell, family or [cell[0]]

    def refit(start: int, n_splits: int) -> _Result:
        splits = Some(request.splits, range(stored.shape[1])[start : start + n_splits])
        candidates = [request.candidates[each] for each in rows]
        first = request.first_split + start
        table = run_afresh(
            replace(request, candidates=candidates, splits=splits, first_split=first)
        )
        stored.n_fits += table.n_fits
        return _result(table, (rows.index(row), column - start))

    agree = partial(_agree, tolerance=_TOLERANCE_IF_SHARED if stored.shared[cell] else _TOLERANCE)
    old, start = _result(stored, cell), column - column % request.carry
    first = refit(start, request.carry)
    if agree(old, first):
        return Verdict.SOUND
    if first.status == Status.TIMEOUT:
        return Verdict.TIMEOUT
    if family and agree(old, refit(max(0, column + 1 - _MANY_SPLITS), _MANY_SPLITS)):
        return Verdict.SOUND
    second = refit(start, request.carry)
    if first.may_pass or second.may_pass:
        return Verdict.ERROR
    if second.status == Status.TIMEOUT:
        return Verdict.TIMEOUT
    return Verdict.STALE if agree(first, second) else Verdict.RANDOM


def _samples(stored: Outcomes, origins: np.ndarray) -> dict[tuple[str, Any], Cell]:
    """Choose a trial for each origin and each way of ending, such as with a certain error.

    It is of the best candidate, which matters most, and on its worst split, since a perfect score
    would hide a change. Timeouts and crashes cost too much to repeat.
    """
    is_wanted = origins.astype(bool) & np.isin(stored.status, (Status.OK, Status.FAILED))
    if not is_wanted.any():
        return {}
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


def _result(table: Outcomes, cell: Cell) -> _Result:
    scores = {key: each[cell] for key, each in table.scores.items() if not np.isnan(each[cell])}
    kept = {key: each[cell] for key, each in table.kept.items() if each[cell] is not None}
    kept.pop("sample", None)  # its size depends on the study
    return _Result(table.status[cell], may_pass(table)[cell], {**scores, **kept})


def _agree(one: Any, other: Any, tolerance: float) -> bool:
    """Whether two results are equal, with floats judged against the largest in their array."""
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
