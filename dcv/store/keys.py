"""Makes the keys of trials from everything that their outcomes are seen to depend on."""

import os
import uuid
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone

from dcv.core.anatomy import CORE_PACKAGES, SCALARS, is_users_code
from dcv.core.options import Options
from dcv.core.sklearn_private import calls_own_score, scorer_parts
from dcv.core.software import module_versions
from dcv.splits.derived import Some
from dcv.splits.drawn import Listed
from dcv.splits.recipes import Splits
from dcv.store.digest import Digester, Identity, Unidentifiable, digest
from dcv.worker.request import Candidate, Job, Request, Scorer


@dataclass(frozen=True)
class Keys:
    """A trial is identified by its candidate's key, and by its split's key and number."""

    candidates: list[str]
    splits: list[tuple[str, int, int]]  # runs of numbers that have one key: key, start, stop
    seed: int  # it matters only to trials that drew random numbers
    responses: tuple[str, ...] | None
    timeout: float | None
    # For each candidate, a key for the user's own code that it runs. Empty where it runs none.
    code: Sequence[str] = ()
    # Where responses are kept: the scorers that read only those, and the keys without them.
    rescorable: Sequence[str] = ()
    fits: Sequence[str] = ()

    def of_fits(self) -> "Keys":
        """Give keys that match whichever responses were kept, and however those were scored."""
        return replace(self, candidates=list(self.fits), responses=())

    @property
    def are_of_fits(self) -> bool:
        return self.candidates == self.fits

    @property
    def first_split(self) -> int:
        return self.splits[0][1]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.candidates), self.splits[-1][2] - self.first_split


def library_versions() -> dict[str, str]:
    """Give the versions that are in every key. Of Python's, only the minor one counts."""
    versions = module_versions()
    python = versions["python"].rpartition(".")[0]
    return {"python": python} | {name: versions[name] for name in CORE_PACKAGES}


def unique_keys(shape: tuple[int, int], first_split: int = 0) -> Keys:
    """Make keys for outcomes that can be read back, but never answer another request."""
    name = uuid.uuid4().hex
    splits = [(name, first_split, first_split + shape[1])]
    return Keys([f"{name}{row}" for row in range(shape[0])], splits, 0, None, None)


class KeyMaker:
    """Makes the keys for one call."""

    def __init__(self, job: Job, options: Options) -> None:
        self.digester = Digester()
        self._job = job
        self._options = options
        self._clones: dict[int, tuple[Any, Any]] = {}  # holds the original too, to keep its id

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
        """Make keys for the results of a function that is mapped over the data."""
        with suppress(Unidentifiable):
            work = self._identify(function)
            if not work.code:  # a pass is never checked, so the user's code must run anew
                data, settings = self._identify(self._job.X), self._job.config.identity()
                key = digest(data.digest, work.digest, list(items), library_versions(), settings)
                return Keys([key], [(key, 0, len(items))], 0, None, self._options.timeout)
        return unique_keys((1, len(items)))

    def _keys(self, request: Request) -> Keys:
        common, settings = self._settings(request, request.scorers)
        others = [scorer for scorer in request.scorers if not scorer_parts(scorer.function)]
        is_kept = request.keep_responses is not None and request.parts == ("test",)
        of_fits = self._settings(request, others)[1] if is_kept else None
        candidates, fits, code = [], [], []
        for candidate in request.candidates:
            names = (tuple(candidate.params), tuple(candidate.fit_params))
            cloned = map(self._clone, (candidate.estimator, *candidate.params.values()))
            objects = [*cloned, *candidate.fit_params.values(), candidate.finish]
            own = list(map(self._identify, objects))
            # Only a candidate that has such a setting adds it, so that other keys stay the same.
            extras = ["free seed"] if candidate.has_free_seed else []
            if candidate.stopping is not None:
                extras += [repr(candidate.stopping), self._identify(candidate.row_metadata).digest]
            described = names, [each.digest for each in own], *extras
            candidates.append(digest(settings, *described))
            fits += [] if of_fits is None else [digest("fit", of_fits, *described)]
            found = [each.code for each in (*common, *own)]
            label = (candidate.name, names, found)
            code.append(digest(label, _texts_for_own_code(candidate)) if any(found) else "")
        splits = self._runs(request.splits, range(len(request.splits)), request.first_split)
        code = code if any(code) else []
        rescorable = [scorer.name for scorer in request.scorers if scorer_parts(scorer.function)]
        kept, timeout = request.keep_responses, self._options.timeout
        return Keys(candidates, splits, request.seed, kept, timeout, code, rescorable, fits)

    def _settings(self, request: Request, scorers: Sequence[Scorer]) -> tuple[list[Identity], str]:
        """Identify what all candidates have in common under these scorers, and make a key of it."""
        job, options = self._job, self._options
        objects = [job.X, job.y, request.statistic]
        for scorer in scorers:
            objects += [
                calls_own_score(scorer.function) or scorer.function,
                *scorer.params.values(),
                *filter(None, [scorer.context]),
            ]
        common = list(map(self._identify, objects))
        return common, digest(
            [each.digest for each in common],
            [(scorer.name, *scorer.params) for scorer in scorers],
            (request.parts, request.raise_fit_errors, request.on_score_error, request.carry),
            (job.mirrors_sklearn, job.config.identity(), options.exact, options.shortcuts),
            library_versions(),
        )

    def _runs(self, splits: Splits, numbers: range, first: int) -> list[tuple[str, int, int]]:
        if isinstance(splits, Some):
            return self._runs(splits.whole, splits.numbers[numbers.start : numbers.stop], first)
        if isinstance(splits, Listed):
            return [(digest(splits[n]), at, at + 1) for at, n in enumerate(numbers, start=first)]
        # Resamples do not depend on how many are drawn, so more replicates can follow them.
        recipe = self._identify(getattr(splits, "draws", splits)).digest
        return [(digest(type(splits), recipe, numbers.start - first), first, first + len(numbers))]

    def _identify(self, thing: Any) -> Identity:
        if type(thing) in SCALARS:
            return Identity(repr(thing))
        return self.digester.identify(thing)

    def _clone(self, thing: Any) -> Any:
        """Leave out what an estimator has learnt, as its trials do."""
        if id(thing) not in self._clones:
            self._clones[id(thing)] = (clone(thing, safe=False), thing)
        return self._clones[id(thing)][0]


def _texts_for_own_code(candidate: Candidate) -> Mapping[str, Any]:
    """Pick the texts that are set on the user's own classes: each may name a file or a module."""
    texts = {k: v for k, v in candidate.params.items() if isinstance(v, str | os.PathLike)}
    if not texts:
        return {}
    owners = {"": candidate.estimator, **candidate.estimator.get_params(), **candidate.params}
    return {k: v for k, v in texts.items() if is_users_code(owners.get(k.rpartition("__")[0]))}
