"""TEMPORARY: the registry names this module for `dcv.shortcuts.ensembles`."""

from dcv.shortcuts.ensembles import SHORTCUTS

__all__ = ["SHORTCUTS"]
