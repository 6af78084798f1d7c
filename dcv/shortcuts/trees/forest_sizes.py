"""Every size of a forest, from the largest: each tree has a seed drawn in turn."""

from collections.abc import Iterator, Sequence
from typing import Any

from dcv.shortcuts.protocol import Answer, Fold, Params, Respond
from dcv.shortcuts.trees.fitted_forest import (
    FORESTS,
    PARAMETERS,
    FittedForest,
    TreesShortcut,
    n_trees,
)


class ForestSizes(TreesShortcut):
    name = "forest sizes"
    estimators = FORESTS
    varies = frozenset({"n_estimators"})
    knows = PARAMETERS - varies
    fewest_members = 1  # even one forest is spared the overhead around each tree

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        sizes = [n_trees(params) for params in members]
        grove = FittedForest.grow(fold, sizes.index(max(sizes)))
        places = [(member, 0, size) for member, size in enumerate(sizes)]

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            rows = grove.checked(X)
            return grove.answers(places, lambda tree: tree.apply(rows)[None], methods)

        return respond


SHORTCUTS = [ForestSizes()]
