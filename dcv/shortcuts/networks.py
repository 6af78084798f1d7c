"""The shortcut that answers every number of epochs of a neural network from the longest run."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from dcv.core.sklearn_private import fit_by_epochs
from dcv.shortcuts.limits import Iterations, responses_of
from dcv.shortcuts.protocol import Answer, Fold, Params, Respond, both_kinds

# scikit-learn's own words, since users' warning filters match on them.
_CUT_SHORT = (
    "Stochastic Optimizer: Maximum iterations (%d) reached and the optimization hasn't "
    "converged yet."
)


class Epochs(Iterations):
    """Shortcut that keeps the weights as they are after each member's last epoch.

    A constant learning rate stops where an adaptive one is first lowered, so one run gives both.
    """

    name = "network epochs"
    sizes = Iterations.varies
    varies = sizes | {"learning_rate"}
    estimators = both_kinds("sklearn.neural_network.MLP")

    def fixed(self, params: Params) -> dict[str, Any]:
        return super().fixed(params) | {"learning_rate": params["learning_rate"] == "invscaling"}

    def objection(self, kind: type, params: Params) -> str | None:
        if params["solver"] == "lbfgs":
            return "lbfgs has no epochs"
        return super().objection(kind, params)

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        sizes = [int(params["max_iter"]) for params in members]
        adapts = [params["learning_rate"] == "adaptive" for params in members]
        model = fold.build(adapts.index(any(adapts)), max_iter=max(sizes))
        weights, stalled, stopped = fit_by_epochs(model, sizes, fold.X, fold.y, **fold.fit_params)

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            for member, size in enumerate(sizes):
                stage, end = copy.copy(model), stopped if adapts[member] else stalled
                vars(stage).update(weights[int(min(size, end))])
                yield Answer(
                    [member],
                    responses_of(stage, X, methods),
                    getattr(model, "classes_", None),
                    ConvergenceWarning(_CUT_SHORT % size) if size < end else None,
                )

        return respond


SHORTCUTS = [Epochs()]
