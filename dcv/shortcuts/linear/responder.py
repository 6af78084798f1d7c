"""From fitted lines to what `predict` and `decision_function` would give."""

import numpy as np

from dcv.shortcuts.linear.inputs import Target
from dcv.shortcuts.linear.system import Lines
from dcv.shortcuts.linear.table import runs_of_rows
from dcv.shortcuts.protocol import BLOCK_BYTES

# Decision values this many typical errors apart are in the same order in the separate fit.
_CLEAR_MARGIN = 256


class Responder:
    """Answering also clears the cells of `proven` in which rounding could decide a near-tie."""

    def __init__(self, lines: Lines, X: np.ndarray, target: Target) -> None:
        self.proven = np.ascontiguousarray(lines.proven.T)
        self._X, self._target = X, target
        is_proven = self.proven[..., None]
        # Zeros keep what is unproven from sending infinities to the scorers.
        self._slopes = np.where(is_proven[..., None], lines.slopes.swapaxes(0, 1), 0)
        self._intercepts = np.where(is_proven, lines.intercepts.swapaxes(0, 1), 0)
        self._margins = _CLEAR_MARGIN * lines.error.max(axis=-1).T
        self._ready: tuple[np.ndarray | None, range, np.ndarray] = (None, range(0), np.empty(0))

    def __call__(self, method: str, members: slice, rows: np.ndarray) -> np.ndarray:
        values = self._values(range(len(self.proven))[members], rows)
        classes = self._target.classes
        if classes is not None and method == "predict":
            return classes.take(self._winners(values, members))
        if classes is not None:
            self._require_clear_order(values, members, rows)
        return values[:, :, 0] if self._target.is_flat else values.swapaxes(2, 3)

    def _values(self, members: range, rows: np.ndarray) -> np.ndarray:
        """(members, splits, targets, rows)"""
        known_rows, known, values = self._ready
        if known_rows is not rows or members[0] not in known or members[-1] not in known:
            # Reading wide rows costs more than using them, so later members are done as well.
            _, n_splits, n_targets, n_features = self._slopes.shape
            fitting = 2 * BLOCK_BYTES // (8 * n_splits * n_targets * rows.shape[1])
            known = range(members[0], members[0] + max(len(members), min(fitting, 4 * n_features)))
            values = self._multiply(slice(known.start, known.stop), rows)
            self._ready = rows, known, values
        return values[members.start - known.start : members.stop - known.start]

    def _multiply(self, members: slice, rows: np.ndarray) -> np.ndarray:
        X, slopes = self._X, self._slopes[members]
        n_members, n_splits, n_targets, n_features = slopes.shape
        if len(rows) == 1:
            lines = slopes.reshape(1, -1, n_features)
        else:
            lines = slopes.swapaxes(0, 1).reshape(n_splits, -1, n_features)
        values: np.ndarray = np.empty((*lines.shape[:2], rows.shape[1]))
        if rows.shape == (1, len(X)) and np.array_equal(rows[0], np.arange(len(X))):
            np.matmul(lines, X.T, out=values)
        else:
            for run in runs_of_rows(rows.shape[1], n_features):
                for some in runs_of_rows(len(rows), rows[0, run].size * n_features, at_least=1):
                    taken = X.take(rows[some, run], axis=0).swapaxes(1, 2)
                    np.matmul(lines[some], taken, out=values[some, :, run])
        if len(rows) == 1:
            values = values.reshape(n_members, n_splits, n_targets, -1)
        else:
            values = values.reshape(n_splits, n_members, n_targets, -1).swapaxes(0, 1)
        values += self._intercepts[members, :, :, None]
        return values

    def _winners(self, values: np.ndarray, members: slice) -> np.ndarray:
        margins = self._margins[members]
        if self._target.is_flat:
            self.proven[members] &= np.abs(values).min(axis=(2, 3)) > margins
            return (values[:, :, 0] > 0).view(np.int8)
        contends = values >= values.max(axis=2, keepdims=True) - margins[..., None, None]
        self.proven[members] &= np.count_nonzero(contends, axis=(2, 3)) == values.shape[3]
        return np.einsum("msct,c->mst", contends, np.arange(values.shape[2])) % values.shape[2]

    def _require_clear_order(self, values: np.ndarray, members: slice, rows: np.ndarray) -> None:
        """Metrics of decision values rank the rows, or the classes of a row, or read the sign."""
        margins = self._margins[members, :, None, None]
        n_repeats = (np.diff(np.sort(rows)) == 0).sum(axis=-1)
        n_ties = (np.diff(np.sort(values)) <= margins).sum(axis=-1).max(axis=-1)
        gaps = np.abs(values) if self._target.is_flat else np.diff(np.sort(values, axis=2), axis=2)
        self.proven[members] &= (n_ties <= n_repeats) & (gaps > margins).all(axis=(2, 3))
