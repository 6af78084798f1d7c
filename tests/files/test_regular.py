import gzip
import os
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dcv.files.reader import read_with_notes
from dcv.files.regular import regular_table
from dcv.files.settings import Settings

HEADER = "town,count,price,day,sold,date"
ROW = "Rome,12,1.250,2024-01-31,True,45000"


def outcome(path, **settings):
    try:
        return read_with_notes(path, Settings(**settings))
    except ValueError as error:
        return pd.DataFrame(), str(error)


@pytest.fixture
def file_ending(tmp_path):
    """The end lies beyond the rows that choose the types."""

    def write(end):
        path = tmp_path / "table.csv"
        path.write_text("\n".join([HEADER, *[ROW] * 300, end]), "utf-8", newline="")
        return path

    return write


def test_a_file_as_programs_write_it_is_parsed_at_once(file_ending):
    path, notes = file_ending('"Köln, DE",-3,NA,2024-02-01 10:30,,45001\n'), []
    table = regular_table(path, Settings(drop=["date"], missing=[]), notes)
    assert table.dtypes.astype(str).tolist()[1:] == [
        "int64",
        "float64",
        "datetime64[us]",
        "boolean",
    ]
    assert table.iloc[0].tolist() == ["Rome", 12, 1.25, pd.Timestamp("2024-01-31"), True]
    assert table.iloc[-1].dropna().tolist() == ["Köln, DE", -3, pd.Timestamp("2024-02-01 10:30")]
    assert notes == []


@pytest.mark.parametrize(
    "end",
    [
        *(ROW, HEADER, f"{ROW}\n\n{ROW}", f" ,,,,,\n{ROW}", "NA,NA,NA,NA,NA,NA", "a remark"),
        *(
            ROW.replace("Rome", town)
            for town in (" Total", "Oslo ", " NA", "ROME", "12", "a\0b", '"a\nb"', ' "a"', '"a')
        ),
        *(ROW.replace(",12,", f",{n},") for n in ("0x1F", "1.5", 2**53 + 1, "NAN", "inf", " 7")),
        *(ROW.replace("1.250", price) for price in ('"1,5"', "-", "-nan", "", "1" * 16)),
        ROW.replace("-31", "-32"),
        ROW.replace("True", "tRue"),
    ],
)
def test_it_never_differs_from_reading_the_cells_as_text(file_ending, end):
    path = file_ending(end)
    (table, said), (expected, expected_said) = outcome(path), outcome(path, header=1)
    assert_frame_equal(table, expected, check_exact=True)
    assert said == expected_said


def test_a_compressed_file_is_parsed_at_once_too(file_ending):
    path, notes = file_ending(ROW.replace("Rome", "ROME")), []
    (packed := path.with_suffix(".csv.gz")).write_bytes(gzip.compress(path.read_bytes()))
    expected, expected_notes = outcome(path, header=1)
    assert_frame_equal(regular_table(packed, Settings(), notes), expected)
    assert notes == expected_notes and len(notes) == 2


@pytest.mark.skipif(os.name != "posix", reason="pipes have no path")
def test_a_pipe_is_read_once():
    read, write = os.pipe()
    with open(read, "rb"):
        with open(write, "w") as file:
            file.write("a,b\n1,2\n3,4\n")
        assert outcome(Path(f"/dev/fd/{read}"))[0].to_dict("list") == {"a": [1, 3], "b": [2, 4]}


def test_a_decimal_comma_elsewhere_makes_points_into_thousands(tmp_path):
    (path := tmp_path / "table.csv").write_text('a,b\n1.234,"0,5"\n2.000,"1,25"\n')
    assert outcome(path)[0].to_dict("list") == {"a": [1234, 2000], "b": [0.5, 1.25]}
