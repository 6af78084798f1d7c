"""Gives an unseeded step a random stream that depends only on its split and its place."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from dcv.core.anatomy import package_of
from dcv.core.seeds import derive_seed
from dcv.worker.global_generator import borrowed


class TrialSeeder(ExitStack):
    """Leave it when the work is done; `used_rng` then says whether any stream was used."""

    def __init__(self) -> None:
        super().__init__()
        self.used_rng = False
        self._lent: list[tuple[np.random.BitGenerator, Any]] = []
        self._has_borrowed = False
        self.callback(self._check_lent)

    def lend(self, estimator: Any, ids: tuple[Any, ...], globally: bool) -> None:
        # A generator of its own is safe among threads. Other libraries read None in other ways.
        if is_unseeded(estimator) and getattr(estimator, "shuffle", True) is False:
            globally = True  # it may hand its seed to folds, which then refuse to have one
        elif is_unseeded(estimator):
            stream = _LentStream(derive_seed(*ids))
            estimator.random_state = np.random.RandomState(stream)
            self._lent.append((stream, stream.state))
        if globally:
            self.seed_globally(ids)

    def seed_globally(self, ids: tuple[Any, ...]) -> None:
        is_first = not self._has_borrowed
        if is_first:
            self._has_borrowed = True
            self.enter_context(borrowed.held)
        n_uses = borrowed.seed(derive_seed(*ids, "global"))
        if is_first:
            self.callback(self._check_global, n_uses)

    def _check_lent(self) -> None:
        self.used_rng |= any(stream.state != before for stream, before in self._lent)

    def _check_global(self, n_uses_before: int) -> None:
        self.used_rng |= borrowed.count_uses() != n_uses_before


class _LentStream(np.random.PCG64):
    pass


def is_unseeded(estimator: Any) -> bool:
    return package_of(estimator) == "sklearn" and getattr(estimator, "random_state", 0) is None


def take_back_dice(estimator: Any) -> None:
    """Give a fitted estimator its own `random_state` again, before the user sees it."""
    lent = getattr(estimator, "random_state", None)
    if isinstance(lent, np.random.RandomState) and lent.get_state(False)["bit_generator"] == (
        _LentStream.__name__
    ):
        estimator.random_state = None
