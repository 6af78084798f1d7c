"""Flags and keys give what the arguments of the Python calls give."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dcv

RUN = "bootstrap t.csv --target y --replicates 50 --predicted p"
OFFSET_MODEL = """
from sklearn.dummy import DummyRegressor

class Offset(DummyRegressor):
    def fit(self, X, y, offset, times):
        assert "z" not in getattr(X, "columns", ()) and len(offset) == len(y)
        print("what a model prints is kept out of the JSON")
        return super().fit(X, y - times * offset)
"""


@pytest.fixture
def table(command):
    draws = np.random.default_rng(0)
    p = draws.uniform(size=120).round(4)
    table = pd.DataFrame({"p": p, "y": (draws.uniform(size=120) < p).astype(int)})
    table = table.assign(w=draws.integers(1, 9, 120), g=draws.integers(20, size=120))
    table.assign(y=table["y"].map({0: "stay", 1: "yes"})).to_csv("t.csv", index=False)
    return table


def interval(row):
    return pytest.approx([row["estimate"], row["low"], row["high"]])


@pytest.mark.parametrize("flags", ["", "--stratify", "--weight w", "--groups g", "--block 7"])
def test_a_bootstrap_of_predictions(rows, table, flags):
    keywords = {
        "": {},
        "--stratify": {"stratify": True},
        "--weight w": {"sample_weight": table["w"]},
        "--groups g": {"groups": table["g"]},
        "--block 7": {"block": 7},
    }[flags]
    results = dcv.bootstrap_predictions(table["y"], table["p"], n_replicates=50, **keywords)
    expected = results.summary()[["estimate", "low", "high"]].iloc[0].tolist()
    assert interval(rows(f"{RUN} {flags}")[0]) == expected


def test_predicted_labels_and_rows_in_time(command, rows, table):
    guess = np.where(table["p"] > 0.5, "yes", "stay")
    days = pd.date_range("2020", periods=120)
    pd.read_csv("t.csv").assign(p=guess, day=days).to_csv("t.csv", index=False)
    Path("s.toml").write_text(
        '[data]\nfile = "t.csv"\ntarget = "y"\npredicted = ["p"]\n'
        '[design]\nkind = "bootstrap"\nreplicates = 50\nblock = "auto"'
    )
    assert rows(RUN) == rows("run s.toml")
    assert rows(RUN)[0]["estimate"] == pytest.approx(((table["p"] > 0.5) == table["y"]).mean())
    assert "in blocks" in command(RUN).stderr
    assert "takes no models" in command(f"{RUN} --model ridge", status=2).stderr
    refitted = "bootstrap t.csv --target y --block 3 --no-time"
    assert "--block is for --predicted" in command(refitted, status=2).stderr


@pytest.mark.parametrize("x", [np.arange(40) % 7, list("ab") * 20], ids=["bare", "prepared"])
def test_fit_params_by_value_and_by_column(rows, x):
    Path("offsets.py").write_text(OFFSET_MODEL)
    y = np.arange(40) % 9 + 0.5
    pd.DataFrame({"x": x, "z": y / 2, "y": y}).to_csv("t.csv", index=False)
    flags = "--fit-param times=2 --fit-param offset=column:z --metric mae"
    (row,) = rows(f"evaluate t.csv --target y --model offsets:Offset {flags}")
    assert row["estimate"] == pytest.approx(y.mean())
