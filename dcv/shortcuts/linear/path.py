"""Every ridge penalty from one decomposition, on one split, behind any earlier steps."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dcv.shortcuts.linear.dual import Dual
from dcv.shortcuts.linear.inputs import Target, as_features
from dcv.shortcuts.linear.inverses import cost_of_inverting
from dcv.shortcuts.linear.model import LinearShortcut, Model, cost_of_sums
from dcv.shortcuts.linear.primal import Primal
from dcv.shortcuts.linear.responder import Responder
from dcv.shortcuts.linear.system import Lines
from dcv.shortcuts.linear.table import Table
from dcv.shortcuts.protocol import BLOCK_BYTES, Answer, Decline, Fold, Params, Respond, Shortcut

# Takes rows. Gives what the lines are functions of, and the lines.
_Fitted = Callable[[np.ndarray], tuple[np.ndarray, Lines]]


class RidgePath(LinearShortcut, Shortcut):
    name = "ridge path"
    estimators = ("sklearn.linear_model.Ridge", "sklearn.linear_model.RidgeClassifier")

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        model, X = Model.of(members), as_features(fold.X)
        short, long = sorted(X.shape)
        cost = 1.25 * cost_of_sums(long, short) + cost_of_inverting(short, len(members))
        if cost > model.cost_apart(*X.shape):
            raise Decline("separate fits cost less")
        target = Target.of(fold.kind, fold.y, len(X), fold.fit_params)
        every_row = np.arange(len(X))
        with np.errstate(all="ignore"):
            weights = target.weights(every_row, every_row, members[0].get("class_weight"))
            if X.shape[1] > len(X):
                fitted: _Fitted = Dual(model, X, target.values, weights).lines
            else:
                fitted = _primal(model, Table(X, target.values, weights))
        columns = _columns_of(fold.X)

        def respond(rows: Any, methods: Sequence[str]) -> Iterator[Answer]:
            features = as_features(rows)
            if _columns_of(rows) != columns:
                raise Decline("the columns differ from those in training")
            with np.errstate(all="ignore"):
                features, lines = fitted(features)
            responder = Responder(lines.scored_on(len(features)), features, target)
            return _answers(responder, len(features), target, methods)

        return respond


def _primal(model: Model, table: Table) -> _Fitted:
    fit = Primal(model, table.X.shape[1], table.total, table.total)
    return lambda X: (X, fit.lines(Table(X, np.empty((len(X), 0))).total, len(X)))


def _columns_of(X: Any) -> list[Any]:
    return list(getattr(X, "columns", range(X.shape[1])))


def _answers(
    respond: Responder, n_rows: int, target: Target, methods: Sequence[str]
) -> Iterator[Answer]:
    rows, members = np.arange(n_rows)[None], np.arange(len(respond.proven))
    at_once = max(1, BLOCK_BYTES // (128 * n_rows * target.values.shape[1]))
    for start in members[::at_once]:
        some = slice(start, start + at_once)
        responses = {method: respond(method, some, rows)[:, 0] for method in methods}
        if (kept := respond.proven[some, 0]).any():
            responses = {method: block[kept] for method, block in responses.items()}
            yield Answer(members[some][kept].tolist(), responses, target.classes)
