"""Numbers as they are written: with either decimal mark, in thousands, with a unit."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcv.files.cells import all_match, cast_or_none, matches, normalized

_LEAST_INEXACT = 2**53
_AMOUNT = (
    r"^(?P<sign>[-+(]?) ?(?P<before>[$€£¥₹]?) ?(?P<inner>-?)(?P<digits>[\d.,][-+\d.,' eE]*?)"
    r"(?P<after> ?[$€£¥₹%]| [\pL°][\pL°/]{0,5}[23]?|)(?P<end>[-)]?)$"
)


def look_like_numbers(cells: Any) -> np.ndarray:
    """Which cells have a figure before any letter."""
    return matches(cells, r"[^\pL]*\pN.*")


def has_point(cells: Any) -> bool:
    return any(pc.any(pc.match_substring(some, ".")).as_py() for some in (cells[:100], cells))


def bare_numbers(cells: Any, decimal: str | None) -> dict[str, np.ndarray]:
    """The values for each decimal mark with which every cell is a number without a unit."""
    if not all_match(cells[:100], r"[-+\d.,' eE]+"):
        return {}
    plain, marks = _finite_numbers(cells), decimal or ".,"
    readings = {".": plain, ",": None}
    if not has_point(cells):
        is_whole = plain is not None
        readings[","] = (
            plain if is_whole else _finite_numbers(pc.replace_substring(cells, ",", "."))
        )
    for mark in marks:
        if readings[mark] is None and all_match(cells, f"[-+]?{_pattern(mark)}"):
            readings[mark] = _finite_numbers(_as_plain(cells, mark))
    return {mark: values for mark in marks if (values := readings[mark]) is not None}


def written_numbers(cells: Any, decimal: str | None) -> dict[str, np.ndarray]:
    """For each decimal mark, the cells' values: NaN for what is no number with that mark."""
    cells = pc.replace_substring(normalized(cells, "NFKC"), "\u2212", "-")
    sign, before, inner, digits, after, end = (
        part.fill_null("") for part in pc.extract_regex(cells, _AMOUNT).flatten()
    )
    signs = pc.binary_join_element_wise(sign, inner, end, "")
    is_amount = matches(signs, r"[-+]?|\(\)") & _have_one_unit(before, after)
    # Floats would make one value of long codes that differ in their last digits.
    is_amount &= ~matches(digits, r"\d{16,}")
    factor = np.where(matches(signs, r"-|\(\)"), -1, 1)
    readings = {}
    for mark in decimal or ".,":
        fits = is_amount & matches(digits, _pattern(mark))
        values = pc.if_else(fits, _as_plain(digits, mark), None).cast(pa.float64())
        values = factor * values.to_numpy(zero_copy_only=False)
        readings[mark] = np.where(np.isfinite(values), values, np.nan)
    return readings


def narrowed(values: np.ndarray) -> np.ndarray:
    """Convert to integers, if all the values are whole."""
    are_whole = ((values == np.trunc(values)) & (abs(values) < _LEAST_INEXACT)).all()
    return values.astype(np.int64) if are_whole else values


def _pattern(mark: str) -> str:
    other = "," if mark == "." else r"\."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:{other}\d{{3}})+|(?:[ ']\d{{3}})+)"
    return rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


def _as_plain(cells: Any, mark: str) -> Any:
    """Rewrite numbers with a decimal point, and nothing between the thousands."""
    for between in ".,' ".replace(mark, ""):
        cells = pc.replace_substring(cells, between, "")
    return pc.replace_substring(cells, mark, ".")


def _finite_numbers(cells: Any) -> np.ndarray | None:
    """The values, if all are written as programs write them and none loses digits."""
    values = cast_or_none(cells, pa.float64())
    if values is None or np.isfinite(values).sum() < len(cells) - cells.null_count:
        return None
    if (abs(values) >= _LEAST_INEXACT).any() and all_match(cells, r"-?\d+"):
        return None if cells.null_count else cast_or_none(cells, pa.int64())
    return values


def _have_one_unit(before: Any, after: Any) -> np.ndarray:
    """Mark the cells with the commonest unit or none: 3 kg among 2 lb is not a like number."""
    units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, ""))
    codes = units.dictionary_encode().indices.to_numpy()
    return (codes == np.bincount(codes).argmax()) | matches(units, "")
