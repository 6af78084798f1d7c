"""A study's partitioned table, and the splits that are worked out without its labels."""

import math
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from dcv.partitions.assignments import DealtGroups, DealtRows, Folds, Poisson, Windows, stamps_of
from dcv.partitions.column import Column
from dcv.partitions.opening import open_source, survey_of, survey_pass
from dcv.partitions.source import Source
from dcv.partitions.splits import Assigned, as_folds, unshuffled_folds
from dcv.partitions.survey import KNOWN_GROUPS, PROBE, Survey
from dcv.splits import Bootstrap, Rolling
from dcv.splits.safe import DEFAULT_FOLDS, is_number


@dataclass(frozen=True)
class PartitionedTable:
    """A source, with what its survey found."""

    source: Source
    survey: Survey
    classifies: bool | None
    time_is_given: bool

    @classmethod
    def open(
        cls, X: Any, given: dict[str, Any], classifies: bool | None, rolls: bool = False
    ) -> Self:
        """Open a study's arguments. `rolls` lets an unsorted index of dates be the time."""
        time = given.get("time")
        given = {role: values for role, values in given.items() if values is not False}
        source, survey = open_source(X, given, checks=True, classifies=classifies)
        if "sample_weight" in source.empty and not survey.weights[0]:
            raise ValueError("sample_weight must not be 0 for every row.")
        dates = survey.sorting_dates() if time is None else None
        if dates is None and time is None and "groups" not in source.empty:
            dates = survey.panel_dates()
        if dates is None and rolls and "time" not in source.empty:
            dates = survey.dated_index()
        if dates is not None:
            source.graph.add_derived("time", partial(_dates, *dates), PROBE)
            source.digest += "dated"
        return cls(source, survey, classifies, "time" in source.empty)

    def has(self, role: str) -> bool:
        return role in self.source.graph.keys

    def column(self, role: str) -> Any:
        return Column(self.source, role) if self.has(role) else None

    def labels(self, role: str) -> Any:
        """Read a column other than the features, on the caller."""
        return self.source.whole(role) if self.has(role) else None

    def of_rows(self, rows: np.ndarray) -> Self:
        whole, is_kept = self.source, np.zeros(self.source.n_rows, bool)
        is_kept[rows] = True
        source = Source(whole.graph.where(is_kept, whole.starts), whole.empty, whole.is_small)
        survey = survey_of(source, None, True, self.classifies)
        return replace(self, source=source, survey=survey)

    def dealt(self, n_folds: int, seed: int) -> Folds:
        survey = self.survey
        if self.has("groups"):
            known = survey.groups if len(survey.groups) < KNOWN_GROUPS else None
            return DealtGroups(n_folds, seed, known)
        return DealtRows(n_folds, seed, survey.classes, survey.class_counts)

    def poisson(self, n_replicates: int, seed: int) -> Poisson:
        if self.n_units < 2:
            raise ValueError("A bootstrap needs at least 2 rows, or 2 groups.")
        return Poisson(n_replicates, seed, ("groups",) if self.has("groups") else ())

    @property
    def n_units(self) -> int:
        return self.survey.n_groups or self.source.n_rows

    def splits(self, cv: Any, seed: int) -> Assigned | None:
        """Make splits that need no labels in the caller; None if the caller must draw them."""
        source, n_rows = self.source, self.source.n_rows
        if type(cv) is Bootstrap and not self.has("time"):
            if cv.stratify:
                raise ValueError(
                    "A bootstrap of partitioned data draws each row by itself, so it cannot keep "
                    "the size of each class. Use stratify=False."
                )
            own = cv.random_state if is_number(cv.random_state or 0) else seed
            draws = self.poisson(cv.n_replicates, int(own))
            return Assigned(source, draws, n_rows, n_rows / math.e, n_rows)
        if not is_number(cv):
            is_checked = self.has("groups") or self.time_is_given
            return None if is_checked else unshuffled_folds(source, cv)
        n_folds = DEFAULT_FOLDS if cv is None else int(cv)
        if not 2 <= n_folds <= self.n_units:
            return None
        if self.has("time"):
            return None if self.has("groups") else self._windows(n_folds)
        return as_folds(source, self.dealt(n_folds, seed))

    def _windows(self, n_folds: int) -> Assigned:
        """Make the windows of `Rolling`, which depend only on the distinct times."""
        counted = survey_pass(self.source, _count_stamps, None)
        counts = reduce(partial(pd.Series.add, fill_value=0), counted).sort_index()
        stamps, n_before = counts.index.to_numpy(), np.append(0, counts.cumsum())
        firsts = [test[0] for _, test in Rolling(n_folds).split(stamps)]
        trained = n_before[firsts]
        tested = (self.source.n_rows - trained[0]) / n_folds
        return Assigned(self.source, Windows(stamps[firsts]), trained.mean(), tested, trained[-1])


def _dates(is_index: bool, name: Any, probe: Any) -> pd.Series:
    return probe.index.get_level_values(name).to_series() if is_index else probe[name]


def _count_stamps(source: Source, number: int) -> pd.Series:
    return pd.Series(stamps_of(source.read(number, ["time"]))).value_counts(sort=False)
