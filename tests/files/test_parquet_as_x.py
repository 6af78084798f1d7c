"""A path given as X, read by real workers, scores as the table that pandas reads."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sklearn.model_selection as sk
from numpy.testing import assert_allclose
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import dcv
from dcv.model_selection import cross_val_score


def numbers(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(120, 2)).round(2), columns=["a", "b"])
    return table.assign(y=table["a"] + rng.normal(size=120))


def write_parts(folder, table, name="part.{}.parquet"):
    for number in range(12):
        (path := folder / name.format(number)).parent.mkdir(parents=True, exist_ok=True)
        table[10 * number :][:10].to_parquet(path)


def assert_scores_as(table, model, path, **how):
    expected = sk.cross_val_score(model, table.drop(columns="y"), table["y"], cv=3)
    assert_allclose(cross_val_score(model, path, "y", cv=3, error_score="raise", **how), expected)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_columns_are_selected_by_the_types_of_pandas(tmp_path, monkeypatch, n_jobs):
    table = numbers().assign(word=list("xyz") * 40, count=[*range(119), None])
    table["y"] += 5 * (table["word"] == "x")
    stored = table.assign(a=[Decimal(str(value)) for value in table["a"]])
    write_parts(tmp_path / "data", stored, "month={}/c.parquet.gzip")
    write_parts(tmp_path / "data/_temporary", numbers(1))
    monkeypatch.setenv("HOME", str(tmp_path))
    labels = make_column_selector(dtype_include=[table["word"].dtype.name, "category"])
    prepare = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), labels),
        (SimpleImputer(), make_column_selector(dtype_include=float)),
    )
    table["month"] = pd.Categorical(np.repeat(range(12), 10))
    assert_scores_as(table, make_pipeline(prepare, Ridge()), "~/data", n_jobs=n_jobs)


def test_labels_in_memory_line_up_with_twelve_parts(tmp_path):
    X, y = numbers()[["a", "b"]], numbers()["y"]
    write_parts(tmp_path, X)
    for path in (tmp_path, f"{tmp_path}/part.*", f"file://{tmp_path}"):
        assert_allclose(cross_val_score(Ridge(), path, y), sk.cross_val_score(Ridge(), X, y))


def test_twelve_parts_in_time_are_split_in_time(tmp_path):
    table = numbers().set_axis(pd.date_range("2024", periods=120))
    write_parts(tmp_path, table)
    scores = [dcv.evaluate(Ridge(), X, "y").scores["score"] for X in (tmp_path, table)]
    assert_allclose(*scores)


def test_files_rewritten_beside_old_metadata_are_not_answered_from_the_store(tmp_path):
    write_parts(data := tmp_path / "data", numbers())
    pq.write_metadata(pa.Schema.from_pandas(numbers()), data / "_metadata")
    with dcv.options(store=tmp_path / "run"):
        assert_scores_as(numbers(), Ridge(), data)
        write_parts(data, numbers(1))
        assert_scores_as(numbers(1), Ridge(), data)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_file_with_damaged_pages_is_named(tmp_path, n_jobs):
    write_parts(tmp_path, numbers())
    with open(tmp_path / "part.7.parquet", "r+b") as file:
        file.write(b"PAR1" + b"\xff" * 60)
    with dcv.options(n_jobs=n_jobs), pytest.raises(ValueError, match=r"part\.7\.parquet"):
        dcv.evaluate(Ridge(), tmp_path, "y")
