"""Ridge and least squares from sums of products, with the algebra of the in-memory shortcut."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from dcv.core.outcomes import Outcomes, ShortcutUse, Status
from dcv.metrics.mergeable import SquaredErrors
from dcv.partitions.capacity import Capacity
from dcv.partitions.linear_fits import LinearFits, fitted_estimator
from dcv.partitions.scoresheet import Scoresheet, Scoring, runs
from dcv.partitions.source import Source, role_of
from dcv.partitions.sums import Summed, Sums
from dcv.results.ways import EXACT
from dcv.shortcuts.linear.inputs import RidgeFamily
from dcv.shortcuts.linear.solvers import PrimalSolver
from dcv.shortcuts.protocol import Decline, Params, Step
from dcv.worker.plan import Unit
from dcv.worker.request import Request
from dcv.worker.split_data import JobData

_UNPROVEN = "its columns are collinear, badly scaled or not finite, so sums would lose digits"
_MOST_FEATURES = 1000


@dataclass(frozen=True)
class LinearFamily:
    """Candidates that differ only in their penalty."""

    candidates: list[int]
    model: RidgeFamily
    weights: Any

    @classmethod
    def of(
        cls, members: Mapping[int, Params], before: Sequence[Step], fit_params: Params, n_rows: int
    ) -> "LinearFamily":
        weights = fit_params.get("sample_weight")
        if weights is not None and np.shape(weights) != (n_rows,):
            raise Decline("the weights are not one number for each row")
        return cls(list(members), RidgeFamily.of(list(members.values()), before), role_of(weights))


def check_columns(source: Source) -> None:
    """Raise `Decline` unless sums of products can be made of the features and the target."""
    X, y = source.empty["X"], source.empty.get("y")
    if not isinstance(X, np.ndarray | pd.DataFrame) or X.ndim != 2 or y is None:
        raise Decline("the features are not a dense table with a target")
    dtypes = [d for v in (X, y) for d in (v.dtypes if isinstance(v, pd.DataFrame) else [v.dtype])]
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        raise Decline("the features or the target are not all numbers")
    if X.shape[1] > _MOST_FEATURES:
        raise Decline(f"there are more than {_MOST_FEATURES} features")


@dataclass(frozen=True, kw_only=True)
class ExactFit(Unit):
    """All linear families of a request. It declines the fits that the sums cannot vouch for."""

    request: Request
    scoring: Scoring
    families: Sequence[LinearFamily]
    tile: tuple[int, int]  # the candidates and splits whose responses a worker can hold
    runs_in_caller = True

    def run(self, data: JobData, splits: range) -> Outcomes:
        job, scoring, start = data.job, self.scoring, time.perf_counter()
        needed = [None, scoring.weights, *(family.weights for family in self.families)]
        weightings = {id(weights): weights for weights in needed}
        numbers = scoring.numbers[splits.start : splits.stop]
        found = job.memo[Sums].of(data, scoring.assignment, numbers, list(weightings.values()))
        summed = dict(zip(weightings, found, strict=True))
        with np.errstate(all="ignore"):
            fits, proven = self._solve(job.X.source, summed)
        for row in np.flatnonzero(~proven.all(axis=1))[:1]:
            gathered = job.X.source, self.request, self.candidates[row], job.fitting, _UNPROVEN
            job.memo[Capacity].require_gathered(*gathered)
        out, fitted = Outcomes(*fits.shape), time.perf_counter()
        out.status[:] = np.where(proven, Status.OK, Status.DECLINED)
        if proven.any():
            self._score(data, splits, fits, summed, out)
            out.shortcuts[ShortcutUse(EXACT)] = int(proven.sum())
        out.shared[:], out.n_fits = proven, len(self.families)
        out.fit_time[:] = (fitted - start) / proven.size
        out.score_time[:] = (time.perf_counter() - fitted) / proven.size
        return out

    def _solve(self, source: Source, summed: dict[int, Summed]) -> tuple[LinearFits, np.ndarray]:
        plain, n_features = summed[id(None)], source.empty["X"].shape[1]
        n_test = self.request.splits.mean_sizes()[1] if plain.test is None else plain.test.count
        n_scored = np.maximum(n_test, 1)
        solved = [
            PrimalSolver(each.model, n_features, summed[id(each.weights)].train, plain.train)
            .coefficients(plain.total, n_scored)
            .scored_on(n_scored)
            for each in self.families
        ]
        slopes, intercepts, proven = (
            np.concatenate([getattr(lines, name) for lines in solved], axis=1)
            for name in ("slopes", "intercepts", "proven")
        )
        slopes[~proven], intercepts[~proven] = 0, 0
        return LinearFits(slopes, intercepts, source.empty["y"].ndim == 1), proven.T

    def _score(
        self, data: JobData, splits: range, fits: LinearFits, summed: Any, out: Outcomes
    ) -> None:
        scoring, proven = self.scoring, out.status == Status.OK
        if not scoring.is_mergeable:
            tiles: Any = list(product(*map(runs, fits.shape, self.tile)))
            score = partial(
                _score_tile, replace(scoring, statistics=()), fits, proven, splits, tiles
            )
            scored = data.map("score", score, range(len(tiles)), is_kept=False)
            for (rows, columns), tile in zip(tiles, scored, strict=True):
                out.paste(tile, rows, columns.start)
            scoring = replace(scoring, uses=(), forms=())
        sheet = Scoresheet(scoring, fits, splits)
        if known := self._from_moments(scoring, fits, proven, summed[id(scoring.weights)]):
            sheet.summaries = known
        elif sheet.summaries:
            sheet.add_by_pass(data)
        source = data.job.X.source
        sheet.finish(source, out, partial(self._model, source, fits, summed))

    def _model(self, source: Source, fits: LinearFits, summed: Any, row: int, split: int) -> Any:
        candidate = self.candidates[row]
        weights = next(each.weights for each in self.families if candidate in each.candidates)
        only = np.eye(fits.shape[1])[split : split + 1]
        moments = (summed[id(each)].train.mixed(only) for each in (weights, None))
        lines = fits.slopes[split, row], fits.intercepts[split, row]
        return fitted_estimator(self.request.candidates[candidate], source.empty, *lines, *moments)

    def _from_moments(
        self, scoring: Scoring, fits: LinearFits, proven: np.ndarray, summed: Summed
    ) -> list[np.ndarray] | None:
        """Read squared errors off the sums, unless the fit is so close that they cancel."""
        sides = {"train": summed.train, "test": summed.test, "all": summed.total}
        rows = [sides[part] for part in scoring.request.parts for _ in scoring.forms]
        if None in rows or not all(isinstance(form, SquaredErrors) for form in scoring.forms):
            return None
        to_each = np.ones((fits.shape[1], 1))
        with np.errstate(all="ignore"):
            found: Any = [
                fits.spread_on(each.mixed(to_each) if each is summed.total else each, proven)
                for each in filter(None, rows)
            ]
        return None if any(each is None for each in found) else found


def _score_tile(
    scoring: Scoring,
    fits: LinearFits,
    proven: np.ndarray,
    splits: range,
    tiles: Sequence[tuple[range, range]],
    source: Source,
    number: int,
) -> Outcomes:
    """Score some candidates on some splits, by metrics that need a whole fold's responses."""
    rows, columns = tiles[number]
    out = Outcomes(len(rows), len(columns))
    out.status[:] = np.where(proven[np.ix_(rows, columns)], Status.OK, Status.DECLINED)
    sheet = Scoresheet(scoring, fits.some(rows, columns), splits[columns.start : columns.stop])
    sheet.add_by_reading(source)
    sheet.finish(source, out)
    return out
