"""TEMPORARY: the registry names this module for `dcv.shortcuts.steps`."""

from dcv.shortcuts.steps import SHORTCUTS

__all__ = ["SHORTCUTS"]
