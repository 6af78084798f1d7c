"""The steps of each way to fit on a partitioned table, checked against the workers' memory."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from dask.utils import format_bytes

from dcv.core.outcomes import Outcomes, ShortcutUse, Status
from dcv.partitions.capacity import Capacity, bytes_to_gather
from dcv.partitions.exact import UNPROVEN, ExactFits, Linear
from dcv.partitions.lanes import plan_lanes, run_lanes, runs
from dcv.partitions.models import Models
from dcv.partitions.scoring import Scoring
from dcv.partitions.source import Column, Source
from dcv.partitions.splits import Subsampled, as_assignment, largest_sizes
from dcv.partitions.streaming import Streamer
from dcv.partitions.sums import Sums
from dcv.results.ways import EXACT, GATHERED, STREAMED, SUBSAMPLED
from dcv.scheduler.placement import place
from dcv.scheduler.session import Session
from dcv.shortcuts.protocol import Decline
from dcv.splits.derived import Some
from dcv.worker.plan import Plan
from dcv.worker.request import Request

_log = logging.getLogger("dcv")
_SUBSAMPLED_MODELS_AT_ONCE = 32
# Gives outcomes, with the candidates and the first split that they are for.
Step = Callable[[], Iterator[tuple[Sequence[int], int, Outcomes]]]


@dataclass(frozen=True)
class Fitting:
    """What a call allows. Only these, and never the workers' memory, change the numbers."""

    epochs: int | None = None
    max_train_rows: int | None = None
    refits: bool = False  # a fit on all rows will follow
    is_drop_in: bool = False


def said(way: str, outcomes: Outcomes) -> Outcomes:
    if n_trials := int(outcomes.finished.sum()):
        outcomes.shortcuts[ShortcutUse(way)] = n_trials
        _log.info("dcv: %d trials were %s.", n_trials, way)
    return outcomes


