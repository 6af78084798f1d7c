"""Checks of a search's space, made before any fit."""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from numbers import Real
from typing import Any

from dcv.core.anatomy import is_estimator, package_of
from dcv.core.errors import did_you_mean
from dcv.findings.finding import Finding, attempt

# XGBoost lists the parameters of a booster or an objective only when that is in use.
_XGBOOST_SETUPS = (
    {"booster": "dart", "objective": "reg:tweedie"},
    {"booster": "gblinear", "objective": "count:poisson"},
    {"tree_method": "exact", "objective": "reg:pseudohubererror"},
    {"objective": "survival:aft"},
    {"objective": "rank:ndcg"},
    {"objective": "binary:logistic"},
    {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
)


def pairs_of_values(parts: Sequence[Mapping[str, Any]]) -> Iterator[Finding]:
    """Find tuples of two rising numbers, which other tuners would read as a range."""
    pairs = {k: v for part in parts for k, v in part.items() if isinstance(v, tuple)}
    for name, pair in pairs.items():
        are_numbers = all(isinstance(end, Real) and not isinstance(end, bool) for end in pair)
        if len(pair) != 2 or not are_numbers or not pair[0] < pair[1]:
            continue
        low, high = pair
        if not (low % 1 or high % 1 or isinstance(low + high, float)):
            if high - low == 1:
                continue
            written = f"randint({low}, {high + 1})"
        elif 0 < 10 * low <= high:
            written = f"loguniform({low}, {high})"
        else:
            written = f"uniform({low}, {high - low:.12g})"
        fact = f"{name}=({low}, {high}) is two values. The range is scipy.stats.{written}."
        yield Finding("pair_of_values", fact)


def unknown_parameters(model: Any, parts: Sequence[Mapping[str, Any]]) -> Iterator[Finding]:
    """Find names that a booster accepts though its library has no such parameter."""
    facts = {}
    for part in parts:
        given = {"": model, **model.get_params()}
        owners: dict[str, Sequence[Any]] = {key: [value] for key, value in given.items()}
        owners |= {key: values for key, values in part.items() if isinstance(values, Sequence)}
        for path, values in owners.items():
            for owner in filter(is_estimator, values):
                if known := attempt(_known_names, type(owner)):
                    keys = (key.rpartition("__") for key in part)
                    names = {*owner.get_params(deep=False), *(n for at, _, n in keys if at == path)}
                    for name in sorted(names - known):
                        fact = f"{type(owner).__name__} has no parameter {name!r}."
                        facts[path, name] = fact + did_you_mean(name, sorted(known))
    return (Finding("unknown_parameter", fact) for fact in facts.values())


@cache
def _known_names(kind: type) -> set[str] | None:
    """List the parameters of a booster, its library's own included; None for other models."""
    packages = set(map(package_of, kind.__mro__))
    if not packages & {"lightgbm", "xgboost", "catboost"}:
        return None
    bases: Any = kind.__mro__[:-1]
    names = {name for base in bases for name in inspect.signature(base.__init__).parameters}
    if "lightgbm" in packages:
        from lightgbm.basic import _ConfigAliases

        names.update(*_ConfigAliases._get_all_param_aliases().values())
    if "xgboost" in packages:
        import xgboost

        names.update(xgboost.get_config())
        with xgboost.config_context(verbosity=0):
            for setup in _XGBOOST_SETUPS:
                config = xgboost.Booster({**setup, "num_feature": 1}).save_config()
                json.loads(config, object_hook=names.update)
    return names
