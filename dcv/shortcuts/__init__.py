"""Ways to get many trials from one piece of work, and the means to add your own."""

from dcv.shortcuts.protocol import Answer, Decline, Fold, Shortcut
from dcv.shortcuts.registry import register_shortcut

__all__ = ["Answer", "Decline", "Fold", "Shortcut", "register_shortcut"]
