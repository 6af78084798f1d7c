"""What a strategy asks for, and what it is told."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

Params = Mapping[str, Any]


class Ask(NamedTuple):
    """These candidates, by their place in `settings`, on these splits."""

    candidates: Sequence[int]
    splits: range


class Errors(NamedTuple):
    """Standard errors from the held-out rows of some splits. NaN where those cannot tell."""

    of_gaps: np.ndarray  # of each candidate's gap to the leader, paired by rows
    of_leader: float  # of the leader's own score on those splits


@dataclass(frozen=True)
class Standing:
    """How a search stands. The tables have a row for each candidate and a column for each split."""

    gains: np.ndarray  # greater is better, and NaN is missing
    finished: np.ndarray
    seconds: np.ndarray  # of the fit that gave the trial, whatever else it gave
    counted: np.ndarray  # the splits on which a candidate needs a score
    # Takes candidates, a leader, and splits that they all have.
    errors: Callable[[Sequence[int], int, range], Errors]
    n_slots: int
    n_unfinished: int  # of the splits of all asks
    seconds_left: float  # infinite without a budget


class Strategy(Protocol):
    """A chooser of trials."""

    settings: list[Params]  # the candidates so far; only ever appended to

    def ask(self, standing: Standing) -> Ask | None:
        """Give more trials, or None. The search ends on a None while nothing is unfinished."""

    def n_to_come(self) -> int:
        """Count the trials that it has yet to ask for. If scores decide, it guesses high."""
