"""Which shortcuts there are, and which serve a class."""

import functools
import importlib
import sys

from dcv.shortcuts.protocol import BaseShortcut

# For each package of estimators, modules of `dcv.shortcuts` that define `SHORTCUTS`. They load
# on first use. Where several serve a class, the first that applies is taken.
_MODULES = {
    "sklearn.ensemble": "trees ensembles decisions",
    "sklearn.tree": "trees",
    "sklearn.neighbors": "neighbours",
    "sklearn.decomposition": "steps",
    "sklearn.feature_selection": "steps",
    "sklearn.feature_extraction": "steps",
    "sklearn.svm": "svm liblinear limits",
    "sklearn.neural_network": "networks limits",
    "sklearn.model_selection": "decisions",
    "xgboost": "boosters",
    "lightgbm": "boosters",
    "catboost": "boosters",
    "sklearn.linear_model": (
        "linear.ridge iterative.lasso_path iterative.logistic liblinear limits"
    ),
}

_registered: list[BaseShortcut] = []


def register_shortcut(shortcut: BaseShortcut) -> None:
    """Add a shortcut for the rest of this process. It takes precedence over those built in.

    Parameters
    ----------
    shortcut : Shortcut
        An instance of your subclass. It replaces an earlier one of the same `name`.
    """
    if not isinstance(shortcut, BaseShortcut):
        raise TypeError(f"Expected an instance of a subclass of Shortcut, not {shortcut!r}.")
    for attribute in ("name", "estimators", "varies", "knows"):
        if not hasattr(shortcut, attribute):
            raise TypeError(f"{type(shortcut).__name__} must define `{attribute}`.")
    _registered[:] = [shortcut, *(old for old in _registered if old.name != shortcut.name)]


def shortcuts_for(kind: type) -> list[BaseShortcut]:
    known = [*_registered, *_built_in(kind.__module__)]
    return [shortcut for shortcut in known if any(is_class(kind, e) for e in shortcut.estimators)]


@functools.cache
def _built_in(module: str) -> list[BaseShortcut]:
    return [
        shortcut
        for package, names in _MODULES.items()
        if f"{module}.".startswith(f"{package}.")
        for name in names.split()
        for shortcut in importlib.import_module(f"dcv.shortcuts.{name}").SHORTCUTS
    ]


def is_class(kind: type, estimator: type | str) -> bool:
    """Whether `kind` is this class, or has this import path. Nothing is imported."""
    if isinstance(estimator, type):
        return kind is estimator
    module, _, name = estimator.rpartition(".")
    return getattr(sys.modules.get(module), name, None) is kind
