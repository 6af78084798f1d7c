"""Dates as they are written."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcv.files.cells import matches

_ZONE = r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_CLOCK = rf"(?:[ T:,]+\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?i: ?[ap]m)?(?:{_ZONE})?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_DAY = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|(?:[A-Z][a-z]{{2,8}},? )?{_MONTH}[- ]\d\d?,?[- ]\d{{4}}"
_CLEAR = rf"(?:{_DAY}){_CLOCK}|(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|{_MONTH}[- ]\d{{4}}"
_IN_WORDS = rf"\d\d?[-/ ]?{_MONTH}[-/ ]?\d\d(?:\d\d)?{_CLOCK}"
_WITH_POINTS = r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
_IN_FIGURES = rf"(?:\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?|{_WITH_POINTS}){_CLOCK}"
_PARTS = r"^(?P<a>\d+)[-/. ]?(?P<b>\d+|[a-zA-Z]+)[-/. ]*(?P<c>\d+)[ T:,]*(?P<clock>.*)"
DATE_LIKE = rf"{_CLEAR}|{_IN_WORDS}|{_IN_FIGURES}|{_MONTH}-\d\d|(?:19|20)\d\d[- ]?[Qq][1-4]"


def written_dates(cells: Any, order: str | None) -> dict[str, Any]:
    """The cells' dates, or NaT, for each order of day, month and year that suits best."""
    cells = pc.replace_substring_regex(cells, rf"^{_MONTH}-\d\d$", r"1-\0")  # Jan-49
    for quarter, month in enumerate(("01", "04", "07", "10"), 1):
        cells = pc.replace_substring_regex(cells, f"[- ]?[Qq]{quarter}$", f"-{month}")
    in_words, in_figures = matches(cells, _IN_WORDS), matches(cells, _IN_FIGURES)
    clear = pc.if_else(matches(cells, _CLEAR), cells, None)
    has_points = matches(cells, r"\d+\..*")  # with points, the day always comes first
    *parts, clock = pc.extract_regex(cells, _PARTS).flatten()
    readings = {}
    for each in [order] if order else ["dmy", "mdy", "ymd"][: 3 if in_figures.any() else 1]:
        day, month, year = (
            pc.if_else(in_words, part, parts[each.index(letter)])
            for letter, part in zip("dmy", parts, strict=True)
        )
        fits = in_figures & matches(month, "0?[1-9]|1[0-2]") & matches(day, r"\d\d?")
        fits = in_words | (fits & matches(year, r"\d\d|\d{4}") & (~has_points | (each == "dmy")))
        year = _in_full(pc.if_else(fits, year, None))
        iso = pc.binary_join_element_wise(year, "-", month, "-", day, " ", clock, "")
        readings[each] = fits, pc.ascii_rtrim(iso, " ")
    most = max(fits.sum() for fits, _ in readings.values())
    return {
        each: _parsed(pc.if_else(fits, turned, clear))
        for each, (fits, turned) in readings.items()
        if fits.sum() == most
    }


def _in_full(years: Any) -> Any:
    """Put years of two digits in the shortest span, with its middle from 1935 to 2034."""
    is_short, numbers = matches(years, r"\d\d"), years.cast(pa.int64()).fill_null(0).to_numpy()
    if not (seen := np.unique(numbers[is_short])).size:
        return years
    gaps = np.diff(seen, prepend=seen[-1] - 100)
    half = (100 - gaps.max()) // 2
    first = 1935 + (seen[gaps.argmax()] + half - 35) % 100 - half
    return pc.if_else(is_short, pa.array(first + (numbers - first) % 100).cast(pa.string()), years)


def _parsed(cells: Any) -> Any:
    texts = cells.to_numpy(zero_copy_only=False)
    dates = pd.DatetimeIndex(pd.to_datetime(texts, format="mixed", errors="coerce", utc=True))
    has_zones = matches(cells, f".*:.*{_ZONE}").any()
    return (dates if has_zones else dates.tz_localize(None)).as_unit("us").array
