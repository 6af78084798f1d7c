"""TEMPORARY: the registry names this module for `dcv.shortcuts.iterative.logistic`."""

SHORTCUTS = ()
