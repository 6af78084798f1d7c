"""Leave-one-out from the fit on all rows, through each row's leverage."""

import numpy as np

from dcv.shortcuts.linear.inverses import EPSILON, dots
from dcv.shortcuts.linear.model import Model
from dcv.shortcuts.linear.primal import Primal
from dcv.shortcuts.linear.system import Lines
from dcv.shortcuts.linear.table import Table


class OneOut:
    """For a model without a scaler, whose penalty would change with the row left out."""

    def __init__(self, model: Model, table: Table, unweighted: Table) -> None:
        self.model, self._table = model, table
        self._fit = Primal(model, table.X.shape[1], table.total, unweighted.total)
        self._whole = self._fit.lines(unweighted.total, len(table.X))

    def without_each(self, rows: np.ndarray) -> tuple[Lines, np.ndarray]:
        """The fits, and which rows weigh so much that a fit of their own could do better."""
        table, fit, whole = self._table, self._fit, self._whole
        x, y = table.X[rows] - fit.x_centre, table.Y[rows] - fit.y_centre
        weights = np.ones((len(rows), 1)) if table.weights is None else table.weights[rows, None]
        # The means move away from a row that leaves, by this share of its distance from them.
        pull = weights / (table.total.weight - weights) * self.model.fit_intercept
        mass = weights * (1 + pull)
        directions, unsettled = (part[0].swapaxes(0, 1) for part in fit.system.solve(x[None]))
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
        gain = dots(directions**2, fit.system.noise)[..., None]
        of_leverage = EPSILON * gain + np.abs(dots(unsettled, x[:, None]))[..., None]
        error = whole.error + EPSILON * fit.size * np.sqrt(gain) + np.abs(steps) * of_leverage
        error = np.where(is_sound, error / slack**2, np.nan)
        lines = Lines(slopes, intercepts, error, whole.residual.repeat(len(rows), axis=0))
        return lines, stands_out | ~(slack > 0.9).all(axis=(1, 2))
