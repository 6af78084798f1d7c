"""A study as plain values: what a study file holds, and what the flags of a command fill in."""

import ast
import math
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct

from dcv.core.errors import did_you_mean

MOST_CANDIDATES, MOST_REPLICATES, MOST_SPLITS, MOST_TRIALS = 10**5, 10**7, 10**5, 10**8
MOST_CLASSES = 1000

RUNS = Path("dcv-runs")
# The module of scikit-learn, the regressor and the classifier. As names, they cost no import.
BUILT_IN: dict[str, tuple[str, str | None, str]] = {
    "dummy": ("dummy", "DummyRegressor", "DummyClassifier"),
    "linear": ("linear_model", "LinearRegression", "LogisticRegression"),
    "ridge": ("linear_model", "Ridge", "RidgeClassifier"),
    "lasso": ("linear_model", "Lasso", "LogisticRegression"),
    "logistic": ("linear_model", None, "LogisticRegression"),
    "sgd": ("linear_model", "SGDRegressor", "SGDClassifier"),
    "knn": ("neighbors", "KNeighborsRegressor", "KNeighborsClassifier"),
    "svm": ("svm", "SVR", "SVC"),
    "tree": ("tree", "DecisionTreeRegressor", "DecisionTreeClassifier"),
    "forest": ("ensemble", "RandomForestRegressor", "RandomForestClassifier"),
    "boosting": ("ensemble", "HistGradientBoostingRegressor", "HistGradientBoostingClassifier"),
}

_WORDS = {"none": None, "true": True, "false": False, "inf": math.inf}

Count = Annotated[int, Meta(ge=1)]
Length = int | float | str


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Reading(Section):
    encoding: str | None = None
    separator: str | None = None
    quotes: bool = True
    sheet: str | None = None
    header: Count | bool | None = None
    skip_lines: list[int] = []
    skip_uneven: bool = False
    decimal: str | dict[str, str] | None = None
    dates: str | dict[str, str] | None = None
    missing: list[str | int | float] | dict[str, str | int | float | list[str | int | float]] = []
    text: list[str] = []


class Data(Section):
    file: str
    target: str
    task: Literal["regression", "classification"] | None = None
    positive: str | int | bool | None = None
    event: str | None = None
    predicted: list[str] = []
    groups: str | list[str] | bool | None = None
    time: str | bool | None = None
    weight: str | None = None
    drop: list[str] = []
    keep: list[str] = []
    words: list[str] = []
    by: list[str] = []
    partitioned: bool | None = None
    read: Reading = msgspec.field(default_factory=Reading)


class StepSection(Section):
    use: str | None = None
    params: dict[str, Any] = {}


class Model(StepSection):
    steps: dict[str, StepSection] = {}
    prepare: bool | None = None
    space: dict[str, list[Any] | str] = {}


class DesignSection(Section):
    kind: Literal["folds", "holdout", "shuffle", "rolling", "bootstrap"] = "folds"
    folds: Annotated[int, Meta(ge=2)] | None = None
    repeats: Count | None = None
    test_size: Length | None = None
    train_size: Length | None = None
    gap: Length | None = None
    step: Length | None = None
    horizon: Length | None = None
    replicates: Count | None = None
    stratify: bool | None = None
    block: Count | Literal["auto"] | None = None
    estimates: list[str] | None = None


class Search(Section):
    strategy: str | None = None
    candidates: Count | None = None
    time_budget: float | str | None = None
    test_size: int | float | None = None


class Cluster(Section):
    scheduler: str | None = None
    jobs: int | None = None
    timeout: float | None = None
    exact: bool | None = None
    resources: dict[str, float] | None = None


class Spec(Section):
    data: Data
    models: dict[str, Model] = {}
    metrics: list[str] = []
    levels: list[Annotated[float, Meta(gt=0, lt=1)]] = []
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    out: str | None = None
    early_stopping: Count | None = None
    fit_params: dict[str, Any] = {}
    importance: bool = False
    predictions: bool = False
    epochs: Count | None = None
    max_train_rows: Count | None = None
    design: DesignSection = msgspec.field(default_factory=DesignSection)
    search: Search = msgspec.field(default_factory=Search)
    cluster: Cluster = msgspec.field(default_factory=Cluster)


_SECTIONS: dict[str, type[Struct]] = {
    "": Spec,
    "data": Data,
    "data.read": Reading,
    "models": Model,
    "models.steps": StepSection,
    "design": DesignSection,
    "search": Search,
    "cluster": Cluster,
}


def read_spec(path: Path) -> Spec:
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Spec)
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise ValueError(f"{path.name} is not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        raise ValueError(f"{path.name}: {_explained(str(error))}") from None


def _explained(message: str) -> str:
    """msgspec's message in the terms of a TOML file, with the nearest match."""
    problem, _, path = message.partition(" - at `$.")
    place = re.sub(r"\[.*?\]", "", path.rstrip("`"))
    where = f" in [{place}]" if place else ""
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        key, keys = found[1], _SECTIONS[place].__struct_fields__
        homes = [name for name, kind in _SECTIONS.items() if key in kind.__struct_fields__]
        hint = did_you_mean(key, keys) or f" The keys are {', '.join(keys)}."
        if homes:
            hint = f" It belongs in [{homes[0]}]." if homes[0] else " It belongs above all tables."
        return f"Unknown key {key!r}{where}.{hint}"
    if found := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"The key {found[1]!r} is missing{where}."
    if found := re.fullmatch(r"Invalid enum value '(.*)'", problem):
        section, _, key = place.rpartition(".")
        choices = _choices(get_type_hints(_SECTIONS[section])[key])
        hint = did_you_mean(found[1], choices) or f" The choices are {', '.join(choices)}."
        return f"{place} cannot be {found[1]!r}.{hint}"
    problem = problem.replace(" | null", "").replace("`object`", "`table`")
    return f"{place}: {problem}."


def _choices(kind: Any) -> list[str]:
    if isinstance(kind, str):
        return [kind]
    return [choice for part in get_args(kind) for choice in _choices(part)]


def from_toml(value: Any) -> Any:
    """Turn lists into tuples and "None" into None, which TOML lacks and scikit-learn takes."""
    if isinstance(value, list):
        return tuple(map(from_toml, value))
    return None if value == "None" else value


def typed_value(text: str) -> Any:
    """What the text of a flag stands for: a Python literal, or else itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)


def given(section: Struct) -> dict[str, Any]:
    """The keys of a section that have a value."""
    return {k: v for k, v in msgspec.structs.asdict(section).items() if v is not None}


def check_limit(n: int, most: int, things: str) -> None:
    if n > most:
        raise ValueError(f"The study asks for {n:,} {things}, and the limit is {most:,}.")
