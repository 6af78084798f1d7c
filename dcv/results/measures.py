"""From a metric to the plain data of a record, and back to its scorer."""

from typing import Any

from sklearn import metrics

from dcv.core.sklearn_private import knowing_classes, scorer_parts
from dcv.metrics import Metric
from dcv.results.params import is_plain, plain_params
from dcv.results.record import Measure


def measure_of(metric: Metric) -> Measure:
    parts, recipe = scorer_parts(metric.scorer), None
    name = getattr(parts and parts.function, "__name__", "")
    is_known = parts is not None and getattr(metrics, name, None) is parts.function
    if parts and is_known and all(map(is_plain, parts.keywords.values())):
        (keywords,) = plain_params([parts.keywords])
        recipe = {
            "function": name,
            "greater_is_better": parts.sign > 0,
            "methods": list(parts.methods),
            "keywords": keywords,
            "knows_classes": parts.knows_classes,
        }
    return Measure(metric.name, metric.lower_is_better, metric.bounds, metric.is_proportion, recipe)


def scorer_of(measure: Measure) -> Any:
    """The scorer that a measure was made from; None if it was the user's own."""
    recipe = measure.recipe
    if recipe is None or recipe["function"] not in metrics.__all__:
        return None
    scorer = metrics.make_scorer(
        getattr(metrics, recipe["function"]),
        response_method=tuple(recipe["methods"]),
        greater_is_better=recipe["greater_is_better"],
        **recipe["keywords"],
    )
    return knowing_classes(scorer) if recipe.get("knows_classes") else scorer
