"""What the shortcuts for trees and forests share: grow once, then average the first trees."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from dcv.shortcuts.ensembles.sizes import both_kinds, names, with_likeliest
from dcv.shortcuts.protocol import Answer, Decline, Fold, Params, Shortcut
from dcv.shortcuts.trees.forest_growth import grow_forest

FORESTS = both_kinds("sklearn.ensemble.RandomForest", "sklearn.ensemble.ExtraTrees")
PARAMETERS = names(
    """bootstrap ccp_alpha class_weight criterion max_depth max_features max_leaf_nodes max_samples
    min_impurity_decrease min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst
    n_estimators n_jobs oob_score random_state splitter verbose warm_start"""
)


class TreesShortcut(Shortcut):
    fit_params = frozenset({"sample_weight"})

    def objection(self, kind: type, params: Params) -> str | None:
        if params.get("verbose"):
            return "each fit reports its progress"
        if callable(params.get("oob_score")):
            return "each fit calls the out-of-bag metric"
        return None


def n_trees(params: Params) -> int:
    return int(params.get("n_estimators", 1))


@dataclass(frozen=True)
class FittedForest:
    """The trees of a forest, or a single tree."""

    model: Any
    trees: list[Any]
    fewest_trees: int = 1  # a smaller forest would warn

    @classmethod
    def grow(cls, fold: Fold, member: int, **changes: Any) -> "FittedForest":
        model = fold.build(member, **changes)
        if is_classifier(model) and np.shape(fold.y)[1:] not in ((), (1,)):
            raise Decline("there are several targets to classify")
        X = fold.X.copy() if issparse(fold.X) else fold.X  # `fit` sorts sparse indices in place
        if not hasattr(model, "n_estimators"):
            return cls(model, [model.fit(X, fold.y, **fold.fit_params).tree_])
        trees = grow_forest(fold, model, X)
        return cls(model, trees, _fewest_for_out_of_bag(model) if model.oob_score else 1)

    def checked(self, X: Any) -> Any:
        """X as trees take it. Raises where the model's `predict` would."""
        rows = validate_data(
            self.model,
            X,
            reset=False,
            dtype=np.float32,
            accept_sparse="csr",
            ensure_all_finite=False,
        )
        # Whether missing values are allowed depends on the release and the settings.
        if hasattr(self.model, "estimators_"):
            self.model.estimators_[0].apply(rows)
        else:
            self.model.apply(X)
        return rows

    def answers(
        self,
        places: Sequence[tuple[int, int, int]],
        nodes: Callable[[Any], np.ndarray],
        methods: Sequence[str],
    ) -> Iterator[Answer]:
        """`nodes` takes a tree, and gives the node of each row in each variant of that tree.

        A place is a member, its variant and its number of trees.
        """
        of_size = defaultdict(list)
        for member, variant, size in places:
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
    """How many trees it takes until every row was left out by one."""
    samples = forest.estimators_samples_
    always_drawn = samples[0]
    for size, rows in enumerate(samples, 1):
        always_drawn = np.intersect1d(always_drawn, rows)
        if not len(always_drawn):
            return size
    return len(samples)
