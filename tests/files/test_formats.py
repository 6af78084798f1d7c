import gzip

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import dcv

ARFF = """% a remark
@RELATION loans
@attribute 'net pay' integer
@attribute date date "yyyy-MM-dd"
@attribute grade {1, 2}
@attribute note string

@data
6.5,2024-01-31,1,'späte, 2'
% another
?,2024-02-01,2,?
"""
TABLE = pd.DataFrame(
    {
        "age": [30, 41, 99],
        "mass": [1.5, np.nan, 2.0],
        "town": ["Rome", None, "Oslo"],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-01"]),
    }
)


def test_arff(tmp_path):
    (path := tmp_path / "t.ARFF.gz").write_bytes(gzip.compress(ARFF.encode()))
    table = dcv.read_table(path)
    first = {"net pay": 6.5, "date": pd.Timestamp("2024-01-31"), "grade": "1", "note": "späte, 2"}
    assert table.iloc[0].to_dict() == first
    assert table.iloc[1].isna().tolist() == [True, False, False, True]


def test_untidy_arff_under_any_name(tmp_path):
    head = (
        "% remark\n" * 300
        + "@relation r\n@attribute x numeric\n@attribute y { 'a, b', 5%}\n@data\n"
    )
    rows = "1.250,'a, b'\t\n\t?,5% % remark\n2,,'it\\'s \"?\"'\n"
    (path := tmp_path / "t.txt").write_text(head + rows)
    table = dcv.read_table(path).fillna(-1)
    assert table.to_dict("list") == {"x": [1.25, -1, 2], "y": ["a, b", "5%", 'it\'s "?"']}


def test_sparse_arff_and_a_bad_line(tmp_path):
    head = "@relation r\n@attribute x real\n@attribute y {no,yes}\n@data\n"
    (path := tmp_path / "t.arff").write_text(head + "{0 2}\n{1 yes}\n")
    assert dcv.read_table(path).to_dict("list") == {"x": [2, 0], "y": ["no", "yes"]}
    path.write_text(head + "1,no\n2,yes\n3,no,4\n")
    with pytest.raises(ValueError, match="Line 7 has 3 cells"):
        dcv.read_table(path)


@pytest.mark.parametrize(("suffix", "kind"), [("sav", "sav"), ("dta", "dta"), ("xpt", "xport")])
def test_statistical_packages(tmp_path, suffix, kind):
    getattr(pyreadstat, f"write_{kind}")(TABLE, str(path := tmp_path / f"t.{suffix}"))
    table = dcv.read_table(path)
    assert table["day"].dtype.kind == "M"
    assert_frame_equal(table.fillna({"town": ""}), TABLE.fillna({"town": ""}), check_dtype=False)
    assert dcv.read_table(path, missing={"age": 99}, drop="day").isna().sum().tolist() == [1, 1, 1]


def test_labels_replace_codes_only_if_each_code_has_one(tmp_path):
    labels = {"age": {99: "unknown"}, "mass": {1.5: "light", 2: "heavy"}}
    path = str(tmp_path / "t.sav")
    pyreadstat.write_sav(TABLE, path, variable_value_labels=labels, missing_ranges={"age": [99]})
    table = dcv.read_table(path)
    assert table["age"].dropna().tolist() == [30, 41]
    assert table["mass"].dropna().tolist() == ["light", "heavy"]
