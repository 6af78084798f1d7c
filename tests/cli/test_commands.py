import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import KFold, RepeatedKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dcv

MASS = "penguins.csv --target body_mass_g"
COUNTING = """
import os, time
from sklearn.linear_model import Ridge

class Counting(Ridge):
    def fit(self, X, y):
        with open("fits", "a") as file:
            file.write(".")
        while os.path.exists("hold") and os.path.getsize("fits") > 2:
            time.sleep(0.01)
        return super().fit(X, y)
"""


@pytest.fixture
def numbers(command):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 3)) * [1, 10, 100], columns=list("abc"))
    y = X["a"] + X["b"] / 10 + rng.normal(size=80)
    X.assign(y=y).to_csv("numbers.csv", index=False)
    return X, y


def test_one_command_compares_three_models_and_leaves_a_report(command):
    done = command("evaluate penguins.csv --target SEX --folds 3")
    table = pd.read_csv(io.StringIO(done.stdout), sep=r"\s+").set_index("candidate")
    assert list(table.index) == ["dummy", "logistic", "forest"]
    assert table["estimate"]["dummy"] < 0.52 < 0.85 < table["estimate"]["logistic"]
    for said in ("Classification", "11 rows without a 'sex'", "positive class (1) is 'female'"):
        assert said in done.stderr
    folder = Path("dcv-runs/penguins-sex-evaluate")
    assert np.allclose(pd.read_csv(folder / "summary.csv")["low"], table["low"], atol=1e-4)
    (folder / "report.html").unlink()
    assert command(f"report {folder}").stdout == done.stdout
    assert "11 rows without a" in (folder / "report.html").read_text()


def test_scores_are_those_of_scikit_learn_with_the_positive_class(rows):
    (row,) = rows("evaluate penguins.csv --target sex --model logistic --metric f1 --positive MALE")
    table = pd.read_csv("penguins.csv").dropna(subset="sex")
    y, labels = table.pop("sex"), ["species", "island"]
    prepare = make_column_transformer((OneHotEncoder(), labels), remainder=StandardScaler())
    model = make_pipeline(prepare, LogisticRegression(max_iter=1000))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scorer = make_scorer(f1_score, pos_label="male")
    assert row["mean"] == pytest.approx(
        cross_val_score(model, table, y, cv=folds, scoring=scorer).mean()
    )


def test_own_models_are_not_scaled_and_repeats_repeat(rows, numbers):
    own, short = rows(
        "evaluate numbers.csv --target y --model sklearn.linear_model:Ridge --model ridge "
        "--folds 4 --repeats 2 --seed 3"
    )
    folds = RepeatedKFold(n_splits=4, n_repeats=2, random_state=3)
    for row, model in ((own, Ridge()), (short, make_pipeline(StandardScaler(), Ridge()))):
        expected = cross_val_score(model, *numbers, cv=folds).mean()
        assert row["mean"] == pytest.approx(expected, rel=1e-9)


def test_search(command, rows, numbers):
    line = "search numbers.csv --target y --model ridge --param alpha=log:0.1..1000:3 --metric mae"
    found = rows(line)
    assert [row["candidate"] for row in found] == ["alpha=0.1", "alpha=10.0", "alpha=1000.0"]
    model, folds = (
        make_pipeline(StandardScaler(), Ridge(10)),
        KFold(5, shuffle=True, random_state=0),
    )
    errors = cross_val_score(model, *numbers, cv=folds, scoring="neg_mean_absolute_error")
    assert found[1]["estimate"] == pytest.approx(-errors.mean())
    assert "On 20 test rows" in command(f"{line} --strategy race --test-size 0.25").stderr


def test_bootstrap(rows, numbers):
    found = rows(
        "bootstrap numbers.csv --target y --model linear --replicates 50 --level 0.5 --level 0.9 "
        "--estimate 632"
    )
    assert [(row["level"], row["method"] == "632") for row in found] == [
        (0.5, False), (0.9, False), (0.5, True), (0.9, True)
    ]  # fmt: skip
    assert found[1]["low"] < found[0]["low"] < found[0]["high"] < found[1]["high"]
    assert found[0]["n_splits"] == 50


