"""TEMPORARY: forwards to `dcv.shortcuts.linear.solvers` until its importers are renamed."""

from dcv.shortcuts.linear.solvers import EPSILON, dots, times

__all__ = ["EPSILON", "dots", "times"]
