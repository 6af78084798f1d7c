"""Shortcuts for parameters that only `predict` reads: a threshold, and the weights of a vote."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from dcv.core.anatomy import code_in, is_users_code
from dcv.data.rows import deep_copy
from dcv.shortcuts.limits import responses_of
from dcv.shortcuts.protocol import (
    Answer,
    Fold,
    Params,
    Respond,
    Shortcut,
    both_kinds,
    names,
    reports_progress,
)


class _RespondsOnce:
    """Stands in for a fitted model on one set of rows, and calls each of its methods once."""

    def __init__(self, model: Any, X: Any) -> None:
        self._model = model
        self._respond = functools.cache(lambda method: getattr(model, method)(X))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        if name.startswith(("predict", "decision_function")):
            return functools.wraps(found)(lambda X: self._respond(name).copy())
        return found


class _DecisionShortcut(Shortcut):
    """Base of shortcuts that fit one member, and let each decide from its models' responses."""

    fit_params = frozenset({"sample_weight"})

    def objection(self, kind: type, params: Params) -> str | None:
        if any(map(is_users_code, code_in(dict(params)))):
            return "your own model may answer otherwise each time"
        return reports_progress(params)

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        fitted = fold.fit(0)

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            model, X = copy.copy(fitted), deep_copy(X)  # a step inside may write to it
            if hasattr(model, "estimators_"):
                model.estimators_ = [_RespondsOnce(each, X) for each in model.estimators_]
            else:
                model.estimator_ = _RespondsOnce(model.estimator_, X)
            for member, params in enumerate(members):
                vars(model).update({name: params[name] for name in self.varies & params.keys()})
                responses = responses_of(model, X, methods)
                yield Answer([member], responses, getattr(model, "classes_", None))

        return respond


class VotingWeights(_DecisionShortcut):
    """Shortcut for every set of `weights` of a vote."""

    name = "voting weights"
    estimators = both_kinds("sklearn.ensemble.Voting")
    varies = frozenset({"weights"})
    knows = names("estimators flatten_transform n_jobs verbose voting")

    def objection(self, kind: type, params: Params) -> str | None:
        if params["weights"] is not None and len(params["weights"]) != len(params["estimators"]):
            return "there is not one weight for each model"
        return super().objection(kind, params)


class Thresholds(_DecisionShortcut):
    """Shortcut for every `threshold` of a classifier."""

    name = "thresholds"
    estimators = ("sklearn.model_selection.FixedThresholdClassifier",)
    varies = frozenset({"threshold"})
    knows = names("estimator pos_label response_method")


SHORTCUTS = [VotingWeights(), Thresholds()]
