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


@pytest.mark.parametrize("spelling", ["%Y%m%d", "%d%b%y"])
def test_a_panel_is_known_however_its_dates_are_spelt(rows, spelling):
    write_visits(shop=np.copy, date=days)
    expected = rows(f"{RUN} --time date")
    write_visits(shop=np.copy, date=lambda s: pd.DatetimeIndex(days(s)).strftime(spelling))
    assert rows(RUN) == expected


def test_a_panel_with_a_spreadsheets_serial_dates(command):
    write_visits(shop=np.copy, date=lambda subjects: 45_000 + np.arange(300) % 10)
    assert "split in time" in command(f"{RUN} --dry-run").stderr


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
