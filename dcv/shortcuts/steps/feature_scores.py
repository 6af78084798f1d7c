"""One pass of a feature score gives every k, percentile or alpha of a univariate selector."""

import copy
from collections.abc import Sequence
from typing import Any

from dcv.data.rows import are_equal, private_copy
from dcv.shortcuts.protocol import Decline, Fold, Params, StepShortcut

_SELECTORS = "SelectKBest SelectPercentile SelectFpr SelectFdr SelectFwe GenericUnivariateSelect"


class FeatureScores(StepShortcut):
    name = "feature scores"
    estimators = tuple(f"sklearn.feature_selection.{name}" for name in _SELECTORS.split())
    varies = frozenset({"k", "percentile", "alpha", "mode", "param"})
    knows = frozenset({"score_func"})

    def fit_transform(
        self, members: Sequence[Params], member: int, fold: Fold, memo: dict[Any, Any]
    ) -> tuple[Any, Any]:
        if is_first := "scored" not in memo:
            X = private_copy(fold.X)
            scored = fold.fit(member, X)
            memo["scored"] = scored if are_equal(X, fold.X) else None
        if (scored := memo["scored"]) is None:
            raise Decline("the score function writes to its input")
        selector = copy.copy(scored)
        if is_first:
            selector.scores_, selector.pvalues_ = private_copy((scored.scores_, scored.pvalues_))
            return selector, selector.transform(fold.X)

        def recall(X: Any, y: Any) -> Any:
            scores = scored.scores_.copy()
            return scores if scored.pvalues_ is None else (scores, scored.pvalues_.copy())

        # A real fit on the known scores makes the member's own checks and warnings.
        vars(selector).update(members[member], score_func=recall)
        selected = selector.fit_transform(fold.X, fold.y)
        selector.score_func = scored.score_func
        return selector, selected


SHORTCUTS = (FeatureScores(),)
