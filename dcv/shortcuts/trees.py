"""Shortcuts that answer many trees or forests, growing each distinct tree once.

Trees are scored as they are grown and then dropped, unless a later family could use them.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs

from dcv.core.cores import granted_cores
from dcv.core.sklearn_private import TreeSettings, pruned_tree
from dcv.shortcuts.ensembles import with_likeliest
from dcv.shortcuts.growth import UNLIMITED, ScoredRows, TreeGrower, tree_seeds
from dcv.shortcuts.limits import is_same_fit, note_unreached, tree_limits, tree_reach
from dcv.shortcuts.memo import remembered
from dcv.shortcuts.protocol import (
    Answer,
    Fold,
    Params,
    SumShortcut,
    both_kinds,
    names,
    reports_progress,
)

_FORESTS = both_kinds("sklearn.ensemble.RandomForest", "sklearn.ensemble.ExtraTrees")
_TREES = both_kinds("sklearn.tree.DecisionTree", "sklearn.tree.ExtraTree")
# These bear on the checks, the targets or the weights. The others only shape the trees.
_OF_GROWER = names("bootstrap class_weight criterion max_samples monotonic_cst splitter warm_start")
_PARAMETERS = _OF_GROWER | {*TreeSettings._fields, *names("ccp_alpha n_estimators n_jobs")}
_PARAMETERS |= {"oob_score", "random_state", "verbose"}

_BYTES_OF_NODE = 64
_FEWEST_ROWS_FOR_THREADS, _ROWS_FOR_A_TASK = 500, 20_000
# Whether cutting pays is judged before the data is seen, as if it had this many rows.
_TYPICAL_ROWS = 10_000

_Wanted = dict[Any, dict[int, list[int]]]  # members, by variant and then by number of trees


def _n_trees(params: Params) -> int:
    return int(params.get("n_estimators", 1))


class ForestSizes(SumShortcut):
    """Shortcut for every size of a forest, whose trees draw their seeds in turn, and its prunings.

    A tree that stayed under its limits is kept for the families with looser ones.
    """

    name = "forest sizes"
    estimators = _FORESTS
    varies = frozenset({"ccp_alpha", "n_estimators"})
    knows = _PARAMETERS - varies
    fewest_members = 1  # even one forest is spared the overhead around each tree
    fit_params = frozenset({"sample_weight"})
    uses_memo = averages = True
    sizes = frozenset({"n_estimators"})

    def objection(self, kind: type, params: Params) -> str | None:
        if callable(params.get("oob_score")):
            return "each fit calls the out-of-bag metric"
        return reports_progress(params)

    def fixed(self, params: Params) -> dict[str, Any]:
        # Only the data can tell whether these two round alike.
        features = "sqrt" if params["max_features"] == "log2" else params["max_features"]
        return super().fixed(params) | {"max_features": features}

    def limits(self, params: Params) -> dict[str, float]:
        return tree_limits(params)

    def variant(self, params: Params, grower: TreeGrower) -> Hashable:
        """Describe what a member makes of a grown tree."""
        return params["ccp_alpha"]

    def values(self, tree: Any, leaves: np.ndarray, X: Any) -> Callable[[Any], np.ndarray]:
        """Make a function that gives a variant's values on `X`, whose `leaves` are known."""

        def of_variant(ccp_alpha: float) -> np.ndarray:
            if not ccp_alpha:
                return _values_at(tree, leaves)
            pruned = pruned_tree(tree, ccp_alpha)
            return _values_at(pruned, pruned.apply(X))

        return of_variant

    def to_grow(self, members: Sequence[Params], grower: TreeGrower) -> list[TreeSettings]:
        """Give the settings of the trees from which each member is made."""
        return list(map(grower.settings, members))

    def size_of_sums(self, members: Sequence[Params]) -> tuple[int, int]:
        telling = sorted(self.varies - {"n_estimators"} | {"max_features"})
        return max(map(_n_trees, members)), len({tuple(map(p.get, telling)) for p in members})

    def terms(
        self, members: Sequence[Params], fold: Fold, parts: list[Any], some: range
    ) -> "_TreeValues":
        sizes = list(map(_n_trees, members))
        model = fold.build(sizes.index(max(sizes)))

        def prepare() -> tuple[TreeGrower, ScoredRows, dict[Any, Any]]:
            grower = TreeGrower(model, fold)
            return grower, grower.scored_rows(parts), {}

        key = {name: members[0].get(name) for name in sorted(_OF_GROWER)}
        grower, rows, kept = remembered(fold, TreeGrower, key, prepare)
        seeds = tree_seeds(model, grower.rng)
        fewest = grower.fewest_for_out_of_bag(seeds) if members[0].get("oob_score") else 1
        growth = _Growth(fold, grower, rows.X, kept, members[0])
        wanted: dict[TreeSettings, _Wanted] = {}
        for member, settings in enumerate(self.to_grow(members, grower)):
            if sizes[member] >= fewest:
                variant = self.variant(members[member], grower)
                of_size = wanted.setdefault(settings, {}).setdefault(variant, {})
                of_size.setdefault(sizes[member], []).append(member)
        if 0 < len(wanted) < len({params["max_features"] for params in members}):
            fold.savings.add("same model: max_features gives the same number of features")

        def values(settings: TreeSettings) -> Iterator[Callable[[Any], np.ndarray]]:
            n_trees = min(some.stop, max(map(max, wanted[settings].values())))
            for tree, leaves in growth.trees(settings, seeds[some.start : n_trees]):
                yield self.values(tree, leaves, rows.X)

        return _TreeValues([*wanted.values()], [*map(values, wanted)], grower.classes, rows.parts)

    def added(
        self, terms: Sequence["_TreeValues"], methods: Sequence[str]
    ) -> Iterator[tuple[int, Answer]]:
        wanted, _, classes, parts = terms[0]
        for forest, variants in enumerate(wanted):
            trees = chain.from_iterable(each.values[forest] for each in terms)
            for alike, mean in _running_means(trees, variants):
                for part, some in enumerate(parts):
                    responses = _responses(mean[None, some], classes, methods)
                    yield from ((part, Answer([member], responses, classes)) for member in alike)


