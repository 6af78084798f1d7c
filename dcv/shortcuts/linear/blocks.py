"""Fits a family of linear models on a block of splits, sharing what sums the splits allow."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dcv.shortcuts.linear.inputs import LinearTarget, RidgeFamily
from dcv.shortcuts.linear.moments import DenseRows, Moments
from dcv.shortcuts.linear.solvers import EPSILON, Coefficients, PrimalSolver, dots
from dcv.shortcuts.protocol import BLOCK_BYTES, Decline
from dcv.splits.bootstrap import Resamples
from dcv.splits.derived import Within
from dcv.splits.drawn import EachRowOut
from dcv.splits.recipes import Split, SplitBlock, Splits


class _LeaveOneOutSolver:
    """Leave-one-out fits, derived from the fit on all rows through each row's leverage.

    It cannot serve a model with a scaler, whose penalty would change with the row left out.
    """

    def __init__(self, model: RidgeFamily, table: DenseRows, unweighted: DenseRows) -> None:
        self.model, self._table = model, table
        self._fit = PrimalSolver(model, table.X.shape[1], table.total, unweighted.total)
        self._whole = self._fit.coefficients(unweighted.total, len(table.X))

    def without_each(self, rows: np.ndarray) -> tuple[Coefficients, np.ndarray]:
        """Return the fits without each row, and which rows weigh enough to deserve a refit."""
        table, fit, whole = self._table, self._fit, self._whole
        x, y = table.X[rows] - fit.x_centre, table.Y[rows] - fit.y_centre
        weights = np.ones((len(rows), 1)) if table.weights is None else table.weights[rows, None]
        # The means move away from a row that leaves, by this share of its distance from them.
        pull = weights / (table.total.weight - weights) * self.model.fit_intercept
        mass = weights * (1 + pull)
        directions, unrefined = (part[0].swapaxes(0, 1) for part in fit.system.solve(x[None]))
        # One minus each row's leverage.
        slack = (1 - mass * dots(directions, x[:, None]))[..., None]
        residuals = y[:, None] - dots(whole.slopes, x[:, None, None])
        steps = mass[..., None] * residuals / slack
        slopes = whole.slopes - steps[..., None] * directions[:, :, None]
        x_centre, y_centre = fit.x_centre - pull * x, fit.y_centre - pull * y
        intercepts = y_centre[:, None] - dots(slopes, x_centre[:, None, None])

        # A row with much of a target's variance may be the only one of its class.
        targets = slice(x.shape[1], None)
        variation = weights * (table.Y[rows] - table.total.mean[:, targets]) ** 2
        stands_out = (pull[:, 0] > 1) | (4 * variation > table.total.squares[:, targets]).any(1)
        is_sound = (slack > 1e-3) & fit.system.is_regular(1 / slack) & ~stands_out[:, None, None]
        noise_gain = dots(directions**2, fit.system.noise)[..., None]
        of_leverage = EPSILON * noise_gain + np.abs(dots(unrefined, x[:, None]))[..., None]
        error = whole.error + EPSILON * fit.size * np.sqrt(noise_gain) + np.abs(steps) * of_leverage
        error = np.where(is_sound, error / slack**2, np.nan)
        fits = Coefficients(slopes, intercepts, error, whole.residual.repeat(len(rows), axis=0))
        return fits, stands_out | ~(slack > 0.9).all(axis=(1, 2))


def tests_the_rest(splits: Splits, number: int) -> bool:
    """Tell whether a split trains on all the rows in play that it does not test."""
    return (splits.inner if isinstance(splits, Within) else splits).is_complement(number)


class SharedData:
    """The arrays and sums that every family and split of one call has in common."""

    def __init__(self, X: np.ndarray, target: LinearTarget) -> None:
        self.target = target
        self.weighted = self.unweighted = DenseRows(X, target.values)
        if target.sample_weight is not None:
            self.weighted = DenseRows(X, target.values, target.sample_weight)
        self._leave_one_out: _LeaveOneOutSolver | None = None

    def leave_one_out(self, model: RidgeFamily) -> _LeaveOneOutSolver:
        """Return the solver for this family. The latest one is kept."""
        known = self._leave_one_out
        if known is None or known.model != model:
            known = self._leave_one_out = _LeaveOneOutSolver(model, self.weighted, self.unweighted)
        return known


@dataclass(frozen=True)
class BlockFitter:
    """The fit of one family on one block of splits."""

    data: SharedData
    model: RidgeFamily
    block: SplitBlock
    n_scored: np.ndarray  # the number of test rows of each split

    def fit(self) -> Coefficients:
        """Fit every member on every split, and say how near the test rows are likely to lie."""
        fits, rows, orders = self._fit(), self.block.test.rows, self.block.target_orders
        if self.data.target.classes is not None:
            return fits
        if rows.shape[1] != 1:
            return fits.scored_on(self.n_scored)
        # The score of one row is its own residual, which may be far below the typical one.
        table = self.data.unweighted
        truth = table.Y[rows if orders is None else np.take_along_axis(orders, rows, axis=1)]
        own = np.abs(truth - fits.intercepts - dots(fits.slopes, table.X[rows][:, None]))
        return replace(fits, residual=np.minimum(fits.residual, 4 * own))

    def _fit(self) -> Coefficients:
        """Fit from shared sums where possible, and again where that cost too many digits."""
        shared = None if self.model.class_weight else self._from_shared_sums()
        if shared is None:
            return self._from_own_rows(self.block.each, self.n_scored)
        fits, could_improve = shared
        doubtful = np.flatnonzero(could_improve & ~fits.proven.all(axis=1))
        table = self.data.unweighted
        at_once = max(1, BLOCK_BYTES // (8 * (len(table.X) + len(table.origin) ** 2)))
        for start in range(0, len(doubtful), at_once):
            again = doubtful[start : start + at_once]
            splits = [self.block.splits[self.block.numbers[position]] for position in again]
            for name, values in vars(self._from_own_rows(splits, self.n_scored[again])).items():
                getattr(fits, name)[again] = values
        return fits

    def _from_shared_sums(self) -> tuple[Coefficients, np.ndarray] | None:
        """Return the fits, and the splits on which sharing cost digits; None if it cannot share."""
        data, block, splits = self.data, self.block, self.block.splits
        if isinstance(splits, EachRowOut):
            rows = block.test.rows[:, 0]
            if not self.model.has_scaler and splits.n_rows > 2 * len(data.weighted.origin) + 3:
                return data.leave_one_out(self.model).without_each(rows)
            gather = partial(DenseRows.without_each, rows=rows)
        elif isinstance(splits, Resamples):
            gather = partial(DenseRows.resampled, counts=block.train_counts)
        elif block.target_orders is None and all(tests_the_rest(splits, n) for n in block.numbers):
            gather = partial(DenseRows.complements, block=block)
        else:
            return None
        moments = unweighted = gather(data.weighted)
        if self.model.has_scaler and data.weighted is not data.unweighted:
            unweighted = gather(data.unweighted)
        fits = self._solve(moments, unweighted, self.n_scored)
        return fits, moments.have_cancelled() | unweighted.have_cancelled()

    def _solve(self, moments: Moments, unweighted: Moments, n_scored: np.ndarray) -> Coefficients:
        table = self.data.unweighted
        n_features, n_targets = table.X.shape[1], table.Y.shape[1]
        solver = PrimalSolver(self.model, n_features, moments, unweighted)
        fits = solver.coefficients(table.total, n_scored)
        means = moments.mean[:, n_features:].reshape(len(n_scored), -1, n_targets)
        is_valid = self.data.target.has_every_class(means, moments.count[:, None])
        error = np.where(is_valid.repeat(n_targets, axis=1)[:, None], fits.error, np.nan)
        return replace(fits, error=error)

    def _from_own_rows(self, splits: Sequence[Split], n_scored: np.ndarray) -> Coefficients:
        """Fit each split from sums of its own training rows.

        Splits that differ only in the order of the target are one fit with many targets.
        """
        if any(split.n_seen is not None for split in splits):
            raise Decline("the model is asked to learn incrementally")
        groups: dict[int, list[int]] = defaultdict(list)
        for position, split in enumerate(splits):
            groups[position if self.model.class_weight else id(split.train)].append(position)
        width = max(map(len, groups.values()))
        positions = np.array([own + own[:1] * (width - len(own)) for own in groups.values()])
        gathered = [self._gather([splits[position] for position in group]) for group in positions]
        moments, unweighted = map(Moments.stacked, zip(*gathered, strict=True))
        fits = self._solve(moments, unweighted, n_scored[positions].min(axis=1))
        group, turn = np.divmod(np.unique(positions, return_index=True)[1], width)

        def by_split(values: np.ndarray) -> np.ndarray:
            return values.reshape(*values.shape[:2], width, -1, *values.shape[3:])[group, :, turn]

        return Coefficients(*map(by_split, vars(fits).values()))

    def _gather(self, splits: Sequence[Split]) -> tuple[Moments, Moments]:
        """Sum the training rows with their weights, and again as a scaler sees them."""
        table, rows = self.data.unweighted, splits[0].train
        orders = [split.target_order for split in splits]
        target_rows = np.array([rows if order is None else order[rows] for order in orders]).T
        weights = self.data.target.weights(rows, target_rows[:, 0], self.model.class_weight)
        moments = table.sum_rows(rows, target_rows, weights)
        if weights is None or not self.model.has_scaler:
            return moments, moments
        return moments, table.sum_rows(rows, target_rows, None)
