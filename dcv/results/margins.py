"""Standard errors by which a strategy can drop candidates before they have all their splits."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtri

from dcv.results.row_errors import units_of
from dcv.results.view import MetricScores
from dcv.stats.selection import FIRST_ROUND
from dcv.stats.variance import SPLITS_DIFFER, effective_number
from dcv.strategies.protocol import Errors

_FEWEST_UNITS = 10


def paired_errors(
    metric: MetricScores, candidates: Sequence[int], leader: int, splits: range
) -> Errors:
    """Give the errors of the candidates' gaps to the leader, from the rows of these splits.

    The splits' scores speak where the rows cannot, or differ by more than the rows explain.
    """
    numbers, used = np.array([leader, *candidates]), np.array(splits)[metric.counted[splits]]
    with np.errstate(all="ignore"):
        deviations, df = row_deviations(metric, numbers, used)
        errors = np.linalg.norm(_paired(deviations), axis=1)
        if (n_splits := len(used)) > 1:
            scores = _paired(metric.scores[np.ix_(numbers, used)])
            plain = scores.std(axis=1, ddof=1) / np.sqrt(n_splits)
            differ = plain**2 > fdtri(n_splits - 1, df, SPLITS_DIFFER) * errors**2
            errors = np.where(differ | np.isnan(errors) & (n_splits >= FIRST_ROUND), plain, errors)
    return Errors(errors[1:], float(errors[0]))


def _paired(values: np.ndarray) -> np.ndarray:
    """Keep the first row, which is the leader's, and turn the others into gaps to it."""
    return np.vstack([values[:1], values[1:] - values[0]])


def row_deviations(
    metric: MetricScores, numbers: np.ndarray, splits: np.ndarray
) -> tuple[np.ndarray, float]:
    """Give the deviations of these candidates' scores on these splits, and the degrees of freedom.

    They are NaN for a candidate that lacks the first one's rows, and for all if those are too few.
    """
    record, unknown = metric.view.record, (np.full((len(numbers), 1), np.nan), np.nan)
    has_rows = metric.view.has_rows[np.ix_(numbers, splits)]
    kept = splits[has_rows[0]]
    alike = np.flatnonzero(has_rows[:, has_rows[0]].all(axis=1))
    if (rescorer := metric.rescorer(numbers[alike].tolist(), kept, may_sample=True)) is None:
        return unknown
    rows, units = rescorer.rows, units_of(record.design, rescorer.rows)
    n_units = effective_number(np.bincount(units, rows.weights))
    if n_units < _FEWEST_UNITS or (record.design.n_groups and rows.groups is None):
        return unknown
    # The scores are of all the rows tested, of which these may be a sample.
    share = (len(units) if rows.weights is None else rows.weights.sum()) / rows.totals.sum()
    if record.design.in_time:
        share = 1.0  # more rows of the same blocks may tell little more
    share = min(share, 1.0) * len(kept) / len(splits)
    found = rescorer.deviations(units, record.seed) * np.sqrt(share)
    deviations = np.full((len(numbers), found.shape[1]), np.nan)
    deviations[alike] = found
    return deviations, n_units - 1
