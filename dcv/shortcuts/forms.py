"""Reduces an estimator's parameters to those that its fit and its scores read.

Candidates with one reduced form are the same model. A rule sets what is not read to a fixed value,
and must leave the warnings and errors of the fit as they were.
"""

from collections.abc import Callable, Collection, Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

from dcv.shortcuts.protocol import Params, both_kinds
from dcv.shortcuts.registry import is_class


class Reduction(NamedTuple):
    """A value to give a parameter, and why no score can tell."""

    name: str
    value: Any
    reason: str


# Takes valid parameters, and the methods whose responses are read.
Rule = Callable[[Params, Collection[str]], Iterator[Reduction]]


def _only_with(params: Params, switch: str, *choices: Any, **unread: Any) -> Iterator[Reduction]:
    """Reset the parameters `unread`, unless `switch` has one of the choices."""
    if params[switch] not in choices:
        for name in unread.keys() & params.keys():
            yield Reduction(name, unread[name], f"is not read with {switch}={params[switch]!r}")


def _tree(params: Params, methods: Collection[str]) -> Iterator[Reduction]:
    split, leaf = params["min_samples_split"], params["min_samples_leaf"]
    if isinstance(split, Integral) and isinstance(leaf, Integral) and int(split) <= 2 * int(leaf):
        yield Reduction("min_samples_split", 2, "is at most twice min_samples_leaf")
    if params["criterion"] == "log_loss":
        yield Reduction("criterion", "entropy", "has two names for entropy")
    if type(params["max_features"]) is float and params["max_features"] == 1:
        yield Reduction("max_features", None, "has two names for all features")


def _gradient_boosting(params: Params, methods: Collection[str]) -> Iterator[Reduction]:
    yield from _tree(params, methods)
    yield from _only_with(params, "loss", "huber", "quantile", alpha=0.9)
    if params["n_iter_no_change"] is None:
        yield from _only_with(params, "n_iter_no_change", tol=1e-4, validation_fraction=0.1)


def _svm(params: Params, methods: Collection[str]) -> Iterator[Reduction]:
    yield from _only_with(params, "kernel", "poly", degree=3)
    yield from _only_with(params, "kernel", "poly", "sigmoid", coef0=0.0)
    yield from _only_with(params, "kernel", "poly", "sigmoid", "rbf", gamma="scale")
    is_set = not isinstance(params.get("probability", ""), str)
    if is_set and not any(method.endswith("_proba") for method in methods):
        yield Reduction("probability", False, "gives what no score reads")


def _neighbours(params: Params, methods: Collection[str]) -> Iterator[Reduction]:
    metric = params["metric"] if params["metric_params"] is None else None
    if metric == "minkowski" and params["p"] in (1, 2):
        metric = "manhattan" if params["p"] == 1 else "euclidean"
        yield Reduction("metric", metric, "names the same distance")
    if metric in ("euclidean", "manhattan"):
        yield Reduction("p", 2, f"is not read with metric={metric!r}")
    yield from _only_with(params, "algorithm", "auto", "kd_tree", "ball_tree", leaf_size=30)


def _logistic(params: Params, methods: Collection[str]) -> Iterator[Reduction]:
    if params["penalty"] is None and params["C"] != 1:  # any C but 1 gives the same warning
        yield from _only_with(params, "penalty", C=2.0)
    yield from _only_with(params, "solver", "liblinear", intercept_scaling=1)


def _stochastic_descent(params: Params, methods: Collection[str]) -> Iterator[Reduction]:
    yield from _only_with(params, "penalty", "elasticnet", l1_ratio=0.15)


def _network(params: Params, methods: Collection[str]) -> Iterator[Reduction]:
    of_sgd = {"learning_rate": "constant", "momentum": 0.9, "nesterovs_momentum": True}
    yield from _only_with(params, "solver", "sgd", power_t=0.5, **of_sgd)
    yield from _only_with(params, "solver", "adam", beta_1=0.9, beta_2=0.999, epsilon=1e-8)
    yield from _only_with(
        params, "solver", "sgd", "adam", learning_rate_init=0.001, batch_size="auto"
    )


