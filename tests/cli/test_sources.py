from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dcv.cli import sources


@pytest.fixture
def parts(command):
    """Only the last file has a rare town, rows without a target, and a gap in `count`."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"]).assign(
        y=lambda t: t["a"] - t["b"] + rng.normal(size=600),
        up=lambda t: np.where(t["y"] > 0, "yes", "no"),
        town=[*rng.choice(["x", "z"], 599), "rare"],
        count=pd.array([*rng.integers(9, size=599), None], "Int64"),
    )
    table.loc[590:595, ["y", "up"]] = None
    Path("parts").mkdir()
    for number in range(3):
        table[200 * number :][:200].to_parquet(f"parts/{number}.parquet", row_group_size=50)


def test_partitions_give_the_scores_of_memory(rows, parts, monkeypatch):
    monkeypatch.setattr(sources, "_SAMPLED_ROWS", 40)
    line = "evaluate parts --target y --drop up --model ridge --repeats 2 --folds 3"
    (whole,), (partitioned,) = rows(line), rows(f"{line} --partitioned")
    assert partitioned["estimate"] == pytest.approx(whole["estimate"], rel=1e-9)


def test_a_large_table_is_partitioned_and_can_be_streamed(command, rows, parts, monkeypatch):
    monkeypatch.setattr(sources, "_ALWAYS_SMALL_BYTES", 0)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 100_000)
    line = "evaluate parts --target up --drop y --drop town --drop count --metric roc_auc"
    told = command(f"{line} --dry-run").stderr
    assert "read in partitions" in told and "6 rows without" in told
    (row,) = rows(f"{line} --epochs 3")
    assert row["candidate"] == "sgd" and row["estimate"] > 0.8
