"""TEMPORARY: the registry names this module for `dcv.shortcuts.trees`."""

from dcv.shortcuts.trees import SHORTCUTS

__all__ = ["SHORTCUTS"]
