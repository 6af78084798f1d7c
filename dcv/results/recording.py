"""The one builder of a `Record`, for studies and drop-ins alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dcv.findings.dummy import dummy_score
from dcv.findings.finding import Finding, attempt
from dcv.findings.target import Target, class_shares
from dcv.results.params import plain_params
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
