"""The interface through which a search asks a strategy what to run, and tells it the scores."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

Params = Mapping[str, Any]


class Ask(NamedTuple):
    """One round: these candidates, by their place in `settings`, on these splits."""

    candidates: Sequence[int]
    splits: range


class Strategy(Protocol):
    """A chooser of trials. Its asks follow from its seed and the scores, never from timing."""

    settings: list[Params]  # the candidates so far; only ever appended to

    def ask(self) -> Ask | None:
        """Return the next round, or None when the search is over."""

    def tell(self, gains: np.ndarray, counted: np.ndarray) -> None:
        """Take all scores so far, as (candidates, splits): greater is better, NaN is missing.

        `counted` marks the splits on which a candidate needs a score.
        """
