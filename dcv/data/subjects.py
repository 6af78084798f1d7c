"""Signs that a table has several rows for each subject: repeated ids, and panels."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

_SUBJECTS = (
    "subject subj patient participant person individual respondent student pupil child user "
    "customer client member employee player driver speaker household donor animal mouse rat"
)
# Alone, the name of one of these is as likely a category. With "id" or a number, it is a subject.
_THINGS = (
    "family hh firm company store shop school hospital clinic site town device machine engine unit "
    "session account item product movie case pat cust emp"
)
_IDS = {"id", "uid", "uuid", "guid"}
_NUMBERINGS = {*_IDS, "#", "no", "nr", "nbr", "num", "number", "code", "key", "name", "identifier"}
# The id of one of these is a code for a category, which new rows will share.
_CATEGORIES = (
    "type category cat class status kind level gender sex race source disposition method mode "
    "group grade reason label target"
)
_TIMES = "year yr quarter month week weekday day date hour time period season wave visit"

FEWEST_SUBJECTS = 5
_LEAST_REPEATED = 0.1  # the share of rows that are not their subject's first
_MOST_OF_ONE = 0.5
_FEWEST_STEPS = 12  # in random order, so many would all go one way once in 2,000 tables


def columns_of(X: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the name and values of each column of a pandas or polars frame."""
    if isinstance(X, pd.DataFrame):
        yield from X.items()
    elif hasattr(X, "get_columns"):
        yield from ((column.name, column.to_numpy()) for column in X.get_columns())


def _words(name: Any) -> list[str]:
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", str(name)).lower()
    return re.findall(r"[^\W_]+|#", spaced)


def _naming(name: Any) -> int:
    """Say how much a name is like that of a subject's id: 2 surely, 1 likely, or 0."""
    words = _words(name)
    subjects = "|".join(_SUBJECTS.split())
    if re.fullmatch(rf"({subjects})({'|'.join(_NUMBERINGS)})?|u?subjid|mrn", "".join(words)):
        return 2
    if not words or {*words} & {*_CATEGORIES.split(), *_TIMES.split()}:
        return 0
    things = "|".join(_THINGS.split())
    is_thing = re.fullmatch(rf"({things})(id|#|no|nr|nbr|num|number)", "".join(words))
    return int(bool(is_thing) or words[-1] in _IDS or words[0] in _IDS)


def is_named_as_id(name: Any) -> bool:
    return _naming(name) > 0


def is_named_as_time(name: Any) -> bool:
    return bool({word.removesuffix("s") for word in _words(name)} & {*_TIMES.split()})


def subject_codes(
    values: Any, fewest: int = FEWEST_SUBJECTS, least_repeated: float = _LEAST_REPEATED
) -> np.ndarray | None:
    """Number a column's values if they could label subjects that repeat; -1 if missing."""
    if values.dtype.kind in "bmM":
        return None
    try:
        codes, labels = pd.factorize(values)
    except TypeError:  # lists, or other things that are no labels
        return None
    if values.dtype.kind == "f" and (np.asarray(labels, float) % 1).any():
        return None
    counts = np.bincount(codes[codes >= 0])
    if len(counts) < fewest or counts.max() > _MOST_OF_ONE * counts.sum():
        return None
    n_repeats = counts.sum() - len(counts)
    return codes if n_repeats >= max(least_repeated * counts.sum(), 1) else None


def repeated_id(
    X: Any, fewest: int = FEWEST_SUBJECTS, least_repeated: float = _LEAST_REPEATED
) -> tuple[Any, np.ndarray] | None:
    """Find the column that is named like an id and repeats, with its codes.

    Of several, one that names people comes first, and then the one with the most values.
    """
    names = {name for name in getattr(X, "columns", ()) if _naming(name)}
    found = [
        (_naming(name), codes.max(), name, codes)
        for name, values in (columns_of(X) if names else ())
        if name in names and (codes := subject_codes(values, fewest, least_repeated)) is not None
    ]
    return max(found, key=lambda each: each[:2])[2:] if found else None


def rises_within_entities(times: np.ndarray, X: Any) -> bool:
    """Whether rows are sorted by these times, either way, within runs that share an entity."""
    steps = (times[1:] > times[:-1]).astype(int) - (times[1:] < times[:-1])
    n_steps = np.count_nonzero(steps)
    returns = np.flatnonzero(steps == (-1 if steps.sum() >= 0 else 1))
    if n_steps - len(returns) < _FEWEST_STEPS:
        return False
    # In random order, half of the steps go back, with a variance of a twelfth of their number.
    if len(returns) < min(0.4 * n_steps, n_steps / 2 - 6 * np.sqrt(n_steps / 12)):
        return True
    # Short runs need a column that tells where each begins.
    is_frame = isinstance(X, pd.DataFrame | pd.Series)
    levels = map(X.index.get_level_values, range(X.index.nlevels)) if is_frame else ()
    columns = [*levels, *(values for _, values in columns_of(X))]
    fewest = max(_FEWEST_STEPS + np.log2(len(columns)), len(times) / 4)
    for values in columns:
        if values.dtype.kind not in "mM" and _may_hold_runs(values):
            codes = pd.factorize(values)[0]
            within = steps[codes[1:] == codes[:-1]]
            if np.count_nonzero(within) == abs(within.sum()) >= fewest:
                return True
    return False


def _may_hold_runs(values: Any) -> bool:
    """Tell cheaply, from its first rows, whether a column could be sorted into short runs."""
    try:
        codes = pd.factorize(values.take(np.arange(min(len(values), 200))))[0]
    except TypeError:
        return False
    return bool(1 / 8 < np.mean(codes[1:] == codes[:-1]) < 1)
