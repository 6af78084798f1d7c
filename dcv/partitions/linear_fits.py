"""Linear models that were solved from moments: their predictions, scores and fitted estimators."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import Ridge

from dcv.partitions.scoresheet import PartitionResponses
from dcv.partitions.sums import as_doubles
from dcv.shortcuts.linear.moments import Moments
from dcv.shortcuts.linear.solvers import EPSILON, dots, times
from dcv.worker.request import Candidate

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
