"""Every `max_depth` and `min_samples_split` of a tree or forest, by cutting the deepest.

Both only decide whether a node is split, never how. But a tree draws its random numbers node
after node, so a cut tree is another draw from the same law, and not the same tree.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from dcv.shortcuts.ensembles.sizes import both_kinds
from dcv.shortcuts.protocol import BLOCK_BYTES, Answer, Fold, Params, Respond
from dcv.shortcuts.trees.fitted_forest import (
    FORESTS,
    PARAMETERS,
    FittedForest,
    TreesShortcut,
    n_trees,
)

_UNLIMITED = np.iinfo(np.int32).max
# Whether the shortcut pays is judged before the data is seen, as if it had this many rows.
_TYPICAL_ROWS = 10_000


class _Shape(NamedTuple):
    max_depth: int
    min_samples_split: int

    @classmethod
    def of(cls, params: Params, n_rows: int) -> "_Shape":
        fewest = params["min_samples_split"]
        if not isinstance(fewest, Integral):
            fewest = max(2, math.ceil(fewest * n_rows))
        return cls(int(params["max_depth"] or _UNLIMITED), int(fewest))

    @classmethod
    def covering(cls, shapes: Sequence["_Shape"]) -> "_Shape":
        return cls(max(s.max_depth for s in shapes), min(s.min_samples_split for s in shapes))

    def cost(self) -> float:
        """About the number of passes over the rows."""
        return 1 + min(self.max_depth, max(0, math.log2(_TYPICAL_ROWS / self.min_samples_split)))


class TreeShapes(TreesShortcut):
    name = "tree shapes"
    exact = False
    estimators = FORESTS + both_kinds("sklearn.tree.DecisionTree", "sklearn.tree.ExtraTree")
    varies = frozenset({"max_depth", "min_samples_split", "n_estimators"})
    knows = PARAMETERS - varies

    def objection(self, kind: type, params: Params) -> str | None:
        if params["max_leaf_nodes"] is not None or params["ccp_alpha"]:
            return "with max_leaf_nodes or ccp_alpha, a split depends on the rest of the tree"
        if params["monotonic_cst"] is not None:
            return "it is not proven under monotonic constraints"
        return super().objection(kind, params)

    def pays(self, members: Sequence[Params]) -> bool:
        largest = {_Shape.of(p, _TYPICAL_ROWS): n_trees(p) for p in sorted(members, key=n_trees)}
        apart = sum(size * shape.cost() for shape, size in largest.items())
        return max(largest.values()) * _Shape.covering(list(largest)).cost() < apart

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        sizes = [n_trees(params) for params in members]
        shapes = [_Shape.of(params, len(fold.y)) for params in members]
        grove = FittedForest.grow(
            fold, sizes.index(max(sizes)), **_Shape.covering(shapes)._asdict()
        )
        distinct = sorted(set(shapes))
        n_nodes = max(tree.node_count for tree in grove.trees)

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            rows = grove.checked(X)
            n_cells = max(n_nodes, rows.shape[0] * grove.trees[0].value[0].size)
            at_once = max(1, BLOCK_BYTES // (8 * n_cells))
            for start in range(0, len(distinct), at_once):
                block = {shape: n for n, shape in enumerate(distinct[start : start + at_once])}
                places = [(m, block[s], sizes[m]) for m, s in enumerate(shapes) if s in block]
                yield from grove.answers(places, partial(_ends, rows, np.array([*block])), methods)

        return respond


def _ends(X: Any, shapes: np.ndarray, tree: Any) -> np.ndarray:
    """The node at which each row ends, when the tree is cut to each shape."""
    parent_size = np.zeros(tree.node_count, np.intp)
    inner = tree.children_left >= 0
    parent_size[tree.children_left[inner]] = tree.n_node_samples[inner]
    parent_size[tree.children_right[inner]] = tree.n_node_samples[inner]
    is_kept = (tree.compute_node_depths() - 1 <= shapes[:, :1]) & (parent_size >= shapes[:, 1:])
    # Nodes are numbered depth first, so what is cut off directly follows the new leaf.
    last_kept = np.maximum.accumulate(is_kept * np.arange(tree.node_count), axis=1)
    return last_kept.take(tree.apply(X), axis=1)


SHORTCUTS = [TreeShapes()]
