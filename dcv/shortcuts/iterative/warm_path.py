"""Base of shortcuts that fit a path of penalties by warm starts, checked by separate fits."""

import copy
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from dcv.shortcuts.protocol import BLOCK_BYTES, Answer, Decline, Fold, Params, Respond, Shortcut

STOPS_EARLY = "a real fit stops before it converges"
# Under a looser `tol` than scikit-learn's default, where a fit ends depends on where it starts.
LOOSEST_TOL = 1e-4
# Fits that are not probed may need more iterations than the one that is.
_MOST_OF_MAX_ITER = 0.8
# The share by which the coefficients of a wide table may differ.
_WIDE_TOLERANCE = 1e-2


class LinearModel(NamedTuple):
    """Coefficients and intercepts. Calling it on rows gives their outputs."""

    coef: np.ndarray  # (outputs, features)
    intercept: np.ndarray  # (outputs,)

    @classmethod
    def of(cls, model: Any) -> "LinearModel":
        coef = np.array(model.coef_, ndmin=2)
        return cls(coef, np.zeros(len(coef)) + model.intercept_)

    def __call__(self, X: Any) -> np.ndarray:
        return X @ self.coef.T + self.intercept


def require_converged(model: Any) -> Any:
    """Return the fitted model, or decline if it came near `max_iter`."""
    if np.max(model.n_iter_) > _MOST_OF_MAX_ITER * model.max_iter:
        raise Decline(STOPS_EARLY)
    return model


def are_close(separate: LinearModel, found: LinearModel, X: Any, share: float) -> bool:
    """Tell whether two models differ by at most this share of the spread of their outputs."""
    outputs = found(X)
    # Rows that are few for their width hide differences which other rows would show.
    is_wide = 2 * X.shape[1] > X.shape[0]
    if is_wide and np.linalg.norm(separate.coef - found.coef) > _WIDE_TOLERANCE * np.linalg.norm(
        found.coef
    ):
        return False
    spread = np.linalg.norm(outputs - outputs.mean(axis=0)) + 1e-9 * np.linalg.norm(outputs)
    return bool(np.linalg.norm(separate(X) - outputs) <= share * spread)


def count_agreeing(n_members: int, agrees: Callable[[int], bool]) -> int:
    """Find, by bisection, how many members come before the first that disagrees."""
    low, high, probe = 0, n_members, n_members - 1
    while low < high:
        low, high = (probe + 1, high) if agrees(probe) else (low, probe)
        probe = (low + high) // 2
    return low


class WarmPath(Shortcut):
    """Shortcut that starts each member from the one whose penalty is the next stronger."""

    exact = False
    fit_params = frozenset({"sample_weight"})

    @abstractmethod
    def path_order(self, params: Params) -> float:
        """Return a key that sorts members from the strongest penalty to the weakest."""

    @abstractmethod
    def agree(self, separate: LinearModel, found: LinearModel, X: Any) -> bool:
        """Tell whether a model on the path is near enough to its separate fit."""

    @abstractmethod
    def response(self, template: Any, outputs: np.ndarray, method: str) -> np.ndarray:
        """Turn outputs, as (members, rows, outputs), into what this method gives."""

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        paths: dict[Any, list[int]] = defaultdict(list)
        for member in sorted(range(len(members)), key=lambda m: self.path_order(members[m])):
            paths[members[member].get("l1_ratio")].append(member)
        models: dict[int, LinearModel] = {}
        for path in paths.values():
            template = require_converged(fold.fit(path[-1]))
            models |= self._checked_path(path, members, template, fold)
        return self.make_respond(models, template)

    def make_respond(self, models: dict[int, LinearModel], template: Any) -> Respond:
        """Make the function that answers for the members. `template` saw the training rows."""

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            X = validate_data(template, X, reset=False, accept_sparse="csr")
            members, n_outputs = list(models), len(next(iter(models.values())).coef)
            at_once = max(1, BLOCK_BYTES // (8 * max(X.shape) * n_outputs))
            for start in range(0, len(members), at_once):
                some = members[start : start + at_once]
                joined = LinearModel(
                    *map(np.concatenate, zip(*(models[m] for m in some), strict=True))
                )
                outputs = joined(X).reshape(X.shape[0], len(some), n_outputs).transpose(1, 0, 2)
                responses = {method: self.response(template, outputs, method) for method in methods}
                yield Answer(some, responses, getattr(template, "classes_", None))

        return respond

    def _checked_path(
        self, path: list[int], members: Sequence[Params], weakest: Any, fold: Fold
    ) -> dict[int, LinearModel]:
        """Return the models of a path, as far as separate fits agree with them."""
        X = check_array(fold.X, accept_sparse="csr")
        separate = {path[-1]: LinearModel.of(weakest)}
        found = list(self.warm_fits([members[member] for member in path], weakest, fold))

        def agrees(place: int) -> bool:
            if (member := path[place]) not in separate:
                separate[member] = LinearModel.of(require_converged(fold.fit(member)))
            return self.agree(separate[member], found[place], X)

        return dict(zip(path[: count_agreeing(len(found), agrees)], found, strict=False)) | separate

    def warm_fits(self, path: Sequence[Params], weakest: Any, fold: Fold) -> Iterator[LinearModel]:
        """Fit the path from its start on. `weakest` is a separate fit of its end."""
        model = copy.copy(weakest).set_params(warm_start=True)
        del model.coef_
        for params in path:
            vars(model).update({name: params[name] for name in self.varies & params.keys()})
            yield LinearModel.of(require_converged(model.fit(fold.X, fold.y, **fold.fit_params)))
