"""Every number of rounds of scikit-learn's gradient boosting, from the longest run.

Early stopping looks only backwards and splits off the same rows, so it keeps the prefix too.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.utils.extmath import softmax

from dcv.shortcuts.ensembles.sizes import Responses, SizesShortcut, at_sizes, both_kinds, names
from dcv.shortcuts.protocol import Params

_COMMON = names(
    """learning_rate loss max_depth max_features max_leaf_nodes min_samples_leaf n_iter_no_change
    random_state tol validation_fraction verbose warm_start"""
)


def _probabilities_of(log_odds: np.ndarray) -> np.ndarray:
    """From one column for two classes, or one for each of more."""
    if log_odds.ndim > 1:
        return softmax(log_odds)
    positive = expit(log_odds)
    return np.column_stack([1 - positive, positive])


class _Rounds(SizesShortcut):
    # Compares a binary decision with zero. The two families break the tie differently.
    is_positive: ClassVar[np.ufunc]

    def stages(
        self, model: Any, X: Any, methods: Sequence[str], sizes: Sequence[int]
    ) -> Iterator[Responses]:
        if getattr(model, "init", None) is not None:
            X = copy.deepcopy(X)  # the user's initial model may write to it
        if not is_classifier(model):
            yield from ({"predict": stage} for stage in at_sizes(model.staged_predict(X), sizes))
            return
        for stage in at_sizes(model.staged_decision_function(X), sizes):
            decision = stage.ravel() if stage.size == len(stage) else stage
            chosen = self.is_positive(decision, 0) if decision.ndim == 1 else decision.argmax(1)
            responses = {"decision_function": decision, "predict": model.classes_.take(chosen)}
            if "predict_proba" in methods:
                log_odds = 2 * decision if model.loss == "exponential" else decision
                responses["predict_proba"] = _probabilities_of(log_odds)
            yield responses


class GradientBoostingRounds(_Rounds):
    name = "gradient boosting rounds"
    estimators = both_kinds("sklearn.ensemble.GradientBoosting")
    knows = _COMMON | names(
        """alpha ccp_alpha criterion init min_impurity_decrease min_samples_split
        min_weight_fraction_leaf subsample"""
    )
    is_positive = np.greater_equal


class HistogramBoostingRounds(_Rounds):
    name = "histogram boosting rounds"
    estimators = both_kinds("sklearn.ensemble.HistGradientBoosting")
    size = "max_iter"
    varies = frozenset({size})
    knows = _COMMON | names(
        """categorical_features class_weight early_stopping interaction_cst l2_regularization
        max_bins monotonic_cst quantile scoring"""
    )
    is_positive = np.greater

    def objection(self, kind: type, params: Params) -> str | None:
        if not isinstance(params["loss"], str):
            return "the loss is not one of the named ones"
        if callable(params["scoring"]):
            return "the early stopping scorer may look at max_iter"
        return super().objection(kind, params)


SHORTCUTS = [GradientBoostingRounds(), HistogramBoostingRounds()]
