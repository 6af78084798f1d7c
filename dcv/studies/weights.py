"""How sample weights reach a model's fit."""

import inspect
from collections.abc import Mapping
from typing import Any

from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import get_routing_for_object

from dcv.core.anatomy import is_estimator
from dcv.core.cloning import rebuilt
from dcv.studies.compat.routing import is_routing


def is_search(model: Any) -> bool:
    return hasattr(model, "refit") and hasattr(model, "cv") and hasattr(model, "estimator")


def takes_weights(model: Any) -> bool:
    arguments = inspect.signature(model.fit).parameters.values()
    return any(a.name == "sample_weight" or a.kind is a.VAR_KEYWORD for a in arguments)


def weight_argument(model: Any, params: Mapping[str, Any] | None = None) -> str:
    """Find the name under which `fit` takes weights for the last step, once `params` are set."""
    if is_routing():
        if not get_routing_for_object(model).consumes("fit", ["sample_weight"]):
            raise ValueError(
                f"Metadata routing is on, and nothing in {type(model).__name__} asks for "
                "sample_weight. Call set_fit_request(sample_weight=True) on the steps that should."
            )
        return "sample_weight"
    prefix = ""
    while is_search(model) or hasattr(type(model), "named_steps"):
        if is_search(model):
            model = model.estimator
        else:
            name, step = model.steps[-1]
            model, prefix = (params or {}).get(prefix + name, step), f"{prefix}{name}__"
    if is_estimator(model) and not takes_weights(model):
        raise ValueError(
            f"sample_weight is given, but {type(model).__name__}.fit takes no weights."
        )
    return f"{prefix}sample_weight"


def request_weights(model: Any) -> None:
    """Under routing, have weights go where they would without: to predictors and scorers.

    This changes `model` in place, apart from its frozen parts, which are the user's own objects.
    """

    def request(part: Any, path: str) -> Any:
        for method in ("fit", "score"):
            setter = getattr(part, f"set_{method}_request", None)
            if setter and "sample_weight" in inspect.signature(setter).parameters:
                setter(sample_weight=hasattr(part, "predict"))
        if is_estimator(part) and hasattr(part, "cv") and vars(part).get("scoring") in names:
            part.scoring = get_scorer(part.scoring).set_score_request(sample_weight=True)
        return part

    names = get_scorer_names()
    rebuilt(model, request)
