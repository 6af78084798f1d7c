"""Grows the very trees that a forest's or a tree's `fit` would, without the work around each.

On small data, most of such a fit goes into cloning, seeding and checking. Here the input is checked
once, by a small public fit, whose tree must come out the same by the private route.
"""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse, vstack
from sklearn.base import clone, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from dcv.core.sklearn_private import TreeBuilder, TreeSettings
from dcv.shortcuts.protocol import BLOCK_BYTES, Decline, Fold, Params

UNLIMITED = np.iinfo(np.int32).max
# The check is grown twice on all rows, so it has few levels and tries one feature for each split.
_CHECK = {"max_depth": 3, "max_features": 1, "ccp_alpha": 0.0, "random_state": 0}


def tree_seeds(model: Any, spare: np.random.RandomState) -> list[int]:
    """Draw the seeds that an unfitted model's trees would get. `spare` may be seeded anew."""
    seed = model.random_state
    if isinstance(seed, Integral):
        spare.seed(int(seed))
        seed = spare
    return (
        check_random_state(seed).randint(UNLIMITED, size=getattr(model, "n_estimators", 1)).tolist()
    )


class ScoredRows(NamedTuple):
    """All the rows that are scored, in one table."""

    X: Any
    parts: list[slice]


class TreeGrower:
    """A fold's rows, ready for the trees of all models that differ only in their shapes."""

    def __init__(self, model: Any, fold: Fold) -> None:
        """Take an unfitted model, which is left as it is."""
        if is_classifier(model) and np.shape(fold.y)[1:] not in ((), (1,)):
            raise Decline("there are several targets to classify")
        self._is_forest = hasattr(model, "n_estimators")
        small = clone(model).set_params(**_CHECK)
        if self._is_forest:
            small.set_params(n_estimators=1, oob_score=False, n_jobs=None)
        self.rng = np.random.RandomState()  # for the thread that made the grower
        (seed,), params = tree_seeds(small, self.rng), small.get_params(deep=False)
        X = fold.X.copy() if issparse(fold.X) else fold.X  # `fit` sorts sparse indices in place
        self._model = small.fit(X, fold.y, **fold.fit_params)
        self.classes = getattr(small, "classes_", None)
        self._first = small.estimators_[0] if self._is_forest else small
        X = self._converted(X, "csc")
        X = X.sorted_indices() if issparse(X) else np.asfortranarray(X)  # trees read by column
        y = np.asarray(fold.y).reshape(X.shape[0], -1)
        y = y if self.classes is None else np.searchsorted(self.classes, y)
        self.shape = X.shape
        self._drawn: dict[int, tuple[int, Any]] = {}
        self._builder = TreeBuilder(small, self._first, X, y, fold.y, **fold.fit_params)
        grown = self.grow(self.settings(params), seed, self.rng)
        if not all(map(np.array_equal, _arrays_of(grown), _arrays_of(self._first.tree_))):
            raise Decline("this release of scikit-learn grows its trees in another way")

    def settings(self, params: Params) -> TreeSettings:
        """Turn shares and names into the counts that they mean on these rows."""
        n_rows, n_features = self.shape
        leaf, split = (
            int(size) if isinstance(size, Integral) else math.ceil(size * n_rows)
            for size in (params["min_samples_leaf"], params["min_samples_split"])
        )
        features = params["max_features"]
        if isinstance(features, str):
            features = {"sqrt": np.sqrt, "log2": np.log2}[features](n_features)
        elif not isinstance(features, Integral):
            features = n_features * (1 if features is None else features)
        return TreeSettings(
            max(1, int(features)),
            max(split, 2 * leaf),
            leaf,
            params["min_weight_fraction_leaf"],
            params["min_impurity_decrease"],
            int(params["max_depth"] or UNLIMITED),
            params["max_leaf_nodes"],
        )

    def grow(self, settings: TreeSettings, seed: int, rng: np.random.RandomState) -> Any:
        """Grow one tree. `rng` is seeded anew, which is far cheaper than making one."""
        if (drawn := self._drawn.get(seed)) is None:
            weights, start = self._builder.weights_of_tree(seed, rng), seed
            if self._is_forest:
                rng.seed(seed)
                start = rng.randint(UNLIMITED)
            drawn = start, None if weights is None else np.ascontiguousarray(weights, np.float64)
            if 8 * self.shape[0] * len(self._drawn) < BLOCK_BYTES:  # other families draw the same
                self._drawn[seed] = drawn
        return self._builder.build(settings, *drawn)

    def fewest_for_out_of_bag(self, seeds: list[int]) -> int:
        """Count the trees that it takes until every row was left out by one. Fewer would warn."""
        if not (self._model.bootstrap and self._builder.has_positive_weights):
            raise Decline("out-of-bag scores may fail or warn")
        always_drawn, rng = np.ones(self.shape[0], bool), np.random.RandomState()
        for size, seed in enumerate(seeds, 1):
            always_drawn &= self._builder.weights_of_tree(seed, rng) > 0
            if not always_drawn.any():
                return size
        raise Decline("some rows are never out of bag, so each fit warns")

    def scored_rows(self, parts: list[Any]) -> ScoredRows:
        """Convert and join rows as trees take them. Raise where the model's `predict` would."""
        tables = [self._converted(X, "csr") for X in parts]
        # Whether missing values are allowed depends on the release and the settings.
        for given, converted in zip(parts, tables, strict=True):
            self._first.apply(converted if self._is_forest else given)
        ends = np.cumsum([X.shape[0] for X in tables]).tolist()
        joined = vstack(tables, format="csr") if issparse(tables[0]) else np.vstack(tables)
        return ScoredRows(joined, list(map(slice, [0, *ends], ends)))

    def _converted(self, X: Any, layout: str) -> Any:
        return validate_data(
            self._model,
            X,
            reset=False,
            dtype=np.float32,
            accept_sparse=layout,
            ensure_all_finite=False,
        )


def _arrays_of(tree: Any) -> Iterator[np.ndarray]:
    yield from (tree.feature, tree.threshold, tree.weighted_n_node_samples, tree.value)
