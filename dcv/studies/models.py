"""A study's models: their names, their seeds, and changed copies of them."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from dcv.core.anatomy import SCALARS, is_estimator
from dcv.core.seeds import derive_seed
from dcv.splits.safe import is_splitter

# Takes an estimator or splitter whose parts are already changed, and its path in the model.
Change = Callable[[Any, str], Any]


def checked_seed(random_state: Any) -> int:
    if random_state is None:
        return int(np.random.default_rng().integers(2**32))
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise ValueError(
            f"random_state must be None or a whole number from 0 to 2**32 - 1; "
            f"got {random_state!r}, which is neither."
        )
    return int(random_state)


def by_name(things: Any, name_of: Callable[[Any], str], what: str) -> dict[str, Any]:
    if not isinstance(things, Mapping):
        return {name_of(things): things}
    named = {str(name): thing for name, thing in things.items()}
    if not named or len(named) < len(things):
        raise ValueError(f"A dict of {what} needs one or more, with distinct names.")
    return named


def named_models(models: Any) -> dict[str, Any]:
    named = by_name(models, lambda model: type(last_step(model)).__name__, "models")
    for model in named.values():
        if not (
            is_estimator(model) and hasattr(model, "fit") and hasattr(model, "__sklearn_tags__")
        ):
            hint = f" Did you mean {model.__name__}()?" if isinstance(model, type) else ""
            raise TypeError(
                "A model must be a scikit-learn estimator (a BaseEstimator); several go in a dict. "
                f"Got {model!r}.{hint}"
            )
    return named


def last_step(model: Any) -> Any:
    while is_estimator(model) and getattr(model, "steps", None):
        model = model.steps[-1][1]
    return model


def rebuilt(thing: Any, change: Change, path: str = "") -> Any:
    """`thing` with every estimator and splitter in it changed. What stays the same is shared."""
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
    """A changed clone. One that is its own clone, being already fitted, is left alone."""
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


def seeded(thing: Any, seed: int, path: str = "") -> Any:
    """`thing` with a seed for each `random_state` that is None, at any depth.

    The seed depends on the place alone, so that equal steps of different models stay equal.
    """

    def change(part: Any, path: str) -> Any:
        if is_splitter(part) and not is_estimator(part):
            if getattr(part, "random_state", 0) is None and getattr(part, "shuffle", True):
                part = clone(part, safe=False)
                part.random_state = seed_at(seed, path)
            return part
        params = part.get_params(deep=False)
        # Folds that are not shuffled refuse a seed, and their owner would pass it on.
        has_plain_folds = "cv" in params and params.get("shuffle") is False
        is_unseeded = params.get("random_state", 0) is None and not has_plain_folds
        changes = {"random_state": seed_at(seed, path)} if is_unseeded else {}
        return with_params(part, changes)

    return rebuilt(thing, change, path)


def seed_at(seed: int, path: str) -> int:
    # Some libraries take a seed as a signed 32-bit number.
    return (derive_seed(seed, path) if path else seed) % 2**31
