"""Logistic regressions on a block of replicates or folds, by Newton's method on all at once."""

import hashlib
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from dcv.data.rows import take
from dcv.shortcuts.iterative import logistic_optimum as optimum
from dcv.shortcuts.iterative.warm_path import STOPS_EARLY, Linear, converged, n_trusted
from dcv.shortcuts.linear.inputs import shape_of_features
from dcv.shortcuts.protocol import BLOCK_BYTES, Decline, Params, Sweep, SweepShortcut, Swept
from dcv.splits.recipes import SplitBlock

_FEWEST_TRIALS = 10
_FEWEST_TALL_SPLITS = 5
_MOST_SPLITS = 256
# How many splits are looked at for one that has every class, to run real fits on.
_SPLITS_TO_TRY = 20


class LogisticSweep(optimum.LogisticShortcut, SweepShortcut):
    name = "logistic newton"

    def splits_at_once(self, sweep: Sweep) -> int:
        if sweep.before and not _is_scaler_with_intercept(sweep):
            raise Decline("only a StandardScaler may come first, and only with an intercept")
        n_rows, n_features = shape_of_features(sweep.X)
        # One split is solved twice, which on a tall table only several splits make up for.
        fewest_splits = _FEWEST_TALL_SPLITS if n_rows > optimum.TALL else 1
        n_trials = len(sweep.splits) * len(sweep.members)
        if n_trials < _FEWEST_TRIALS or len(sweep.splits) < fewest_splits:
            raise Decline("there are too few fits for it to pay")
        # Every fit here runs over all rows, whatever their weight.
        if 4 * len(sweep.splits[len(sweep.splits) // 2].train) < n_rows:
            raise Decline("the splits train on too few of the rows for it to pay")
        try:
            n_classes = len(np.unique(sweep.y))
        except (TypeError, ValueError) as error:
            raise Decline("the labels cannot be sorted") from error
        if not optimum.newton_pays(n_features, n_classes):
            raise Decline("there are too many coefficients for it to pay")
        size = n_classes * (n_features + 1)
        numbers = max(4 * n_classes * n_rows, size**2, size * len(sweep.members))
        return int(np.clip(BLOCK_BYTES // (8 * numbers), 1, _MOST_SPLITS))

    def fit(self, sweep: Sweep, block: SplitBlock, memo: dict[Any, Any]) -> Swept:
        has_intercept = sweep.members[0]["fit_intercept"]
        if has_intercept not in memo:
            memo[has_intercept] = optimum.Table(sweep.X, sweep.y, sweep.fit_params, has_intercept)
        table = memo[has_intercept]
        starts, n_fits = _starts(sweep, table, memo)
        problems = _problems(sweep, table, block)
        coefs = np.zeros((len(sweep.members), len(block), *table.origin.shape))
        proven = np.zeros(coefs.shape[:2], bool)
        for member, start in starts.items():
            coefs[member], proven[member] = problems.solve(sweep.members[member]["C"], start)

        def respond(method: str, members: slice, rows: np.ndarray) -> np.ndarray:
            logits = coefs[members] @ table.design[:, rows].transpose(1, 0, 2)
            return optimum.response(logits.swapaxes(2, 3), method, table.classes)

        return Swept(proven, respond, table.classes, n_fits + 1)


def _is_scaler_with_intercept(sweep: Sweep) -> bool:
    steps = [(step.kind, dict(step.params)) for step in sweep.before]
    is_usual = steps == [(StandardScaler, {"copy": True, "with_mean": True, "with_std": True})]
    return is_usual and sweep.members[0]["fit_intercept"]


def _problems(sweep: Sweep, table: optimum.Table, block: SplitBlock) -> optimum.Problems:
    class_weight, is_scaled = sweep.members[0]["class_weight"], bool(sweep.before)
    return optimum.Problems(table, block.train_counts, class_weight, block.target_orders, is_scaled)


def _starts(
    sweep: Sweep, table: optimum.Table, memo: dict[Any, Any]
) -> tuple[dict[int, np.ndarray], int]:
    """An optimum on one split for each member whose real fit reaches it; the real fits run."""
    last = len(sweep.splits) - 1
    for number in range(last, max(last - _SPLITS_TO_TRY, -1), -1):
        block = sweep.splits.block(range(number, number + 1))
        if (problem := _problems(sweep, table, block)).sound[0]:
            break
    else:
        raise Decline("the splits lack a class, or the spread of a feature")
    (split,) = block.each
    labelled_as = split.train if split.target_order is None else split.target_order[split.train]
    rows = hashlib.sha256(np.concatenate([split.train, labelled_as]).tobytes()).digest()
    key, n_fits = (rows, bool(sweep.before), repr(sweep.members)), 0
    if key not in memo:
        order = sorted(range(len(sweep.members)), key=lambda m: sweep.members[m]["C"])
        optima = problem.path([sweep.members[member]["C"] for member in order], table.origin)

        def agrees(place: int) -> bool:
            nonlocal n_fits
            n_fits += 1
            real = _real_fit(sweep, sweep.members[order[place]], split.train, labelled_as)
            return optimum.are_equivalent(real, table.linear(optima[place]), table.X[split.train])

        try:
            memo[key] = dict(zip(order[: n_trusted(len(order), agrees)], optima, strict=False))
        except Decline:
            memo[key] = {}
    if not memo[key]:
        raise Decline(STOPS_EARLY)
    return memo[key], n_fits


def _real_fit(sweep: Sweep, params: Params, rows: np.ndarray, labelled_as: np.ndarray) -> Linear:
    X, mean, scale = take(sweep.X, rows), np.zeros(sweep.X.shape[1]), 1.0
    if sweep.before:
        scaler = StandardScaler()
        X, mean, scale = scaler.fit_transform(X), scaler.mean_, scaler.scale_
    arguments = {name: take(value, rows) for name, value in sweep.fit_params.items()}
    # These solvers draw nothing, and the user's own generator is left alone.
    model = sweep.kind(**{**params, "random_state": 0})
    coef, intercept = Linear.of(converged(model.fit(X, take(sweep.y, labelled_as), **arguments)))
    return Linear(coef / scale, intercept - (coef / scale) @ mean)


SHORTCUTS = (LogisticSweep(),)
