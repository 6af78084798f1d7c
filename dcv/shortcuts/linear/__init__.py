"""Ridge and least squares: many penalties, splits and targets from a few sums of products."""

from dcv.shortcuts.linear.path import RidgePath
from dcv.shortcuts.linear.sweep import LinearSweep

SHORTCUTS = (LinearSweep(), RidgePath())
