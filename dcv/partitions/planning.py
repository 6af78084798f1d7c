"""Picks how each candidate is fitted on a partitioned table, and checks that it fits in memory."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from sklearn.linear_model import LinearRegression, Ridge

from dcv.metrics.recorded import Recorded
from dcv.partitions.capacity import Capacity
from dcv.partitions.exact import ExactFit, LinearFamily, check_columns
from dcv.partitions.models import ResampledPredictions, SampledFit, StreamedFit, why_not_streamed
from dcv.partitions.scoresheet import Scoring, runs
from dcv.partitions.source import Source
from dcv.partitions.splits import Subsampled, largest_sizes
from dcv.partitions.sums import Sums
from dcv.planning.planner import Planner
from dcv.results.record import EXACT, GATHERED, STREAMED, SUBSAMPLED
from dcv.scheduler.placement import place
from dcv.shortcuts.protocol import Decline, Params, SweepShortcut

_MOST_MODELS, _MOST_SAMPLED_MODELS = 256, 32  # that a worker holds at once
_BYTES_TO_RANK_A_ROW = 70
_BYTES_FOR_EACH_RESPONSE, _BYTES_OF_COUNTS = 100, 2**27


def plan_units(planner: Planner, source: Source) -> list[int]:
    """Add the units that read a partition at a time, and give the candidates that are left."""
    return _PartitionPlanner(planner, source).plan()


class _PartitionPlanner:
    def __init__(self, planner: Planner, source: Source) -> None:
        self._planner, self._source = planner, source
        self._job, self._request, self._paths = planner.job, planner.request, planner.paths

    @cached_property
    def _capacity(self) -> Capacity:
        memo = self._job.memo
        if Capacity not in memo:
            memo[Capacity] = Capacity.of(place(self._planner.options))
            memo[Capacity].require_partitions(self._source)
            self._source.keeps_features = memo[Capacity].holds_table(self._source)
        return memo[Capacity]

    def plan(self) -> list[int]:
        fitting, left = self._job.fitting, list(range(len(self._paths)))
        if type(self._request.candidates[0].estimator) is Recorded:
            return self._plan_predictions(left)
        reasons: dict[int, Any] = {}
        if fitting.epochs is not None:
            reasons = {n: why for n in left if (why := why_not_streamed(self._paths[n]))}
            self._plan_streams([number for number in left if number not in reasons])
            left = list(reasons)
        if fitting.max_train_rows is not None:
            self._plan_samples(left, min(fitting.max_train_rows, 2 * self._source.n_rows))
            return []
        if self._planner.may_take_shortcuts:
            left = self._plan_exact(left)
        if left:
            declined = self._planner.matcher.declined.get(self._paths[left[0]].last)
            reason = declined.declined_because if declined else reasons.get(left[0])
            self._require_room(self._request, left[0], reason)
        self._log(left, GATHERED)
        return left

    def _log(self, candidates: Sequence[int], way: str) -> None:
        if n_trials := len(candidates) * len(self._request.splits):
            logging.getLogger("dcv").info("dcv: %d trials are %s.", n_trials, way)

    def _require_room(self, request: Any, candidate: int, reason: str | None) -> None:
        self._capacity.require_gathered(self._source, request, candidate, self._job.fitting, reason)

    def _scoring(self, candidates: Sequence[int]) -> Scoring:
        paths = [self._paths[number] for number in candidates]
        return Scoring.of(self._job, self._request, [path.scorers for path in paths])

    def _tiles(self, scoring: Scoring, shape: tuple[int, int], most: int) -> tuple[int, int]:
        """Give the candidates and splits for each read of the table: enough to fill the workers."""
        source, capacity = self._source, self._capacity
        if not scoring.is_mergeable:
            n_test = largest_sizes(self._request.splits)[1]
            sizes = [n_test if part == "test" else source.n_rows for part in self._request.parts]
            each = scoring.bytes_to_keep_a_row(source) * sum(sizes)
            fixed = max(_BYTES_TO_RANK_A_ROW * max(sizes), 2 * source.n_bytes.max())
            scoring.require_room(capacity, fixed + each, max(sizes), "more folds, ")
            most = min(most, int((capacity.room - fixed) // each))
        n_candidates, n_splits = shape
        height = min(most, math.ceil(n_candidates / max(1, capacity.n_slots // n_splits)))
        return height, max(1, min(most // height, math.ceil(n_splits / capacity.n_slots)))

    def _add_tiles(self, kind: Any, candidates: list[int], most: int, **fields: Any) -> None:
        units = self._planner.units
        shape = len(candidates), len(self._request.splits)
        height, width = self._tiles(fields["scoring"], shape, most)

        def unit(some: Sequence[int]) -> Any:
            paths = [self._paths[number] for number in some]
            return kind(tuple(some), width, paths=paths, **fields)

        for number in candidates:  # for when a run folder holds the rest of its tile
            units[number] = unit([number])
        units += [unit(candidates[run.start : run.stop]) for run in runs(len(candidates), height)]

    def _scoring_or_error(self, candidates: Sequence[int], asked: str) -> Scoring:
        try:
            return self._scoring(candidates)
        except Decline as reason:
            raise ValueError(
                f"With {asked}, models are scored a partition at a time, but {reason}."
            ) from None

    def _plan_streams(self, candidates: list[int]) -> None:
        if candidates:
            scoring = self._scoring_or_error(candidates, "epochs")
            self._capacity.require_partitions(self._source, is_streamed=True)
            self._add_tiles(StreamedFit, candidates, _MOST_MODELS, scoring=scoring)
            self._log(candidates, STREAMED)

    def _plan_samples(self, candidates: list[int], n_rows: int) -> None:
        if candidates:
            scoring, seed = self._scoring_or_error(candidates, "max_train_rows"), self._request.seed
            samples = Subsampled(self._source, scoring.assignment, scoring.numbers, n_rows, seed)
            fits = replace(self._request, splits=samples, scorers=(), parts=(), keep_models=True)
            self._require_room(fits, candidates[0], None)
            self._add_tiles(
                SampledFit, candidates, _MOST_SAMPLED_MODELS, scoring=scoring, fits=fits
            )
            self._log(candidates, SUBSAMPLED)

    def _plan_exact(self, candidates: list[int]) -> list[int]:
        planner, families = self._planner, list[LinearFamily]()

        def add(shortcut: Any, members: dict[int, Params]) -> None:
            first = next(iter(members))
            check_columns(self._source)
            self._scoring(list(members))
            before, fit_params = planner.steps_before(first), self._paths[first].last.fit_params
            families.append(LinearFamily.of(members, before, fit_params, self._source.n_rows))

        kinds = (Ridge, LinearRegression)
        linear = [n for n in candidates if type(self._paths[n].last.estimator) in kinds]
        planner.families(linear, (SweepShortcut,), add)
        solved = [number for family in families for number in family.candidates]
        if solved:
            scoring, sums = (
                self._scoring(solved),
                self._job.memo.setdefault(Sums, Sums(self._source)),
            )
            at_once = min(sums.splits_at_once(), len(self._request.splits))
            tile = self._tiles(scoring, (len(solved), at_once), _MOST_MODELS)
            fields: Any = {"request": self._request, "families": families, "tile": tile}
            planner.units.append(ExactFit(tuple(solved), at_once, scoring=scoring, **fields))
            self._log(solved, EXACT)
        return sorted(set(candidates) - set(solved))

    def _plan_predictions(self, candidates: list[int]) -> list[int]:
        """Merge sums over the partitions. For other metrics, a worker holds all the predictions."""
        scoring, source = self._scoring(candidates), self._source
        if scoring.is_mergeable:
            like = self._request.candidates[0].estimator
            unit = ResampledPredictions(tuple(candidates), _MOST_MODELS, scoring=scoring, like=like)
            self._planner.units.append(unit)
            return []
        n_responses = source.n_rows * (1 + len(candidates))
        needed = n_responses * _BYTES_FOR_EACH_RESPONSE + min(_BYTES_OF_COUNTS, 4096 * n_responses)
        scoring.require_room(self._capacity, needed, source.n_rows)
        source.keeps_features = True
        return candidates
