"""Dates as they are written."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcv.files.cells import cast_or_none, matches

_ZONE = r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_CLOCK = rf"(?:[ T]+\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?i: ?[ap]m)?(?:{_ZONE})?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_IN_WORDS = rf"\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
_CLEAR = rf"(?:{_YEAR_FIRST}|{_IN_WORDS}){_CLOCK}|(?:19|20)\d\d-(?:0[1-9]|1[0-2])"
_IN_FIGURES = rf"(?:\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?|\d\d?\.\d\d?\.\d{{4}}){_CLOCK}"
_PARTS = r"^(?P<a>\d+)[-/.](?P<b>\d+)[-/.](?P<c>\d+)(?P<clock>.*)"


def look_like_dates(cells: Any) -> np.ndarray:
    return matches(cells, f"{_CLEAR}|{_IN_FIGURES}")


def written_dates(cells: Any, order: str | None) -> dict[str, Any]:
    """The cells' dates, or NaT, for each order of day, month and year that suits best."""
    orders = [order] if order else ["dmy", "mdy", "ymd"]
    in_figures = matches(cells, _IN_FIGURES)
    clear = pc.if_else(matches(cells, _CLEAR), cells, None)
    if not in_figures.any():
        return {orders[0]: _parsed(clear)}
    has_points = matches(cells, r"\d+\..*")  # with points, the day always comes first
    *parts, clock = pc.extract_regex(cells, _PARTS).flatten()
    readings = {}
    for order in orders:
        day, month, year = (parts[order.index(letter)] for letter in "dmy")
        fits = in_figures & matches(month, "0?[1-9]|1[0-2]") & matches(day, r"\d\d?")
        fits &= matches(year, r"\d\d|\d{4}") & (~has_points | (order == "dmy"))
        century = pc.if_else(matches(year, r"69|[7-9]\d"), "19", "20")
        year = pc.if_else(matches(year, r"\d\d"), _joined(century, year), year)
        turned = _joined(
            year, "-", pc.ascii_lpad(month, 2, "0"), "-", pc.ascii_lpad(day, 2, "0"), clock
        )
        readings[order] = fits, turned
    most = max(fits.sum() for fits, _ in readings.values())
    return {
        order: _parsed(pc.if_else(fits, turned, clear))
        for order, (fits, turned) in readings.items()
        if fits.sum() == most
    }


def _joined(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, "")


def _parsed(cells: Any) -> Any:
    if (plain := cast_or_none(cells, pa.timestamp("us"))) is not None:
        return pd.array(plain)
    texts = cells.to_numpy(zero_copy_only=False)
    dates = pd.DatetimeIndex(pd.to_datetime(texts, format="mixed", errors="coerce", utc=True))
    has_zones = matches(cells, f".*:.*{_ZONE}").any()
    return (dates if has_zones else dates.tz_localize(None)).as_unit("us").array
