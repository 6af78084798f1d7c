"""A record and its tables of outcomes, read one metric at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
import sklearn.metrics.cluster

from dcv.core.errors import did_you_mean
from dcv.core.outcomes import Outcomes, Part, Status
from dcv.core.sklearn_private import num_samples
from dcv.data.rows import take
from dcv.findings.scores import is_steep
from dcv.metrics import block_metric
from dcv.metrics.mergeable import SquaredErrors, mergeable_metric
from dcv.metrics.names import IDEALS, needs_several_rows
from dcv.results.record import (
    APPARENT,
    FINAL,
    FOLDS,
    MAIN,
    STATISTIC,
    Design,
    Measure,
    Record,
    names_from_params,
)
from dcv.results.recording import scorer_of
from dcv.results.rescoring import Rescorer, families_of, kept_cells, kept_rows, reads_responses
from dcv.stats.scores import as_gains, present_mean
from dcv.worker.sample import plain_targets

# Pooled over models, ranks lose and a maximum grows; labels of clusters mean nothing.
_NOT_POOLED = ("roc_auc_score", "c_index", "max_error", *sklearn.metrics.cluster.__all__)
_MOST_REPLICATES_RESCORED = 4


def is_pooled_only(measure: Measure, design: Design) -> bool:
    """Whether a metric has a value only on all splits together, since each tests one row."""
    is_of_single_rows = design.kind == "folds" and design.test_size == 1
    return is_of_single_rows and needs_several_rows((measure.recipe or {}).get("function", ""))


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

    @cached_property
    def listed(self) -> np.ndarray:
        """The candidates that tables show: all but those that a time budget left untried."""
        is_tried = self.table().finished.any(axis=1)
        shows_all = self.record.time_budget is None or not is_tried.any()
        return np.flatnonzero(is_tried | shows_all)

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

    @cached_property
    def rows_table(self) -> Outcomes:
        """The table whose trials kept their held-out rows."""
        return self.table(APPARENT if self.record.design.kind == "fixed" else MAIN)

    @cached_property
    def has_rows(self) -> np.ndarray:
        table = self.rows_table
        return kept_cells(self.record.design, table) & (table.status == Status.OK)

    @cached_property
    def on_folds(self) -> "View | None":
        """The folds that go with a bootstrap, once they have all been run."""
        if self.record.folds is None or not self.table(FOLDS).finished.all():
            return None
        measures = tuple(each for each in self.record.measures if not each.is_statistic)
        record = replace(self.record, design=self.record.folds, measures=measures, folds=None)
        record = replace(record, train_score=False, predictions=False, estimates=())
        return View(record, {MAIN: self.table(FOLDS)}, self.scorers, self.y)

    @cached_property
    def leading(self) -> "View":
        """The view whose estimates lead: a bootstrap's folds if a learning curve is steep."""
        is_steep = self.on_folds is not None and any(m.steep.any() for m in self.metrics)
        return self.on_folds if self.on_folds and is_steep else self

    def on_test_rows(self) -> "View":
        assert self.record.test is not None
        scales = self.record.design.naive_errors
        design = replace(self.record.test, naive_errors=None if scales is None else scales[-1:])
        record = replace(self.record, design=design, train_score=False, winner=None)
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

    @property
    def function(self) -> str:
        """The name of the metric's function; empty for one of the user's own."""
        return (self.measure.recipe or {}).get("function", "")

    @property
    def ideal(self) -> float | None:
        """The value that is best, if that is neither the highest nor the lowest."""
        return IDEALS.get(self.function)

    def gains(self, values: Any) -> np.ndarray:
        """Turn reported values into ones of which the greater is better."""
        return as_gains(values, self.greater_is_better, self.ideal)

    @cached_property
    def is_pooled_only(self) -> bool:
        # A drop-in scores single rows as scikit-learn does, and keeps to their mean.
        is_pooled = is_pooled_only(self.measure, self.view.record.design)
        return is_pooled and bool(np.isnan(self.scores).all())

    @cached_property
    def on_folds(self) -> "MetricScores | None":
        """This metric on the folds that go with a bootstrap, if it was scored there."""
        metrics = self.view.on_folds.metrics if self.view.on_folds else ()
        same = (metric for metric in metrics if metric.measure.name == self.measure.name)
        return next((metric for metric in same if np.isfinite(metric.scores).any()), None)

    @property
    def leading(self) -> "MetricScores":
        """The scores whose estimates lead."""
        return self if self.view.leading is self.view else self.on_folds or self

    @cached_property
    def steep(self) -> np.ndarray:
        """Mark the candidates that do far worse out of bag than on a bootstrap's folds."""
        perfect = self.gains(self.measure.bounds).max()
        # The largest error grows with the rows tested, whatever the model.
        if self.function in ("", "max_error") or np.isinf(perfect) or self.on_folds is None:
            return np.zeros(len(self.scores), bool)
        on_folds = np.where(self.on_folds.eligible, self.on_folds.estimates, np.nan)
        return is_steep(perfect - self.gains(self.scores), perfect - self.gains(on_folds))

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
    def means(self) -> np.ndarray:
        return present_mean(self.scores)

    @cached_property
    def estimates(self) -> np.ndarray:
        """The score of all rows tested where dcv chose the folds, and else the splits' mean."""
        design = self.view.record.design
        if design.kind == "fixed" or self.measure.is_statistic:
            return self.read(APPARENT)[:, 0]
        if self.leading is not self:
            return self.leading.estimates
        lacks_mean = self.undefined.any() and self._pools
        if design.kind == "folds" and (design.is_default or lacks_mean or self.is_pooled_only):
            return self.over_rows
        return self.means

    @cached_property
    def centred_scores(self) -> np.ndarray:
        """The scores of the splits, moved so that their mean is the estimate."""
        with np.errstate(invalid="ignore"):
            return self.scores + np.nan_to_num(self.estimates - self.means)[:, None]

    @cached_property
    def over_rows(self) -> np.ndarray:
        """The score of the pooled rows where that is sound, and else the mean weighted by rows.

        If only the first splits kept their rows, the mean of all moves as far as theirs does.
        """
        values = self.means.copy()
        if not (self.methods or self.measure.name in (self.view.record.design.rescored or ())):
            return values
        for number, score in self._pooled_from_sums():
            values[number] = score
        for own, splits in self._alike(np.arange(len(values))):
            rows, responses = kept_rows(self.view.record.design, self.view.table(), own, splits)
            scores = self.scores[np.ix_(own, splits)]
            with np.errstate(invalid="ignore"):
                found = present_mean(scores * rows.totals) / present_mean(0 * scores + rows.totals)
            if (
                self._pools
                and rows.is_whole
                and not (self.is_row_mean and np.isfinite(scores).all())
            ):
                pooled = self._rescorer(rows, responses()).pooled()
                found = np.where(np.isnan(pooled), found, pooled)
            # Rounding alone must not part the estimate from scikit-learn's number.
            shift = np.nan_to_num(found - (mean := present_mean(scores)))
            values[own] += np.where(np.abs(shift) > 1e-13 * np.abs(mean), shift, 0)
            values[own] = np.where(np.isnan(values[own]), found, values[own])
        return values

    def _pooled_from_sums(self) -> Iterator[tuple[int, float]]:
        """Score the candidates that were solved from sums over partitions, and predicted no row."""
        form = mergeable_metric(self.scorer, None)
        if isinstance(form, SquaredErrors) and (self._pools or self.is_row_mean):
            for number, cells in enumerate(self.view.table().kept.get("squares", ())):
                if all(each is not None for each in cells):
                    yield number, self._sign * form.score(reduce(form.merge, cells))

    @property
    def _sign(self) -> int:
        return 1 if self.greater_is_better else -1

    @cached_property
    def is_row_mean(self) -> bool:
        by_block = block_metric(self.scorer)
        return by_block is not None and by_block.row_kernel is not None

    @property
    def _pools(self) -> bool:
        """Whether the metric means the same on the rows of several models as on those of one."""
        if self.is_pooled_only:
            return True
        recipe = self.measure.recipe
        is_known = np.isfinite(self.measure.bounds).any() or self.ideal is not None
        in_time = self.view.record.design.in_time  # a trend would pass for explained variance
        return bool(recipe and is_known and recipe["function"] not in _NOT_POOLED and not in_time)

    @cached_property
    def methods(self) -> tuple[str, ...]:
        return reads_responses(self.scorer)

    def _alike(self, candidates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of candidates that kept rows of the same splits, and those splits."""
        has_rows = self.view.has_rows[candidates]
        if self.view.record.design.kind == "bootstrap":
            has_rows[:, _MOST_REPLICATES_RESCORED:] = False
        elif self.view.record.design.kind != "fixed":
            has_rows &= self.status[candidates] == Status.OK
        kinds = pd.factorize(np.array(list(map(bytes, np.packbits(has_rows, axis=1))), object))[0]
        for kind in range(kinds.max(initial=-1) + 1):
            own = np.flatnonzero(kinds == kind)
            if len(splits := np.flatnonzero(has_rows[own[0]])):
                yield own, splits

    def rescorers(self, candidates: np.ndarray) -> Iterator[tuple[np.ndarray, Rescorer]]:
        """Yield positions among the candidates, with a rescorer of whatever rows those kept."""
        if not self.methods:
            return
        view = self.view
        for own, splits in self._alike(candidates):
            rows, responses = kept_rows(
                view.record.design, view.rows_table, candidates[own], splits
            )
            yield own, self._rescorer(rows, responses())

    def rescorer(
        self, candidates: Sequence[int], splits: np.ndarray, may_sample: bool = False
    ) -> Rescorer | None:
        """Make a rescorer of all the rows of these trials, or a sample, if it can be had."""
        view, numbers = self.view, np.asarray(candidates, int)
        if not (self.methods and len(splits) and view.has_rows[np.ix_(numbers, splits)].all()):
            return None
        rows, responses = kept_rows(view.record.design, view.rows_table, numbers, splits)
        suffice = rows.is_whole or (may_sample and len(rows.numbers))
        return self._rescorer(rows, responses()) if suffice else None

    def _rescorer(self, rows: Any, cells: np.ndarray) -> Rescorer:
        y = None
        if self.measure.recipe is None and self.view.y is not None:
            y = take(self.view.y, rows.numbers % num_samples(self.view.y))
            # One of the two may count the rows that were set aside, and the other not.
            y = y if np.array_equal(plain_targets(y), rows.targets) else None  # type: ignore[arg-type]
        families = families_of(cells, self.methods)
        return Rescorer(self.scorer, self._sign, rows, families, len(cells), y)

    @cached_property
    def undefined(self) -> np.ndarray:
        """The splits on which models were fitted, yet none has a score."""
        table = self.view.table()
        status, is_fitted = table.status, table.status == Status.OK
        has_responded = is_fitted.copy()
        for failure, cells in table.failures.items():
            has_responded[tuple(np.transpose(cells))] &= not failure.had_model
        # While a sound rival has yet to try a split, it takes two models that gave their responses.
        rivals = (status[(status <= Status.OK).all(axis=1)] < Status.OK).any(axis=0)
        is_shown = np.where(rivals, has_responded.sum(axis=0) > 1, is_fitted.any(axis=0))
        return is_shown & np.isnan(self.scores).all(axis=0)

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
        if self.is_pooled_only:
            eligible &= (self.status == Status.OK).all(axis=1)
        eligible[: self.view.record.first_contender] = False
        return eligible

    def ranks(self, estimates: np.ndarray) -> np.ndarray:
        """Rank the candidates. Ties share the better rank, and those that cannot win the last."""
        losses = -self.gains(estimates)
        ranked = self.eligible & ~np.isnan(losses)
        ranks = np.sort(losses[ranked]).searchsorted(losses) + 1
        return np.where(ranked, ranks, max(ranked.sum(), 1) + 1)

    @cached_property
    def leader(self) -> int | None:
        return int(self.ranks(self.estimates).argmin()) if self.eligible.any() else None
