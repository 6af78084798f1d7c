"""Cold starts: each run is a new process, with its imports and its workers' start."""

import tempfile
from pathlib import Path

import pandas as pd
from jobs.pairs import PLAIN_STUDY, Pair, python
from jobs.tables import customers

import dcv

_DATA = """
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier
X, y = make_classification({n_rows}, random_state=0)
model, grid = DecisionTreeClassifier(random_state=0), dict(min_samples_leaf=[1, 3, 9, 27])
"""
_STUDY = """
data = { file = "customers.csv", target = "left" }
models.logistic = {}
models.tree = { space = { max_depth = [4, 8] } }
"""


def _place():
    with dcv.options() as chosen:
        return chosen.n_jobs, chosen.client and chosen.client.scheduler.address


def _dask_of_peer():
    n_jobs, address = _place()
    return [address] if address else ["local"] * (n_jobs == -1)


def _script(n_rows, best_score):
    data = _DATA.format(n_rows=n_rows)

    def ours():
        options = "with dcv.options(n_jobs={!r}, client={!r}):".format(*_place())
        return float(python("-c", f"{data}import dcv\n{options} print({best_score})"))

    def theirs(n_jobs):
        start = f"from jobs.plain_dask import use_dask\nuse_dask(*{_dask_of_peer()})"
        search = f"GridSearchCV(model, grid, n_jobs={n_jobs}).fit(X, y)"
        lines = [data, start, "from sklearn.model_selection import GridSearchCV"]
        return float(python("-c", "\n".join([*lines, f"print({search}.best_score_)"])))

    return Pair(ours, theirs, 0.05)


def _command(name, n_rows, folder, *arguments):
    customers(n_rows).to_csv(file := Path(folder, "customers.csv"), index=False)
    Path(folder, "study.toml").write_text(_STUDY)
    given = [Path(folder, "study.toml")] if name == "run" else [file, "--target", "left"]

    def ours():
        out, (n_jobs, address) = tempfile.mkdtemp(dir=folder), _place()
        place = ["--jobs", n_jobs] * bool(n_jobs) + ["--scheduler", address] * bool(address)
        python("-m", "dcv", name, *given, *arguments, "--out", out, *place)
        return pd.read_csv(Path(out, "summary.csv"))["estimate"]

    def theirs(n_jobs):
        out = tempfile.mkdtemp(dir=folder)
        python(*PLAIN_STUDY, name, file, out, n_jobs, *_dask_of_peer())
        return pd.read_csv(Path(out, "summary.csv"))["estimate"]

    return Pair(ours, theirs, 0.05)


def drop_in_script(scale, folder):
    """A script with `GridSearchCV`"""
    search = "dcv.model_selection.GridSearchCV(model, grid).fit(X, y)"
    return _script(1500 * scale, f"{search}.best_score_")


def study_script(scale, folder):
    """A script with `dcv.search`"""
    return _script(1500 * scale, "dcv.search(model, grid, X, y).summary()['estimate'].max()")


def evaluate_command(scale, folder):
    """`dcv evaluate`"""
    return _command("evaluate", 4000 * scale, folder)


def search_command(scale, folder):
    """`dcv search`"""
    space = ("--model", "tree", "--param", "max_depth=2,4,6,8,10,12")
    return _command("search", 2000 * scale, folder, *space)


def bootstrap_command(scale, folder):
    """`dcv bootstrap`"""
    return _command("bootstrap", 2000 * scale, folder, "--model", "logistic", "--replicates", 40)


def run_command(scale, folder):
    """`dcv run`, a nested search"""
    return _command("run", 1500 * scale, folder)
