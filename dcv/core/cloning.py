"""Changed copies of estimators, which share with the original whatever stays the same."""

from collections.abc import Callable, Mapping
from typing import Any

from sklearn.base import clone

from dcv.core.anatomy import SCALARS, is_estimator, is_splitter

# Takes an estimator or splitter whose parts are already changed, and its path in the model.
Change = Callable[[Any, str], Any]


def rebuilt(thing: Any, change: Change, path: str = "") -> Any:
    """Copy `thing`, with every estimator and splitter in it changed."""
    if isinstance(thing, SCALARS):
        return thing
    if type(thing) in (list, tuple):
        is_named = len(thing) > 1 and isinstance(thing[0], str) and is_estimator(thing[1])
        inner = _below(path, thing[0]) if is_named else path
        parts = [rebuilt(part, change, inner) for part in thing]
        return (
            thing if all(a is b for a, b in zip(parts, thing, strict=True)) else type(thing)(parts)
        )
    if type(thing) is dict:
        changed = _changed_values(thing, change, path)
        return thing | changed if changed else thing
    if is_estimator(thing):
        if type(thing).__name__ == "FrozenEstimator":
            return thing
        return change(
            with_params(thing, _changed_values(thing.get_params(deep=False), change, path)), path
        )
    return change(thing, path) if is_splitter(thing) else thing


def with_params(estimator: Any, params: Mapping[str, Any]) -> Any:
    """Clone an estimator with other parameters. A frozen one, its own clone, is left alone."""
    copy = clone(estimator) if params else estimator
    return estimator if copy is estimator else copy.set_params(**params)


def _changed_values(values: Mapping[Any, Any], change: Change, path: str) -> dict[Any, Any]:
    return {
        name: new
        for name, value in values.items()
        # A pipeline's steps go by their own names, as they do in a grid.
        if (new := rebuilt(value, change, path if name == "steps" else _below(path, name)))
        is not value
    }


def _below(path: str, name: Any) -> str:
    return f"{path}__{name}" if path else str(name)