class Steps:
    """`run_plainly` runs requests as they stand, with their rows gathered."""

    def __init__(
        self,
        session: Session,
        fitting: Fitting,
        run_plainly: Callable[[Sequence[Request]], list[Outcomes]],
    ) -> None:
        self._session, self._fitting, self._run_plainly = session, fitting, run_plainly
        self._source: Source = session.job.X.source
        self._assigned: tuple[Any, Any] = (None, None)

    @cached_property
    def _capacity(self) -> Capacity:
        capacity = Capacity.of(place(self._session.options))
        source = self._source
        whole = bytes_to_gather(source, source.n_rows, 0) + 2 * source.n_bytes.sum()
        capacity.require_partitions(source)
        source.keeps_features = whole < capacity.room
        return capacity

    @cached_property
    def _sums(self) -> Sums:
        return Sums(self._session, self._source)

    def _scoring(self, plan: Plan, rows: Sequence[int]) -> tuple[Scoring, range]:
        request, y = plan.request, self._session.job.y
        if not (y is None or isinstance(y, Column)):
            raise Decline("the target was changed in memory")
        if len({id(plan.routes[row].readings) for row in rows}) > 1:
            readings = [(r.needs, r.scorer) for row in rows for r in plan.routes[row].readings]
            if readings != readings[: len(request.scorers)] * len(rows):
                raise Decline("the models have different scores of their own")
        if self._assigned[0] is not request.splits:
            self._assigned = request.splits, as_assignment(request.splits)
        assignment, numbers = self._assigned[1]
        return Scoring.of(self._source, request, plan.routes[rows[0]].readings, assignment), numbers

    def _scoring_or_error(self, plan: Plan, rows: Sequence[int], asked: str) -> Any:
        try:
            return self._scoring(plan, rows)
        except Decline as reason:
            raise ValueError(
                f"With {asked}, models are scored a partition at a time, but {reason}."
            ) from None

    def _lanes(self, scoring: Scoring, request: Request, shape: tuple[int, int]) -> Any:
        n_test = largest_sizes(request.splits)[1] if not scoring.is_mergeable else 0
        return plan_lanes(self._source, scoring, shape, n_test, self._capacity)

    def streamed(self, plan: Plan, rows: list[int]) -> Step:
        scoring, numbers = self._scoring_or_error(plan, rows, "epochs")
        self._capacity.require_partitions(self._source, is_streamed=True)
        lanes = self._lanes(scoring, plan.request, (len(rows), len(numbers)))
        routes = [replace(plan.routes[row], readings=()) for row in rows]
        streamer = Streamer(routes, scoring, numbers, self._fitting.epochs or 0)
        code = [(c.estimator, dict(c.params)) for c in of_candidates(plan.request, rows).candidates]
        run = partial(run_lanes, self._session, scoring, numbers, lanes, streamer, code)
        return lambda: iter([(rows, 0, said(STREAMED, run()))])

    def subsampled(self, plan: Plan, rows: list[int]) -> Step:
        request, most = of_candidates(plan.request, rows), self._fitting.max_train_rows or 0
        scoring, numbers = self._scoring_or_error(plan, rows, "max_train_rows")
        most = min(most, 2 * self._source.n_rows)
        splits = Subsampled(self._source, scoring.assignment, numbers, most, request.seed)
        self.require_room(replace(request, splits=splits), 0, None)
        self._lanes(scoring, request, (1, 1))
        fitting = replace(request, scorers=(), parts=(), keep_models=True)

        def step() -> Iterator[tuple[Sequence[int], int, Outcomes]]:
            for some in runs(len(numbers), max(1, _SUBSAMPLED_MODELS_AT_ONCE // len(rows))):
                first = request.first_split + some.start
                own_splits = Some(splits, some)
                (fits,) = self._run_plainly(
                    [replace(fitting, splits=own_splits, first_split=first)]
                )
                models = fits.kept.pop("model", np.empty(fits.shape, object))
                make = partial(_fitted, models, fits.status, scoring)
                lanes = self._lanes(scoring, request, fits.shape)
                own = numbers[some.start : some.stop]
                out = run_lanes(self._session, scoring, own, lanes, make, models.ravel().tolist())
                out.fit_time, out.n_fits = fits.fit_time, fits.n_fits
                out.failures |= fits.failures
                out.warnings += fits.warnings
                yield rows, some.start, said(SUBSAMPLED, out)

        return step

    def exact(self, plan: Plan, families: list[Linear], rows: list[int]) -> Step:
        scoring, numbers = self._scoring(plan, rows)
        request = of_candidates(plan.request, rows)
        exact = ExactFits(
            self._session, self._source, self._sums, scoring, families, request.candidates
        )
        blocks = runs(len(numbers), self._sums.splits_at_once())
        lanes = [self._lanes(scoring, request, (len(rows), len(block))) for block in blocks]
        n_test = request.splits.mean_sizes()[1]

        def step() -> Iterator[tuple[Sequence[int], int, Outcomes]]:
            for block, own_lanes in zip(blocks, lanes, strict=True):
                out = exact.run(numbers[block.start : block.stop], n_test, own_lanes)
                yield rows, block.start, said(EXACT, out)
                for some, split, rest in self._unproven(request, out, block.start):
                    yield [rows[row] for row in some], split, rest

        return step

    def _unproven(self, request: Request, out: Outcomes, first: int) -> Iterator[Any]:
        """Separate fits for what the sums could not vouch for."""
        is_left = out.status == Status.DECLINED
        cells = [
            (np.flatnonzero(is_left[:, column]).tolist(), first + column)
            for column in np.flatnonzero(is_left.any(axis=0)).tolist()
        ]
        if not cells:
            return
        self.require_room(request, cells[0][0][0], UNPROVEN)
        requests = [
            replace(
                of_candidates(request, rows),
                splits=Some(request.splits, range(split, split + 1)),
                first_split=request.first_split + split,
            )
            for rows, split in cells
        ]
        for cell, rest in zip(cells, self._run_plainly(requests), strict=True):
            yield *cell, said(GATHERED, rest)

    def require_room(self, request: Request, row: int, reason: str | None) -> None:
        source, fitting, candidate = self._source, self._fitting, request.candidates[row]
        n_train, n_test = largest_sizes(request.splits)
        choices = "Use larger workers or fewer threads in each"
        if fitting.refits and fitting.max_train_rows is None:
            n_train, choices = max(n_train, source.n_rows), f"{choices}, or refit=False"
        where = "; or, in dcv.evaluate and dcv.search," if fitting.is_drop_in else "; or"
        size = format_bytes(int(source.n_bytes.sum() * n_train / source.n_rows))
        self._capacity.require(
            bytes_to_gather(source, n_train, n_test),
            f"{candidate.name or type(candidate.estimator).__name__} needs its training rows "
            f"together{f' ({reason})' if reason else ''}. Fitting {n_train:,.0f} rows ({size})",
            f"{choices}{where} pass epochs= with a model whose steps all have partial_fit, or "
            "max_train_rows= to train on a sample.",
        )


def of_candidates(request: Request, rows: Sequence[int]) -> Request:
    return replace(request, candidates=[request.candidates[row] for row in rows])


def _fitted(
    models: np.ndarray,
    status: np.ndarray,
    scoring: Scoring,
    _: Source,
    candidates: range,
    splits: range,
    out: Outcomes,
) -> Models:
    cells = np.ix_(candidates, splits)
    own, out.status[:] = models[cells], status[cells]
    return Models([[[model] for model in row] for row in own], own.item, scoring, out)
