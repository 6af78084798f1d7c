"""TEMPORARY: the registry names this module for `dcv.shortcuts.neighbours`."""

from dcv.shortcuts.neighbours import SHORTCUTS

__all__ = ["SHORTCUTS"]
