"""What ensembles share: a smaller one is the beginning of a larger one with the same seed."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from dcv.shortcuts.protocol import Answer, Fold, Params, Respond, Shortcut

Responses = Mapping[str, np.ndarray]


def both_kinds(*stems: str) -> tuple[str, ...]:
    return tuple(f"{stem}{kind}" for stem in stems for kind in ("Classifier", "Regressor"))


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


class SizesShortcut(Shortcut):
    """Fits the largest member, and reads the others off on the way through it."""

    size: ClassVar[str] = "n_estimators"
    varies = frozenset({size})
    fit_params = frozenset({"sample_weight"})

    def size_of(self, params: Params) -> Any:
        return params[self.size]

    def objection(self, kind: type, params: Params) -> str | None:
        size, verbose = self.size_of(params), params.get("verbose", 0)
        if not isinstance(size, Integral) or int(size) < 1:
            return f"{self.size} is not a positive integer"
        if not isinstance(verbose, Integral | np.bool_) or int(verbose) > 0:
            return "each fit reports its progress"
        return None

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        of_size: dict[int, list[int]] = defaultdict(list)
        for member, params in enumerate(members):
            of_size[int(self.size_of(params))].append(member)
        sizes = sorted(of_size)
        model = self.fit_largest(fold, of_size[sizes[-1]][0])

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            for size, responses in zip(sizes, self.stages(model, X, methods, sizes), strict=True):
                blocks = {method: responses[method][None] for method in methods}
                for member in of_size[size]:
                    yield Answer([member], blocks, getattr(model, "classes_", None))

        return respond

    def fit_largest(self, fold: Fold, member: int) -> Any:
        return fold.fit(member)

    @abstractmethod
    def stages(
        self, model: Any, X: Any, methods: Sequence[str], sizes: Sequence[int]
    ) -> Iterator[Responses]:
        """The responses at each of the ascending `sizes`."""


def at_sizes(stages: Iterable[Any], sizes: Sequence[int]) -> Iterator[Any]:
    """The stages with these ascending numbers. An ensemble that ended early stays at its last."""
    wanted, n_given = set(sizes), 0
    for size, stage in enumerate(stages, 1):
        if size in wanted:
            n_given += 1
            yield stage
    yield from repeat(stage, len(sizes) - n_given)


def with_likeliest(probabilities: np.ndarray, classes: np.ndarray) -> Responses:
    return {"predict_proba": probabilities, "predict": classes[probabilities.argmax(axis=-1)]}
