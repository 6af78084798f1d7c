"""Linear models along a path of penalties, trusted as far as real fits agree with them."""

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
_WIDE = 1e-2


class Linear(NamedTuple):
    coef: np.ndarray  # (outputs, features)
    intercept: np.ndarray  # (outputs,)

    @classmethod
    def of(cls, model: Any) -> "Linear":
        coef = np.array(model.coef_, ndmin=2)
        return cls(coef, np.zeros(len(coef)) + model.intercept_)

    def __call__(self, X: Any) -> np.ndarray:
        return X @ self.coef.T + self.intercept


def converged(model: Any) -> Any:
    if np.max(model.n_iter_) > _MOST_OF_MAX_ITER * model.max_iter:
        raise Decline(STOPS_EARLY)
    return model


def are_close(real: Linear, found: Linear, X: Any, share: float) -> bool:
    """Whether two models differ by at most this share of the spread of their outputs."""
    outputs = found(X)
    # Rows that are few for their width hide differences which other rows would show.
    is_wide = 2 * X.shape[1] > X.shape[0]
    if is_wide and np.linalg.norm(real.coef - found.coef) > _WIDE * np.linalg.norm(found.coef):
        return False
    spread = np.linalg.norm(outputs - outputs.mean(axis=0)) + 1e-9 * np.linalg.norm(outputs)
    return bool(np.linalg.norm(real(X) - outputs) <= share * spread)


def n_trusted(n_members: int, agrees: Callable[[int], bool]) -> int:
    """How many members, from the strongest penalty on, come before the first that disagrees."""
    low, high, probe = 0, n_members, n_members - 1
    while low < high:
        low, high = (probe + 1, high) if agrees(probe) else (low, probe)
        probe = (low + high) // 2
    return low


def respond_with(
    models: dict[int, Linear], like: Any, response: Callable[[np.ndarray, str], np.ndarray]
) -> Respond:
    """`like` has seen the training rows. `response` takes outputs as (members, rows, outputs)."""

    def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
        X = validate_data(like, X, reset=False, accept_sparse="csr")
        members, n_outputs = list(models), len(next(iter(models.values())).coef)
        at_once = max(1, BLOCK_BYTES // (8 * max(X.shape) * n_outputs))
        for start in range(0, len(members), at_once):
            some = members[start : start + at_once]
            joined = Linear(*map(np.concatenate, zip(*(models[m] for m in some), strict=True)))
            outputs = joined(X).reshape(X.shape[0], len(some), n_outputs).transpose(1, 0, 2)
            responses = {method: response(outputs, method) for method in methods}
            yield Answer(some, responses, getattr(like, "classes_", None))

    return respond


class WarmPath(Shortcut):
    """Each member starts from the one before it, whose penalty is the next stronger."""

    exact = False
    fit_params = frozenset({"sample_weight"})

    @abstractmethod
    def weakness(self, params: Params) -> float: ...

    @abstractmethod
    def agree(self, real: Linear, found: Linear, X: Any) -> bool: ...

    @abstractmethod
    def response(self, like: Any, outputs: np.ndarray, method: str) -> np.ndarray: ...

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        paths: dict[Any, list[int]] = defaultdict(list)
        for member in sorted(range(len(members)), key=lambda m: self.weakness(members[m])):
            paths[members[member].get("l1_ratio")].append(member)
        models: dict[int, Linear] = {}
        for path in paths.values():
            like = converged(fold.fit(path[-1]))
            models |= self._follow(path, members, like, fold)
        return respond_with(models, like, lambda *asked: self.response(like, *asked))

    def _follow(
        self, path: list[int], members: Sequence[Params], weakest: Any, fold: Fold
    ) -> dict[int, Linear]:
        X = check_array(fold.X, accept_sparse="csr")
        real = {path[-1]: Linear.of(weakest)}
        found = list(self.walk([members[member] for member in path], weakest, fold))

        def agrees(place: int) -> bool:
            if (member := path[place]) not in real:
                real[member] = Linear.of(converged(fold.fit(member)))
            return self.agree(real[member], found[place], X)

        return dict(zip(path[: n_trusted(len(found), agrees)], found, strict=False)) | real

    def walk(self, path: Sequence[Params], weakest: Any, fold: Fold) -> Iterator[Linear]:
        """The models from the start of the path on. `weakest` is a real fit of its end."""
        model = copy.copy(weakest).set_params(warm_start=True)
        del model.coef_
        for params in path:
            vars(model).update({name: params[name] for name in self.varies & params.keys()})
            yield Linear.of(converged(model.fit(fold.X, fold.y, **fold.fit_params)))
