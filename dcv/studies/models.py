"""The names of a study's models."""

from collections.abc import Callable, Mapping
from typing import Any

from dcv.core.anatomy import is_estimator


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
