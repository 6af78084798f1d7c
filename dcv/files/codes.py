"""Numbers that stand for a missing value, such as -999."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from dcv.files.names import listed
from dcv.files.settings import Settings

_ROWS_READ, _LEAST_SHARE = 5000, 0.01
_NOTE = "{0} is common in {1}, and may stand for a missing value. If so, pass --missing {0}."


def without_codes(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Make missing, in place, what `settings.missing` names. Numbers match by their value."""
    for name in table.columns:
        if (codes := settings.of("missing", name)) and table[name].dtype.kind in "iufO":
            plain = [re.sub(r",(?=\d{3}$)", "", code).replace(",", ".") for code in codes]
            numbers = pd.Series(pd.to_numeric(plain, errors="coerce")).dropna()
            is_number = table[name].dtype.kind in "iuf"
            is_code = table[name].isin([*numbers, *numbers.astype("f4")] if is_number else codes)
            table[name] = table[name].mask(is_code)
    return table


def likely_codes(table: pd.DataFrame) -> list[str]:
    """A note for each common extreme of a column that is all nines or negative, and apart."""
    found, sample = defaultdict(list), table.iloc[:: len(table) // _ROWS_READ + 1]
    sample = sample.select_dtypes("number", ["timedelta", "complex"])
    numbers = sample.to_numpy(float, na_value=np.nan)
    fewest = np.maximum(2, _LEAST_SHARE * np.isfinite(numbers).sum(axis=0))
    for step, extreme in ((1, np.fmin.reduce), (-1, np.fmax.reduce)):
        for at in np.flatnonzero((numbers == extreme(numbers, initial=np.nan)).sum(0) >= fewest):
            values = np.unique(numbers[~np.isnan(numbers[:, at]), at])[::step]
            if len(values) > 2 and _is_code(values):
                found[f"{values[0]:.7g}"].append(sample.columns[at])
    return [_NOTE.format(code, listed(names, 5)) for code, names in found.items()]


def _is_code(values: np.ndarray) -> bool:
    code, gap, span = values[0], abs(values[1] - values[0]), abs(values[-1] - values[1])
    is_far = (code < 0 or code > values[1]) and gap > max(span / 4, 1)
    is_nines = is_far and re.fullmatch(r"-?9+([78]|\.9+)?", f"{code:.7g}")
    is_apart = gap > span or (values[1] >= 0 and (gap > 2 or len(values) > 10))
    return bool(is_nines or (code < min(values[1], 0) and code % 1 == 0 and is_apart))
