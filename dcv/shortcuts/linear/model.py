"""Which linear models are served, and what their parameters mean for the algebra."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import StandardScaler

from dcv.shortcuts.protocol import BaseShortcut, Decline, Params, Step


class LinearShortcut(BaseShortcut):
    varies = frozenset({"alpha"})
    knows = frozenset(
        {"class_weight", "copy_X", "fit_intercept", "max_iter", "n_jobs"}
        | {"positive", "random_state", "solver", "tol"}
    )
    fit_params = frozenset({"sample_weight"})

    def objection(self, kind: type, params: Params) -> str | None:
        if params["positive"]:
            return "positive=True has no closed form"
        if params.get("solver", "svd") not in ("auto", "cholesky", "svd"):
            return "the solver is iterative"
        if not params["copy_X"]:
            return "copy_X=False overwrites the training rows"
        if not isinstance(params.get("alpha", 0), Real):
            return "alpha is not one number"
        return None


@dataclass(frozen=True)
class Model:
    """An optional `StandardScaler`, then a linear model under each of several penalties."""

    alphas: tuple[float, ...]
    fit_intercept: bool
    with_mean: bool
    with_std: bool
    uses_svd: bool
    cutoff: float  # the separate fit drops singular values below this share of the largest

    @classmethod
    def of(cls, members: Sequence[Params], before: Sequence[Step] = ()) -> Self:
        first = members[0]
        return cls(
            tuple(float(member.get("alpha", 0)) for member in members),
            bool(first["fit_intercept"]),
            *_scaling(before),
            uses_svd=first.get("solver", "svd") == "svd",
            cutoff=0.0 if "alpha" in first else float(first["tol"]),
        )

    @property
    def has_scaler(self) -> bool:
        """Centring ahead of an intercept changes nothing, and does not count."""
        return self.with_std or (self.with_mean and not self.fit_intercept)

    def cost_apart(self, n_rows: float, n_features: int) -> float:
        """What separate fits on one split cost at least, in the unit of `cost_of_sums`."""
        short, long = sorted((n_rows, n_features))
        algebra = (long * short**2 + short**3 / 3) * (4 if self.uses_svd else 1)
        return len(self.alphas) * (_CALL + 2 * _PASS * short * long + algebra)


# Checking the arguments of a fit, and copying one number, in floating-point operations.
_CALL = 3e7
_PASS = 100


def cost_of_sums(n_rows: float, n_columns: float) -> float:
    """The floating-point operations of a matrix product that take as long as gathering moments."""
    return n_rows * n_columns * (n_columns + _PASS)


def _scaling(before: Sequence[Step]) -> tuple[bool, bool]:
    if not before:
        return False, False
    params: Any = before[0].params
    if len(before) > 1 or before[0].kind is not StandardScaler:
        raise Decline("the steps ahead of the model are not one StandardScaler")
    is_known = params.keys() == {"copy", "with_mean", "with_std"}
    if not (is_known and all(isinstance(v, bool | np.bool_) for v in params.values())):
        raise Decline("the scaler has a parameter that is unknown or not valid")
    if not params["copy"]:
        raise Decline("the scaler overwrites its input")
    return bool(params["with_mean"]), bool(params["with_std"])
