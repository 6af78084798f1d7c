"""From a short name or `package.module:object` to an estimator, and the values to try for it."""

import importlib
import math
import os
import re
import sys
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from dcv.cli.dataset import Dataset
from dcv.cli.preparation import Features, Steps, preparation
from dcv.cli.spec import BUILT_IN, MOST_CANDIDATES, Model, Spec, check_limit, from_toml, typed_value
from dcv.core.anatomy import Anatomy, is_estimator
from dcv.core.errors import did_you_mean

_LAST = "model"
_TREES = ("tree", "forest", "boosting")
_CLASSIFIER_PARAMS: dict[str, dict[str, Any]] = {
    "linear": {"max_iter": 1000},
    "logistic": {"max_iter": 1000},
    "lasso": {"l1_ratio": 1, "solver": "saga", "max_iter": 1000},
    "sgd": {"loss": "log_loss"},
}
_ROWS_FOR_BOOSTING = 2000

_NUMBER = r"-?\d*\.?\d+(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"(log:)?({_NUMBER})\.\.({_NUMBER})(?::(\d+))?")
_WHOLE_STEPS = 20  # SciPy has no whole numbers on a log scale


def default_models(spec: Spec, dataset: Dataset) -> dict[str, Model]:
    linear = "logistic" if dataset.classifies else "ridge"
    trees = "boosting" if dataset.features.n_rows >= _ROWS_FOR_BOOSTING else "forest"
    if dataset.is_partitioned and not spec.max_train_rows:  # the others need their rows together
        return {"sgd" if spec.epochs else linear: Model()}
    return {name: Model() for name in ("dummy", linear, trees)}


def _built_in(name: str, classifies: bool) -> Any:
    module_name, regressor, classifier = BUILT_IN[name]
    module = importlib.import_module(f"sklearn.{module_name}")
    if classifies:
        return getattr(module, classifier)(**_CLASSIFIER_PARAMS.get(name, {}))
    if regressor is None:
        raise ValueError(f"{name} predicts classes, but this is regression. See --task.")
    return getattr(module, regressor)()


def imported(reference: str) -> Any:
    """What `package.module:object` names. The current folder is searched last."""
    module_name, _, path = reference.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except Exception as error:  # it is the user's code that runs
        raise ValueError(f"{reference} cannot be imported: {error!r}") from error
    try:
        return reduce(getattr, path.split("."), module)
    except AttributeError:
        hint = did_you_mean(path, dir(module))
        raise ValueError(f"{module_name} has no {path!r}.{hint}") from None


def own_estimator(reference: str, params: Mapping[str, Any]) -> Any:
    """Import an estimator, or a class or function that makes one from the parameters."""
    thing = imported(reference)
    if is_estimator(thing):
        return _with_params(thing, params)
    try:
        made = thing(**{name: from_toml(value) for name, value in params.items()})
    except Exception as error:
        known = getattr(getattr(thing.__init__, "__code__", None), "co_varnames", ())
        hint = "".join(did_you_mean(name, known) for name in params if name not in known)
        raise ValueError(f"{reference} gave no estimator: {error}.{hint}") from error
    if not is_estimator(made):
        raise ValueError(f"{reference} gave a {type(made).__name__}, which is no estimator.")
    return made


def own_models(models: Mapping[str, Model]) -> dict[str, Any]:
    """The estimators that are not built in, by name. A name that is neither is an error."""
    own = {}
    for name, model in models.items():
        if ":" in (use := model.use or name):
            own[name] = own_estimator(use, model.params)
        elif use.lower() not in BUILT_IN:
            hint = did_you_mean(use.lower(), BUILT_IN) or f" There are {', '.join(BUILT_IN)}."
            raise ValueError(f"Unknown model {use!r}.{hint} Your own is package.module:object.")
    return own


def reads_raw_columns(model: Model, own: Any) -> bool:
    """Whether a model gets the columns unprepared, as a pipeline of the user's does."""
    if model.prepare is not None or own is None:
        return model.prepare is False
    return any(hasattr(part, "steps") for part in (own, *Anatomy().parts(own)))


