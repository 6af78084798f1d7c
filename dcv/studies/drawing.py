"""Which fits draw from their seed. Any that is not known to leave it alone is taken to."""

from collections.abc import Callable, Mapping
from typing import Any

from dcv.core.anatomy import package_of

# Takes an estimator's parameters beside what it has learnt, and the number of rows.
Rule = Callable[[Mapping[str, Any], int], Any]

_MOST_ROWS_BINNED = 200_000  # beyond this, boosted models find their bins on a sample
_SAMPLING = ("subsample", "colsample", "sub_", "fraction", "bagging", "extra_tree", "quantized")


def _boosting_draws(state: Mapping[str, Any], n_rows: int) -> bool:
    """For XGBoost and LightGBM, whose parameters have many names."""
    ways = {value for value in state.values() if isinstance(value, str)}
    samples = any(
        value not in (None, 0, 1.0) or value is True
        for name, value in state.items()
        if any(word in name for word in _SAMPLING) and not name.endswith(("_freq", "_for_bin"))
    )
    is_binned_on_sample = n_rows > min(_MOST_ROWS_BINNED, state.get("subsample_for_bin") or n_rows)
    return samples or is_binned_on_sample or bool(ways & {"dart", "goss", "rf", "gblinear"})


_RULES: dict[str, Rule] = {
    "Ridge RidgeClassifier LogisticRegression LogisticRegressionCV": lambda state, _: (
        state.get("solver_", state["solver"]) in ("sag", "saga", "liblinear")
    ),
    "Lasso LassoCV ElasticNet ElasticNetCV MultiTaskLasso MultiTaskElasticNet": lambda state, _: (
        state["selection"] == "random"
    ),
    "Lars LassoLars": lambda state, _: state["jitter"] is not None,
    "SVC NuSVC": lambda state, _: state["probability"] is True,
    "LinearSVC": lambda state, n_rows: (
        state["dual"] is True
        or state["loss"] == "hinge"
        or state["penalty"] == "l1"
        or state["multi_class"] != "ovr"
        or (state["dual"] and n_rows < state.get("n_features_in_", n_rows + 1))
    ),
    "PCA": lambda state, _: (
        state.get("_fit_svd_solver", state["svd_solver"]) not in ("full", "covariance_eigh")
    ),
    "QuantileTransformer KBinsDiscretizer": lambda state, n_rows: (
        n_rows > (state["subsample"] or n_rows)
    ),
    "DummyClassifier": lambda state, _: state["strategy"] in ("stratified", "uniform"),
    "GaussianProcessClassifier GaussianProcessRegressor": lambda state, _: state[
        "n_restarts_optimizer"
    ],
    "HistGradientBoostingClassifier HistGradientBoostingRegressor": lambda state, n_rows: (
        state.get("do_early_stopping_", state["early_stopping"])
        or state["max_features"] < 1
        or n_rows > _MOST_ROWS_BINNED
    ),
    "XGBClassifier XGBRegressor LGBMClassifier LGBMRegressor": _boosting_draws,
}
_RULE_OF = {name: rule for names, rule in _RULES.items() for name in names.split()}


def draws_from_seed(estimator: Any, n_rows: int) -> bool:
    """Whether another `random_state` could change this estimator, fitted on so many rows."""
    kind = type(estimator)
    rule = _RULE_OF.get(kind.__name__)
    if rule is None or package_of(kind) not in ("sklearn", "xgboost", "lightgbm"):
        return True
    learnt = vars(estimator) if package_of(kind) == "sklearn" else {}
    return bool(rule(learnt | estimator.get_params(deep=False), n_rows))
