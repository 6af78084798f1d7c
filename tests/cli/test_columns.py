"""Flags about columns: words, codes, subgroups, importance and survival."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dcv

MASS = "evaluate penguins.csv --target body_mass_g --model ridge"


def write_reviews(n_words, joint=" ", words=("awful", "lovely"), **columns):
    draws = np.random.default_rng(0)
    y, filler = draws.integers(2, size=120), [f"w{number}" for number in range(40)]
    texts = [joint.join([*draws.choice(filler, n_words - 1), words[liked]]) for liked in y]
    table = pd.DataFrame({"review": [None, *texts[1:]], **columns, "y": y})
    table.to_csv("t.csv", index=False)


@pytest.mark.parametrize("model", ["logistic", "tree", "boosting"])
def test_prose_is_learnt_from_beside_other_columns(rows, model):
    write_reviews(9, stars=np.arange(120) % 5, town=list("abc") * 40)
    assert rows(f"evaluate t.csv --target y --model {model}")[0]["estimate"] > 0.9


def test_short_phrases_are_learnt_from_if_alone_or_named(rows, command):
    run = "evaluate t.csv --target y --model logistic --folds 2"
    write_reviews(3, stars=np.arange(120) % 5)
    assert rows(run)[0]["estimate"] < 0.7
    assert rows(f"{run} --words review")[0]["estimate"] > 0.9
    assert rows(f"{run} --drop stars")[0]["estimate"] > 0.9
    assert "no words" in command(f"{run} --words stars", status=2).stderr
    write_reviews(5, joint="的", words="坏好")
    assert rows(run)[0]["estimate"] > 0.9


@pytest.mark.parametrize("how", ["t.csv", "t.parquet", "t.parquet --partitioned"])
def test_a_missing_code_in_one_column(command, rows, how):
    draws = np.random.default_rng(0)
    table = pd.DataFrame({"x": draws.normal(size=80), "z": draws.normal(size=80)})
    table["y"] = table["x"].mask(table.index < 8, -999)
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet")
    run = f"evaluate {how} --target y --model linear"
    assert "--missing -999" in command(run).stderr
    assert rows(f"{run} --missing y=-999")[0]["estimate"] == pytest.approx(1)


def test_subgroups_of_a_dropped_column(command, rows):
    run = f"{MASS} --drop island --by island --out run"
    overall, *parts = rows(run)
    assert overall["estimate"] == rows(f"{MASS} --drop island")[0]["estimate"]
    sizes = pd.read_csv("penguins.csv").dropna(subset="body_mass_g")["island"].value_counts()
    assert {part["subgroup"]: part["n_rows"] for part in parts} == sizes.to_dict()
    assert "Torgersen" in command("report run").stdout


def test_importance(command):
    Path("s.toml").write_text(
        'importance = true\nout = "run"\n[data]\nfile = "penguins.csv"\ntarget = "body_mass_g"\n'
        "[models.ridge]"
    )
    assert "flipper_length_mm" in command("run s.toml").stdout
    table = pd.read_csv("run/importance.csv").set_index("feature")["estimate"]
    assert table["species"] > 0.1 > table["year"]
    search = MASS.replace("evaluate", "search") + " --param alpha=1,2 --importance"
    assert "dcv evaluate" in command(search, status=2).stderr


def test_metrics_that_read_more_than_the_target(rows):
    pd.read_csv("penguins.csv").reset_index(names="step").to_csv("penguins.csv", index=False)
    assert 0 < rows(f"{MASS} --metric mase --time step")[0]["estimate"] < 1
    assert 0.9 < rows(f"{MASS} --metric ndcg --groups island --folds 3")[0]["estimate"] < 1


def test_survival(command, rows):
    cox = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis
    draws = np.random.default_rng(0)
    X, died = pd.DataFrame({"x": draws.normal(size=90)}), draws.random(90) < 0.7
    days = draws.exponential(np.exp(-X["x"])).round(4)
    X.assign(days=days, status=np.where(died, "dead", "censored")).to_csv("t.csv", index=False)
    run = "evaluate t.csv --target days --event status"
    y = np.rec.fromarrays([died, days], names=["event", "time"])
    expected = dcv.evaluate(cox(), X, y, scoring="c_index", random_state=0).summary()["estimate"]
    (row,) = rows(f"{run} --model sksurv.linear_model:CoxPHSurvivalAnalysis")
    assert row["estimate"] == pytest.approx(expected[0])
    kinds = pd.read_csv("t.csv").assign(kind=list("abc") * 30, sex=list("mf") * 45)
    kinds.to_csv("t.csv", index=False)
    (row,) = rows(f"{run} --model sksurv.linear_model:CoxPHSurvivalAnalysis --repeats 3")
    assert row["n_failed"] == 0 and row["estimate"] == pytest.approx(expected[0], abs=0.1)
    assert "survival models" in command(run, status=2).stderr
