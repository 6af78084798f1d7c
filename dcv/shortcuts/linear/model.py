"""TEMPORARY: forwards to `dcv.shortcuts.linear.inputs` until its importers are renamed."""

from dcv.shortcuts.linear.inputs import RidgeFamily as Model

__all__ = ["Model"]
