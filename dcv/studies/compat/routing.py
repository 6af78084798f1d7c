"""Which of a call's metadata goes to the splitter, to the estimator and to each scorer."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from dcv.core.sklearn_private import (
    calls_own_score,
    named_scorers,
    scorer_parts,
    takes_sample_weight,
)
from dcv.worker.request import Scorer

# The name of a scorer that is given alone. Any dict that it returns brings names of its own.
UNNAMED = ""


class Routed(NamedTuple):
    split: Mapping[str, Any]
    fit: Mapping[str, Any]
    score: Mapping[str, Any]
    partial_fit: Mapping[str, Any]


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def route(
    caller: str,
    estimator: Any,
    cv: Any,
    scorer: Any,
    groups: Any,
    params: Mapping[str, Any] | None,
    fit_methods: tuple[str, ...] = ("fit",),
) -> Routed:
    params = params or {}
    if not is_routing():
        return Routed({"groups": groups}, params, {}, params)
    router = MetadataRouter(owner=caller)
    router.add(splitter=cv, method_mapping=_from_fit("split"))
    router.add(estimator=estimator, method_mapping=_from_fit(*fit_methods))
    if scorer is not None:
        router.add(scorer=scorer, method_mapping=_from_fit("score"))
    try:
        routed = process_routing(router, "fit", **params)
    except UnsetMetadataPassedError as error:
        raise UnsetMetadataPassedError(
            message=str(error).replace(f"{caller}.fit", caller),
            unrequested_params=error.unrequested_params,
            routed_params=error.routed_params,
        ) from None
    score = {} if scorer is None else routed.scorer.score
    partial_fit = routed.estimator.get("partial_fit", {})
    return Routed(routed.splitter.split, routed.estimator.fit, score, partial_fit)


def _from_fit(*callees: str) -> MethodMapping:
    mapping = MethodMapping()
    for callee in callees:
        mapping.add(caller="fit", callee=callee)
    return mapping


def as_scorers(scorer: Any, params: Mapping[str, Any], y: Any) -> list[Scorer]:
    """Take a multi-metric scorer apart into its members, where that gives the same scores."""
    members = named_scorers(scorer)
    if members is None or not _are_separable(list(members.values()), y):
        return [Scorer(UNNAMED, scorer, params)]
    if is_routing() and params:
        routed = process_routing(scorer, "score", **params)
        return [Scorer(name, member, routed[name].score) for name, member in members.items()]
    return [
        Scorer(name, member, params if params and takes_sample_weight(member) else {})
        for name, member in members.items()
    ]


def _are_separable(members: list[Any], y: Any) -> bool:
    described = [scorer_parts(member) for member in members if not calls_own_score(member)]
    if None in described:
        return False
    # scikit-learn hands all of them the column of the first one's positive label.
    labels = {parts.pos_label for parts in described if parts and parts.methods != ("predict",)}
    if len(labels) > 1 and None in labels and y is not None:
        labels = labels - {None} | set(np.unique(np.asarray(y))[-1:].tolist())
    return len(labels) <= 1
