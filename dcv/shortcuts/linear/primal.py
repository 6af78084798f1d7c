"""TEMPORARY: forwards to `dcv.shortcuts.linear.solvers` until its importers are renamed."""

from dcv.shortcuts.linear.solvers import PrimalSolver as Primal

__all__ = ["Primal"]
