"""Harrell's concordance index, under any weights of the rows, without listing their pairs."""

from typing import Any

import numpy as np

from dcv.data.survival import as_columns
from dcv.metrics.block import NUMERIC_KINDS, Block, once_per_rows, require
from dcv.metrics.sums import of_splits, row_weights, running_total, runs_of_splits

_TIED = 1e-8  # risks this close are equal, as in scikit-survival


def c_index(y_true: Any, risk: Any, *, sample_weight: Any = None) -> float:
    """Compute the share of comparable pairs in which the earlier event has the higher risk.

    Tied risks count a half. A pair weighs the product of its rows' weights.
    """
    y, risk = np.asarray(as_columns(y_true)), np.asarray(risk, float).ravel()
    if not _is_survival(y):
        raise ValueError(
            "c_index needs a survival target: a record array of a boolean event flag and a time."
        )
    if len(risk) != len(y) or not np.isfinite(risk).all():
        raise ValueError("c_index needs one finite risk for each row.")
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    with np.errstate(invalid="ignore"):
        return float(_Pairs(y.astype(float), risk).concordance(weights[None])[0])


def _is_survival(y: np.ndarray) -> bool:
    return y.shape[1:] == (2,) and bool(((y[:, 0] == 0) | (y[:, 0] == 1)).all())


class _Pairs:
    """The comparable pairs of some rows: each event with the rows that outlived it.

    With the rows ordered from the latest time back, those are the first few. As in a Fenwick
    tree they fall into runs whose lengths are powers of two, and each run is sorted by risk once.
    """

    def __init__(self, y: np.ndarray, risk: np.ndarray) -> None:
        n_rows, (flags, times) = len(y), y.T
        # A row that is censored at the time of an event has outlived it.
        places = 2 * np.unique(-times, return_inverse=True)[1] + (flags == 1)
        self.order, self.events = places.argsort(), np.flatnonzero(flags)
        self.n_later = places[self.order].searchsorted(places[self.events])
        ascending, own = np.sort(risk), risk[self.events]
        ranks = ascending.searchsorted(risk[self.order])
        limits = ascending.searchsorted(own - _TIED), ascending.searchsorted(own + _TIED, "right")
        self.levels = []
        for bit in range(n_rows.bit_length()):
            keys = (np.arange(n_rows) >> bit) * (n_rows + 1) + ranks
            by_risk = keys.argsort()
            uses = np.flatnonzero(self.n_later >> bit & 1)
            run, keys = (self.n_later[uses] >> bit) - 1, keys[by_risk]
            ends = [keys.searchsorted(run * (n_rows + 1) + limit[uses]) for limit in limits]
            self.levels.append((self.order[by_risk], self.events[uses], run << bit, *ends))

    def concordance(self, weights: np.ndarray) -> np.ndarray:
        """Compute the index for each line of (samples, rows) weights."""
        twice = np.zeros(len(weights))
        for order, events, start, lower, not_higher in self.levels:
            running = running_total(weights.take(order, axis=1))
            behind = running.take(lower, 1) + running.take(not_higher, 1)
            twice += ((behind - 2 * running.take(start, 1)) * weights.take(events, 1)).sum(axis=1)
        later = running_total(weights.take(self.order, axis=1)).take(self.n_later, axis=1)
        return twice / (2 * (later * weights.take(self.events, axis=1)).sum(axis=1))


@once_per_rows
def _pairs(block: Block) -> list[list[_Pairs]]:
    """Find each candidate's pairs on each distinct set of rows."""
    risks, y = block.response("predict"), block.targets.values
    require(risks.dtype.kind in NUMERIC_KINDS and np.isfinite(risks).all() and _is_survival(y))
    risks, rows = np.broadcast_arrays(risks.astype(float), block.rows)
    return [
        [_Pairs(y[line].astype(float), risk) for risk, line in zip(own, rows[0], strict=True)]
        for own in risks
    ]


def of_block(block: Block) -> np.ndarray:
    """Compute the index in each cell of a block."""
    pairs, weights = _pairs(block), row_weights(block)
    weights = np.ones((1, block.rows.shape[1])) if weights is None else weights
    n_sets = len(pairs[0])
    scores = np.empty((len(pairs), max(n_sets, len(weights))))
    runs = (
        [slice(n, n + 1) for n in range(n_sets)] if n_sets > 1 else runs_of_splits(*weights.shape)
    )
    for run in runs:
        for candidate, own in enumerate(pairs):
            lines = of_splits(weights[None], run)[0]
            scores[candidate, run] = own[run.start % n_sets].concordance(lines)
    return scores
