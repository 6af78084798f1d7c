"""Every number of rounds of XGBoost's trees, from the longest run."""

from collections.abc import Iterator, Sequence
from typing import Any

from dcv.shortcuts.ensembles.sizes import Responses, SizesShortcut, both_kinds, names
from dcv.shortcuts.protocol import Params

_DEFAULT_ROUNDS = 100


class XGBoostRounds(SizesShortcut):
    name = "XGBoost rounds"
    estimators = both_kinds("xgboost.XGB")
    knows = names(
        """alpha base_score booster callbacks colsample_bylevel colsample_bynode colsample_bytree
        device early_stopping_rounds enable_categorical eta eval_metric feature_types
        feature_weights gamma grow_policy huber_slope importance_type interaction_constraints
        learning_rate max_bin max_cat_threshold max_cat_to_onehot max_delta_step max_depth
        max_leaves min_child_weight missing monotone_constraints multi_strategy n_jobs nthread
        num_class num_parallel_tree objective quantile_alpha random_state reg_alpha reg_lambda
        sampling_method scale_pos_weight seed subsample tree_method tweedie_variance_power
        use_label_encoder validate_parameters verbosity"""
    )

    def size_of(self, params: Params) -> Any:
        return _DEFAULT_ROUNDS if params[self.size] is None else params[self.size]

    def objection(self, kind: type, params: Params) -> str | None:
        if params["booster"] not in (None, "gbtree"):
            return "later rounds of this booster change earlier ones"
        if params["early_stopping_rounds"] is not None or params["callbacks"]:
            return "early stopping or a callback may steer the run"
        if callable(params["objective"]):
            return "the objective is not one of the named ones"
        if params["device"] not in (None, "cpu"):
            return "it is proven on the CPU only"
        return super().objection(kind, params)

    def stages(
        self, model: Any, X: Any, methods: Sequence[str], sizes: Sequence[int]
    ) -> Iterator[Responses]:
        # The margin is carried up to each size's last round. That round goes through the
        # model's own methods, which know how the objective turns a margin into a response.
        margin, done = None, 0
        for size in sizes:
            if size - 1 > done:
                rounds = (done, size - 1)
                margin = model.predict(
                    X, output_margin=True, base_margin=margin, iteration_range=rounds
                )
                done = size - 1
            yield {
                method: getattr(model, method)(X, base_margin=margin, iteration_range=(done, size))
                for method in methods
            }


SHORTCUTS = [XGBoostRounds()]
