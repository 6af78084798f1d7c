"""A study's splits: drawing them, describing them, and keeping their held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.multiclass import type_of_target

from dcv.core.anatomy import is_splitter
from dcv.core.seeds import seeded
from dcv.data.labels import label_codes
from dcv.data.survival import survival_fields
from dcv.data.table import Table
from dcv.metrics import Metric, block_metric
from dcv.results.record import Design, HeldOut, Record
from dcv.results.recording import design_of, splitter_text
from dcv.results.view import is_pooled_only
from dcv.splits.bootstrap import Resamples
from dcv.splits.inner import row_metadata_of
from dcv.splits.recipes import Splits
from dcv.splits.safe import is_number, safe_splits
from dcv.stats.bootstrap import rows_per_block
from dcv.studies.data import StudyData, as_split_by
from dcv.worker.sample import MOST_RESPONSES, RowSample, plain_targets

# With more rows or groups than this outside the commonest class, an odd draw has no chance.
_FEW_UNITS = 50
_MOST_TRIALS = 2**15  # over all candidates
_MOST_TRIALS_OF_FOLDS = 2**13  # whose own scores can show a winner's luck nearly as well
_MOST_TRIALS_PREDICTED, _MOST_REPLICATES_PREDICTED = 256, 4096
_MOST_ROWS_OF_A_HOLDOUT = 2**25


@dataclass(frozen=True)
class SplitRows:
    """A study's rows with their splits."""

    data: StudyData
    cv: Any
    seed: int
    splits: Splits
    design: Design
    has_copies: bool  # whether a split trains on some row more than once

    @cached_property
    def labels(self) -> Table:
        return as_split_by(self.cv, self.data.labels)

    @property
    def has_metadata(self) -> bool:
        """Whether there are groups, times or copies, which splits inside a model must heed."""
        return self.has_copies or self.design.in_time or self.design.n_groups is not None

    @cached_property
    def metadata(self) -> Any:
        """The group, time and original number of each row, as far as they matter."""
        return row_metadata_of(self.labels, self.has_copies)

    def sample(self, n_candidates: int) -> RowSample:
        """Choose the held-out rows whose responses these candidates send back."""
        groups = getattr(self.data, "lazy_groups", self.data.table.group_codes)
        return RowSample.of(n_candidates, self.splits, groups, self.design.n_groups, MOST_RESPONSES)


def split_rows(
    data: StudyData, cv: Any, classifies: bool, seed: int, repeats: int = 1
) -> SplitRows:
    """Draw the splits, refuse any that would leak, and describe them."""
    cv = seeded(cv, seed) if is_splitter(cv) else cv
    if repeats == 1 and (found := data.own_splits(cv, seed)):
        splits, design = found
        has_copies = design.kind == "bootstrap"
    else:
        labels = as_split_by(cv, data.labels)
        splits = safe_splits(cv, labels, classifies, seed, repeats)
        design = design_of(splits, labels)
        has_copies = design.kind == "bootstrap" or bool(np.bincount(splits[0].train).max() > 1)
        if isinstance(splits, Resamples):
            design = replace(design, odd_draws=_odd_draws(labels, splits, classifies))
    splitter = _describe_splitter(cv, design, classifies or bool(survival_fields(data.table.y)))
    splitter += f", repeated {repeats} times" if repeats > 1 else ""
    design = replace(design, splitter=splitter, is_default=is_number(cv))
    return SplitRows(data, cv, seed, splits, design, has_copies)


def _describe_splitter(cv: Any, design: Design, classifies: bool) -> str:
    if not is_number(cv):
        return splitter_text(cv)
    if design.in_time:
        return "expanding windows, each tested on the rows that follow it in time"
    folds = "shuffled folds" if design.n_groups is None else "shuffled folds of whole groups"
    return f"{folds}, stratified where the classes allowed" if classifies else folds


def are_worth_keeping(record: Record, metrics: Sequence[Metric], n_candidates: int) -> bool:
    """Whether all held-out responses are few and useful enough to keep without being asked to."""
    design = record.design
    n_trials = n_candidates * design.n_splits
    if pooled := [each.name for each in record.measures if is_pooled_only(each, design)]:
        if record.is_adaptive and pooled[0] == record.measures[0].name:
            raise ValueError(
                f"{pooled[0]} has no value on one row, which is all that each split tests, and "
                "this search needs a score for each split. Use k-fold, such as cv=10, or a grid."
            )
        return True
    if design.kind == "holdout":
        return n_trials * design.test_size <= _MOST_ROWS_OF_A_HOLDOUT
    if n_trials * design.test_size > MOST_RESPONSES:
        return False
    if record.call != "bootstrap":
        return n_trials <= (_MOST_TRIALS_OF_FOLDS if design.repeat_size else _MOST_TRIALS)
    by_block = [block_metric(metric.scorer) for metric in metrics]
    has_mean = any(each is not None and each.row_kernel is not None for each in by_block)
    return n_trials <= _MOST_TRIALS and has_mean and bool({"632", "632+"} & {*record.estimates})


def keeps_predictions(design: Design, n_candidates: int) -> bool:
    """Whether a study is small enough to predict for more than its metrics read."""
    n_trials = n_candidates * design.n_splits
    most = _MOST_TRIALS_PREDICTED if n_candidates > 1 else _MOST_TRIALS
    most = _MOST_REPLICATES_PREDICTED if design.kind == "bootstrap" else most
    return n_trials <= most and n_trials * design.test_size <= MOST_RESPONSES


def with_held_out(design: Design, table: Table, splits: Splits, positions: Any = None) -> Design:
    """Add the held-out rows. `positions` says where the table's rows are in the user's data."""
    tests = [splits[number].test for number in range(len(splits))]
    rows = np.concatenate(tests)
    targets, weights, groups = (
        None if values is None else values[rows]
        for values in (plain_targets(table.y), table.weights, table.group_codes)
    )
    starts = np.cumsum([0, *map(len, tests)])
    shown = rows if positions is None else positions[rows]
    return replace(design, held_out=HeldOut(shown, starts, targets, weights, groups))


def _odd_draws(table: Table, splits: Resamples, classifies: bool) -> dict[str, np.ndarray]:
    n_rows = table.n_rows
    units = np.arange(n_rows) if table.group_codes is None else table.group_codes
    classes, others = None, units
    if classifies and type_of_target(table.y) in ("binary", "multiclass"):
        classes = label_codes(table.y, n_rows, "y").astype(int)
        others = units[classes != np.bincount(classes).argmax()]
    if np.count_nonzero(np.bincount(others)) > _FEW_UNITS:
        return {}
    found = []
    for start in range(0, len(splits), step := rows_per_block(n_rows)):
        left_out = splits.draws.counts(range(len(splits))[start : start + step]) == 0
        sides = (_is_one_class(classes, side) for side in (~left_out, left_out))
        found.append([~left_out.any(axis=1), *sides])
    codes = ("nothing_left_out", "one_class_drawn", "one_class_left_out")
    marked = zip(codes, np.concatenate(found, axis=1), strict=True)
    return {code: np.flatnonzero(is_odd) for code, is_odd in marked if is_odd.any()}


def _is_one_class(classes: np.ndarray | None, present: np.ndarray) -> np.ndarray:
    if classes is None:
        return np.zeros(len(present), bool)
    first = classes[present.argmax(axis=1), None]
    return present.any(axis=1) & ~(present & (classes != first)).any(axis=1)