class _TreeValues(NamedTuple):
    """What some trees give on the scored rows. A family may need more than one forest."""

    wanted: list[_Wanted]  # by forest
    values: list[Iterable[Callable[[Any], np.ndarray]]]  # by forest, by tree, and then by variant
    classes: Any
    parts: list[slice]

    def complete(self) -> "_TreeValues":
        """Grow the trees now, and keep only their values."""
        values: list[Any] = [
            [{variant: tree(variant) for variant in variants}.get for tree in trees]
            for variants, trees in zip(self.wanted, self.values, strict=True)
        ]
        return self._replace(values=values)


class _Growth(NamedTuple):
    """Gives a family its trees: those that earlier families have kept, or else new ones."""

    fold: Fold
    grower: TreeGrower
    X: Any  # the rows that are scored
    kept: dict[Any, Any]  # by settings other than limits, and then by seed
    params: Params

    def trees(self, settings: TreeSettings, seeds: list[int]) -> Iterator[tuple[Any, np.ndarray]]:
        """Yield each seed's tree, and the leaf of each scored row."""
        limits = tree_limits(settings._asdict())
        others = settings._replace(min_samples_split=0, max_depth=0, max_leaf_nodes=len(limits))
        for stale in [key for key in self.kept if key[1:] != others[1:]]:
            del self.kept[stale]
        kept = self.kept.setdefault(others, {})
        # Later families have looser limits: these, and no others, may be looser than here.
        loosest = {"min_samples_split": 1 - 2 * settings.min_samples_leaf, "max_depth": UNLIMITED}
        loosened = [name for name in limits if limits[name] != loosest.get(name)]
        first = {"min_samples_split": limits["min_samples_split"]}

        def tree_of(seed: int, rng: np.random.RandomState) -> tuple[Any, np.ndarray]:
            earlier = kept[seed] = [e for e in kept.get(seed, ()) if is_same_fit(e[0], e[1], first)]
            for given, reached, tree, leaves in reversed(earlier):
                if is_same_fit(given, reached, limits):
                    note_unreached(self.fold, given, limits)
                    return tree, tree.apply(self.X) if leaves is None else leaves
            tree = self.grower.grow(settings, seed, rng)
            leaves = tree.apply(self.X)
            if loosened:
                reached = tree_reach(tree, settings.max_depth, settings.min_samples_leaf)
                if any(reached[name] < limits[name] for name in loosened):
                    is_small = leaves.nbytes < _BYTES_OF_NODE * tree.node_count
                    earlier.append((limits, reached, tree, leaves if is_small else None))
            return tree, leaves

        # The builder lets go of the GIL, so threads can fill the cores that would be idle.
        n_threads = min(
            max(effective_n_jobs(self.params.get("n_jobs")), granted_cores()), len(seeds)
        )
        if n_threads < 2 or self.grower.shape[0] < _FEWEST_ROWS_FOR_THREADS:
            return (tree_of(seed, self.grower.rng) for seed in seeds)
        return _in_threads(tree_of, seeds, n_threads, _ROWS_FOR_A_TASK // self.grower.shape[0])


def _in_threads(
    work: Callable[[int, Any], Any], seeds: list[int], n_threads: int, at_once: int
) -> Iterator[Any]:
    """Yield `work(seed, generator)` in the seeds' order, with only a few results waiting."""
    own, at_once = threading.local(), max(1, min(at_once, len(seeds) // (4 * n_threads)))

    def start() -> None:
        own.rng = np.random.RandomState()

    def work_on(some: list[int]) -> list[Any]:
        return [work(seed, own.rng) for seed in some]

    with ThreadPoolExecutor(n_threads, initializer=start) as pool:
        waiting: deque[Future[list[Any]]] = deque()
        for at in range(0, len(seeds), at_once):
            waiting.append(pool.submit(work_on, seeds[at : at + at_once]))
            if len(waiting) > 2 * n_threads:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()


def _values_at(tree: Any, nodes: np.ndarray) -> np.ndarray:
    return tree.value.reshape(tree.node_count, -1).take(nodes, axis=0)


def _running_means(
    trees: Iterator[Callable[[Any], np.ndarray]], variants: _Wanted
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield members with their mean value. Trees are added in turn, so that ties fall alike."""
    totals: dict[Any, Any] = dict.fromkeys(variants, 0.0)
    largest = {variant: max(of_size) for variant, of_size in variants.items()}
    for size, values in enumerate(trees, 1):
        for variant in list(totals):
            totals[variant] += values(variant)
            if size in variants[variant]:
                yield variants[variant][size], totals[variant] / size
            if size == largest[variant]:
                del totals[variant]


def _responses(mean: np.ndarray, classes: Any, methods: Sequence[str]) -> dict[str, np.ndarray]:
    if classes is None:
        return {"predict": mean[..., 0] if mean.shape[-1] == 1 else mean}
    responses = with_likeliest(mean, classes)
    return {method: responses[method] for method in methods}


class SingleTrees(ForestSizes):
    """Shortcut for several trees on the same rows, and every pruning of each."""

    name = "single trees"
    estimators = _TREES
    fewest_members = 3  # the rows are prepared by a small fit


class _Shape(NamedTuple):
    """The two limits on a tree's growth that can be applied after it has grown."""

    max_depth: int
    min_samples_split: int

    @classmethod
    def of(cls, params: Params, n_rows: int) -> "_Shape":
        fewest = params["min_samples_split"]
        if not isinstance(fewest, Integral):
            fewest = max(2, math.ceil(fewest * n_rows))
        return cls(int(params["max_depth"] or UNLIMITED), int(fewest))

    @classmethod
    def covering(cls, shapes: Sequence["_Shape"]) -> "_Shape":
        """Return the smallest shape from which all of these can be cut."""
        return cls(max(s.max_depth for s in shapes), min(s.min_samples_split for s in shapes))

    def cost(self) -> float:
        """Estimate the number of passes over the rows that growing takes."""
        return 1 + min(self.max_depth, max(0, math.log2(_TYPICAL_ROWS / self.min_samples_split)))


class TreeShapes(ForestSizes):
    """Shortcut for every `max_depth` and `min_samples_split`, by cutting the deepest tree.

    Both only decide whether a node is split, never how. But a tree draws its random numbers node
    after node, so a cut tree is another draw from the same law, and not the same tree.
    """

    name = "tree shapes"
    exact = False
    estimators = _FORESTS + _TREES
    varies = frozenset({"max_depth", "min_samples_split", "n_estimators"})
    knows = _PARAMETERS - varies

    def objection(self, kind: type, params: Params) -> str | None:
        if params["max_leaf_nodes"] is not None or params["ccp_alpha"]:
            return "with max_leaf_nodes or ccp_alpha, a split depends on the rest of the tree"
        if params["monotonic_cst"] is not None:
            return "it is not proven under monotonic constraints"
        return super().objection(kind, params)

    def draws(self, params: Params) -> bool:
        return True

    def pays(self, members: Sequence[Params]) -> bool:
        largest = {_Shape.of(p, _TYPICAL_ROWS): _n_trees(p) for p in sorted(members, key=_n_trees)}
        separate_cost = sum(size * shape.cost() for shape, size in largest.items())
        return max(largest.values()) * _Shape.covering(list(largest)).cost() < separate_cost

    def variant(self, params: Params, grower: TreeGrower) -> Hashable:
        return _Shape.of(params, grower.shape[0])

    def to_grow(self, members: Sequence[Params], grower: TreeGrower) -> list[TreeSettings]:
        deepest = _Shape.covering([_Shape.of(params, grower.shape[0]) for params in members])
        return [grower.settings({**params, **deepest._asdict()}) for params in members]

    def values(self, tree: Any, leaves: np.ndarray, X: Any) -> Callable[[Any], np.ndarray]:
        parent_size = np.zeros(tree.node_count, np.intp)
        inner = tree.children_left >= 0
        parent_size[tree.children_left[inner]] = tree.n_node_samples[inner]
        parent_size[tree.children_right[inner]] = tree.n_node_samples[inner]
        depths, numbers = tree.compute_node_depths() - 1, np.arange(tree.node_count)

        def of_variant(shape: _Shape) -> np.ndarray:
            is_kept = (depths <= shape.max_depth) & (parent_size >= shape.min_samples_split)
            # Nodes are numbered depth first, so what is cut off directly follows the new leaf.
            return _values_at(tree, np.maximum.accumulate(is_kept * numbers).take(leaves))

        return of_variant


SHORTCUTS = [TreeShapes(), ForestSizes(), SingleTrees()]
