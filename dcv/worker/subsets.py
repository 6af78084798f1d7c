"""The error of a model's own `score`, from its values on subsets of the test rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

N_SUBSETS = 40
# A subset holds a tenth of the rows, within these limits, and never over half the units.
_FEWEST_ROWS, _MOST_ROWS = 50, 500
SUBSETS: Any = "subsets"  # among a table's scores, the deviations stand as a part of their own


def deviation_name(metric: str, subset: int) -> str:
    return f"{metric} {subset}"


def subset_deviations(
    score: Callable[[np.ndarray], float], units: np.ndarray, seed: int
) -> np.ndarray:
    """Make the deviations (see `stats.variance`) of a score of rows, by a delete-d jackknife.

    `score` takes positions among the rows. NaN if it raises on most subsets.
    """
    units = np.unique(units, return_inverse=True)[1]
    n_units, random = int(units.max()) + 1, np.random.default_rng(seed)
    n_rows = int(np.clip(len(units) // 10, _FEWEST_ROWS, _MOST_ROWS))
    size = min(n_units // 2, max(1, n_rows * n_units // len(units)))
    if not size:
        return np.full(N_SUBSETS, np.nan)
    drawn = (random.choice(n_units, size, replace=False) for _ in range(N_SUBSETS))
    subsets = [np.flatnonzero(np.isin(units, chosen)) for chosen in drawn]

    def attempt(rows: np.ndarray) -> float:
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(score(rows))
        except Exception:
            return np.nan

    scores = np.array(list(map(attempt, subsets)))
    is_scored = np.isfinite(scores)
    if is_scored.mean() <= 0.5:
        return np.full(N_SUBSETS, np.nan)
    # A total, such as an inertia, doubles with its rows. It is scaled up to all of them.
    first = is_scored.argmax()
    if scores[first] and np.isclose(attempt(subsets[first].repeat(2)) / scores[first], 2, 1e-4):
        scores *= n_units / size
    spread = np.where(is_scored, scores - scores[is_scored].mean(), 0)
    return spread * np.sqrt(size / (n_units - size) / (is_scored.sum() - 1))
