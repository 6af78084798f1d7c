"""TEMPORARY: forwards to `dcv.shortcuts.linear.moments` until its importers are renamed."""

from dcv.shortcuts.linear.moments import DenseRows as Table
from dcv.shortcuts.linear.moments import runs_of_rows

__all__ = ["Table", "runs_of_rows"]
