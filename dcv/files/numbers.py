"""Numbers as they are written: with either decimal mark, in thousands, with a unit."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcv.files.cells import all_match, cast_or_none, has_mark, matches

NUMBER_LIKE = r"[^\pL]*\pN.*"  # a figure before any letter
WITH_POWER = r"[^\pL]*(\d[kK]|([.,\p{Sc}]|\d\d)\d+[MB])\)?"  # alone, 12B is likelier a seat

_AMOUNT = (
    r"^(?P<sign>[-+(]?) ?(?P<before>\p{Sc}?) ?(?P<inner>-?)(?P<digits>[\d.,][-+\d.,' eE]*?)"
    r"(?P<after> ?[\p{Sc}%]| [\pL°][\pL°/]{0,5}[23]?|)(?P<end>[-)]?)$"
)
_WHOLE = r"\d+|[1-9]\d{0,2}(?:(?:,\d{3})+|(?:[ ']\d{3})+)|[1-9]\d?(?:,\d\d)+,\d{3}"
_POINTED = rf"[-+]?(?:(?:{_WHOLE})(?:[.]\d*)?|[.]\d+)(?:[eE][-+]?\d+)?"
_WITH_MARK = {".": _POINTED, ",": _POINTED.replace("?:,", r"?:\.").replace("[.]", ",")}


def bare_numbers(cells: Any) -> dict[str, np.ndarray]:
    """The values under their decimal mark, if Arrow reads them all and the mark is in no doubt."""
    first = " ".join(filter(None, cells[:20].to_pylist()))
    if not re.fullmatch(r"[-+\d.,eE ]*", first):
        return {}
    mark, other = ",." if "," in first else ".,"
    values = _finite_numbers(pc.replace_substring(cells, ",", ".") if mark == "," else cells)
    if values is None or (mark == "," and has_mark(cells, ".")):
        return {}
    if mark not in first and not has_mark(cells, mark):
        return {"": values}
    return {} if all_match(cells, _WITH_MARK[other]) else {mark: values}


def written_numbers(cells: Any) -> dict[str, np.ndarray]:
    """For each decimal mark, the cells' values: NaN for what is no number with that mark."""
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    if matches(cells, WITH_POWER).any():
        for letter, power in {"[kK]": 3, "M": 6, "B": 9}.items():
            cells = pc.replace_substring_regex(cells, rf"(\d){letter}(\)?)$", rf"\1e{power}\2")
    parts = pc.extract_regex(cells, _AMOUNT).flatten()
    sign, before, inner, digits, after, end = (part.fill_null("") for part in parts)
    signs = pc.binary_join_element_wise(sign, inner, end, "")
    units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, ""))
    codes = units.dictionary_encode().indices.to_numpy()
    is_amount = (codes == np.bincount(codes).argmax()) | matches(units, "")  # not 3 kg among lb
    # Floats would make one value of long codes that differ in their last digits.
    is_amount &= matches(signs, r"[-+]?|\(\)") & ~matches(digits, r"\d{16,}")
    factor, readings = np.where(matches(signs, r"-|\(\)"), -1, 1), {}
    for mark, other in (".,", ",."):
        plain = pc.if_else(is_amount & matches(digits, _WITH_MARK[mark]), digits, None)
        plain = pc.replace_substring_regex(plain, f"[{other}' ]", "")
        values = factor * np.asarray(pc.replace_substring(plain, mark, ".").cast(pa.float64()))
        readings[mark] = np.where(np.isfinite(values), values, np.nan)
    return readings


def _finite_numbers(cells: Any) -> np.ndarray | None:
    """The values, if all are written as programs write them and none loses digits."""
    values = cast_or_none(cells, pa.float64())
    if values is None or np.isfinite(values).sum() < len(cells) - cells.null_count:
        return None
    if (abs(values) >= 2**53).any() and all_match(cells, r"-?\d+"):  # too long for floats
        return None if cells.null_count else cast_or_none(cells, pa.int64())
    return values
