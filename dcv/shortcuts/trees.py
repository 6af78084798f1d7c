"""Shortcuts that answer every size and depth of a tree or forest from one grown model."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from dcv.data.rows import is_plain_frame
from dcv.shortcuts.ensembles import both_kinds, names, with_likeliest
from dcv.shortcuts.protocol import BLOCK_BYTES, Answer, Decline, Fold, Params, Respond, Shortcut

_FORESTS = both_kinds("sklearn.ensemble.RandomForest", "sklearn.ensemble.ExtraTrees")
_PARAMETERS = names(
    """bootstrap ccp_alpha class_weight criterion max_depth max_features max_leaf_nodes max_samples
    min_impurity_decrease min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst
    n_estimators n_jobs oob_score random_state splitter verbose warm_start"""
)

# Up to these sizes of X, the overhead matters more than a second copy, or the forest's threads.
_SMALL_CELLS = 1_000_000
_TOO_SMALL_FOR_THREADS = 20_000

_UNLIMITED = np.iinfo(np.int32).max
# Whether the shortcut pays is judged before the data is seen, as if it had this many rows.
_TYPICAL_ROWS = 10_000


def _n_trees(params: Params) -> int:
    return int(params.get("n_estimators", 1))


@dataclass(frozen=True)
class _FittedForest:
    """A fitted forest or single tree, whose first trees can be averaged."""

    model: Any
    trees: list[Any]
    fewest_trees: int = 1  # a smaller forest would warn

    @classmethod
    def grow(cls, fold: Fold, member: int, **changes: Any) -> "_FittedForest":
        """Fit this member, with these parameters changed."""
        model = fold.build(member, **changes)
        if is_classifier(model) and np.shape(fold.y)[1:] not in ((), (1,)):
            raise Decline("there are several targets to classify")
        X = fold.X.copy() if issparse(fold.X) else fold.X  # `fit` sorts sparse indices in place
        if not hasattr(model, "n_estimators"):
            return cls(model, [model.fit(X, fold.y, **fold.fit_params).tree_])
        trees = _grow_forest(fold, model, X)
        return cls(model, trees, _fewest_for_out_of_bag(model) if model.oob_score else 1)

    def validated(self, X: Any) -> Any:
        """Convert `X` as trees take it. Raise where the model's `predict` would."""
        model = self.model
        rows = validate_data(
            model, X, reset=False, dtype=np.float32, accept_sparse="csr", ensure_all_finite=False
        )
        # Whether missing values are allowed depends on the release and the settings.
        if hasattr(model, "estimators_"):
            model.estimators_[0].apply(rows)
        else:
            model.apply(X)
        return rows

    def answers(
        self, wanted: list[tuple[int, int, int]], nodes: Callable[..., Any], methods: Sequence[str]
    ) -> Iterator[Answer]:
        """Yield an answer for each (member, variant of the trees, number of trees) wanted.

        `nodes` takes a tree, and gives the node of each row in each variant of that tree.
        """
        of_size = defaultdict(list)
        for member, variant, size in wanted:
            if size >= self.fewest_trees:
                of_size[size].append((member, variant))
        total: Any = 0.0
        # One tree after another, as scikit-learn adds them, so that ties fall alike.
        for size, tree in enumerate(self.trees[: max(of_size, default=0)], 1):
            total += tree.value.reshape(tree.node_count, -1).take(nodes(tree), axis=0)
            for member, variant in of_size.get(size, ()):
                yield self._answer(member, total[variant, None] / size, methods)

    def _answer(self, member: int, mean: np.ndarray, methods: Sequence[str]) -> Answer:
        classes = getattr(self.model, "classes_", None)
        if classes is None:
            return Answer([member], {"predict": mean[..., 0] if mean.shape[-1] == 1 else mean})
        responses = with_likeliest(mean, classes)
        return Answer([member], {method: responses[method] for method in methods}, classes)


def _fewest_for_out_of_bag(forest: Any) -> int:
    """Count the trees that it takes until every row was left out by one."""
    samples = forest.estimators_samples_
    always_drawn = samples[0]
    for size, rows in enumerate(samples, 1):
        always_drawn = np.intersect1d(always_drawn, rows)
        if not len(always_drawn):
            return size
    return len(samples)


def _grow_forest(fold: Fold, forest: Any, X: Any) -> list[Any]:
    """Grow the very trees that the forest's `fit` would, and return the `tree_` of each.

    On small data, most of that `fit` goes into cloning, seeding and dispatching each tree, which is
    left out where it safely can be. `forest` ends up fitted, though maybe with only its first tree.
    """
    plain = _plain_rows(fold, forest, X)
    if plain is None:
        return [tree.tree_ for tree in forest.fit(X, fold.y, **fold.fit_params).estimators_]
    n_trees, rng = forest.n_estimators, check_random_state(forest.random_state)
    start = rng.get_state(legacy=False)
    # The first tree is the library's, which so checks the input, and shows how it draws.
    forest.set_params(n_estimators=1, random_state=rng).fit(X, fold.y)
    rng.set_state(start)
    seeds = rng.randint(np.iinfo(np.int32).max, size=n_trees).tolist()
    with config_context(skip_parameter_validation=True, assume_finite=True):
        return list(_grow_trees(forest, plain, np.asarray(fold.y), seeds))


