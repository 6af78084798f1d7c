"""What is asked of fitted models, in the forms that partitions allow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.metrics import get_scorer

from dcv.core.anatomy import USUAL_SCORES
from dcv.core.sklearn_private import scorer_parts
from dcv.metrics.mergeable import Form, mergeable_form
from dcv.partitions.assignments import Assignment
from dcv.partitions.source import Source, role_of
from dcv.results.record import STATISTIC
from dcv.shortcuts.protocol import Decline
from dcv.worker.plan import ScorerUse
from dcv.worker.request import Request


class Said(NamedTuple):
    """What some candidates, fitted on one split, say of some rows."""

    candidates: range
    responses: dict[str, np.ndarray]  # (candidates, 1, rows, ...)
    classes: Any
    like: Any


class Fits(Protocol):
    """Candidates fitted on splits."""

    shape: tuple[int, int]

    def on(self, X: Any, run: slice) -> Callable[[int, np.ndarray], Iterator[Said]]:
        """Takes a split's position, and rows within this run of the features."""

    def model(self, candidate: int, split: int) -> Any: ...


@dataclass(frozen=True)
class Scoring:
    """A request's scorers, in the forms that partitions allow."""

    assignment: Assignment
    request: Request  # without candidates, splits and scorers
    readings: tuple[ScorerUse, ...]
    forms: tuple[Form | None, ...]
    statistics: tuple[ScorerUse, ...]  # of the model alone
    weights: Any
    classes: np.ndarray | None

    @classmethod
    def of(
        cls, source: Source, request: Request, readings: Sequence[ScorerUse], assignment: Assignment
    ) -> "Scoring":
        if request.keep_responses is not None:
            raise Decline("the predictions are asked for")
        statistics = tuple(r for r in readings if r.name == STATISTIC and r.needs != "responses")
        readings = [reading for reading in readings if reading not in statistics]
        if any(reading.needs != "responses" for reading in readings) or request.statistic:
            raise Decline("a scorer looks at the model itself")
        weights = [reading.params.get("sample_weight") for reading in readings] or [None]
        has_others = any(reading.params.keys() - {"sample_weight"} for reading in readings)
        if has_others or len(set(map(id, weights))) > 1:
            raise Decline("the scorers take arguments other than one sample_weight")
        if readings and "y" not in source.empty:
            raise Decline("there is no target")
        is_flat = bool(readings) and source.empty["y"].ndim == 1
        return cls(
            assignment,
            replace(request, candidates=(), splits=None, scorers=()),  # type: ignore[arg-type]
            tuple(replace(reading, params={}, metric=None) for reading in readings),
            tuple(
                mergeable_form(scorer_of(r), source.classes) if is_flat else None for r in readings
            ),
            statistics,
            role_of(weights[0]),
            source.classes,
        )

    @property
    def roles(self) -> tuple[Any, ...]:
        return ("X", "y", self.weights, *self.assignment.roles)

    @property
    def is_mergeable(self) -> bool:
        return None not in self.forms


def scorer_of(reading: ScorerUse) -> Any:
    if scorer_parts(reading.scorer):
        return reading.scorer
    return get_scorer(USUAL_SCORES[reading.scorer])
