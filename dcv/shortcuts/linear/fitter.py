"""Fits a family on a block of splits, gathering moments in the cheapest way that they allow."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dcv.shortcuts.linear.inputs import Target
from dcv.shortcuts.linear.inverses import dots
from dcv.shortcuts.linear.model import Model
from dcv.shortcuts.linear.moments import Moments
from dcv.shortcuts.linear.one_out import OneOut
from dcv.shortcuts.linear.primal import Primal
from dcv.shortcuts.linear.system import Lines
from dcv.shortcuts.linear.table import Table
from dcv.shortcuts.protocol import BLOCK_BYTES, Decline
from dcv.splits.bootstrap import Resamples
from dcv.splits.derived import Within
from dcv.splits.drawn import EachRowOut
from dcv.splits.recipes import Split, SplitBlock, Splits


def tests_the_rest(splits: Splits, number: int) -> bool:
    """Whether a split trains on all the rows in play that it does not test."""
    return (splits.inner if isinstance(splits, Within) else splits).is_complement(number)


class Data:
    """What every family and split of one call has in common."""

    def __init__(self, X: np.ndarray, target: Target) -> None:
        self.target = target
        self.weighted = self.unweighted = Table(X, target.values)
        if target.sample_weight is not None:
            self.weighted = Table(X, target.values, target.sample_weight)
        self._one_out: OneOut | None = None

    def one_out(self, model: Model) -> OneOut:
        known = self._one_out
        if known is None or known.model != model:
            known = self._one_out = OneOut(model, self.weighted, self.unweighted)
        return known


@dataclass(frozen=True)
class Fitter:
    data: Data
    model: Model
    class_weight: Any
    block: SplitBlock
    n_scored: np.ndarray  # the number of test rows of each split

    def fit(self) -> Lines:
        lines, rows, orders = self._fit(), self.block.test.rows, self.block.target_orders
        if self.data.target.classes is not None:
            return lines
        if rows.shape[1] != 1:
            return lines.scored_on(self.n_scored)
        # The score of one row is its own residual, which may be far below the typical one.
        table = self.data.unweighted
        truth = table.Y[rows if orders is None else np.take_along_axis(orders, rows, axis=1)]
        own = np.abs(truth - lines.intercepts - dots(lines.slopes, table.X[rows][:, None]))
        return replace(lines, residual=np.minimum(lines.residual, 4 * own))

    def _fit(self) -> Lines:
        shared = None if self.class_weight else self._from_shared_sums()
        if shared is None:
            return self._afresh(self.block.each, self.n_scored)
        lines, could_improve = shared
        doubtful = np.flatnonzero(could_improve & ~lines.proven.all(axis=1))
        table = self.data.unweighted
        at_once = max(1, BLOCK_BYTES // (8 * (len(table.X) + len(table.origin) ** 2)))
        for start in range(0, len(doubtful), at_once):
            again = doubtful[start : start + at_once]
            splits = [self.block.splits[self.block.numbers[position]] for position in again]
            for name, values in vars(self._afresh(splits, self.n_scored[again])).items():
                getattr(lines, name)[again] = values
        return lines

    def _from_shared_sums(self) -> tuple[Lines, np.ndarray] | None:
        """The fits, and the splits on which sharing cost digits. None if nothing is shared."""
        block, splits = self.block, self.block.splits
        if isinstance(splits, EachRowOut):
            rows = block.test.rows[:, 0]
            if self.model.has_scaler or splits.n_rows <= 2 * len(self.data.weighted.origin) + 3:
                return self._solve_shared(lambda table: table.without_each(rows))
            return self.data.one_out(self.model).without_each(rows)
        if isinstance(splits, Resamples):
            return self._solve_shared(lambda table: table.resampled(block.train_counts))
        if block.target_orders is None and all(tests_the_rest(splits, n) for n in block.numbers):
            return self._solve_shared(lambda table: table.complements(block))
        return None

    def _solve_shared(self, gather: Callable[[Table], Moments]) -> tuple[Lines, np.ndarray]:
        moments = unweighted = gather(self.data.weighted)
        if self.model.has_scaler and self.data.weighted is not self.data.unweighted:
            unweighted = gather(self.data.unweighted)
        lines = self._solve(moments, unweighted, self.n_scored)
        return lines, moments.have_cancelled() | unweighted.have_cancelled()

    def _solve(self, moments: Moments, unweighted: Moments, n_scored: np.ndarray) -> Lines:
        table = self.data.unweighted
        n_features, n_targets = table.X.shape[1], table.Y.shape[1]
        lines = Primal(self.model, n_features, moments, unweighted).lines(table.total, n_scored)
        means = moments.mean[:, n_features:].reshape(len(n_scored), -1, n_targets)
        suits = self.data.target.suits(means, moments.count[:, None]).repeat(n_targets, axis=1)
        return replace(lines, error=np.where(suits[:, None], lines.error, np.nan))

    def _afresh(self, splits: Sequence[Split], n_scored: np.ndarray) -> Lines:
        """Splits that differ only in the order of the target are one fit with many targets."""
        if any(split.n_seen is not None for split in splits):
            raise Decline("the model is asked to learn incrementally")
        groups: dict[int, list[int]] = defaultdict(list)
        for position, split in enumerate(splits):
            groups[position if self.class_weight else id(split.train)].append(position)
        width = max(map(len, groups.values()))
        positions = np.array(
            [group + group[:1] * (width - len(group)) for group in groups.values()]
        )
        gathered = [self._gather([splits[position] for position in group]) for group in positions]
        moments, unweighted = map(Moments.stacked, zip(*gathered, strict=True))
        lines = self._solve(moments, unweighted, n_scored[positions].min(axis=1))
        group, turn = np.divmod(np.unique(positions, return_index=True)[1], width)

        def by_split(values: np.ndarray) -> np.ndarray:
            return values.reshape(*values.shape[:2], width, -1, *values.shape[3:])[group, :, turn]

        return Lines(*map(by_split, vars(lines).values()))

    def _gather(self, splits: Sequence[Split]) -> tuple[Moments, Moments]:
        """With the weights, and as a scaler sees the rows."""
        table, rows = self.data.unweighted, splits[0].train
        orders = [split.target_order for split in splits]
        labelled_as = np.array([rows if order is None else order[rows] for order in orders]).T
        weights = self.data.target.weights(rows, labelled_as[:, 0], self.class_weight)
        moments = table.afresh(rows, labelled_as, weights)
        if weights is None or not self.model.has_scaler:
            return moments, moments
        return moments, table.afresh(rows, labelled_as, None)