def _plain_rows(fold: Fold, forest: Any, X: Any) -> np.ndarray | None:
    """Convert `X` for trees if it is small, dense, finite and unweighted; else give None."""
    options = (getattr(forest, "class_weight", None), forest.monotonic_cst)
    if fold.fit_params or forest.oob_score or any(option is not None for option in options):
        return None
    is_serial = effective_n_jobs(forest.n_jobs) == 1
    try:
        if np.prod(np.shape(X)) > (_SMALL_CELLS if is_serial else _TOO_SMALL_FOR_THREADS):
            return None
        # Checking each column of a wide frame takes longer than growing a tree.
        return check_array(X.to_numpy(np.float32) if is_plain_frame(X) else X, dtype=np.float32)
    except (TypeError, ValueError):
        return None


def _grow_trees(forest: Any, X: np.ndarray, y: np.ndarray, seeds: list[int]) -> Iterator[Any]:
    """Yield the forest's first tree, and then grow one for each further seed."""
    first, first_rows = forest.estimators_[0], forest.estimators_samples_[0]
    y = np.unique(y.ravel(), return_inverse=True)[1] if is_classifier(forest) else y.astype(float)
    tree = copy.copy(first)
    # Seeding a generator again is far cheaper than making one.
    rng = tree.random_state = np.random.RandomState()

    def rows(seed: int) -> np.ndarray:
        rng.seed(seed)
        return rng.randint(0, len(X), len(first_rows))

    is_alike = not forest.bootstrap or np.array_equal(rows(seeds[0]), first_rows)
    if seeds[0] != first.random_state or not is_alike:
        raise Decline("this release of scikit-learn draws its trees in another way")
    yield first.tree_
    for seed in seeds[1:]:
        counts = np.bincount(rows(seed), minlength=len(X)) if forest.bootstrap else None
        rng.seed(seed)
        yield tree.fit(X, y, sample_weight=counts, check_input=False).tree_


class ForestSizes(Shortcut):
    """Shortcut for every size of a forest, whose trees draw their seeds in turn."""

    name = "forest sizes"
    estimators = _FORESTS
    varies = frozenset({"n_estimators"})
    knows = _PARAMETERS - varies
    fewest_members = 1  # even one forest is spared the overhead around each tree
    fit_params = frozenset({"sample_weight"})

    def objection(self, kind: type, params: Params) -> str | None:
        if params.get("verbose"):
            return "each fit reports its progress"
        if callable(params.get("oob_score")):
            return "each fit calls the out-of-bag metric"
        return None

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        sizes = [_n_trees(params) for params in members]
        forest = _FittedForest.grow(fold, sizes.index(max(sizes)))
        wanted = [(member, 0, size) for member, size in enumerate(sizes)]

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            rows = forest.validated(X)
            return forest.answers(wanted, lambda tree: tree.apply(rows)[None], methods)

        return respond


class _Shape(NamedTuple):
    """The two limits on a tree's growth that can be applied after it has grown."""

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
    fewest_members = 2
    estimators = _FORESTS + both_kinds("sklearn.tree.DecisionTree", "sklearn.tree.ExtraTree")
    varies = frozenset({"max_depth", "min_samples_split", "n_estimators"})
    knows = _PARAMETERS - varies

    def objection(self, kind: type, params: Params) -> str | None:
        if params["max_leaf_nodes"] is not None or params["ccp_alpha"]:
            return "with max_leaf_nodes or ccp_alpha, a split depends on the rest of the tree"
        if params["monotonic_cst"] is not None:
            return "it is not proven under monotonic constraints"
        return super().objection(kind, params)

    def pays(self, members: Sequence[Params]) -> bool:
        largest = {_Shape.of(p, _TYPICAL_ROWS): _n_trees(p) for p in sorted(members, key=_n_trees)}
        separate_cost = sum(size * shape.cost() for shape, size in largest.items())
        return max(largest.values()) * _Shape.covering(list(largest)).cost() < separate_cost

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        sizes = [_n_trees(params) for params in members]
        shapes = [_Shape.of(params, len(fold.y)) for params in members]
        deepest = _Shape.covering(shapes)._asdict()
        forest = _FittedForest.grow(fold, sizes.index(max(sizes)), **deepest)
        distinct = sorted(set(shapes))
        n_nodes = max(tree.node_count for tree in forest.trees)

        def respond(X: Any, methods: Sequence[str]) -> Iterator[Answer]:
            rows = forest.validated(X)
            n_cells = max(n_nodes, rows.shape[0] * forest.trees[0].value[0].size)
            at_once = max(1, BLOCK_BYTES // (8 * n_cells))
            for start in range(0, len(distinct), at_once):
                block = {shape: n for n, shape in enumerate(distinct[start : start + at_once])}
                wanted = [(m, block[s], sizes[m]) for m, s in enumerate(shapes) if s in block]
                yield from forest.answers(
                    wanted, partial(_leaves_when_cut, rows, np.array([*block])), methods
                )

        return respond


def _leaves_when_cut(X: Any, shapes: np.ndarray, tree: Any) -> np.ndarray:
    """Find the node at which each row ends, when the tree is cut to each shape."""
    parent_size = np.zeros(tree.node_count, np.intp)
    inner = tree.children_left >= 0
    parent_size[tree.children_left[inner]] = tree.n_node_samples[inner]
    parent_size[tree.children_right[inner]] = tree.n_node_samples[inner]
    is_kept = (tree.compute_node_depths() - 1 <= shapes[:, :1]) & (parent_size >= shapes[:, 1:])
    # Nodes are numbered depth first, so what is cut off directly follows the new leaf.
    last_kept = np.maximum.accumulate(is_kept * np.arange(tree.node_count), axis=1)
    return last_kept.take(tree.apply(X), axis=1)


SHORTCUTS = [TreeShapes(), ForestSizes()]
