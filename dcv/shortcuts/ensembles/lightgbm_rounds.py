"""Every number of rounds of LightGBM, from the longest run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcv.shortcuts.ensembles.sizes import Responses, SizesShortcut, both_kinds, names
from dcv.shortcuts.protocol import Decline, Fold, Params

_REGRESSIONS = names(
    """regression regression_l1 regression_l2 l1 l2 mae mse rmse huber fair quantile mape poisson
    gamma tweedie"""
)
_OBJECTIVES = {
    "LGBMClassifier": (None, "binary", "multiclass", "softmax"),
    "LGBMRegressor": (None, *_REGRESSIONS),
}


@dataclass(frozen=True)
class _Run:
    model: Any
    classes_: np.ndarray | None
    # After each round, how many were kept. One that finds no split is dropped, yet the next,
    # with other rows or columns, may find one.
    n_kept: list[int]


class LightGBMRounds(SizesShortcut):
    name = "LightGBM rounds"
    estimators = both_kinds("lightgbm.LGBM")
    knows = names(
        """alpha bagging_fraction bagging_freq boosting_type class_weight colsample_bytree
        deterministic extra_trees feature_fraction force_col_wise force_row_wise importance_type
        is_unbalance lambda_l1 lambda_l2 learning_rate max_bin max_depth metric min_child_samples
        min_child_weight min_data_in_leaf min_split_gain n_jobs num_leaves num_threads objective
        random_state reg_alpha reg_lambda scale_pos_weight seed subsample subsample_for_bin
        subsample_freq tweedie_variance_power verbose verbosity"""
    )

    def objection(self, kind: type, params: Params) -> str | None:
        if params["boosting_type"] not in ("gbdt", "goss"):
            return "later rounds of this boosting type change the weight of earlier ones"
        if params["objective"] not in _OBJECTIVES[kind.__name__]:
            return "it does not know the objective"
        return super().objection(kind, params)

    def fit_largest(self, fold: Fold, member: int) -> _Run:
        n_kept: list[int] = []
        model = fold.build(member).fit(
            fold.X,
            fold.y,
            callbacks=[lambda progress: n_kept.append(progress.model.current_iteration())],
            **fold.fit_params,
        )
        classes = getattr(model, "classes_", None)
        if classes is not None and len(classes) < 2:
            raise Decline("there is only one class")
        return _Run(model, classes, n_kept)

    def stages(
        self, model: _Run, X: Any, methods: Sequence[str], sizes: Sequence[int]
    ) -> Iterator[Responses]:
        # Adding on to the last size's sum would round otherwise, which can make or break a tie.
        for size in sizes:
            n_kept = model.n_kept[size - 1]
            yield {m: getattr(model.model, m)(X, num_iteration=n_kept) for m in methods}


SHORTCUTS = [LightGBMRounds()]
