import datetime
import os
import pickle
from decimal import Decimal
from pathlib import Path

import dask
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import dcv
from dcv.cli.sources import open_rows
from dcv.files import parquet
from dcv.files.parquet import open_parquet
from dcv.files.settings import Settings

TABLE = pd.DataFrame({"n": np.arange(24), "x": np.arange(24) / 7, "word": list("abc") * 8})


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, table=TABLE, **how):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(table, pd.DataFrame):
        table.to_parquet(Path(name).absolute(), **how)
    else:
        pq.write_table(pa.table(table), name, **how)


def write_parts(*tables):
    for number, table in enumerate(tables):
        write(f"data/part.{number}.parquet", table)


def computed(frame):
    """The partitions, each of which must have the types of the whole."""
    parts = dask.compute(*frame.to_delayed(), scheduler="sync")
    for part in parts:
        assert part.dtypes.astype(str).to_dict() == frame.dtypes.astype(str).to_dict()
    return pd.concat(parts)


def command_line_table(path, partitioned):
    table = open_rows(Path(path).expanduser(), Settings(), partitioned, []).transformed(lambda t: t)
    return computed(table).reset_index(drop=True) if partitioned else table


ROUTES = {
    "read_table": dcv.read_table,
    "dask": lambda path: computed(open_parquet(path).to_dask()),
    "in memory": lambda path: command_line_table(path, False),
    "partitioned": lambda path: command_line_table(path, True),
}


def assert_every_route_gives(path, expected):
    for name, read in ROUTES.items():
        assert_frame_equal(read(path), expected, obj=name)


def test_parts_come_in_numeric_order():
    write_parts(*(TABLE[start : start + 2] for start in range(0, 24, 2)))
    for path in ("data", Path("data"), "data/", "data/*.parquet", "d*/part.*", "**/*.parquet"):
        assert_every_route_gives(path, TABLE)


def test_only_data_files_are_read():
    write("data/a.parquet", TABLE[:6])
    write("data/b", TABLE[6:12])
    write("data/c.parquet.gzip", TABLE[12:18], compression="gzip")
    write("elsewhere/d.PQ", TABLE[18:])
    Path("data/linked").symlink_to(Path("elsewhere").absolute())
    for name in ("_temporary/0/a.parquet", ".staging/a.parquet", ".a.parquet", "_metadata"):
        write(f"data/{name}")
    for name in ("_SUCCESS", ".a.parquet.crc", "a.parquet.crc", "README.md", "LICENSE"):
        Path("data", name).write_text("not data")
    assert_every_route_gives("data", TABLE)
    assert_every_route_gives("data/*", TABLE)


