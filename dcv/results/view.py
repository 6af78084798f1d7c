"""A record and its tables of outcomes, read one metric at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dcv.core.errors import did_you_mean
from dcv.core.outcomes import Outcomes, Part, Status
from dcv.results.record import APPARENT, FINAL, MAIN, STATISTIC, Measure, Record, names_from_params
from dcv.results.recording import scorer_of
from dcv.stats.scores import as_gains, present_mean


@dataclass(frozen=True)
class View:
    """Reads a study's tables. What it works out is kept, so make a new one when they change."""

    record: Record
    tables: Mapping[str, Outcomes]
    scorers: Mapping[str, Any] = field(default_factory=dict)  # for metrics that have no recipe
    y: Any = None  # for those too: the targets as the trials had them, index and all
    test_y: Any = None

    def table(self, name: str = MAIN) -> Outcomes:
        return self.tables[name] if name in self.tables else Outcomes(*self.record.shape(name))

    @cached_property
    def names(self) -> list[str]:
        return list(self.record.names or names_from_params(self.record.params))

    @cached_property
    def name_index(self) -> pd.Index:
        """The names, for a column of a table."""
        return pd.Index(self.names)

    def number_of(self, candidate: Any) -> int:
        if str(candidate) not in self.names:
            hint = did_you_mean(candidate, self.names)
            raise ValueError(f"There is no candidate named {candidate!r}.{hint}")
        return self.names.index(str(candidate))

    @cached_property
    def metrics(self) -> list["MetricScores"]:
        """The scores of each metric. A scorer that gave several numbers is several metrics."""
        table, declared = self.table(), self.record.measures
        names = {measure.name for measure in declared}
        found = [name for name in table.metric_names() if name not in names]
        # By the first candidate that has each, as the order of arrival varies.
        found.sort(key=lambda name: np.isnan(table.scores["test", name]).all(axis=1).argmin())
        metrics = []
        for measure in declared:
            metric = MetricScores(self, measure, measure.name)
            own = [n for n in found if n.startswith(f"{STATISTIC}[") == measure.is_statistic]
            is_silent = bool(own) and measure.recipe is None and np.isnan(metric.scores).all()
            metrics += [] if is_silent else [metric]
            if is_silent or measure.is_statistic:
                metrics += [MetricScores(self, replace(measure, name=n), measure.name) for n in own]
                found = [name for name in found if name not in own]
        return metrics

    @property
    def winner(self) -> int | None:
        """The candidate that was chosen, or else the best by the first metric."""
        return self.metrics[0].leader if self.record.winner is None else self.record.winner

    def finally_tested(self) -> np.ndarray:
        """List the candidates that have had the final test."""
        return np.flatnonzero(self.table(FINAL).status == Status.OK)

    def on_test_rows(self) -> "View":
        assert self.record.test is not None
        record = replace(self.record, design=self.record.test, train_score=False, winner=None)
        return View(record, {MAIN: self.table(FINAL)}, self.scorers, self.test_y)


@dataclass(frozen=True)
class MetricScores:
    """One metric's scores, as they are reported."""

    view: View
    measure: Measure
    source: str  # the name of the scorer that gave them
    memo: dict[Any, Any] = field(default_factory=dict)

    @property
    def greater_is_better(self) -> bool:
        return not self.measure.lower_is_better

    @cached_property
    def scorer(self) -> Any:
        return scorer_of(self.measure) or self.view.scorers.get(self.measure.name)

    def read(self, table: str = MAIN, part: Part = "test", name: str | None = None) -> np.ndarray:
        """Give scores as candidates by splits; NaN where there is no score."""
        outcomes = self.view.table(table)
        scores = outcomes.scores.get((part, name or self.measure.name), np.nan)
        signed = scores if self.greater_is_better else 0.0 - scores
        return np.where(outcomes.status == Status.OK, signed, np.nan)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.read()

    @cached_property
    def status(self) -> np.ndarray:
        """The status of each trial. It has also failed if this metric's scorer raised."""
        table = self.view.table()
        status = table.status.copy()
        for failure, cells in table.failures.items():
            if failure.metric == self.source:
                status[tuple(np.transpose(cells))] = Status.FAILED
        return np.where(np.isnan(self.scores), status, table.status)

    @cached_property
    def estimates(self) -> np.ndarray:
        if self.view.record.design.kind == "fixed" or self.measure.is_statistic:
            return self.read(APPARENT)[:, 0]
        return present_mean(self.scores)

    @cached_property
    def undefined(self) -> np.ndarray:
        """The splits on which models were fitted, yet none has a score."""
        status = self.view.table().status
        n_fitted = (status == Status.OK).sum(axis=0)
        # One model alone proves nothing about a split, while a sound rival has yet to try it.
        rivals = (status[(status <= Status.OK).all(axis=1)] < Status.OK).any(axis=0)
        return (n_fitted > rivals) & np.isnan(self.scores).all(axis=0)

    @cached_property
    def counted(self) -> np.ndarray:
        """The splits on which a candidate needs a score, if it is to win."""
        counted = self.view.table().finished.any(axis=0) & ~self.undefined
        if (draws := self.view.record.design.odd_draws.get("one_class_drawn")) is not None:
            counted[draws] = False
        return counted

    @cached_property
    def eligible(self) -> np.ndarray:
        eligible = np.isfinite(self.estimates)
        if self.view.record.design.kind != "fixed":
            eligible &= (np.isfinite(self.scores) | ~self.counted).all(axis=1)
        eligible[: self.view.record.first_contender] = False
        return eligible

    def ranks(self, estimates: np.ndarray) -> np.ndarray:
        """Rank the candidates. Ties share the better rank, and those that cannot win the last."""
        losses = -as_gains(estimates, self.greater_is_better)
        ranked = self.eligible & ~np.isnan(losses)
        ranks = np.sort(losses[ranked]).searchsorted(losses) + 1
        return np.where(ranked, ranks, max(ranked.sum(), 1) + 1)

    @cached_property
    def leader(self) -> int | None:
        return int(self.ranks(self.estimates).argmin()) if self.eligible.any() else None
