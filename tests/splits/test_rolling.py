import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import TimeSeriesSplit

from dcv.splits import Rolling

DAYS = pd.date_range("2024-10-01", periods=40)  # European clocks go back on the 27th
SHUFFLE = np.random.default_rng(0).permutation(40)
FORMS = {
    "index": lambda days: days,
    "series": pd.Series,
    "seconds": lambda days: days.to_numpy("datetime64[s]"),
    "zoned": lambda days: days.tz_localize("Europe/Paris"),
    "dates": lambda days: list(days.date),
    "text": lambda days: list(days.strftime("%Y-%m-%d")),
    "categories": lambda days: pd.Series(days, dtype="category"),
    "periods": lambda days: pd.Series(days.to_period("D")),
    "elapsed": lambda days: days - days.min(),
    "arrow": lambda days: pd.Series(days).astype("timestamp[us][pyarrow]"),
    "arrow dates": lambda days: pd.Series(days.date, dtype="date32[pyarrow]"),
    "polars dates": lambda days: pl.Series(list(days.date)),
    "polars zoned": lambda days: pl.Series(days.to_numpy()).dt.replace_time_zone("Europe/Paris"),
}


def windows(cv, X, labels=None):
    """The first and last label of the training rows and of the test rows, for each split."""
    labels = np.arange(len(X)) if labels is None else labels
    return [tuple(labels[[a[0], a[-1], b[0], b[-1]]].tolist()) for a, b in cv.split(X)]


@pytest.mark.parametrize("n_rows", [31, 47, 100])
@pytest.mark.parametrize("test_size, train_size, gap", [(None, None, 0), (4, 9, 2), (None, 7, 1)])
def test_plain_rows_give_the_folds_of_time_series_split(n_rows, test_size, train_size, gap):
    X = np.zeros(n_rows)
    theirs = TimeSeriesSplit(5, test_size=test_size, max_train_size=train_size, gap=gap)
    assert windows(Rolling(5, test_size, train_size, gap), X) == windows(theirs, X)


@pytest.mark.parametrize("form", FORMS)
def test_durations_on_every_form_of_unsorted_time(form):
    cv = Rolling(2, "10D", pd.Timedelta(days=7), gap="2D", time=FORMS[form](DAYS[SHUFFLE]))
    assert windows(cv, SHUFFLE, SHUFFLE) == [(11, 17, 20, 29), (21, 27, 30, 39)]


def test_hours_are_elapsed_time_when_the_clocks_change():
    hours = pd.date_range("2024-10-26 20:00", periods=12, freq="h", tz="Europe/Paris")
    assert windows(Rolling(2, "4h", time=hours), hours) == [(0, 3, 4, 7), (0, 7, 8, 11)]


def test_numeric_time_takes_floats_in_its_units():
    years = np.array([2001, 1990, 2004, 2003, 2000, 2004])
    expected = [(1990, 2000, 2001, 2001), (1990, 2001, 2003, 2004)]
    assert windows(Rolling(2, 2.0, time=years), years, years) == expected


def test_time_comes_from_a_column_the_index_or_the_study():
    frame = pd.DataFrame({"day": DAYS[SHUFFLE]})
    plain = Rolling(1, "5D")
    for cv, X in [
        (Rolling(1, "5D", time="day"), frame),
        (Rolling(1, "5D", time="day"), pl.from_pandas(frame)),
        (plain.with_time(frame["day"]), SHUFFLE),
        (plain, frame.set_index("day")),
    ]:
        assert windows(cv, X, SHUFFLE) == [(0, 34, 35, 39)]
    assert plain.time is None


@pytest.mark.parametrize("sizes", [{}, {"test_size": 25, "train_size": 31, "gap": 1}])
def test_rows_of_one_timestamp_stay_together(sizes):
    time = np.random.default_rng(0).integers(30, size=200)
    splits = list(Rolling(4, time=time, **sizes).split(time))
    for train, test in splits:
        assert time[train].max() < time[test].min()
        assert len(train) <= sizes.get("train_size", 200)
        for rows in (train, test):
            assert np.isin(time, time[rows]).sum() == len(rows)
    tested = np.concatenate([test for _, test in splits])
    assert sorted(tested) == list(np.flatnonzero(time >= time[tested].min()))


@pytest.mark.parametrize("size, step", [(6, 2), ("6D", "2D"), (6, "2D"), ("6D", 2)])
def test_step_moves_overlapping_windows(size, step):
    cv = Rolling(2, size, step=step, time=DAYS)
    assert windows(cv, DAYS) == [(0, 31, 32, 37), (0, 33, 34, 39)]


@pytest.mark.parametrize("horizon, gap, last", [("3D", 0, 31), (3, "1D", 31), ("3D", "5D", 29)])
def test_horizon_purges_labels_that_reach_the_test_window(horizon, gap, last):
    day = np.repeat(np.arange(40), 4)
    cv = Rolling(1, "5D", gap=gap, horizon=horizon, time=DAYS[day])
    assert windows(cv, day, day) == [(0, last, 35, 39)]


def test_repr_is_one_short_line():
    expected = "Rolling(n_splits=3, test_size='5D', gap=0, time=<40 timestamps>)"
    assert repr(Rolling(3, "5D", time=DAYS)) == expected


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"n_splits": 40}, "Too little history"),
        ({"test_size": "8D", "time": DAYS}, "window 1 has no earlier rows"),
        ({"test_size": 30}, "window 1 has no earlier rows"),
        ({"horizon": 20}, "window 1 has no earlier rows"),
        ({"test_size": "6h", "time": DAYS}, "no test rows"),
        ({"train_size": 1, "time": np.arange(40) // 2}, "no training rows"),
        ({"step": "1h", "time": DAYS}, "same rows"),
        ({"test_size": "3D"}, "needs dates"),
        ({"test_size": 0.2}, "needs numeric"),
        ({"test_size": "1 month"}, "fixed duration"),
        ({"test_size": "30"}, "fixed duration"),
        ({"test_size": 0}, "above 0"),
        ({"gap": "-1D"}, "0 or above"),
        ({"time": "day"}, "not a column"),
        ({"time": DAYS[1:]}, "each of 40 rows"),
        ({"time": [None, *DAYS[1:]]}, "missing for 1 of"),
        ({"time": [None, *range(39)]}, "missing for 1 of"),
        ({"time": ["01/02/2024"] * 40}, "ISO 8601"),
    ],
)
def test_errors_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        next(Rolling(**arguments).split(SHUFFLE))