def build(name: str, model: Model, own: Any, features: Features, classifies: bool) -> Any:
    """The estimator with its steps. `own` is the user's, or None for a built-in one."""
    last, steps = own, Steps()
    scales, one_hot = bool(model.prepare), True
    if own is None:
        use = (model.use or name).lower()
        last = _with_params(_built_in(use, classifies), model.params)
        scales = one_hot = use not in _TREES
        if use == "dummy":
            return last
    for step_name, step in model.steps.items():
        if ":" not in (step.use or ""):
            raise ValueError(f'The step {step_name!r} needs use = "package.module:object".')
        steps.append((step_name, own_estimator(str(step.use), step.params)))
    if not reads_raw_columns(model, own):
        first = steps[0][1] if steps else last
        takes_sparse = hasattr(first, "__sklearn_tags__") and get_tags(first).input_tags.sparse
        steps = preparation(features, scales, one_hot, takes_sparse) + steps
    if not steps:
        return last
    if any(hasattr(step, "fit_resample") for _, step in steps):
        return imported("imblearn.pipeline:Pipeline")([*steps, (_LAST, last)])
    return Pipeline([*steps, (_LAST, last)])


def full_name(key: str, estimator: Any) -> str:
    """A parameter's name in the estimator. One of a pipeline's last step needs no prefix."""
    known = estimator.get_params()
    last = f"{estimator.steps[-1][0]}__" if hasattr(estimator, "steps") else ""
    for name in (last + key, key):
        if name in known:
            return name
    plain = [name.removeprefix(last) for name in known if name.startswith(last)]
    hint = did_you_mean(key, [*plain, *known]) or f" It has {', '.join(plain)}."
    raise ValueError(f"The model has no parameter {key!r}.{hint}")


def _with_params(estimator: Any, params: Mapping[str, Any]) -> Any:
    return clone(estimator).set_params(
        **{full_name(k, estimator): from_toml(v) for k, v in params.items()}
    )


def read_space(space: Mapping[str, list[Any] | str], estimator: Any) -> dict[str, Any]:
    names, defaults = {key: full_name(key, estimator) for key in space}, estimator.get_params()
    return {name: _values(key, space[key], defaults[name]) for key, name in names.items()}


def grid_size(space: Mapping[str, Any]) -> int | None:
    """None if a parameter is drawn from a range."""
    if any(hasattr(values, "rvs") for values in space.values()):
        return None
    return math.prod(map(len, space.values()))


def _values(key: str, values: list[Any] | str, default: Any) -> Any:
    if isinstance(values, list):
        return list(map(from_toml, values))
    if found := _RANGE.fullmatch(values.replace(" ", "")):
        low, high = typed_value(found[2]), typed_value(found[3])
        is_whole = isinstance(low + high, int) and not isinstance(default, float)
        return _range(key, bool(found[1]), is_whole, low, high, found[4])
    # Commas inside brackets belong to one value, as in (50,50),(100,).
    texts = [text.strip() for text in re.findall(r"(?:\([^)]*\)|\[[^]]*]|\{[^}]*}|[^,])+", values)]
    if any(".." in text for text in texts):
        raise ValueError(
            f"{key}: write a range as 1..50, log:0.01..100 or 0..1:11; got {values!r}."
        )
    return list(map(typed_value, texts))


def with_fit_params(models: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Address plain names to the models' last steps. Bare models become pipelines, in place."""
    lasts = {model.steps[-1][0] for model in models.values() if hasattr(model, "steps")}
    if not lasts or all("__" in name for name in given):
        return dict(given)
    if len(lasts) > 1:
        raise ValueError(
            f"fit_params needs the pipelines' last steps named alike: {sorted(lasts)}."
        )
    (last,) = lasts
    models |= {n: Pipeline([(last, m)]) for n, m in models.items() if not hasattr(m, "steps")}
    return {name if "__" in name else f"{last}__{name}": value for name, value in given.items()}


def _range(key: str, is_log: bool, is_whole: bool, low: Any, high: Any, steps: str | None) -> Any:
    if not low < high or (is_log and low <= 0):
        raise ValueError(f"{key}: a range must rise, and with log: must start above 0.")
    if steps is not None or (is_log and is_whole):
        check_limit(n_points := int(steps or _WHOLE_STEPS), MOST_CANDIDATES, "candidates")
        points = (np.geomspace if is_log else np.linspace)(low, high, n_points)
        rounded = (round(p) if is_whole else float(f"{p:.6g}") for p in points.tolist())
        return list(dict.fromkeys(rounded))
    if is_log:
        return stats.loguniform(low, high)
    return stats.randint(low, high + 1) if is_whole else stats.uniform(low, high - low)
