"""Ridge and least squares: many penalties, splits and targets from a few sums of products."""

# TEMPORARY aliases, until the registry names `linear.ridge`.
from dcv.shortcuts.linear.ridge import SHORTCUTS as SHORTCUTS