@pytest.mark.parametrize(
    "name", ["plain", "t.parquet.gzip", "t[1].parquet", "a*b/t.parquet", "_t.parquet", "k=1/t.pq"]
)
def test_a_file_is_read_whatever_its_name(name, tmp_path, monkeypatch):
    write("t1.parquet", TABLE[:2])
    write(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert_every_route_gives(name, TABLE)
    assert_every_route_gives(f"~/{name}", TABLE)


def test_a_folder_may_lie_below_any_name(monkeypatch):
    write("_old/.runs [1]/k=1/000000_0", TABLE[:9])
    write("_old/.runs [1]/k=1/000001_0", TABLE[9:])
    assert_every_route_gives("_old/.runs [1]/k=1", TABLE)
    monkeypatch.chdir("_old/.runs [1]/k=1")
    for path in (".", "0*", "../k=1", "../k=1/0*"):
        assert_every_route_gives(path, TABLE)


def test_text_that_begins_like_parquet_is_text():
    Path("t").write_text("PAR1,PAR2\n1,2\n")
    assert list(dcv.read_table("t")) == ["PAR1", "PAR2"]


def test_urls(tmp_path):
    folder = f"memory://{tmp_path.name}"
    write("t.parquet")
    try:
        TABLE[:9].to_parquet(f"{folder}/9.parquet")
        TABLE[9:].to_parquet(f"{folder}/10.parquet")
        for url in (folder, f"{folder}/*.parquet", f"file://{tmp_path}/t.parquet"):
            assert_frame_equal(ROUTES["dask"](url), TABLE)
        before = open_parquet(folder).token
        TABLE[:8].to_parquet(f"{folder}/9.parquet")
        assert open_parquet(folder).token != before
    finally:
        fsspec.filesystem("memory").rm(folder, recursive=True)


@pytest.mark.parametrize("converts", [True, None])
def test_types_are_those_of_pandas(converts):
    table = pd.DataFrame(
        {
            "text": ["a", None, "c", "d"],
            "string": pd.array(["a", None, "c", "d"], "string"),
            "grade": pd.Categorical(list("baab"), ["c", "b", "a"], ordered=True),
            "count": pd.array([1, 2, 3, None], "Int8"),
            "flag": [True, False, True, None],
            "small": np.float32([1, 2, 3, 4]),
            "when": pd.date_range("2024", periods=4, tz="Europe/Rome"),
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "lag": pd.to_timedelta([1, 2, 3, 4], "s"),
            "list": [[1], [], [2, 3], None],
        }
    )
    write_parts(table[:2], table[2:])
    with dask.config.set({"dataframe.convert-string": converts}):
        assert_every_route_gives("data", pd.read_parquet("data"))


@pytest.mark.parametrize("statistics", [True, False])
def test_nulls_in_one_file_decide_the_type_in_all(statistics):
    write("data/0.pq", {"n": [1, 2], "b": [True, False], "m": [1, 2]}, write_statistics=statistics)
    write(
        "data/1.pq", {"n": [3, None], "b": [None, True], "m": [3, 4]}, write_statistics=statistics
    )
    assert pd.read_parquet("data").dtypes.tolist() == [float, object, int]
    assert_every_route_gives("data", pd.read_parquet("data"))


def test_files_may_differ_in_ways_that_lose_nothing():
    write_parts(
        pd.DataFrame(),
        TABLE[:0].astype(object),
        TABLE[:4].assign(word=None).astype({"n": "int8"}),
        TABLE[4:8].assign(word=np.nan),
        TABLE.iloc[[8, 9, 11], ::-1],
        TABLE[12:].assign(n=0.5).astype({"word": "category"}),
    )
    expected = TABLE.assign(n=TABLE["n"].where(TABLE["n"] < 12, 0.5)).drop(10)
    expected.loc[:7, "word"] = None
    assert_every_route_gives("data", expected.reset_index(drop=True))


def test_categories_are_those_of_all_files():
    write_parts(*(TABLE[n::3].astype({"word": "category"}) for n in (2, 0, 1)))
    assert_series_equal(dcv.read_table("data")["word"], pd.read_parquet("data")["word"])
    assert not open_parquet("data").to_dask()["word"].cat.known


def test_decimals_are_numbers_and_days_are_dates():
    day = datetime.date(2024, 1, 31)
    write_parts(*({"price": [Decimal(text)], "day": [day]} for text in ("1.5", "-120.25")))
    days = pd.to_datetime([day, day]).as_unit("ms")
    assert_every_route_gives("data", pd.DataFrame({"price": [1.5, -120.25], "day": days}))


@pytest.mark.parametrize(
    "table",
    [
        TABLE.set_index("word"),
        TABLE.set_index(["word", "n"]),
        TABLE.set_axis(pd.date_range("2024", periods=24)),
        TABLE.set_axis(pd.RangeIndex(5, 53, 2, name="id")),
    ],
)
def test_an_index_is_restored_and_is_a_column_of_read_table(table, monkeypatch):
    monkeypatch.setattr(parquet, "_PARTITION_BYTES", 1)
    write("t.parquet", table, row_group_size=10)
    assert open_parquet("t.parquet").to_dask().npartitions == 3
    assert_frame_equal(ROUTES["dask"]("t.parquet"), pd.read_parquet("t.parquet"))
    for route in ("read_table", "in memory", "partitioned"):
        assert_frame_equal(ROUTES[route]("t.parquet"), pd.read_parquet("t.parquet").reset_index())


def test_the_unnamed_index_of_dask_is_no_column():
    with dask.config.set({"dataframe.convert-string": False, "scheduler": "sync"}):
        dd.from_pandas(TABLE, 3).to_parquet("data", write_metadata_file=True)
    assert_every_route_gives("data", TABLE)


def test_hive_keys_are_categories_as_in_pandas():
    table = TABLE.assign(month=TABLE["n"] // 2 - 2, town="São Paulo/SP")
    table.to_parquet("data", partition_cols=["month", "town"], index=False)
    expected = pd.read_parquet("data").sort_values("n", ignore_index=True)
    expected["month"] = expected["month"].cat.reorder_categories(np.int32(range(-2, 10)))
    for path in ("data", "data/month=*"):
        assert_frame_equal(ROUTES["read_table"](path), expected)
        assert_frame_equal(ROUTES["dask"](path), expected)
    for route in ("in memory", "partitioned"):
        assert_frame_equal(ROUTES[route]("data"), expected.astype({"month": "int32"}))


def test_a_null_hive_key_is_missing():
    for number, key in enumerate(["9", "10", "__HIVE_DEFAULT_PARTITION__"]):
        write(f"data/k={key}/0.parquet", {"n": [number]})
    for route in ("read_table", "dask", "in memory"):
        np.testing.assert_array_equal(ROUTES[route]("data")["k"].astype(float), [9, 10, np.nan])
    assert open_rows(Path("data"), Settings(), True, []).has_gaps(["k"])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ["0-odd.parquet", "2-odd.parquet"])
@pytest.mark.parametrize(
    "odd", [TABLE.assign(more=1), TABLE.drop(columns="x"), TABLE.assign(x="none"), b"", b"PAR1 cut"]
)
def test_a_file_that_does_not_fit_is_named(route, name, odd):
    write("data/1.parquet")
    if isinstance(odd, bytes):
        Path("data", name).write_bytes(odd)
    else:
        write(f"data/{name}", odd)
    with pytest.raises(ValueError, match=name):
        ROUTES[route]("data")


@pytest.mark.parametrize("route", ROUTES)
def test_a_file_with_damaged_pages_is_named(route):
    write_parts(TABLE, TABLE)
    with open("data/part.1.parquet", "r+b") as file:
        file.write(b"PAR1" + b"\xff" * 60)
    with pytest.raises(ValueError, match=r"part\.1\.parquet"):
        ROUTES[route]("data")


def test_a_file_outside_the_hive_folders_is_named():
    write("data/k=1/0.parquet")
    write("data/stray.parquet")
    with pytest.raises(ValueError, match=r"stray\.parquet.*'k'"):
        open_parquet("data")


def test_no_files_and_no_rows():
    write("data/_temporary/0.parquet")
    for path, message in {"data": "has none", "date": "Did you mean", "*.pq": "no file"}.items():
        with pytest.raises(FileNotFoundError, match=message):
            dcv.read_table(path)
    write("data/0.parquet", TABLE[:0])
    with pytest.raises(ValueError, match="no rows"):
        dcv.read_table("data")


def test_the_token_follows_the_files_and_not_their_metadata_file():
    write_parts(TABLE, TABLE)
    pq.write_metadata(pa.schema({"old": pa.int8()}), "data/_metadata")
    changes = [
        lambda: os.utime("data/part.1.parquet", (1, 1)),
        lambda: write("data/part.1.parquet", TABLE[::-1]),
        lambda: os.rename("data/part.1.parquet", "data/part.2.parquet"),
        lambda: os.remove("data/part.2.parquet"),
    ]
    for change in changes:
        before = open_parquet("data")
        assert open_parquet(Path("data").absolute()).token == before.token
        name = before.to_dask().__dask_keys__()[0]
        change()
        after = open_parquet("data")
        assert after.token != before.token and after.to_dask().__dask_keys__()[0] != name


def test_dask_reads_only_the_columns_that_it_needs(monkeypatch):
    write("data/k=1/0.parquet")
    frame, asked, read = open_parquet("data").to_dask(), [], pq.ParquetFile.read_row_groups

    def spy(file, groups, columns):
        asked.append(columns)
        return read(file, groups, columns)

    monkeypatch.setattr(pq.ParquetFile, "read_row_groups", spy)
    assert_frame_equal(computed(frame[["word", "x"]]), TABLE[["word", "x"]])
    assert frame["k"].compute(scheduler="sync").tolist() == [1] * 24
    assert asked == [["x", "word"], ["n"]]


def test_columns_that_are_numbered():
    write("t.parquet", pd.DataFrame(np.eye(3)))
    assert_frame_equal(
        computed(open_parquet("t.parquet").to_dask()[[2]]), pd.DataFrame(np.eye(3))[[2]]
    )
    assert list(dcv.read_table("t.parquet")) == ["0", "1", "2"]


def test_the_graph_is_small_and_runs_from_any_folder(monkeypatch):
    write_parts(*[pd.DataFrame(np.zeros((1, 50))).add_prefix("c")] * 40)
    frame = open_parquet("data").to_dask()
    graph = pickle.dumps(dict(frame.__dask_graph__()))
    assert len(graph) < 60_000
    monkeypatch.chdir("data")
    assert dask.get(pickle.loads(graph), frame.__dask_keys__()[-1]).index.tolist() == [39]


def test_the_size_in_memory_is_not_that_of_the_file():
    table = pd.DataFrame({"n": np.zeros(50_000), "text": "long " * 40})
    write("t.parquet", table)
    assert 0.5 < open_parquet("t.parquet").n_bytes / table.memory_usage(deep=True).sum() < 2


def test_each_file_may_hold_the_widest_type_of_another_column():
    write_parts(
        pd.DataFrame({"n": pd.array([1], "Int8"), "x": [0.1]}),
        pd.DataFrame({"n": pd.array([300], "Int64"), "x": np.float32([2])}),
    )
    expected = pd.DataFrame({"n": pd.array([1, 300], "Int64"), "x": [0.1, 2]})
    assert_frame_equal(dcv.read_table("data"), expected)
