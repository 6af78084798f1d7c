"""TEMPORARY: forwards to `dcv.stats.comparisons` until its importers are renamed."""

from dcv.stats.comparisons import compare_replicates

__all__ = ["compare_replicates"]
