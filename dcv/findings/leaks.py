"""Features that give the target away."""

import numpy as np

from dcv.findings.finding import Finding, listed
from dcv.findings.sample import Sample
from dcv.findings.target import Target, chance_unlikeness, levelled, unlikeness

_FEWEST_ROWS = 20  # beside those of the commonest target; with fewer, luck can look exact
_SUSPECTS = 32  # the columns that are sorted
_MOST_TERMS = 4
_WIDEST_SOLVED = 100
# Shares of the variation that are left unexplained.
_TELLING, _NEARLY, _TIGHTLY, _EXACTLY = 0.5, 5e-3, 1e-3, 1e-6


def target_leak(
    sample: Sample, target: Target, groups: np.ndarray | None, in_time: bool
) -> Finding | None:
    values, rows = sample.values, sample.rows
    if values.shape[1] < 2:
        return None
    if groups is not None:
        # A group with one target is one piece of evidence, however many rows it has.
        order = np.lexsort((groups[rows], target.values[rows]))
        changes = (np.diff(groups[rows[order]]) != 0) | (np.diff(target.values[rows[order]]) != 0)
        kept = np.sort(order[np.r_[True, changes]])
        values, rows = values[kept], rows[kept]
    levels = levelled(target, rows)
    if len(rows) - np.bincount(levels.astype(np.intp)).max() < _FEWEST_ROWS:
        return None
    scaled, y = _standardised(values), _standardised(target.values[rows, None].astype(float))[:, 0]
    suspects = _suspects(scaled, target, levels)
    # The last value of a slow series is close to the next, and is a fair feature.
    limit = _EXACTLY if in_time else _NEARLY
    shares = _unexplained(values[:, suspects], target, levels)
    alone = suspects[shares <= limit]
    if len(alone) and target.classes is not None and np.median(shares) < _TELLING:
        # Most columns tell the classes apart, so they are just distant. Only a label is a leak.
        alone = alone[[_is_label(scaled[:, column], levels) for column in alone]]
    if len(alone):
        names = listed([sample.name(column) for column in alone])
        subject = names if len(alone) == 1 else f"each of {names}"
        return Finding("target_leak", f"The target can be read from {subject} alone.")
    if target.classes is None and 0 < len(terms := _exact_terms(scaled, y)) <= _MOST_TERMS:
        names = listed([sample.name(column) for column in terms])
        return Finding("target_leak", f"The target is a linear combination of {names}.")
    return None


def _standardised(values: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1; 0 where a value is missing or a column constant."""
    present = np.isfinite(values)
    if present.all():
        centred = values - values.mean(axis=0)
    else:
        centred = np.where(present, values - values.mean(axis=0, where=present), 0)
    lengths = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    centred /= np.where(lengths > 0, lengths, 1)
    return centred


def _suspects(scaled: np.ndarray, target: Target, levels: np.ndarray) -> np.ndarray:
    """The columns that are most correlated with the target, or with its commonest classes."""
    if scaled.shape[1] <= _SUSPECTS:
        return np.arange(scaled.shape[1])
    signals = levels[:, None]
    if target.classes is not None:
        signals = signals == np.argsort(-np.bincount(levels))[:_SUSPECTS]
    strength = np.square(_standardised(signals * 1.0).T @ scaled).sum(axis=0)
    return np.sort(np.argsort(-strength)[:_SUSPECTS])


def _unexplained(values: np.ndarray, target: Target, levels: np.ndarray) -> np.ndarray:
    """How unlike the targets of neighbours are once rows are sorted by each column.

    It is 1 for an unrelated column, and 0 for the target itself or any rising or falling function
    of it. Rows that tie in a column stay in their random order.
    """
    order = np.argsort(values.T, kind="stable")
    ordered, ideal = levels[order], np.sort(levels)
    steps = unlikeness(target, ordered[:, 1:], ordered[:, :-1])
    least = unlikeness(target, ideal[1:], ideal[:-1]).sum()
    chance = chance_unlikeness(target, levels)
    shares = (steps.sum(axis=1) - least) / (chance * len(levels) - least)
    n_present = len(levels) - np.isnan(values).sum(axis=0)
    for column in np.flatnonzero((n_present < len(levels)) & (n_present > len(levels) / 2)):
        own = ordered[column, : n_present[column]]  # the missing sort last
        expected = chance_unlikeness(target, own) * len(own)
        if expected > chance * len(levels) / 2:
            share = (steps[column, : len(own) - 1].sum() - least) / (expected - least)
            shares[column] = min(shares[column], share)
    return shares if chance * len(levels) > 2 * least else np.ones(len(shares))


def _is_label(scaled: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a column has few values, or hardly varies within a class."""
    means = np.bincount(classes, scaled) / np.bincount(classes).clip(1)
    is_tight = np.square(scaled - means[classes]).sum() <= _TIGHTLY
    return bool(is_tight or len(np.unique(scaled)) <= len(scaled) / 10)


def _exact_terms(scaled: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The columns that least squares needs to give the target exactly; none if it cannot."""
    n_rows, width = scaled.shape
    is_narrow = width <= min(_WIDEST_SOLVED, n_rows - _FEWEST_ROWS / 2)
    pool = np.arange(width) if is_narrow else _greedy_pool(scaled, y)
    columns = scaled[:, pool]
    # The ridge shares a weight among collinear columns, and leaves the idle ones at 0.
    slopes = np.linalg.solve(columns.T @ columns + 1e-11 * np.eye(len(pool)), y @ columns)
    is_exact = np.square(y - columns @ slopes).sum() <= _EXACTLY
    return np.sort(pool[is_exact & (np.square(slopes) > _EXACTLY)])


def _greedy_pool(scaled: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Orthogonal matching pursuit, with room for a few wrong picks."""
    pool: list[int] = []
    left = y
    for _ in range(2 * _MOST_TERMS):
        pool.append(int(np.abs(left @ scaled).argmax()))
        left = y - scaled[:, pool] @ np.linalg.lstsq(scaled[:, pool], y)[0]
    return np.unique(pool)
