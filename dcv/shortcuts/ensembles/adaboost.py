"""TEMPORARY: the registry names this module for `dcv.shortcuts.ensembles`."""

SHORTCUTS = ()
