import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from dcv.data.time import sorting_time

DAYS = pd.date_range("2024", periods=4)
VALUES = {"x": [3, 1, 2, 0]}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(VALUES, index=DAYS),
        pd.DataFrame(VALUES, index=DAYS.to_period()),
        pd.DataFrame(VALUES, index=[list("abab"), DAYS]),
        pd.DataFrame({"born": DAYS[[1, 0, 3, 2]], "day": DAYS}),
        pd.DataFrame({"day": DAYS.date}),
        pl.DataFrame({"day": DAYS.date.tolist(), **VALUES}),
    ],
)
def test_the_dates_that_rows_are_sorted_by_are_found(frame):
    assert_array_equal(sorting_time(frame), DAYS)


@pytest.mark.parametrize("days", [DAYS[[1, 0, 3, 2]], DAYS[[0, 0, 0, 0]], [*DAYS[:3], pd.NaT]])
def test_other_dates_say_nothing_about_order(days):
    assert sorting_time(pd.DataFrame({"day": days, **VALUES})) is None
    assert sorting_time(np.asarray(days)) is None
