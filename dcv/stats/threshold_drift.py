"""TEMPORARY: forwards to `dcv.stats.intervals` until its importers are renamed."""

from dcv.stats.intervals import f1_drift

__all__ = ["f1_drift"]
