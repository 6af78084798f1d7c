"""From the [design] of a study to its `cv`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sklearn.model_selection as sk

from dcv.cli.spec import MOST_REPLICATES, MOST_SPLITS, DesignSection, check_limit, given
from dcv.core.seeds import derive_seed
from dcv.data.table import Table
from dcv.splits import Holdout, Rolling
from dcv.splits.safe import DEFAULT_FOLDS, Pair, safe_splits

_KEYS = {
    "folds": ("folds", "repeats"),
    "holdout": ("test_size",),
    "shuffle": ("test_size", "repeats"),
    "rolling": ("folds", "test_size", "train_size", "gap", "step", "horizon"),
    "bootstrap": ("replicates", "stratify", "estimates"),
}
_TEST_SIZE, _SHUFFLES, _REPLICATES = 0.2, 10, 1000


def count_splits(design: DesignSection) -> int:
    """Count the splits, and check that the design's keys suit its kind and the limits."""
    keys = _KEYS[design.kind]
    if key := min(given(design).keys() - {"kind", *keys}, default=None):
        raise ValueError(f"A design of kind {design.kind!r} takes {', '.join(keys)}; not {key}.")
    if design.kind == "bootstrap":
        check_limit(n_splits := design.replicates or _REPLICATES, MOST_REPLICATES, "replicates")
        return n_splits
    n_folds = design.folds or (DEFAULT_FOLDS if "folds" in keys else 1)
    n_splits = n_folds * (design.repeats or (_SHUFFLES if design.kind == "shuffle" else 1))
    check_limit(n_splits, MOST_SPLITS, "splits")
    return n_splits


def splitter(
    design: DesignSection, classifies: bool, has_groups: bool, in_time: bool, seed: int
) -> Any:
    n_folds, n_splits = design.folds or DEFAULT_FOLDS, count_splits(design)
    if design.kind == "rolling":
        lengths = {k: v for k, v in given(design).items() if k not in ("kind", "folds")}
        return Rolling(n_folds, **lengths)
    if design.kind == "folds" and n_splits == n_folds:
        return n_folds
    if in_time:
        raise ValueError(
            "These rows are in time, and repeated or random splits would train on the future. "
            "Use plain folds or rolling windows, or pass --no-time if order does not matter."
        )
    test_size: Any = _TEST_SIZE if design.test_size is None else design.test_size
    if design.kind == "holdout":
        return Holdout(test_size, seed, stratify=classifies)
    if design.kind == "shuffle":
        plain = sk.StratifiedShuffleSplit if classifies else sk.ShuffleSplit
        kind = sk.GroupShuffleSplit if has_groups else plain
        return kind(n_splits, test_size=test_size, random_state=seed)
    if has_groups:
        return RepeatedGroupFolds(n_folds, n_splits // n_folds, classifies, seed)
    kind = sk.RepeatedStratifiedKFold if classifies else sk.RepeatedKFold
    return kind(n_splits=n_folds, n_repeats=design.repeats, random_state=seed)


@dataclass
class RepeatedGroupFolds:
    n_folds: int
    n_repeats: int
    classifies: bool
    seed: int

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_folds * self.n_repeats

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Pair]:
        for repeat in range(self.n_repeats):
            seed = derive_seed(self.seed, repeat)
            folds = safe_splits(self.n_folds, Table(X, y, groups), self.classifies, seed)
            yield from ((folds[n].train, folds[n].test) for n in range(len(folds)))
