"""Every number of rounds of AdaBoost, from the longest run.

The staged methods of scikit-learn add the weights in another order than `predict` does, which
can move a tie, and the regressor's predict every round anew at each stage. So they are not used.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.extmath import softmax
from sklearn.utils.validation import validate_data

from dcv.shortcuts.ensembles.sizes import Responses, SizesShortcut, at_sizes, both_kinds, names
from dcv.shortcuts.protocol import Decline


class AdaBoostRounds(SizesShortcut):
    name = "AdaBoost rounds"
    estimators = both_kinds("sklearn.ensemble.AdaBoost")
    knows = names("estimator learning_rate loss random_state")

    def stages(
        self, model: Any, X: Any, methods: Sequence[str], sizes: Sequence[int]
    ) -> Iterator[Responses]:
        X = validate_data(
            model,
            X,
            reset=False,
            accept_sparse=["csr", "csc"],
            allow_nd=True,
            dtype=None,
            copy=True,  # the weak learners may write to it
        )
        return (_votes if is_classifier(model) else _medians)(model, X, sizes)


def _votes(model: Any, X: Any, sizes: Sequence[int]) -> Iterator[Responses]:
    classes, weights = model.classes_, model.estimator_weights_
    n_others = len(classes) - 1
    if not n_others:
        raise Decline("there is only one class")
    votes = (
        np.where(learner.predict(X)[:, None] == classes, weight, -1 / n_others * weight)
        for learner, weight in zip(model.estimators_, weights, strict=False)
    )
    for size, total in zip(sizes, at_sizes(accumulate(votes), sizes), strict=True):
        decision = total / weights[:size].sum()
        log_odds = decision / n_others
        if n_others == 1:
            decision = decision[:, 1] - decision[:, 0]
            log_odds = np.column_stack([-decision, decision]) / 2
        yield {
            "decision_function": decision,
            "predict": classes.take(decision > 0 if n_others == 1 else decision.argmax(axis=1)),
            "predict_proba": softmax(log_odds),
        }


def _medians(model: Any, X: Any, sizes: Sequence[int]) -> Iterator[Responses]:
    predictions = np.array([learner.predict(X) for learner in model.estimators_]).T
    rows = np.arange(len(predictions))
    for size in sizes:
        order = predictions[:, :size].argsort(axis=1)
        below = model.estimator_weights_[order].cumsum(axis=1)
        middle = (below >= 0.5 * below[:, -1:]).argmax(axis=1)
        yield {"predict": predictions[rows, order[rows, middle]]}


SHORTCUTS = [AdaBoostRounds()]
