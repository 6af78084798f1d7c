"""TEMPORARY: forwards to `dcv.stats.selection` until its importers are renamed."""

from dcv.stats.selection import simplest_within_one_error

__all__ = ["simplest_within_one_error"]
