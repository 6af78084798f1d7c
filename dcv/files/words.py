"""Columns of text: telling them quickly from numbers and dates, and labels that nearly agree."""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dcv.files.cells import matches
from dcv.files.dates import MONTH, look_like_dates
from dcv.files.names import folded

MANY_LABELS = 100
_SAMPLE_STEP = 97
# What begins so cannot be a number, a date or a truth value.
_is_word = re.compile(rf"(?!(?i:true|false)$|{MONTH} \d)[A-Za-z]").match


def look_like_numbers(cells: Any) -> np.ndarray:
    """They have a figure before any letter."""
    return matches(cells, r"[^\pL]*\pN.*")


def begins_with_words(cells: Any) -> bool:
    return _are_words(cells[:10])


def _are_words(cells: Any) -> bool:
    return all(_is_word(cell) for cell in cells.to_pylist() if cell is not None)


def is_free_text(cells: Any) -> bool:
    """A sample has many labels, and none like a number or a date."""
    if len(cells) <= MANY_LABELS * _SAMPLE_STEP:
        return False
    some = pc.unique(cells.take(np.arange(0, len(cells), _SAMPLE_STEP)))
    if len(some) <= MANY_LABELS:
        return False
    return _are_words(some) or not (look_like_numbers(some) | look_like_dates(some)).any()


def few_words(cells: Any) -> list[str]:
    """The distinct labels if they are few and all plain words; else none."""
    distinct = pc.unique(cells).drop_null()
    labels = distinct.to_pylist() if len(distinct) <= MANY_LABELS else []
    return labels if all(_is_word(label) and label.isascii() for label in labels) else []


def alike_labels(labels: list[str]) -> tuple[str, str] | None:
    """Two labels that differ only in letter case, spacing or a final full stop."""
    seen: dict[str, str] = {}
    for label in labels:
        if (first := seen.setdefault(folded(label).rstrip("."), label)) != label:
            return first, label
    return None
