"""Builds a `Record`, for studies and drop-ins alike, and turns its measures back into scorers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sklearn import metrics

from dcv.core.sklearn_private import knowing_classes, scorer_parts
from dcv.findings.finding import Finding, attempt
from dcv.findings.sample import Target, class_shares
from dcv.findings.scores import dummy_score
from dcv.metrics import Metric
from dcv.results.params import is_plain, plain_params
from dcv.results.record import Design, Measure, Note, Record


class Examination(NamedTuple):
    """What was found in the rows before any fit, and what later checks need of the target."""

    findings: Sequence[Finding | Note] = ()
    target: Target | None = None
    weights: Any = None


def record_of(
    call: str,
    models: Iterable[Any],
    settings: Iterable[Mapping[str, Any]],
    measures: Sequence[Measure],
    design: Design,
    seed: int,
    examination: Examination,
    **fields: Any,
) -> Record:
    """Describe a study in plain data. `settings` are its candidates' parameters."""
    findings, target, weights = examination
    if (recipe := measures[0].recipe) and design.kind != "fixed":
        arguments = recipe["function"], recipe["keywords"], target, weights
        fields["dummy_score"] = attempt(dummy_score, *arguments)
    if target is not None and target.classes is not None and len(target.classes) == 2:
        shares, positive = class_shares(target)
        design = replace(design, rarer_share=float(shares.min()), positive_share=positive)
    fields["findings"] = tuple(
        each if isinstance(each, Note) else Note(each.code, each.message) for each in findings
    )
    fields["models"] = tuple(map(_model_text, models))
    return Record(call, plain_params(settings), tuple(measures), design, seed, **fields)


def _model_text(model: Any) -> str:
    """Name a model by classes alone, since an estimator's repr is slow."""
    steps = getattr(model, "steps", None)
    if isinstance(steps, list):
        return " + ".join(_model_text(step) for _, step in steps if hasattr(step, "fit"))
    inner = getattr(model, "estimator", None)
    # A forest keeps a tree as its pattern, which is no parameter.
    if inner is None or "estimator" not in model.get_params(deep=False):
        return type(model).__name__
    return f"{type(model).__name__} of {_model_text(inner)}"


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
    """Rebuild the scorer that a measure was made from; None if it was the user's own."""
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