# LightGBM's own names, which overrule those of its scikit-learn classes, and their defaults.
_LIGHTGBM_ALIASES = {
    "bagging_fraction": ("subsample", 1.0),
    "bagging_freq": ("subsample_freq", 0),
    "feature_fraction": ("colsample_bytree", 1.0),
    "lambda_l1": ("reg_alpha", 0.0),
    "lambda_l2": ("reg_lambda", 0.0),
    "min_data_in_leaf": ("min_child_samples", 20),
    "min_gain_to_split": ("min_split_gain", 0.0),
    "min_sum_hessian_in_leaf": ("min_child_weight", 0.001),
}
_OTHER_WAYS_TO_BAG = ("bag", "sub_row", "data_sample")


def _lightgbm(params: Params, methods: Collection[str]) -> Iterator[Reduction]:
    used = {alias: alias for alias, _ in _LIGHTGBM_ALIASES.values()}
    for name, (alias, default) in _LIGHTGBM_ALIASES.items():
        if params.get(name) is not None:
            used[alias] = name
            yield Reduction(alias, default, f"is overruled by {name}")
    others = params.keys() - _LIGHTGBM_ALIASES.keys()
    if any(word in name for name in others for word in _OTHER_WAYS_TO_BAG):
        return
    share, period = used["subsample"], used["subsample_freq"]
    # LightGBM declares no constraints, so a value that it would refuse is left for it to refuse.
    is_valid = isinstance(params[share], Real) and 0 < params[share] <= 1
    if is_valid and type(params[period]) is int:
        if params[period] == 0:
            yield Reduction(share, 1.0, f"is not read without {period}")
        elif params[share] == 1:
            yield Reduction(period, 0, f"is not read with {share}=1")


def _no_rule(params: Params, methods: Collection[str]) -> Iterator[Reduction]:
    return iter(())


_RULES: dict[Rule, tuple[str, ...]] = {
    _tree: both_kinds(
        "sklearn.tree.DecisionTree",
        "sklearn.tree.ExtraTree",
        "sklearn.ensemble.RandomForest",
        "sklearn.ensemble.ExtraTrees",
    ),
    _gradient_boosting: both_kinds("sklearn.ensemble.GradientBoosting"),
    _svm: tuple(f"sklearn.svm.{name}" for name in ("SVC", "SVR", "NuSVC", "NuSVR")),
    _neighbours: both_kinds("sklearn.neighbors.KNeighbors"),
    _logistic: ("sklearn.linear_model.LogisticRegression",),
    _stochastic_descent: both_kinds("sklearn.linear_model.SGD"),
    _network: both_kinds("sklearn.neural_network.MLP"),
    _lightgbm: both_kinds("lightgbm.LGBM"),
    _no_rule: both_kinds("xgboost.XGB", "sklearn.ensemble.HistGradientBoosting"),
}


def rule_for(kind: type) -> Rule | None:
    """Find the rule for exactly this class. Without one, its candidates are never merged."""
    found = (rule for rule, paths in _RULES.items() if any(is_class(kind, p) for p in paths))
    return next(found, None)


def compared(kind: type, params: Params) -> dict[str, Any]:
    """Give the parameters that tell two reduced forms of a class apart."""
    name, n_jobs = kind.__name__, params.get("n_jobs")
    # These change how a fit runs and what it prints. But LightGBM's sums depend on its threads,
    # logistic regression warns of n_jobs, and XGBoost of verbose.
    ignored = set() if name.startswith("XGB") else {"verbose"}
    if not name.startswith(("LGBM", "Logistic")) and (
        n_jobs is None or (type(n_jobs) is int and n_jobs)
    ):
        ignored.add("n_jobs")
    return {key: params[key] for key in sorted(params.keys() - ignored)}
