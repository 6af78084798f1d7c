import bz2
import csv
import gzip
import io
import os
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import dcv
from dcv.files.names import find_column
from dcv.files.reader import read_with_notes
from dcv.files.settings import Settings

CLEAN = pd.DataFrame(
    {
        "town": ["Zürich", "Málaga, ES", "None", "Köln"],
        "day": pd.to_datetime(["2024-01-05", "2024-01-31", "2024-02-03", "2024-12-24"]).as_unit(
            "us"
        ),
        "price": [1234.5, -0.25, np.nan, 7.125],
        "rooms": [1, 2, 3, 12],
        "sold": [True, False, True, True],
    }
)
TEXT = CLEAN.to_csv(index=False)


def written(**how):
    return CLEAN.to_csv(**{"index": False, **how})


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table, read.notes = read_with_notes(path, Settings(**settings))
        return table

    return read


def column(read, cells, **settings):
    rows = "".join(f'{number},"{cell}"\n' for number, cell in enumerate(cells))
    return read("n,x\n" + rows, **settings)["x"]


FORMS = {
    "clean": TEXT,
    "semicolons and decimal commas": written(sep=";", decimal=","),
    "quoted decimal commas": written(decimal=","),
    "tabs": written(sep="\t"),
    "bars": written(sep="|"),
    "semicolons padded with commas": written(sep=";", decimal=",").replace("\n", ";;,,\n"),
    "commas padded with semicolons": TEXT.replace("\n", ";;\n"),
    "spaces": written(sep=" ", na_rep="NA"),
    "aligned": "Sales in the year 2024\n"
    + written(sep=" ", na_rep="NA").replace(" 2024-", "  \t2024-").replace("\n", " \n  "),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "spaces before quotes": written(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "windows-1252": TEXT.encode("cp1252"),
    "utf-16": written(sep="\t").encode("utf-16"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r").encode("cp1252"),
    "separate accents": TEXT.replace("ü", "u\u0308"),
    "title": "Sales, 2024\n\n" + TEXT,
    "padded title": "Sales,,,,\nExported,2024-05-01,,,\n,,,,\n" + TEXT,
    "group names": "where,where,what,what,what\n" + TEXT,
    "empty rows": TEXT.replace("\n", "\n\n,,,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in TEXT.splitlines()),
    "padded names": TEXT.replace("town,day,", " town ,day\u00a0,"),
    "dashes under the names": TEXT.replace("sold\n", "sold\n--,--,--,--,--\n"),
    "saved index": written(index=True),
    "index saved twice": CLEAN.reset_index(names="Unnamed: 0").to_csv(),
    "row names of R": written(index=True, index_label=False),
    "totals": TEXT + "Total,,1241.375,18,\n",
    "source line": TEXT + "\nSource: the land registry\n",
    "pasted tables": TEXT.replace("None,", "\nPart two\ntown,day,price,rooms,sold\nNone,"),
    "thousands": TEXT.replace("1234.5", '"1,234.5"'),
    "thousands points": written(sep=";", decimal=",").replace("1234,5", "1.234,5"),
    "money": TEXT.replace("1234.5", "$1234.50").replace("-0.25", "($0.25)").replace("7.1", "$7.1"),
    "capital truth": TEXT.replace("True", "TRUE"),
    **{
        spelling: written(date_format=spelling)
        for spelling in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y")
    },
    **{
        spelling: written(date_format=spelling)
        for spelling in ("%d%b%y", "%d%b%Y:00:00:00", "%d.%m.%y", "%A, %B %d, %Y")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(read, form):
    assert_frame_equal(read(FORMS[form]), CLEAN)


def test_compressed_files(read):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", TEXT)
    packed = {"gz": gzip.compress(TEXT.encode()), "BZ2": bz2.compress(TEXT.encode())}
    for suffix, content in (packed | {"zip": buffer.getvalue()}).items():
        assert_frame_equal(read(content, f"table [1].csv.{suffix}"), CLEAN)


def test_a_tsv_file_with_a_comma_in_every_row(read):
    assert read("a\tb\n" + "Lee, K\tLee, J\n" * 9, "names.tsv").shape == (9, 2)


def test_a_table_of_words_with_unnamed_and_nearly_empty_columns(read):
    table = read('v1,v2,,,\nham,Go on,,,\nspam,Win,,,\nham,"a, b",c,,\n')
    assert list(table) == ["v1", "v2", "column_3"] and len(table) == 3


def test_a_title_above_a_table_of_words(read):
    assert list(read("Report, May\n\nname,town\nAnn,Rome\nBo,Oslo\n")) == ["name", "town"]


def test_workbook(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"about": ["sales"]}).to_excel(book, sheet_name="about", index=False)
        CLEAN.to_excel(book, sheet_name="sales", startrow=2, startcol=1)
    with pytest.warns(UserWarning, match="'sales', the largest of 2 sheets"):
        assert_frame_equal(dcv.read_table(path), CLEAN)
    assert dcv.read_table(path, sheet="about")["about"].tolist() == ["sales"]
    with pytest.raises(ValueError, match="Did you mean 'sales'"):
        dcv.read_table(path, sheet="sale")


def test_parquet(tmp_path):
    CLEAN.set_axis([9, 3, 4, 1]).to_parquet(path := tmp_path / "table.parquet")
    assert_frame_equal(dcv.read_table(path), CLEAN)
    assert_frame_equal(dcv.read_table(tmp_path, drop="SOLD"), CLEAN.drop(columns="sold"))
    CLEAN.assign(price=Decimal("1.5")).set_index("town").to_parquet(path)
    assert_frame_equal(dcv.read_table(path), CLEAN.assign(price=1.5))


@pytest.mark.parametrize(
    "name",
    ["a.xlsx", "a.parquet", "a.csv.gz", "a.csv.zip", "a.csv", "a.sav", "a.dta", "a.sas7bdat"],
)
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(ValueError, match=name):
        read(np.random.default_rng(0).bytes(3000), name)


def test_a_missing_file_gets_its_neighbour(read, tmp_path):
    read(TEXT)
    with pytest.raises(FileNotFoundError, match=r"Did you mean 'table\.csv'"):
        dcv.read_table(tmp_path / "tabel.csv")


@pytest.mark.parametrize(
    ("content", "message", "settings", "expected"),
    [
        ("x\n01/02/2024\n03/04/2024\n", "Line 2 .* --dates", {"dates": "mdy"},
         list(pd.to_datetime(["2024-01-02", "2024-03-04"]))),
        ("x,n\n31/01/24,1\n", "--dates 'dmy' or --dates 'ymd'", {"dates": "dmy"},
         [pd.Timestamp("2024-01-31")]),
        ("x;n\n1.234;1\n12;2\n", "1.234 or 1234.0.*--decimal", {"decimal": ","}, [1234, 12]),
        ('x,n\n"1,234",1\n12,2\n', "--decimal", {"decimal": "."}, [1234, 12]),
        ("1.5,a\n2,b\n3,a\n", "--no-header", {"header": False}, [1.5, 2, 3]),
        ("a,u\nb,v\na,v\nb,u\n", "--no-header", {"header": False}, list("abab")),
        ('x\tn\n"so\t1\nso\t2\n', "line 2.*--no-quotes", {"quotes": False}, ['"so', "so"]),
        ("x,n\n1,2\n3 4\n5,6\n", "Line 3 has 1 cells", {"skip_uneven": True}, [1, 5]),
        ("x,n\n1,2\n3,4,4\n5,6\n", "Line 3 has 3 cells", {"skip_lines": [3]}, [1, 5]),
        ('x,n\n1,"a\nb"\n2,c\n3,d\nfour,e\n', "Line 6 has 'four'", {"text": "X"},
         ["1", "2", "3", "four"]),
        ("x,n\n1,1\ninf,2\n3,3\n", "Line 3 has 'inf'", {"missing": ["inf"]}, [1, 3]),
        ("x,n\n1,1\n0x1F,2\n3,3\n", "Line 3 has '0x1F'", {"skip_lines": 3}, [1, 3]),
        ("n,x\n1,2024-01-01\n2,2024-02-30\n3,2024-01-03\n", "Line 3", {"drop": "x"}, [1, 2, 3]),
    ],
)  # fmt: skip
def test_what_is_unclear_is_refused_until_a_setting_settles_it(
    read, content, message, settings, expected
):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **settings).iloc[:, 0].dropna().tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ('a,b\n1,"open\n2,y\n3,z\n', "quote on line 2"),
        ("a,b\n1,2,3,4\n1,6,7,8\n", "header on line 1 has 2 cells"),
    ],
)
def test_broken_files(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b\n1.234;0,5\n2.000;1,25\n")["a"].tolist() == [1234, 2000]
    assert read("a;b\n1.234;0.5\n2.000;1.25\n")["a"].tolist() == [1.234, 2]
    assert read("a,b\n1.234,1\n2.000,2\n")["a"].tolist() == [1.234, 2]


def test_none_is_a_word_among_words_and_is_reported_among_numbers(read):
    assert column(read, ["None", "Brick", "NA", "?"]).dropna().tolist() == ["None", "Brick"]
    assert read.notes == []
    assert column(read, ["1", "None", "2.5"]).dropna().tolist() == [1, 2.5]
    assert "'None' is taken as missing" in read.notes[0]


def test_a_late_stray_cell_is_found(read):
    with pytest.raises(ValueError, match="Line 20002 has '12 or so'"):
        column(read, [*range(20_000), "12 or so"])


@pytest.mark.parametrize(
    "cells", [["0", "1", "2"] * 9 + ["3+"] * 2, ["1 kg", "2 kg", "3 kg", "4 lb", "5 lb"]]
)
def test_a_mixed_column_is_text_with_a_note(read, cells):
    assert column(read, cells).tolist() == cells
    assert "that column is text" in read.notes[0]


def test_long_codes_keep_every_digit(read):
    codes = [2**60 + 1, 2**60 + 2]
    assert column(read, codes).tolist() == codes
    assert column(read, [*codes, ""]).dropna().tolist() == list(map(str, codes))
    assert column(read, [10**30, 10**30 + 1]).nunique() == 2


def test_clocks_and_zones(read):
    assert column(read, ["1/31/2024 3:05 PM"])[0] == pd.Timestamp("2024-01-31 15:05")
    stamps = column(read, ["2024-01-01T12:00:00+02:00", "2024-01-01 11:00Z"])
    assert stamps.tolist() == list(pd.to_datetime(["2024-01-01 10:00Z", "2024-01-01 11:00Z"]))


def test_labels_that_nearly_agree_are_pointed_out(read):
    assert column(read, ["yes", "no", "Yes"]).nunique() == 3
    assert "'yes' and 'Yes'" in read.notes[0]
    assert column(read, ["O'Hare", "O\u2019Hare"]).nunique() == 2 and "kept apart" in read.notes[0]


@pytest.mark.parametrize("separator", ",;")
def test_the_table_can_be_edited(read, separator):
    table = read(written(sep=separator).replace(";;", ";0.5;"))
    table.iloc[0] = table.iloc[3]
    assert table.iloc[0].tolist() == CLEAN.iloc[3].tolist()


def test_names(read):
    assert list(read("a,,a,a_2\n1,2,3,4\n")) == ["a", "column_2", "a_3", "a_2"]
    assert list(read("0,1,2,y\n.5,.2,.1,1\n.4,.3,.2,0\n")) == ["0", "1", "2", "y"]
    assert list(read("land,2021,2022,2023\nPeru,5,3,9\nChad,1,8,2\n"))[1] == "2021"
    assert find_column("sale price", ["SalePrice", "Id"]) == "SalePrice"
    with pytest.raises(ValueError, match="could be 'ab' or 'AB'"):
        find_column("Ab", ["ab", "AB"])


@given(
    seed=st.integers(0, 2**16),
    kinds=st.lists(st.sampled_from("ifwt"), min_size=2, max_size=6),
    n_rows=st.integers(3, 80),
    style=st.sampled_from([",.", ",,", ";,", ";.", "\t.", "\t,", "|."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    title=st.sampled_from(["", "", "Report\n", "Report for May\n\n"]),
)
def test_any_table_comes_back(tmp_path_factory, seed, kinds, n_rows, style, encoding, title):
    rng = np.random.default_rng(seed)
    draws = {
        "i": lambda: rng.integers(-5, 5000, n_rows),
        "f": lambda: (rng.integers(-9999, 9999, n_rows) + 0.5) / 10,
        "w": lambda: rng.choice(["red", "grün", "None", "5°C or less"], n_rows),
        "t": lambda: rng.choice(["a, b", 'say "no"', "it's; so", "two\nlines", "x|y"], n_rows),
    }
    table = pd.DataFrame({f"name {i}": draws[kind]() for i, kind in enumerate(kinds)})
    path = tmp_path_factory.getbasetemp() / "any.csv"
    text = title + table.to_csv(index=False, sep=style[0], decimal=style[1])
    path.write_bytes(text.encode(encoding))
    assert_frame_equal(read_with_notes(path, Settings())[0], table)


HEADER = "town,count,price,day,sold"
ROW = "Rome,12,1.250,2024-01-31,True"
DAY = pd.Timestamp("2024-01-31")


def ending(end):
    """A file whose end lies beyond the rows that decide the separator and the header."""
    return "\n".join([HEADER, *[ROW] * 300, end])


@pytest.mark.parametrize("end", [HEADER, "\n", " ,,,,", "a remark", ROW.replace("Rome", " Total")])
def test_late_lines_that_are_no_data(read, end):
    assert read(ending(end)).to_numpy().tolist() == [["Rome", 12, 1.25, DAY, True]] * 300


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [
        *(("town", cell, "Oslo") for cell in ("Oslo ", "Os\0lo", '"Oslo"', "\u00a0Oslo")),
        *(("town", " NA", None), ("town", "12", "12"), ("town", '"a\nb"', "a\nb")),
        *(("count", "1.5", 1.5), ("count", 2**53 + 1, 2**53 + 1), ("count", "NAN", None)),
        *(("count", " 7", 7), ("price", "-", None), ("price", "", None), ("sold", "tRue", True)),
        ("day", "2024-02-01 10:30", pd.Timestamp("2024-02-01 10:30")),
    ],
)
def test_a_late_cell_that_is_unlike_the_others(read, name, cell, value):
    row = dict(zip(HEADER.split(","), ROW.split(","), strict=True)) | {name: str(cell)}
    table = read(ending(",".join(row.values())))
    assert table.iloc[0].tolist() == ["Rome", 12, 1.25, DAY, True]
    assert pd.isna(table[name][300]) if value is None else table[name][300] == value


@pytest.mark.parametrize(
    ("old", "new"), [("12", "0x1F"), ("12", "inf"), ("1.250", "-nan"), ("-31", "-32"), ("R", '"R')]
)
def test_a_late_fault_is_found(read, old, new):
    with pytest.raises(ValueError, match="ine 302"):
        read(ending(ROW.replace(old, new)) + f"\n{ROW}\n")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_through_cells_of_several_lines(read, line_end):
    content = '"A long\ntitle"\nx,n\n1,"a\n\nb"\n2,c\n3,d,e\n4,f\n'.replace("\n", line_end)
    with pytest.raises(ValueError, match="Line 8 has 3 cells"):
        read(content)


def test_a_quote_that_a_later_cell_would_close(read):
    with pytest.raises(ValueError, match="quote on line 2"):
        read('a,b\n1,"open\n2,y\n3,"z"\n')


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("id,tags\n1,a|b|c|d\n2,e|f|g|h\n", ["id", "tags"]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"]),
        ("mass, kg;size, cm\n1,5;2,5\n3,5;4,5\n", ["mass, kg", "size, cm"]),
        ("Sales, 2024\nBy Lee, K\na;b\n" + "1;2,5\n" * 9 + "Source: Lee, J\n", ["a", "b"]),
        ("Note; see below\na,b\nx;y,1\nx;z,2\nu,3\n", ["a", "b"]),
        ("remark\nfine\nso; so\ngood\n", ["remark"]),
    ],
)
def test_the_separator_among_others(read, content, names):
    assert list(read(content)) == names


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_with_and_without_a_mark(read, encoding, mark):
    table = read((f"{mark}名前,n\r\n" + "Łódź,1\r\nTokyo €,2\r\n" * 5).encode(encoding))
    assert table[:2].to_dict("list") == {"名前": ["Łódź", "Tokyo €"], "n": [1, 2]}
    assert not read.notes


@pytest.mark.parametrize("word", ["5°C", "Øre", "España", "£12 each", "café", "µg"])
def test_one_western_character_is_not_taken_for_another_script(read, word):
    assert read(f"name,n\n{word},1\nred,2\n".encode("cp1252"))["name"][0] == word


@pytest.mark.parametrize("separator", ",\t")
def test_a_point_beside_decimal_commas_is_settled_for_its_column_alone(read, separator):
    content = 'a|b|c\n1.025|"0,5"|"1,250"\n2.000|"1,25"|"3,500"\n'.replace("|", separator)
    with pytest.raises(ValueError, match=r"'1\.025' in column 'a'.*--decimal 'a=\.'"):
        read(content)
    assert read(content, decimal={"A": "."}).iloc[0].tolist() == [1.025, 0.5, 1.25]
    assert read(content, decimal=".").iloc[0].tolist() == [1.025, 0.5, 1250]
    assert read(content, decimal=",").iloc[0].tolist() == [1025, 0.5, 1.25]
    assert read(content.replace('1,25"', '1.000,25"'))["a"][0] == 1025
    with pytest.raises(ValueError, match="no column 'd'"):
        read(content, decimal={"d": "."})


def test_serial_dates_are_pointed_out(read):
    assert read("date,n\n45000,1\n45001,2\n")["date"].tolist() == [45000, 45001]
    assert "spreadsheet's dates" in read.notes[0]


@pytest.mark.skipif(os.name != "posix", reason="pipes have no path")
def test_a_pipe_is_read_once():
    read, write = os.pipe()
    with open(read, "rb"):
        with open(write, "w") as file:
            file.write("a,b\n1,2\n3,4\n")
        assert dcv.read_table(f"/dev/fd/{read}").to_dict("list") == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ('mpg  mass  name\n18.0  3504.\t"red car"\n9.5   693.\t"van"\n', [18, 3504, "red car"]),
        ("name      age\nAnn Lee   12\nBo Chan   9\n", ["Ann Lee", 12]),
        ("a\tb\tc\n1\t\t2\t3\n4\t5\t6\n", [1, 2, 3]),
        ("a\tb\tc\n1\t\t3\n4\t5\t6\n", [1, -1, 3]),
        ("     x name  n\n0  1.5    a  1\n1  2.5   bb  2\n", [1.5, "a", 1]),
        ("# x y\n1,5 2\n3,5 4\n", [1.5, 2]),
        ('"x" "y"\n"1" 0.5 "u"\n"2" 0.7 "v"\n', [0.5, "u"]),
        ("net mass\tfull size\n12 kg\t3 cm\n9 kg\t4 cm\n", [12, 3]),
        ("full name\nAnn Lee\nBo Chan\n", ["Ann Lee"]),
    ],
)
def test_spaces_part_columns_only_where_they_should(read, content, first):
    assert read(content).fillna(-1).iloc[0].tolist() == first


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$67,349", "$950"], [67349, 950]),
        (["29.86K", "1.2M", "950", "(3B)"], [29860, 1_200_000, 950, -3 * 10**9]),
        (["₹1,23,456", "₹99"], [123456, 99]),
        (["12B", "3M"], ["12B", "3M"]),
    ],
)
def test_amounts(read, cells, values):
    assert column(read, cells).tolist() == values


