"""TEMPORARY: forwards to `dcv.stats.selection` until its importers are renamed."""

from dcv.stats.selection import (
    CorrectedScore,
    CountScorer,
    mean_scorer,
    out_of_bag_corrected,
    selection_corrected,
)

__all__ = [
    "CorrectedScore",
    "CountScorer",
    "mean_scorer",
    "out_of_bag_corrected",
    "selection_corrected",
]
