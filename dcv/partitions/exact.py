"""Ridge and least squares from sums of products, with the algebra of the in-memory shortcut."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import Ridge

from dcv.core.outcomes import Outcomes, ShortcutUse, Status
from dcv.metrics.mergeable import SquaredErrors
from dcv.partitions.capacity import Capacity
from dcv.partitions.scoresheet import PartitionResponses, Scoresheet, Scoring, runs
from dcv.partitions.source import Source, role_of
from dcv.partitions.sums import Summed, Sums, as_doubles
from dcv.results.record import EXACT
from dcv.shortcuts.linear.inputs import RidgeFamily
from dcv.shortcuts.linear.moments import Moments
from dcv.shortcuts.linear.solvers import EPSILON, PrimalSolver, dots, times
from dcv.shortcuts.protocol import Decline, Params, Step
from dcv.worker.plan import Unit
from dcv.worker.request import Candidate, Request
from dcv.worker.split_data import JobData

_UNPROVEN = "its columns are collinear, badly scaled or not finite, so sums would lose digits"
_MOST_FEATURES = 1000


# A sum of squared residuals is read off the moments if that loses less than this share of it.
_TOLERANCE = 1e-10


@dataclass(frozen=True)
class LinearFits:
    """Linear models for candidates by splits, as the `Fits` of a scoresheet."""

    slopes: np.ndarray  # (splits, candidates, targets, features)
    intercepts: np.ndarray
    is_flat: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.slopes.shape[1], self.slopes.shape[0]

    def some(self, candidates: range, splits: range) -> "LinearFits":
        cells = np.ix_(splits, candidates)
        return replace(self, slopes=self.slopes[cells], intercepts=self.intercepts[cells])

    def on(self, X: Any, run: slice) -> Callable[[int, np.ndarray], Iterator[PartitionResponses]]:
        features = as_doubles(getattr(X, "iloc", X)[run])
        n_splits, n_candidates, n_targets, n_features = self.slopes.shape
        lines = self.slopes.reshape(n_splits, -1, n_features)
        # For one line, predicting every row costs less than picking each split's rows.
        every = lines[:, 0] @ features.T if lines.shape[1] == 1 else None
        features = features if every is not None else np.ascontiguousarray(features)

        def respond(split: int, rows: np.ndarray) -> Iterator[PartitionResponses]:
            values = lines[split] @ features[rows].T if every is None else every[split].take(rows)
            values = values.reshape(n_candidates, 1, n_targets, -1)
            values += self.intercepts[split, :, None, :, None]
            predicted = values[:, :, 0] if self.is_flat else values.swapaxes(2, 3)
            yield PartitionResponses(range(n_candidates), {"predict": predicted}, None, _LIKE)

        return respond

    def spread_on(self, rows: Moments, is_wanted: np.ndarray) -> np.ndarray | None:
        """Give the summaries of `Spread` on each split's rows; None if rounding would show."""
        slopes = self.slopes[:, :, 0]
        line = np.concatenate([-slopes, np.ones((*slopes.shape[:2], 1))], axis=-1)
        bias = dots(line, rows.mean[:, None]) - self.intercepts[..., 0]
        squares = dots(times(line, rows.scatter), line)
        noise = 8 * EPSILON * dots(line**2, rows.magnitude[:, None])
        is_clear = noise < _TOLERANCE * np.minimum(squares, rows.squares[:, -1:])
        columns = rows.weight, rows.mean[:, -1:], bias, rows.squares[:, -1:], squares
        summaries = np.stack(np.broadcast_arrays(*columns), axis=-1).swapaxes(0, 1)
        return summaries if is_clear.T[is_wanted].all() else None


_LIKE = Ridge()


def fitted_estimator(
    candidate: Candidate,
    empty: dict[str, Any],
    slopes: np.ndarray,
    intercepts: np.ndarray,
    weighted: Moments,
    unweighted: Moments,
) -> Any:
    """Make the fitted estimator: fit two made-up rows, then put in what was solved."""
    model = clone(candidate.estimator).set_params(**clone(candidate.params, safe=False))
    X, y = (np.stack([np.full(empty[role].shape[1:], n) for n in (0.0, 1.0)]) for role in "Xy")
    with warnings.catch_warnings(action="ignore"):
        model.fit(pd.DataFrame(X, columns=empty["X"].columns) if _is_frame(empty) else X, y)
    *scalers, last = _steps(model)
    x, scale, centre = slice(X.shape[1]), np.ones(X.shape[1]), np.zeros(X.shape[1])
    for scaler in scalers:
        scaler.n_samples_seen_ = unweighted.count[0]
        if scaler.mean_ is not None:
            scaler.mean_ = unweighted.mean[0, x]
            centre = scaler.mean_ * scaler.with_mean
        if scaler.with_std:
            scaler.var_ = unweighted.squares[0, x] / unweighted.weight[0]
            scale = scaler.scale_ = np.sqrt(np.where(scaler.var_ > 0, scaler.var_, 1))
    last.coef_ = (slopes * scale).reshape(last.coef_.shape)
    if last.fit_intercept:
        last.intercept_ = (intercepts + slopes @ centre).reshape(np.shape(last.intercept_))[()]
    if hasattr(last, "singular_"):
        gram = weighted.around(weighted.mean[:, x] if last.fit_intercept else centre[None])[0]
        last.singular_ = np.sqrt(np.linalg.eigvalsh(gram / np.outer(scale, scale))[::-1])
        last.rank_ = X.shape[1]
    return model if candidate.finish is None else candidate.finish(model, 0.0)


def _is_frame(empty: dict[str, Any]) -> bool:
    return isinstance(empty["X"], pd.DataFrame)


def _steps(model: Any) -> Sequence[Any]:
    if not hasattr(model, "steps"):
        return [model] if hasattr(model, "fit") else []
    return [each for _, step in model.steps for each in _steps(step)]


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
