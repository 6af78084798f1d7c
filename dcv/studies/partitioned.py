"""A study on a partitioned table. Labels come to the caller only if a splitter needs them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_scalar

from dcv.data.rows import LazyRows
from dcv.data.table import Table
from dcv.partitions.splits import Assigned, all_rows
from dcv.partitions.table import PartitionedTable
from dcv.results.design import design_of
from dcv.results.record import Design, Record
from dcv.results.ways import POISSON
from dcv.scheduler.session import Session
from dcv.splits.inner import marks_of
from dcv.splits.safe import is_number, is_splitter, safe_splits
from dcv.studies.candidates import Candidates
from dcv.studies.design import describe_splits, describe_splitter, with_held_out
from dcv.studies.guard import search_splits_inside, splits_inside
from dcv.studies.models import seeded, with_params
from dcv.studies.opening import open_session
from dcv.studies.partitioned_table import labels_of, timeless
from dcv.studies.study import Study, as_split_by
from dcv.worker.request import Candidate, Job, Request, Scorer

# Test rows beyond this are scored a partition at a time, and their predictions are not kept.
_MOST_BYTES_OF_GATHERED_TEST = 64 * 2**20
_DESCRIBES_ROWS = np.dtype([("row", int)])


def checked_fitting(refits: bool, epochs: Any, max_train_rows: Any) -> dict[str, Any]:
    for name, value in (("epochs", epochs), ("max_train_rows", max_train_rows)):
        if value is not None:
            check_scalar(value, name, Integral, min_val=1)
    return {"epochs": epochs, "max_train_rows": max_train_rows, "refits": refits}


class PartitionedStudy(Study):
    def __init__(
        self,
        models: Any,
        parts: PartitionedTable,
        cv: Any,
        scoring: Any,
        seed: int,
        fitting: dict[str, Any],
    ) -> None:
        self._parts, self._fitting = parts, fitting
        self._cv = timeless(seeded(cv, seed) if is_splitter(cv) else cv)
        table = Table(parts.column("X"), parts.column("y"), weights=parts.column("sample_weight"))
        self._take_in(models, table, scoring, seed)
        self.splits = parts.splits(self._cv, seed) or safe_splits(
            self._cv, self._labels, self._classifies, seed
        )
        hints: Any = {name: np.zeros(0) for name in ("groups", "time") if parts.has(name)}
        self._splitter = describe_splitter(self._cv, Table(None, **hints), self._classifies)

    @cached_property
    def _labels(self) -> Table:
        return as_split_by(self._cv, labels_of(self._parts, self._cv))

    @cached_property
    def _design(self) -> Design:
        if not isinstance(self.splits, Assigned):
            return describe_splits(self._labels, self.splits, self._classifies)
        parts = self._parts
        in_time = parts.has("time") and is_number(self._cv)
        design = design_of(self.splits, n_groups=parts.survey.n_groups, in_time=in_time)
        total, squares = parts.survey.weights
        worth = total**2 / squares / design.n_rows if total else 1
        return replace(design, n_tested=float(design.n_tested * worth))

    def describe_splits(self) -> Design:
        return self._design

    def _examined(self, record: Record) -> Record:
        """The checks of features and target read rows on the caller, so they are left out."""
        return replace(record, findings=(POISSON,) if record.design.kind == "bootstrap" else ())

    def keeping_rows(self, record: Record, n_candidates: int, numbering: Any = None) -> Record:
        if not record.predictions:
            return record
        design = with_held_out(record.design, self._labels, self.splits, numbering)
        return replace(record, design=design)

    def candidates_of(self, name: str) -> Any:
        return _Candidates(self, name)

    def on_all_rows(self, candidates: Sequence[Any], scorers: Sequence[Scorer]) -> Request:
        return Request(candidates, all_rows(self._parts.source), scorers, self.seed)

    def session(self) -> Session:
        return open_session(Job(self.table.X, self.table.y), self._fitting)

    def keeps_test_rows(self, test: Table) -> bool:
        source = getattr(test.X, "source", None)
        return source is None or source.n_bytes.sum() <= _MOST_BYTES_OF_GATHERED_TEST

    def test_session(self, test: Table) -> Session:
        if not isinstance(test.X, LazyRows):
            return super().test_session(test)
        # Fits on a sample are scored a partition at a time, and this model is already fitted.
        return open_session(
            Job(test.X, test.y), {"max_train_rows": None if self.keeps_test_rows(test) else 1}
        )


class _Candidates:
    """Only a model that splits its rows again needs their marks, and so the labels."""

    def __init__(self, study: PartitionedStudy, name: str) -> None:
        self._study, self._name, self._model = study, name, study.models[name]
        self._plain = Candidates(self._model, name, study.table, None, np.zeros(0), study.seed)
        self._has_copies = study.describe_splits().kind == "bootstrap"
        if not isinstance(study.splits, Assigned):
            self._has_copies = bool(np.bincount(study.splits[0].train).max() > 1)

    @cached_property
    def _guarded(self) -> Candidates:
        study, labels = self._study, self._study._labels
        marks, rows = marks_of(labels, self._has_copies), study.splits[0].train
        return Candidates(self._model, self._name, labels, marks, rows, study.seed)

    def make(self, params: Mapping[str, Any]) -> Candidate:
        candidate, design = self._plain.make(params), self._study.describe_splits()
        if not (self._has_copies or design.n_groups or design.in_time):
            return candidate
        kind = _DESCRIBES_ROWS if self._has_copies else np.dtype([("group", int)])
        marks = np.broadcast_to(np.zeros((), kind), design.n_rows)
        model = with_params(self._model, clone(params, safe=False))
        needs_marks = splits_inside(model, marks) or search_splits_inside(model, marks)
        return self._guarded.make(params) if needs_marks else candidate
