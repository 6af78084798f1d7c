"""Fits each transformer inside sibling column transformers or feature unions once.

The outer step runs its own code. Only `fit_transform` of the transformers inside it is
intercepted, and answered from an earlier fit where sharing cannot show.
"""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from dcv.core.anatomy import fingerprint
from dcv.core.outcomes import Warned
from dcv.core.seeds import peek_global_seed
from dcv.data.rows import approximate_bytes, are_equal, copies_deeply, deep_copy
from dcv.worker.config import recording_warnings
from dcv.worker.steps import Node

BRANCHING = (ColumnTransformer, FeatureUnion)
_HOOKS = ("fit_transform", "__sklearn_clone__")
# What is kept on a split: this much, or the outputs of two candidates if that is more.
_MOST_BYTES = 64 * 2**20


class _Key(NamedTuple):
    source: bytes  # the columns and steps that give a transformer its input
    transformer: bytes


class _Fit(NamedTuple):
    state: dict[str, Any]
    output: Any
    given: Any  # a copy of X and y, if code in the step could have changed them on their way
    warnings: list[Warned]


class BranchFits:
    """Fits one node's step, with the `fits` that its siblings have made on the same rows."""

    def __init__(self, node: Node, fits: dict[_Key, _Fit]) -> None:
        self.n_reused = 0
        self.warnings: list[Warned] = []
        self._node, self._fits = node, fits
        self._hooked: list[Any] = []
        self._n_bytes_used = 0

    @contextmanager
    def inside(self, step: Any) -> Iterator[None]:
        """Intercept the transformers of this unfitted step, at any depth, while it is fitted."""
        with self._intercepting(step, b""):
            yield
        most = max(_MOST_BYTES, 2 * self._n_bytes_used)
        while sum(map(_size, self._fits.values())) > most:
            del self._fits[next(iter(self._fits))]

    @contextmanager
    def _intercepting(self, step: Any, place: bytes) -> Iterator[None]:
        n_before = len(self._hooked)
        with suppress(Exception):  # steps that are malformed, or do not pickle, are left alone
            keyed = []
            for part, way in _parts(step):
                source = fingerprint((place, type(step), way))
                keyed.append((part, _Key(source, fingerprint(part))))
            for part, key in keyed:
                self._hook(part, key)
        try:
            yield
        finally:
            while len(self._hooked) > n_before:
                _unhook(self._hooked.pop())

    def _hook(self, part: Any, key: _Key) -> Any:
        is_usual = getattr(type(part), "__sklearn_clone__", None) is BaseEstimator.__sklearn_clone__
        if is_usual and hasattr(part, "transform"):
            self._hooked.append(part)
            part.fit_transform = partial(self._fit_transform, part, key)
            part.__sklearn_clone__ = lambda: self._hook(BaseEstimator.__sklearn_clone__(part), key)
        return part

    def _fit_transform(self, part: Any, key: _Key, X: Any, y: Any = None) -> Any:
        _unhook(part)
        fit = self._fits.pop(key, None)
        is_watched = fit is not None and (fit.given is not None or self._node.may_write_to_input)
        if fit is not None and (not is_watched or are_equal(fit.given, (X, y))):
            vars(part).update(self._own(fit.state))
            output = deep_copy(fit.output)
            self.n_reused += 1
            self.warnings += fit.warnings
        else:
            output, fit = self._fit(part, key, X, y)
        if fit is not None:
            self._fits[key] = fit
            self._n_bytes_used += _size(fit)
        return output

    def _fit(self, part: Any, key: _Key, X: Any, y: Any) -> tuple[Any, _Fit | None]:
        may_write, n_before = self._node.may_write_to_input, len(self.warnings)
        given = deep_copy((X, y)) if may_write and copies_deeply((X, y)) else None
        states = random.getstate(), peek_global_seed()
        with self._intercepting(part, key.source), recording_warnings() as caught:
            fits_at_once = hasattr(part, "fit_transform")
            output = part.fit_transform(X, y) if fits_at_once else part.fit(X, y).transform(X)
        self.warnings += caught
        is_harmless = states == (random.getstate(), peek_global_seed())
        if is_harmless and copies_deeply(output) and (not may_write or are_equal(given, (X, y))):
            with suppress(Exception):  # its state cannot be copied
                warned = self.warnings[n_before:]
                return output, _Fit(self._own(vars(part)), deep_copy(output), given, warned)
        return output, None

    def _own(self, state: dict[str, Any]) -> dict[str, Any]:
        return copy.deepcopy(state) if self._node.may_change_when_used else dict(state)


def _parts(step: Any) -> list[tuple[Any, Any]]:
    """List the transformers directly inside a step, each with all that decides its input."""
    kind = type(step)
    if kind is Pipeline and step.memory is None and not step.verbose:
        parts = [part for _, part in step.steps]
        return [(part, parts[:place]) for place, part in enumerate(parts)]
    if kind not in BRANCHING or step.verbose or step.n_jobs not in (None, 1):
        return []
    if kind is FeatureUnion:
        return [(part, None) for _, part in step.transformer_list]
    taken = [columns for _, _, columns in step.transformers]
    return [*((p, [columns]) for _, p, columns in step.transformers), (step.remainder, (taken,))]


def _unhook(part: Any) -> None:
    for name in _HOOKS:
        vars(part).pop(name, None)


def _size(fit: _Fit) -> int:
    return sum(map(approximate_bytes, (fit.output, *(fit.given or ()))))
