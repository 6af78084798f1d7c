"""Rank metrics and unknown ones, on all the rows of a fold."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from dcv.core.outcomes import Outcomes, Part
from dcv.metrics import block_metric
from dcv.partitions.scoring import Said, scorer_of
from dcv.splits.recipes import Layout
from dcv.worker.plan import ScorerUse
from dcv.worker.request import Job, Request
from dcv.worker.scoring import Answered, Scorecard


class WholeFold:
    """Targets and responses, without features, for metrics that need all the rows together."""

    def __init__(self) -> None:
        self._y: list[np.ndarray] = []
        self._weights: list[np.ndarray] = []
        self._said: dict[range, list[Said]] = defaultdict(list)

    def add(self, y: np.ndarray, weights: Any, rows: np.ndarray, said: list[Said]) -> None:
        self._y.append(y[rows])
        self._weights += [] if weights is None else [weights[rows]]
        for each in said:
            self._said[each.candidates].append(each)

    def score(
        self, request: Request, readings: list[ScorerUse], part: Part, is_fitted: Any, out: Outcomes
    ) -> None:
        y, self._y = np.concatenate(self._y), []
        params = {"sample_weight": np.concatenate(self._weights)} if self._weights else {}
        readings = [replace(r, params=params, metric=block_metric(scorer_of(r))) for r in readings]
        card, layout = Scorecard(Job(y, y), request, out), Layout(np.arange(len(y))[None])
        for candidates, pieces in self._said.items():
            _, methods, classes, like = pieces[0]
            for place in np.flatnonzero(is_fitted[candidates]).tolist():
                responses = {
                    method: np.concatenate([p.responses[method][place, 0] for p in pieces])
                    for method in methods
                }
                lines = {method: values[None, None] for method, values in responses.items()}
                card.score(
                    readings,
                    Answered(part, [candidates[place]], layout, None, lines, classes, like),
                )
