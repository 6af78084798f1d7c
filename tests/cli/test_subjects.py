"""The default design keeps subjects whole and panels in time, and says so."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

RUN = "evaluate t.csv --target y --model tree"


def write_visits(**columns):
    draws, subjects = np.random.default_rng(0), np.repeat(np.arange(30), 10)
    y = draws.normal(size=30)[subjects] + 0.1 * draws.normal(size=300)
    made = {name: make(subjects) for name, make in columns.items()}
    pd.DataFrame({**made, "dose": draws.normal(size=300), "y": y}).to_csv("t.csv", index=False)


def days(subjects):
    return np.tile(pd.date_range("2020", periods=10), 30)


@pytest.mark.parametrize(
    "ids",
    [
        lambda subjects: subjects + 1,
        lambda subjects: [f"P{number}" for number in subjects],
        lambda subjects: np.where(subjects == 3, np.nan, subjects),
    ],
    ids=["numbers", "text", "with gaps"],
)
def test_a_repeated_id_becomes_the_groups(command, rows, ids):
    write_visits(**{"subject#": ids})
    assert "--no-groups" in command(RUN).stderr
    assert rows(RUN)[0]["estimate"] < 0.2
    for overruled in ("--no-groups", "--keep 'subject#'"):
        assert rows(f"{RUN} {overruled}")[0]["estimate"] > 0.7


def test_a_dropped_id_still_keeps_its_rows_together(command, rows):
    write_visits(patient_id=np.copy, height=lambda s: np.random.default_rng(1).normal(size=30)[s])
    run = f"{RUN} --drop patient_id"
    assert rows(run)[0]["estimate"] < 0.2 < 0.7 < rows(f"{run} --no-groups")[0]["estimate"]
    write_visits(patient_id=np.copy)
    assert rows(f"{run} --no-groups")[0]["estimate"] < 0.2


def test_a_panel_is_split_in_time(command, rows):
    write_visits(shop=np.copy, date=days)
    assert "split in time" in command(RUN).stderr
    assert rows(RUN) == rows(f"{RUN} --time date") != rows(f"{RUN} --no-time")
    assert "split in time" not in command(f"{RUN} --groups shop").stderr
    assert "'shop' look like subjects" in " ".join(command(f"{RUN} --no-time").stderr.split())


def test_a_panel_of_ids_needs_a_choice(command, rows):
    write_visits(patient_id=np.copy, date=days)
    said = " ".join(command(RUN, status=2).stderr.split())
    assert "--time date" in said and "--groups patient_id" in said
    assert rows(f"{RUN} --no-groups") == rows(f"{RUN} --time date")
    assert rows(f"{RUN} --no-time") == rows(f"{RUN} --groups patient_id")


def test_early_stopping_has_a_flag_and_a_key(command, rows):
    write_visits(x=lambda subjects: subjects % 3)
    flags = "evaluate t.csv --target y --model dummy --model boosting"
    Path("s.toml").write_text(
        'early_stopping = 2\n[data]\nfile = "t.csv"\ntarget = "y"\n'
        "[models.dummy]\n[models.boosting]"
    )
    assert rows("run s.toml") == rows(f"{flags} --early-stopping 2") != rows(flags)
    command("run s.toml --dry-run")
    assert "needs a model that ends in" in command(f"{RUN} --early-stopping 2", status=2).stderr


@pytest.mark.parametrize("spelling", ["%Y%m%d", "%d%b%y", "%b-%d-%Y"])
def test_a_panel_is_known_however_its_dates_are_spelt(rows, spelling):
    write_visits(shop=np.copy, date=days)
    expected = rows(f"{RUN} --time date")
    write_visits(shop=np.copy, date=lambda s: pd.DatetimeIndex(days(s)).strftime(spelling))
    assert rows(RUN) == expected


def test_a_panel_with_a_spreadsheets_serial_dates(command):
    write_visits(shop=np.copy, date=lambda subjects: 45_000 + np.arange(300) % 10)
    assert "split in time" in command(f"{RUN} --dry-run").stderr


MONTHS = pd.date_range("1990", periods=120, freq="MS")
QUARTERS = pd.period_range("1990", periods=120, freq="Q")
CLOCKS = {
    "year and month": {"Year": MONTHS.year, "Month": MONTHS.month},
    "year and quarter": {"yr": QUARTERS.year, "quarter": QUARTERS.quarter},
    "years": {"year": np.arange(1900, 2020)},
    "fractions of years": {"time": 1990 + np.arange(120) / 12},
    "digits": {"date": MONTHS.strftime("%Y%m")},
    "seconds": {"timestamp": 10**9 + 3600 * np.arange(120)},
    "quarters": {"period": QUARTERS.astype(str)},
    "months in words": {"month": MONTHS.strftime("%b-%y")},
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_series_is_split_in_time_however_it_counts_it(rows, clock):
    table = pd.DataFrame({**CLOCKS[clock], "y": np.arange(120) ** 0.5})
    table.to_csv("t.csv", index=False)
    assert rows(RUN)[0]["estimate"] < 0 < 0.9 < rows(f"{RUN} --no-time")[0]["estimate"]


def test_serial_dates_are_dates_but_stay_numbers_for_a_pipeline(command, rows):
    table = pd.DataFrame({"day": MONTHS, "y": np.arange(120) ** 0.5})
    table.to_csv("t.csv", index=False)
    expected = rows(RUN)
    table.assign(day=(MONTHS - pd.Timestamp("1899-12-30")).days).to_csv("t.csv", index=False)
    assert rows(RUN) == expected
    Path("doubling.py").write_text(
        "from sklearn import linear_model, pipeline, preprocessing\n"
        "twice = preprocessing.FunctionTransformer(lambda X: 2 * X)\n"
        "model = pipeline.make_pipeline(twice, linear_model.Ridge())"
    )
    assert "split in time" in command("evaluate t.csv --target y --model doubling:model").stderr


def test_a_panel_by_year_and_month(command, rows):
    when = {"year": lambda s: 2020 + np.arange(300) % 10 // 6}
    when["month"] = lambda s: 1 + np.arange(300) % 10 % 6
    write_visits(shop=np.copy, **when)
    assert rows(RUN) == rows(f"{RUN} --time year+month") != rows(f"{RUN} --no-time")
    write_visits(store_nbr=np.copy, **when)
    assert "--time year+month" in " ".join(command(RUN, status=2).stderr.split())


def test_a_country_by_year_is_a_finding(command):
    write_visits(country=lambda s: [f"C{n}" for n in s], year=lambda s: 2000 + np.arange(300) % 10)
    said = " ".join(command(RUN).stderr.split())
    assert "'country' look like subjects" in said and "in time" not in said


def test_an_id_that_seldom_repeats_is_no_feature(command):
    write_visits(ID=lambda s: np.random.default_rng(0).permutation(300) % 295)
    assert "'ID' looks like the id of 295" in command(f"{RUN} --dry-run").stderr


def test_a_row_without_a_date_does_not_hide_a_panel(command):
    write_visits(shop=np.copy, date=lambda s: pd.Series(days(s)).mask(np.arange(300) == 7))
    said = command(RUN).stderr
    assert "Left out 1 of the rows" in said and "split in time" in said


def test_an_id_alone_is_no_feature_and_the_error_says_so(command):
    write_visits(patient_id=np.copy, same=np.zeros_like)
    said = command(f"{RUN} --drop dose", status=2).stderr
    assert "'patient_id' is the groups" in said and "'same' (the same in every row)" in said


def test_groups_of_several_columns(rows):
    write_visits(site=lambda s: s // 5, bed=lambda s: s % 5, both=np.copy)
    expected = rows(f"{RUN} --groups both --drop site --drop bed")
    assert rows(f"{RUN} --groups site --groups bed --drop both") == expected
