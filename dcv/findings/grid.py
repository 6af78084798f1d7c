"""A winner on the edge of the range that was searched."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from dcv.findings.finding import Finding

_FLAT = 0.05  # deviations of the split scores
_SHARES = ("ratio", "fraction", "subsample", "colsample", "max_features", "max_samples")
_NOT_TUNED = ("random_state", "seed", "n_jobs", "verbose")


def edge_of_grid(
    params: Sequence[Mapping[str, Any]], gains: np.ndarray, winner: int
) -> Finding | None:
    """`gains` is of candidates by splits. A score that has levelled off needs no wider range."""
    best, own = params[winner], gains[winner]
    tried = {name: [each.get(name, np.nan) for each in params] for name in best}
    varied = {name: values for name, values in tried.items() if len(set(map(repr, values))) > 1}
    both = np.isfinite(gains - own)
    leads = np.sum(own - gains, axis=1, where=both) / both.sum(axis=1)
    flat = _FLAT * np.nanstd(own) + 1e-9 * np.nanmax(np.abs(own))
    edges = []
    for name, values in varied.items():
        numbers = np.array([_as_number(value) for value in values])
        steps, value = np.unique(numbers[~np.isnan(numbers)]), numbers[winner]
        is_scattered = len(varied) > 1 and len(steps) == len(params)  # an edge wins by luck
        if len(steps) < 3 or is_scattered or name.endswith(_NOT_TUNED):
            continue
        for side, end, inner in (("lowest", *steps[:2]), ("highest", *steps[:-3:-1])):
            is_open = value == end and not _is_limit(name, best[name], side, values)
            if is_open and np.fmin.reduce(leads[numbers == inner]) > flat:
                edges.append(f"{name}={value:.4g} is the {side} value tried")
    if not edges:
        return None
    return Finding("edge_of_grid", f"The score was still improving where {', and '.join(edges)}.")


def _as_number(value: Any) -> float:
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan


def _is_limit(name: str, value: float, side: str, values: list[Any]) -> bool:
    """Whether nothing lies beyond, or the range already holds None for "unlimited"."""
    if side == "highest":
        is_whole = value == 1 and any(word in name for word in _SHARES)
        return is_whole or None in values or value == np.inf
    is_count = all(isinstance(each, int) for each in values if isinstance(each, Real))
    is_penalty = name.endswith(("alpha", "C", "gamma"))
    fewest = 2 if name.endswith(("min_samples_split", "max_leaf_nodes", "num_leaves")) else 1
    return value == 0 or (is_count and not is_penalty and value == fewest)
