"""TEMPORARY: the registry names this module for `dcv.shortcuts.svm`."""

from dcv.shortcuts.svm import SHORTCUTS

__all__ = ["SHORTCUTS"]
