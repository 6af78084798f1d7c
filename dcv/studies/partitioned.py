"""A study's rows, and fixed predictions, when they are partitioned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from dcv.data.table import Table
from dcv.data.time import timestamps
from dcv.metrics import Metric, resolve_metrics
from dcv.metrics.recorded import Recorded
from dcv.partitions import is_collection, is_partitioned
from dcv.partitions.assignments import Everything, OnTrainingRows
from dcv.partitions.opening import as_collection
from dcv.partitions.splits import Sampled
from dcv.partitions.table import PartitionedTable
from dcv.results.record import Design, Note
from dcv.results.recording import Examination, design_of
from dcv.splits import Rolling
from dcv.splits.recipes import Splits
from dcv.splits.safe import is_number
from dcv.stats.bootstrap import jackknife_parts
from dcv.studies.data import TWO_TIMES, InMemoryData, StudyData, check_test, names_in, study_table
from dcv.studies.responses import Drawing, Predictions, Resampling, as_responses, plain_array

# Test rows beyond this are scored a partition at a time, and their predictions are not kept.
_MOST_BYTES_OF_GATHERED_TEST = 64 * 2**20
_MOST_UNITS_TO_DEAL = 10_000
_POISSON = Note(
    "poisson_weights",
    "The rows are partitioned, so each row or group was drawn a Poisson(1) number of times. "
    "Resamples differ a little in size, and from those of the same call in memory.",
)


@dataclass(frozen=True)
class PartitionedData:
    """A `StudyData` whose features stay on the workers."""

    parts: PartitionedTable
    cv: Any = None
    has_cheap_labels = False

    @classmethod
    def open(cls, X: Any, columns: Mapping[str, Any], cv: Any, classifies: bool) -> Self:
        time, rolls = columns["time"], isinstance(cv, Rolling)
        if rolls and cv.time is not None:
            if not (time is None or time is False or str(time) == str(cv.time)):
                raise ValueError(TWO_TIMES)
            time, cv = cv.time, cv.with_time(None)
        return cls(PartitionedTable.open(X, {**columns, "time": time}, classifies, rolls), cv)

    @cached_property
    def table(self) -> Table:
        X, y, weights = map(self.parts.column, ("X", "y", "sample_weight"))
        return Table(X, y, weights=weights)

    @property
    def lazy_groups(self) -> Any:
        return self.parts.column("groups")

    @cached_property
    def labels(self) -> Table:
        y, groups, time, weights = map(self.parts.labels, ("y", "groups", "time", "sample_weight"))
        numbers = pd.DataFrame({"row": np.arange(self.parts.source.n_rows)}, copy=False)
        if time is None or self.parts.time_is_given:
            return study_table(numbers, y, self.cv, groups, time, weights)
        numbers.index = pd.Index(time)
        table = study_table(numbers, y, self.cv, groups, None, weights)
        # Without its column of entities, a panel may not show here.
        return replace(table, time=timestamps(numbers, None)) if table.time is None else table

    @property
    def can_be_gathered(self) -> bool:
        return bool(self.parts.source.n_bytes.sum() <= _MOST_BYTES_OF_GATHERED_TEST)

    def of_rows(self, rows: np.ndarray, columns: np.ndarray | None = None) -> Self:
        return replace(self, parts=self.parts.of_rows(rows))

    def own_splits(self, cv: Any, seed: int) -> tuple[Splits, Design] | None:
        parts = self.parts
        if (splits := parts.splits(cv, seed)) is None:
            return None
        in_time = parts.has("time") and is_number(cv)
        design = replace(design_of(splits), n_groups=parts.survey.n_groups, in_time=in_time)
        total, squares = parts.survey.weights
        worth = total**2 / squares / design.n_rows if total else 1
        n_tested, is_weighted = float(design.n_tested * worth), parts.has("sample_weight")
        return splits, replace(design, n_tested=n_tested, is_weighted=is_weighted)

    def examine(self, splits: Splits, design: Design) -> Examination:
        # The checks of features and target read rows in the caller, so they are left out.
        return Examination([_POISSON] if design.kind == "bootstrap" else [])

    def open_test(self, X: Any, y: Any, columns: Mapping[str, Any]) -> StudyData:
        parts = self.parts
        searched = self.labels if parts.has("groups") or parts.has("time") else Table(None)
        searched = replace(searched, X=parts.source.empty["X"], y=self.table.y)
        if not is_partitioned(X):
            return InMemoryData(searched).open_test(X, y, columns)
        X = as_collection(X)[0]
        named = names_in(X, columns)
        if y is not None and not isinstance(y, str) and "y" in named:
            X = X.drop(columns=named["y"])
        time = None if parts.has("time") and not parts.time_is_given else False
        given = {"time": time, **named, **({} if y is None else {"y": y})}
        test = PartitionedData(PartitionedTable.open(X, given, parts.classifies))
        check_test(replace(test.labels, X=test.parts.source.empty["X"]), searched)
        return test


def read_partitioned_predictions(
    y_true: Any, predictions: Mapping[str, Any], scoring: Any, drawing: Drawing
) -> Predictions:
    """Open Dask collections as a table whose features are the responses that the metrics read."""
    n_replicates, groups, block, seed = drawing
    if block is not None:
        raise ValueError("block needs the series in memory. Call compute() on the columns.")
    roles = {f"predictions {name}": values for name, values in predictions.items()}
    given = {"y": y_true, "groups": groups, "time": False, **roles}
    table = PartitionedTable.open(next(filter(is_collection, given.values())), given, None)
    source = table.source
    default = "r2" if source.classes is None else "accuracy"
    metrics = resolve_metrics(default if scoring is None else scoring)
    respond = partial(_responses, list(predictions), metrics, source.classes)
    responses, models = respond(*(np.zeros((1, *source.empty[r].shape[1:])) for r in ["y", *roles]))
    source.graph.add_derived("X", lambda *columns: respond(*columns)[0], "y", *roles)
    source.empty["X"] = responses[:0]

    draws = table.poisson(n_replicates, seed)
    n_parts = int(jackknife_parts(min(table.n_units, _MOST_UNITS_TO_DEAL)).max()) + 1
    whole, drawn, jackknife = (
        Sampled(source, OnTrainingRows(assignment), 0, source.n_rows, 0)
        for assignment in (Everything(), draws, table.dealt(n_parts, seed))
    )
    resampling = Resampling(whole, drawn, jackknife, table.survey.n_groups, table.column("groups"))
    return Predictions(
        table.column("X"), table.column("y"), metrics, models, resampling, [_POISSON]
    )


def _responses(
    names: Sequence[str], metrics: Sequence[Metric], classes: Any, y: Any, *predictions: Any
) -> tuple[np.ndarray, list[Recorded]]:
    named = dict(zip(names, predictions, strict=True))
    return as_responses(plain_array(y, "y_true"), named, metrics, classes)
