"""A pass over the partitions as trials, so that it is resumed, retried and shown as fits are."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from dcv.core.outcomes import Outcomes, Status
from dcv.partitions.capacity import give_back_memory, is_near_limit
from dcv.partitions.source import STOP, Source
from dcv.scheduler.session import Session
from dcv.splits.recipes import Split, Splits
from dcv.worker.request import Candidate, Request

# Takes the source and the number of a stop, usually that of a partition.
Work = Callable[[Source, int], Any]

# The caller holds this much of a pass's results at a time.
_WAVE_BYTES = 48 * 2**20


class Errand(BaseEstimator):
    """`code` lists the user's objects inside `work`, so that their modules travel with them."""

    def __init__(self, work: Work, code: Any = ()) -> None:
        self.work = work
        self.code = code

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def fit(self, X: tuple[Source, int], y: Any = None) -> Self:
        self.result_ = self.work(*X)
        if is_near_limit():
            give_back_memory()
        return self


def _result(errand: Errand) -> Any:
    return errand.result_


@dataclass
class Stops(Splits):
    numbers: Sequence[int]
    n_rows: int = 1

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, number: int) -> Split:
        stop = np.array([(self.numbers[number],)], STOP)
        return Split(stop, stop)


def run_errands(session: Session, name: str, errand: Errand, stops: Sequence[int]) -> Outcomes:
    """What each stop gave is in `kept["statistic"]`."""
    candidate = Candidate(errand, name=name)
    request = Request(
        [candidate], Stops(stops), (), 0, parts=(), raise_fit_errors=True, statistic=_result
    )
    return session.run_one(request)


def visit(
    session: Session, name: str, errand: Errand, stops: Sequence[int], result_bytes: float = 0
) -> Iterator[Any]:
    """The results in the order of the stops, so that their sum is the same on any cluster."""
    at_once = max(4, int(_WAVE_BYTES / max(result_bytes, 1)))
    for start in range(0, len(stops), at_once):
        outcomes = run_errands(session, name, errand, stops[start : start + at_once])
        for failure in outcomes.failures:
            raise RuntimeError(
                f"A partition could not be worked on: {failure.message} Smaller partitions need "
                "less time and memory."
            )
        yield from outcomes.kept["statistic"][0]
        if result_bytes * len(stops) > _WAVE_BYTES / 4:
            # The session holds on to its outcomes, to rescue them if it is interrupted.
            outcomes.kept.clear()
            outcomes.status[:] = Status.PENDING
