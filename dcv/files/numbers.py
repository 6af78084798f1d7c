"""Numbers as they are written: with either decimal mark, in thousands, with a unit."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcv.files.cells import matches, normalized

EXACT_DIGITS, _LEAST_INEXACT = 15, 2**53
_LONGEST_EXACT = rf"[-+]?\d{{1,{EXACT_DIGITS}}}"
_AMOUNT = (
    r"^(?P<sign>[-+(]?) ?(?P<before>[$€£¥₹]?) ?(?P<inner>-?)(?P<digits>[\d.,][-+\d.,' eE]*?)"
    r"(?P<after> ?[$€£¥₹%]| [\pL°][\pL°/]{0,5}[23]?|)(?P<end>[-)]?)$"
)


def _pattern(mark: str) -> str:
    other = "," if mark == "." else r"\."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:{other}\d{{3}})+|(?:[ ']\d{{3}})+)"
    return rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


def plain_numbers(cells: Any) -> np.ndarray | None:
    """The quick way, for a column that holds nothing but numbers as programs write them."""
    try:
        cells[:100].cast(pa.float64())  # a cast that fails is slow to give up
        values = cells.cast(pa.float64()).to_numpy()
        if (
            np.nanmax(abs(values), initial=0) >= _LEAST_INEXACT
            and matches(cells.drop_null(), r"-?\d+").all()
        ):
            return None if cells.null_count else cells.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    return values if np.isfinite(values).sum() == len(cells) - cells.null_count else None


def comma_numbers(cells: Any) -> np.ndarray | None:
    """The quick way, for plain numbers whose comma cannot be one between thousands."""
    present, pattern = cells.drop_null(), rf"{_LONGEST_EXACT}(?:,\d+)?(?:[eE][-+]?\d+)?"
    if (
        matches(present[:100], pattern).all()
        and not matches(present[:100], f"[-+]?{_pattern('.')}").all()
        and matches(present, pattern).all()
    ):
        return plain_numbers(pc.replace_substring(cells, ",", "."))
    return None


def narrowed(values: np.ndarray) -> np.ndarray:
    """As integers, if all are whole."""
    if not all(map(float.is_integer, values[:8].tolist())):
        return values
    if not -_LEAST_INEXACT < values.min() <= values.max() < _LEAST_INEXACT:
        return values
    whole = values.astype(np.int64)
    return whole if (whole == values).all() else values


def could_be_thousands(cells: Any) -> bool:
    """Whether plain numbers would read as well with a decimal comma, as 1.234 does."""
    if pc.all(pc.ascii_is_decimal(cells)).as_py():
        return True
    pattern = rf"[-+]?(?:{_pattern(',')})"
    return all(matches(part.drop_null(), pattern).all() for part in (cells[:100], cells))


def has_point(cells: Any) -> bool:
    return bool(pc.any(pc.match_substring(cells, ".")).as_py())


def written_numbers(cells: Any, decimal: str | None) -> dict[str, np.ndarray]:
    """For each decimal mark, the cells' values: NaN for what is no number with that mark."""
    cells = pc.replace_substring(normalized(cells, "NFKC"), "\u2212", "-")
    sign, before, inner, digits, after, end = (
        part.fill_null("") for part in pc.extract_regex(cells, _AMOUNT).flatten()
    )
    signs = pc.binary_join_element_wise(sign, inner, end, "")
    is_amount = matches(signs, r"[-+]?|\(\)") & _have_one_unit(before, after)
    # Floats would make one value of long codes that differ in their last digits.
    is_amount &= matches(digits, _LONGEST_EXACT) | ~matches(digits, r"\d+")
    factor = np.where(matches(signs, r"-|\(\)"), -1, 1)
    readings = {}
    for mark in decimal or ".,":
        bare = pc.replace_substring_regex(digits, rf"[^-+\deE{mark}]", "")
        fits = is_amount & matches(digits, _pattern(mark))
        values = pc.if_else(fits, pc.replace_substring(bare, mark, "."), None).cast(pa.float64())
        values = factor * values.to_numpy(zero_copy_only=False)
        readings[mark] = np.where(np.isfinite(values), values, np.nan)
    return readings


def _have_one_unit(before: Any, after: Any) -> np.ndarray:
    """A unit counts only if most cells have it: 3 kg among 2 lb is not a number like them."""
    units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, ""))
    codes = units.dictionary_encode().indices.to_numpy()
    return (codes == np.bincount(codes).argmax()) | matches(units, "")
