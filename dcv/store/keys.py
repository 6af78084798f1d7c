"""Names a request's trials by everything that their outcomes depend on."""

import platform
import sys
import uuid
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy
import sklearn
from sklearn.base import clone

from dcv.core.anatomy import SCALARS
from dcv.core.options import Options
from dcv.core.sklearn_private import calls_own_score
from dcv.splits.derived import Some
from dcv.splits.drawn import Listed
from dcv.splits.recipes import Splits
from dcv.store.digest import Snapshot, Unidentifiable, digest
from dcv.worker.request import Job, Request

# A candidate's key once its own call has filled the caches in the user's code, and its key before.
_BEFORE_CACHING: dict[str, str] = {}


@dataclass(frozen=True)
class Keys:
    """A trial is named by its candidate's key, and by its split's key and number."""

    candidates: list[str]
    splits: list[tuple[str, int, int]]  # runs of numbers that have one key: key, start, stop
    seed: int  # it matters only to trials that drew random numbers
    responses: tuple[str, ...] | None
    timeout: float | None

    @property
    def first_split(self) -> int:
        return self.splits[0][1]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.candidates), self.splits[-1][2] - self.first_split


def library_versions() -> dict[str, str]:
    libraries = {
        "dcv": sys.modules["dcv"],
        "scikit-learn": sklearn,
        "numpy": np,
        "scipy": scipy,
        "pandas": pd,
    }
    versions = {name: library.__version__ for name, library in libraries.items()}
    return {"python": ".".join(platform.python_version_tuple()[:2]), **versions}


def unique_keys(shape: tuple[int, int], first_split: int = 0) -> Keys:
    """For outcomes that can be read back, but never answer another request."""
    name = uuid.uuid4().hex
    splits = [(name, first_split, first_split + shape[1])]
    return Keys([f"{name}{row}" for row in range(shape[0])], splits, 0, None, None)


class Namer:
    def __init__(self, job: Job, options: Options) -> None:
        self._job = job
        self._options = options
        self._snapshots: dict[tuple[int, bool], tuple[Snapshot, Any]] = {}
        self._named: list[tuple[Request, Any, list[str]]] = []

    def keys(self, request: Request) -> Keys:
        if request.around_fit is None:
            try:
                return self._keys(request)
            except Unidentifiable as reason:
                warnings.warn(
                    "These trials are stored but cannot be resumed, since nothing tells whether "
                    f"one of their objects stays the same ({reason}).",
                    stacklevel=2,
                )
        return unique_keys(request.shape, request.first_split)

    def keys_of_pass(self, function: Any, items: Sequence[int]) -> Keys:
        """Name the results of a function that is mapped over the data."""
        with suppress(Unidentifiable):
            key = digest(self._of(self._job.X), library_versions(), function, list(items))
            return Keys([key], [(key, 0, len(items))], 0, None, self._options.timeout)
        return unique_keys((1, len(items)))

    def note_caches(self) -> None:
        """Have the same candidates keep their keys, though their trials have filled caches."""
        with suppress(Unidentifiable):
            if sum(snapshot.catch_up() for snapshot, _ in self._snapshots.values()):
                for request, data, before in self._named:
                    after = self._candidates(request, data)
                    _BEFORE_CACHING.update(zip(after, before, strict=True))

    def _keys(self, request: Request) -> Keys:
        data = (self._of(self._job.X), self._of(self._job.y))
        candidates = [_BEFORE_CACHING.get(key, key) for key in self._candidates(request, data)]
        self._named.append((request, data, candidates))
        splits = self._runs(request.splits, range(len(request.splits)), request.first_split)
        timeout = self._options.timeout
        return Keys(candidates, splits, request.seed, request.keep_responses, timeout)

    def _candidates(self, request: Request, data: Any) -> list[str]:
        job, of = self._job, self._of
        setting = digest(
            (data, job.mirrors_sklearn, library_versions()),
            job.config.identity(),
            [
                (s.name, calls_own_score(s.function) or of(s.function), self._of_each(s.params))
                for s in request.scorers
            ],
            (request.parts, request.raise_fit_errors, request.on_score_error, request.carry),
            (of(request.statistic), self._options.exact, self._options.shortcuts),
        )
        return [
            digest(
                setting,
                of(c.estimator, as_cloned=True),
                self._of_each(c.params, as_cloned=True),
                self._of_each(c.fit_params),
            )
            + ("" if c.finish is None else of(c.finish))
            for c in request.candidates
        ]

    def _runs(self, splits: Splits, numbers: range, first: int) -> list[tuple[str, int, int]]:
        if isinstance(splits, Some):
            return self._runs(splits.whole, splits.numbers[numbers.start : numbers.stop], first)
        if isinstance(splits, Listed):
            return [(digest(splits[n]), at, at + 1) for at, n in enumerate(numbers, start=first)]
        # Resamples do not depend on how many are drawn, so more replicates can follow them.
        recipe = self._of(getattr(splits, "draws", splits))
        return [(digest(type(splits), recipe, numbers.start - first), first, first + len(numbers))]

    def _of_each(self, values: Any, as_cloned: bool = False) -> tuple[Any, ...]:
        return tuple((name, self._of(value, as_cloned)) for name, value in values.items())

    def _of(self, thing: Any, as_cloned: bool = False) -> Any:
        """`as_cloned` leaves out what an estimator has learnt, as its trials do."""
        if type(thing) in SCALARS or isinstance(thing, np.number):
            return (thing,)
        key = (id(thing), as_cloned)
        if key not in self._snapshots:
            snapshot = Snapshot(clone(thing, safe=False) if as_cloned else thing)
            self._snapshots[key] = (snapshot, thing)
        return self._snapshots[key][0].digest
