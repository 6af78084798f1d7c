"""A metric that is best at an ideal value, such as a slope of 1, read as distances from that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dcv.core.outcomes import Part
from dcv.results.record import MAIN
from dcv.results.rescoring import Rescorer
from dcv.results.view import MetricScores


def judged(metric: MetricScores) -> MetricScores:
    """Give the form in which a metric's candidates are compared: one that is better one way."""
    if metric.ideal is None:
        return metric
    if Distances not in metric.memo:
        measure = replace(metric.measure, lower_is_better=True)
        metric.memo[Distances] = Distances(metric.view, measure, metric.source, of=metric)
    return metric.memo[Distances]


@dataclass(frozen=True, kw_only=True)
class Distances(MetricScores):
    """Scores as distances from the ideal, counted towards the side of each candidate's estimate.

    A split on the other side counts as negative. So their mean is the distance of the estimate,
    and they vary just as the scores do.
    """

    of: MetricScores

    @property
    def ideal(self) -> None:
        return None

    @cached_property
    def _sides(self) -> np.ndarray:
        return np.where(self.of.estimates < self.of.ideal, -1.0, 1.0)

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return (self._sides * (values.T - self.of.ideal)).T

    def read(self, table: str = MAIN, part: Part = "test", name: str | None = None) -> np.ndarray:
        return self._measured(self.of.read(table, part, name))

    @cached_property
    def estimates(self) -> np.ndarray:
        return self._measured(self.of.estimates)

    @cached_property
    def over_rows(self) -> np.ndarray:
        return self._measured(self.of.over_rows)

    def rescorers(self, candidates: np.ndarray) -> Iterator[tuple[np.ndarray, Rescorer]]:
        for own, rescorer in self.of.rescorers(candidates):
            yield own, self._measuring(rescorer, candidates[own])

    def rescorer(
        self, candidates: Sequence[int], splits: np.ndarray, may_sample: bool = False
    ) -> Rescorer | None:
        found = self.of.rescorer(candidates, splits, may_sample)
        return found and self._measuring(found, np.asarray(candidates, int))

    def _measuring(self, rescorer: Rescorer, candidates: np.ndarray) -> Rescorer:
        return replace(rescorer, ideal=self.of.ideal or 0.0, sides=self._sides[candidates])
