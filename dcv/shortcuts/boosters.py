"""Shortcuts for XGBoost, LightGBM and CatBoost: every number of rounds from one fit.

The first two also bin a split's rows only once, and pass on a fit whose limits were not reached.
"""

import copy
import functools
import math
import re
import sys
from collections.abc import Iterator, Sequence
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from dcv.data.rows import is_plain_frame
from dcv.shortcuts.ensembles import BINNED_ONCE, SizesShortcut, Stages
from dcv.shortcuts.limits import Limits
from dcv.shortcuts.memo import remembered
from dcv.shortcuts.protocol import Decline, Fold, Params, Respond, both_kinds, names

_XGBOOST_DEFAULT_ROUNDS, _XGBOOST_DEFAULT_DEPTH = 100, 6
_XGBOOST_BINS = names(
    """booster device enable_categorical feature_types feature_weights max_bin missing n_jobs
    tree_method"""
)
_XGBOOST_BY_NAME = ("feature_types", "interaction_constraints", "monotone_constraints")


def _are_counts(*values: Any, least: int) -> bool:
    """Whether these are whole numbers in the range that the libraries take."""
    return all(isinstance(value, Integral) and least <= int(value) <= 2**17 for value in values)


class XGBoostRounds(SizesShortcut):
    """Shortcut for every number of rounds of XGBoost's trees."""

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
        use_label_encoder validate_parameters verbosity lambda min_split_loss
        disable_default_eval_metric max_cached_hist_node seed_per_iteration silent predictor
        verbose"""
    )
    fit_params = names("sample_weight verbose")
    uses_memo = True

    def size_of(self, params: Params) -> Any:
        return _XGBOOST_DEFAULT_ROUNDS if params[self.size] is None else params[self.size]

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

    def limits(self, params: Params) -> dict[str, float]:
        depth = _XGBOOST_DEFAULT_DEPTH if params["max_depth"] is None else params["max_depth"]
        # The exact method prunes a grown tree, which hides how deep it went.
        is_plain = params["tree_method"] != "exact" and params["multi_strategy"] is None
        return {"max_depth": depth} if is_plain and _are_counts(depth, least=1) else {}

    def reach(self, model: Any) -> Iterator[Limits]:
        for one_round in model.get_booster():
            for text in one_round.get_dump():  # each node is indented by its depth
                yield {"max_depth": max(map(len, re.findall(r"^\t*", text, re.MULTILINE)))}

    def fit_largest(self, fold: Fold, member: int, params: Params) -> Any:
        model = fold.build(member)
        if params["tree_method"] not in (None, "auto", "hist"):
            return model.fit(fold.X, fold.y, **fold.fit_params)
        create, settings = model._create_dmatrix, [params.get(name) for name in _XGBOOST_BINS]
        # Each round and each prediction compares the columns' names, which rivals a small round.
        may_name = any(params.get(name) is not None for name in _XGBOOST_BY_NAME)

        def bin_rows(rows: dict[str, Any]) -> tuple[Any, Any]:
            binned = create(**rows)
            if may_name or not is_plain_frame(fold.X):
                return binned, None
            binned.feature_names = binned.feature_types = None
            return binned, fold.X.columns

        def create_once(**rows: Any) -> Any:
            make = functools.partial(bin_rows, rows)
            found = remembered(fold, BINNED_ONCE, (settings, may_name), make, BINNED_ONCE)
            binned, model.unnamed_columns_ = found
            return binned

        model._create_dmatrix = create_once
        try:
            return model.fit(fold.X, fold.y, **fold.fit_params)
        finally:
            del model._create_dmatrix

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> Stages:
        # The margin is carried up to each size's last round. That round goes through the
        # model's own methods, which know how the objective turns a margin into a response.
        if (columns := getattr(model, "unnamed_columns_", None)) is not None:
            if not (is_plain_frame(X) and X.columns.equals(columns)):
                raise Decline("the scored rows have other columns")
            X = X.to_numpy(np.float32)
        margin, done = None, 0
        for size in sizes:
            if size - 1 > done and len(sizes) > 1:
                rounds = (done, size - 1)
                margin = model.predict(
                    X, output_margin=True, base_margin=margin, iteration_range=rounds
                )
                done = size - 1
            yield {
                method: getattr(model, method)(X, base_margin=margin, iteration_range=(done, size))
                for method in methods
            }


_LIGHTGBM_REGRESSIONS = names(
    """regression regression_l1 regression_l2 l1 l2 mae mse rmse huber fair quantile mape poisson
    gamma tweedie"""
)
_LIGHTGBM_MODES = ("boosting", "boosting_type")
_LIGHTGBM_OBJECTIVES = {
    "LGBMClassifier": (None, "binary", "multiclass", "softmax"),
    "LGBMRegressor": (None, *_LIGHTGBM_REGRESSIONS),
}


# These are read while trees grow, and never while the rows are binned.
_LIGHTGBM_TRAINING = names(
    """bagging_fraction bagging_freq cat_l2 cat_smooth colsample_bynode colsample_bytree extra_trees
    feature_fraction feature_fraction_bynode lambda_l1 lambda_l2 learning_rate max_cat_threshold
    max_cat_to_onehot max_delta_step max_depth min_child_weight min_data_per_group min_gain_to_split
    min_split_gain min_sum_hessian_in_leaf neg_bagging_fraction num_leaves other_rate path_smooth
    pos_bagging_fraction reg_alpha reg_lambda subsample subsample_freq top_rate"""
)


class LightGBMRounds(SizesShortcut):
    """Shortcut for every number of rounds of LightGBM."""

    name = "LightGBM rounds"
    estimators = both_kinds("lightgbm.LGBM")
    knows = _LIGHTGBM_TRAINING | names(
        """alpha bagging_seed bin_construct_sample_cnt boost_from_average boosting_type
        categorical_feature class_weight data_random_seed data_sample_strategy deterministic
        enable_bundle extra_seed fair_c feature_contri feature_fraction_seed feature_pre_filter
        force_col_wise force_row_wise importance_type interaction_constraints is_enable_sparse
        is_unbalance max_bin max_bin_by_feature metric min_child_samples min_data_in_bin
        min_data_in_leaf monotone_constraints monotone_constraints_method monotone_penalty n_jobs
        nthread num_class num_threads objective poisson_max_delta_step random_seed random_state
        reg_sqrt scale_pos_weight seed sigmoid subsample_for_bin tweedie_variance_power use_missing
        verbose verbosity zero_as_missing boosting silent"""
    )
    fit_params = names("categorical_feature feature_name sample_weight")
    uses_memo = True

    def objection(self, kind: type, params: Params) -> str | None:
        if any(params.get(name, "gbdt") not in ("gbdt", "goss") for name in _LIGHTGBM_MODES):
            return "later rounds of this boosting type change the weight of earlier ones"
        if params["objective"] not in _LIGHTGBM_OBJECTIVES[kind.__name__]:
            return "it does not know the objective"
        return super().objection(kind, params)

    def limits(self, params: Params) -> dict[str, float]:
        depth, leaves = params["max_depth"], params["num_leaves"]
        if not (_are_counts(depth, least=-1) and _are_counts(leaves, least=2)):
            return {}
        return {"max_depth": depth if depth > 0 else math.inf, "num_leaves": leaves}

    def reach(self, model: Any) -> Iterator[Limits]:
        # The first round usually settles it, and writing out all the others takes a while.
        for start, n_rounds in ((0, 1), (1, -1)):
            text = model.booster_.model_to_string(n_rounds, start)
            for sides in re.findall(r"^left_child=(.*)\nright_child=(.*)$", text, re.MULTILINE):
                depths = {0: 0}  # of inner nodes, which come after their parents
                for node, children in enumerate(zip(*map(str.split, sides), strict=True)):
                    depths.update((int(child), depths[node] + 1) for child in children)
                yield {"max_depth": max(depths.values()), "num_leaves": len(depths) // 2 + 1}

    def fit_largest(self, fold: Fold, member: int, params: Params) -> Any:
        # After each round, how many were kept. One that finds no split is dropped, yet the next,
        # with other rows or columns, may find one.
        n_kept: list[int] = []
        seen = SimpleNamespace()

        def watch(progress: Any) -> None:
            n_kept.append(progress.model.current_iteration())
            seen.rows, seen.params = progress.model.train_set, progress.params

        def first_fit() -> tuple[Any, SimpleNamespace]:
            return new.fit(fold.X, fold.y, callbacks=[watch], **fold.fit_params), seen

        new = fold.build(member)
        of_bins = {k: v for k, v in self.fixed(params).items() if k not in _LIGHTGBM_TRAINING}
        # The least size of a leaf filters the columns, and other parameters can raise it to 2.
        if any(params.get(name) in (0, 1) for name in ("min_child_samples", "min_data_in_leaf")):
            of_bins = self.fixed(params)
        first, shown = remembered(fold, BINNED_ONCE, of_bins, first_fit, BINNED_ONCE)
        if is_classifier(first) and len(first.classes_) < 2:
            raise Decline("there is only one class")
        model = copy.copy(first)
        if first is not new:
            # The class passed these on as they were, so only they differ from the first fit's.
            own = {k: v for k, v in shown.params.items() if k not in _LIGHTGBM_TRAINING}
            own |= {name: params[name] for name in _LIGHTGBM_TRAINING & params.keys()}
            own["num_iterations"] = size = self.size_of(params)
            trained = sys.modules["lightgbm"].train(own, shown.rows, size, callbacks=[watch])
            model._Booster = trained
            if model.booster_ is not trained:
                raise Decline("this release of LightGBM keeps its trees in another way")
        model.n_rounds_kept_ = n_kept
        return model

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> Stages:
        # Adding on to the last size's sum would round otherwise, which can make or break a tie.
        for size in sizes:
            n_kept = model.n_rounds_kept_[size - 1]
            yield {m: getattr(model, m)(X, num_iteration=n_kept) for m in methods}


_CATBOOST_SIZES = names("iterations n_estimators num_boost_round num_trees")
_CATBOOST_LOSSES = ("eval_metric", "loss_function", "objective")
_CATBOOST_DEFAULT_ROUNDS = 1000


class CatBoostRounds(SizesShortcut):
    """Shortcut for every number of rounds of CatBoost."""

    name = "CatBoost rounds"
    estimators = both_kinds("catboost.CatBoost")
    varies = sizes = _CATBOOST_SIZES
    knows = names(
        """allow_writing_files auto_class_weights bagging_temperature boost_from_average
        boosting_type bootstrap_type border_count cat_features class_weights colsample_bylevel depth
        eta eval_metric feature_border_type grow_policy has_time l2_leaf_reg
        leaf_estimation_iterations leaf_estimation_method learning_rate logging_level loss_function
        max_bin max_ctr_complexity max_depth max_leaves metric_period min_child_samples
        min_data_in_leaf nan_mode num_leaves objective one_hot_max_size random_seed random_state
        random_strength reg_lambda rsm scale_pos_weight score_function silent subsample task_type
        thread_count train_dir verbose"""
    )
    fit_params = names("cat_features sample_weight silent verbose")

    def size_of(self, params: Params) -> Any:
        given = [params[name] for name in _CATBOOST_SIZES & params.keys()]
        return None if len(given) > 1 else (*given, _CATBOOST_DEFAULT_ROUNDS)[0]

    def objection(self, kind: type, params: Params) -> str | None:
        if params.get("learning_rate") is None and params.get("eta") is None:
            return "without a learning_rate, CatBoost chooses one by the number of rounds"
        if params.get("task_type", "CPU") != "CPU":
            return "it is proven on the CPU only"
        if not all(isinstance(params.get(name, ""), str) for name in _CATBOOST_LOSSES):
            return "the loss or the metric is not one of the named ones"
        return super().objection(kind, {**params, "verbose": 0})  # it prints unless told not to

    def fit(self, members: Sequence[Params], fold: Fold) -> Respond:
        # CatBoost gives short runs other defaults. A first round shows which a member would get.
        @functools.cache
        def defaults(member: int) -> dict[str, Any]:
            stop = SimpleNamespace(after_iteration=lambda progress: False)
            model = fold.build(member).fit(fold.X, fold.y, callbacks=[stop], **fold.fit_params)
            return model.get_all_params() | {"iterations": None}

        order = sorted(range(len(members)), key=lambda member: self.size_of(members[member]))
        responders = []
        while order:
            first = defaults(order[0])
            ends = (end for end in range(len(order), 1, -1) if defaults(order[end - 1]) == first)
            end = next(ends, 1)
            responders.append(self.fit_some({m: members[m] for m in order[:end]}, fold))
            order = order[end:]
        return lambda X, methods: (each for respond in responders for each in respond(X, methods))

    def stages(self, model: Any, X: Any, methods: Sequence[str], sizes: list[int]) -> Stages:
        if model.tree_count_ != sizes[-1]:
            raise Decline("the fit ended early")
        for size in sizes:
            yield {method: getattr(model, method)(X, ntree_end=size) for method in methods}


SHORTCUTS = [XGBoostRounds(), LightGBMRounds(), CatBoostRounds()]