@pytest.mark.parametrize(
    "years", [[1939, 1975], [1921, 1940, 1960, 1980, 1995], [1998, 2024], [2019, 2045]]
)
def test_years_of_two_digits_keep_their_order(read, years):
    assert column(read, [f"16MAR{year % 100}" for year in years]).dt.year.tolist() == years


@pytest.mark.parametrize("code", [-200, "-200", "-200,0", {"a": -200.0, "b": ["-200"]}])
def test_a_missing_code_matches_by_value(read, code):
    table = read("a;b\n1,5;-200\n-200,0;2\n-200;3\n-200,00;4\n", missing=code)
    assert table.isna().sum().tolist() == [3, 1]


@pytest.mark.parametrize(
    ("others", "code", "is_code"),
    [
        (range(-5, 40), -200, True),
        (range(600, 2000, 50), -200, True),
        (range(18, 90), 999, True),
        (range(1, 6), 9, True),
        (range(18, 99), 99, False),
        (range(-5, 40), -6, False),
        (range(2), -1, False),
        (range(600, 2000, 50), 0, False),
    ],
)
def test_a_likely_code_is_pointed_out(read, others, code, is_code):
    assert (column(read, [*others, *[code] * 5]) == code).sum() == 5
    assert any(f"--missing {code}." in note for note in read.notes) == is_code


def test_a_guessed_encoding_is_reported(read):
    content = "town,n\n東京,1\n大阪,2\n".encode("shift_jis")
    read(content)
    assert "Windows-1252" in read.notes[0] and "--encoding" in read.notes[0]
    assert read(content, encoding="shift_jis")["town"][0] == "東京" and not read.notes
