"""TEMPORARY: forwards to `dcv.stats.comparisons` until its importers are renamed."""

from dcv.stats.comparisons import Comparison, Rope

__all__ = ["Comparison", "Rope"]
