"""TEMPORARY: forwards to `dcv.stats.bootstrap` until its importers are renamed."""

from dcv.stats.bootstrap import jackknife_parts, rows_per_block

__all__ = ["jackknife_parts", "rows_per_block"]