def test_groups_and_time(command, rows, numbers):
    table = numbers[0].assign(y=numbers[1], site=np.arange(80) // 4)
    table.assign(day=pd.date_range("2024-01-01", periods=80)).to_csv("days.csv", index=False)
    line = "days.csv --target y --model ridge"
    assert "80 rows in time" in command(f"evaluate {line}").stderr
    assert "--no-time" in command(f"bootstrap {line}", 2).stderr
    assert "train on the future" in command(f"evaluate {line} --repeats 2", 2).stderr
    assert rows(f"evaluate {line} --no-time --groups site --repeats 2")[0]["n_splits"] == 10


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("evaluate penguins.csv --target body_mas", "Did you mean 'body_mass_g'"),
        ("evaluate pengins.csv --target sex", "Did you mean 'penguins.csv'"),
        ("evaluate penguins.csv", "--target"),
        ("evalute penguins.csv", "evaluate"),
        (f"evaluate {MASS} --modle ridge", "--model"),
        (f"evaluate {MASS} --model forrest", "Did you mean 'forest'"),
        (f"evaluate {MASS} --model sklearn.svm:SVRR", "Did you mean 'SVR'"),
        (f"evaluate {MASS} --model no_such:Model", "cannot be imported"),
        (f"evaluate {MASS} --model os:getcwd", "no estimator"),
        (f"evaluate {MASS} --metric rmes", "Did you mean 'rmse'"),
        (f"evaluate {MASS} --metric accuracy --task regression", "scores classes"),
        (f"evaluate {MASS} --drop iland", "Did you mean 'island'"),
        (f"evaluate {MASS} --drop body_mass_g", "cannot be dropped"),
        (f"evaluate {MASS} --folds 400", "more folds than"),
        (f"evaluate {MASS} --repeats 1000000", "limit is 100,000"),
        (f"evaluate {MASS} --jobs 100000", "workers, and the limit"),
        (f"evaluate {MASS} --scheduler tpc://127.0.0.1:1", "unknown address scheme"),
        (f"evaluate {MASS} --out .", "not a dcv run"),
        ("evaluate penguins.csv --target species --metric f1", "f1_macro"),
        ("evaluate penguins.csv --target species --task regression", "needs numbers"),
        ("evaluate penguins.csv --target sex --positive femal", "Did you mean 'female'"),
        (f"search {MASS} --model ridge --param alpah=1,2", "Did you mean 'alpha'"),
        (f"search {MASS} --model ridge --param alpha=1,2 --strategy rase", "Did you mean 'race'"),
        (f"search {MASS} --model ridge --param alpha=1..2 --strategy grid", "has no grid"),
        (f"search {MASS} --model ridge --param alpha=0..1e3:9000 --param tol=0..1.0:900", "limit"),
        (f"bootstrap {MASS} --replicates 100000000000", "limit is 10,000,000"),
        ("report .", "not a dcv run"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(command, line, said):
    done = command(line, 2)
    *_, last = done.stderr.splitlines()
    assert last.startswith("Error: ") and said in last
    assert (done.stdout, os.listdir()) == ("", ["penguins.csv"])


def test_a_run_in_which_every_fit_fails(command):
    done = command(f"search {MASS} --model knn --param n_neighbors=-1,-2 --test-size 0.2", 1)
    assert "n_neighbors" in done.stderr and "The run failed" in done.stderr


def test_users_text_stays_text(command, numbers):
    Path("study.toml").write_text(
        'out = "run"\n[data]\nfile = "numbers.csv"\ntarget = "y"\n'
        '[models."=1+1"]\nuse = "ridge"\n[models."\\u001b[31m[bold]"]\nuse = "dummy"\n'
    )
    done = command("run study.toml --format csv")
    assert done.stdout == Path("run/summary.csv").read_text()
    table = pd.read_csv("run/summary.csv")
    assert table["candidate"].tolist() == ["'=1+1", r"\x1b[31m[bold]"]
    assert table["estimate"][1] < 0  # a negative number is no formula
    assert r"\x1b[31m[bold]" in done.stderr


def test_dry_run(rows, numbers):
    (row,) = rows("search numbers.csv --target y --model knn --param n_neighbors=1..9:9 --dry-run")
    assert (row["candidates"], row["trials"], row["fits"]) == (9, 45, 5)
    assert row["core_seconds"] >= 0 and not Path("dcv-runs").exists()


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from dcv.cli.app import app\n"
        "app(['search', '--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'pandas', 'dask', 'sklearn', 'pyarrow'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "Examples:" in done.stdout


def test_an_interrupted_run_goes_on_where_it_stopped(command, numbers):
    Path("counting.py").write_text(COUNTING)
    Path("hold").touch()
    line = "evaluate numbers.csv --target y --model counting:Counting --jobs 1 --out run"
    arguments, fits = [sys.executable, "-m", "dcv", *line.split()], Path("fits")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (fits.exists() and fits.stat().st_size > 2):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "the same command goes on" in process.communicate()[1]
    assert process.returncode == 130
    n_kept = (dcv.load("run").scores["status"] == "ok").sum()
    assert n_kept > 0
    Path("hold").unlink()
    command(line)
    assert fits.stat().st_size == 3 + (5 - n_kept) + 1  # one more checks what was kept
