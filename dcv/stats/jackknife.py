"""The jackknife that gives a BCa interval its acceleration."""

import numpy as np
from numpy.typing import ArrayLike

from dcv.stats.scores import present_mean

_BLOCK_CELLS = 2**21


def rows_per_block(n_columns: int) -> int:
    """How many rows of counts to hold at once."""
    return int(np.clip(_BLOCK_CELLS // max(n_columns, 1), 1, 250))


def jackknife_parts(
    n_rows: int,
    groups: ArrayLike | None = None,
    *,
    seed: int = 0,
    exact_up_to: int = 1000,
    n_parts: int = 200,
) -> np.ndarray:
    """The number of each row's part; a jackknife sample leaves one part out.

    A part is one row, or one of the `groups`. With more than `exact_up_to` of those, they are
    dealt at random into `n_parts` parts, which keeps the cost linear in the rows. This is the
    grouped jackknife of Efron and Narasimhan (2020), "The automatic construction of bootstrap
    confidence intervals".
    """
    part = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units = int(part.max()) + 1
    if n_units > max(exact_up_to, n_parts):
        part = (np.random.default_rng(seed).permutation(n_units) % n_parts)[part]
    return part


def acceleration(jackknife: ArrayLike) -> np.ndarray:
    """`sum(d³) / (6 sum(d²)^1.5)`, d being the mean jackknife value minus each (Efron, 1987).

    Grouped values need no rescaling: a random part's d is the sum of its rows' influences, and
    second and third moments both add up. Constant values give 0.
    """
    values = np.asarray(jackknife, float)
    values = np.where(np.isfinite(values), values, np.nan)
    mean = present_mean(values)
    influence = np.nan_to_num(mean[..., None] - values)
    largest = np.abs(influence).max(axis=-1)
    varies = largest > 1e-14 * np.abs(mean)
    influence /= np.where(varies, largest, 1)[..., None]
    squares = influence**2
    return varies * (squares * influence).sum(-1) / (6 * np.maximum(squares.sum(-1), 1) ** 1.5)
