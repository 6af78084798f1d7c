"""What the target asks for, regression or classification, and which class is the positive one."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dcv.cli.spec import MOST_CLASSES, Data, check_limit
from dcv.core.errors import did_you_mean
from dcv.files.names import alike_labels, folded

_FEW_VALUES, _SOME_VALUES = 10, 100
_AFFIRMING = {"yes", "y", "true", "t", "positive", "pos", "ja", "oui", "si", "sí"}
_DENYING = {"no", "not", "non", "false", "negative", "neg", "nein", "absent", "absence", "censored"}


@dataclass(frozen=True)
class TargetEncoding:
    classes: list[Any] | None  # of two, the second is the positive one

    def encoded(self, values: Any) -> Any:
        """The values as models see them. Two classes are 0 and 1, as metrics expect."""
        if self.classes is None:
            return values.astype(float)
        if len(self.classes) == 2:
            return (values == self.classes[1]).astype(int)
        return values.astype(int if all(map(_is_whole, self.classes)) else str)


def read_target(
    counts: pd.Series, data: Data, hint: str | None, notes: list[str]
) -> TargetEncoding:
    """Decide the task from the count of each value. `hint` is what models or metrics imply."""
    name, values = data.target, counts.sort_index().index
    if len(values) < 2:
        raise ValueError(f"The target {name!r} has one value only, so there is nothing to predict.")
    if values.dtype.kind in "mM":
        raise ValueError(f"The target {name!r} holds dates or durations. Turn them into numbers.")
    is_numeric = values.dtype.kind in "iuf"
    if (data.task or _task(values, hint)) == "regression":
        if not is_numeric and values.dtype.kind != "b":
            raise ValueError(f"Regression needs numbers, but {name!r} has {values[0]!r}.")
        if data.positive is not None:
            raise ValueError(f"{name!r} is taken for regression, so it has no positive class.")
        text = f"Regression: {name!r} is a number from {values[0]:g} to {values[-1]:g}."
        if not data.task and len(values) <= _SOME_VALUES:
            text += " For classes, pass --task classification."
        notes.append(text)
        return TargetEncoding(None)
    classes = [int(value) if _is_whole(value) else value for value in values.tolist()]
    _check_classes(classes, int(counts.sum()), data)
    text = f"Classification: {name!r} has {len(classes)} classes."
    if len(classes) == 2:
        positive = _positive(classes, counts.sort_index().tolist(), data.positive)
        classes.sort(key=lambda label: label == positive)
        text += f" The positive class (1) is {positive!r}, not {classes[0]!r}; see --positive."
    elif data.positive is not None:
        raise ValueError(f"Only one of two classes can be positive; {name!r} has {len(classes)}.")
    if is_numeric and not data.task:
        text += " For a number, pass --task regression."
    notes.append(text)
    return TargetEncoding(classes)


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, float) and value.is_integer())


def _task(values: pd.Index, hint: str | None) -> str:
    if values.dtype.kind not in "iuf":
        return "classification"
    if len(values) > 2 and (np.asarray(values) % 1).any():
        return "regression"
    return hint or ("classification" if len(values) <= _FEW_VALUES else "regression")


def _check_classes(classes: list[Any], n_rows: int, data: Data) -> None:
    if len(classes) > max(n_rows / 2, _FEW_VALUES):
        raise ValueError(
            f"The target {data.target!r} has {len(classes):,} different values in {n_rows:,} rows, "
            f"such as {classes[0]!r}: too many for classes."
        )
    check_limit(len(classes), MOST_CLASSES, "classes")
    is_verbatim = folded(data.target) in map(folded, data.read.text)
    if not is_verbatim and (pair := alike_labels([c for c in classes if isinstance(c, str)])):
        raise ValueError(
            f"The target has both {pair[0]!r} and {pair[1]!r}. Spell them alike, or pass "
            f"--text {data.target!r} if they are two classes."
        )


def _positive(classes: list[Any], counts: list[int], asked: Any) -> Any:
    labels = list(map(str, classes))
    if asked is not None:
        for spelling in (str, folded):
            for label in classes:
                if spelling(str(label)) == spelling(str(asked)):
                    return label
        hint = did_you_mean(asked, labels) or f" They are {labels[0]!r} and {labels[1]!r}."
        raise ValueError(f"The positive class {asked!r} is not one of the classes.{hint}")
    if not isinstance(classes[0], str):
        return max(classes)
    if all(re.fullmatch(r"-?\d+", label) for label in labels):  # as in a nominal attribute {0,1}
        return max(labels, key=int)
    preferences = [
        (label.lower() in _AFFIRMING, not _denies(label, other), -count, label)
        for label, other, count in zip(labels, labels[::-1], counts, strict=True)
    ]
    return max(preferences)[-1]


def _denies(label: str, other: str) -> bool:
    """Whether a label has a word of denial, or is the other with one in front, as `notckd` is."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())
    prefix = "".join(words).removesuffix(re.sub(r"[\W_]", "", other).lower())
    return bool(_DENYING.intersection([*words, prefix])) or words == ["n"]
