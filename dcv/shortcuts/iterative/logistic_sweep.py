"""TEMPORARY: the registry names this module for `dcv.shortcuts.iterative.logistic`."""

from dcv.shortcuts.iterative.logistic import SHORTCUTS

__all__ = ["SHORTCUTS"]
