"""What lies around the fits, beside the plain code that does the same."""

import tempfile
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import scipy.stats
from bokeh.embed import file_html
from bokeh.plotting import figure
from jobs.pairs import MOST_RUNS, PLAIN_STUDY, Pair, python
from jobs.tables import classes, customers, numbers
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import f_classif
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

import dcv


def _reading(path, read):
    return Pair(lambda: dcv.read_table(path)["spent"], lambda: read(path)["spent"])


def _alphas(count):
    return {"alpha": np.logspace(-3, 3, count)}


@cache
def _stored_search(scale, folder):
    store = tempfile.mkdtemp(dir=folder)
    with dcv.options(store=store):
        dcv.search(Ridge(), _alphas(500 * scale), *numbers(400))
    return store


@cache
def _cv_results(scale):
    search = dcv.model_selection.GridSearchCV(Ridge(), _alphas(500 * scale))
    return search.fit(*numbers(400)).cv_results_


def _on_a_search(scale, folder, ours, theirs, tolerance=None):
    """Results remember what they have worked out, so each run gets its own, loaded beforehand."""
    unused = [dcv.load(_stored_search(scale, folder)) for _ in range(2 * MOST_RUNS)]
    return Pair(lambda: ours(unused.pop()), lambda: theirs(unused.pop()), tolerance)


def _plain_summary(results):
    table = results.scores.groupby("candidate", sort=False, observed=True)["score"]
    table = table.agg(["mean", "std", "median", "count"])
    reach = scipy.stats.t.ppf(0.975, table["count"] - 1) * table["std"] * np.sqrt(1 / 5 + 1 / 4)
    ranks = table["mean"].rank(ascending=False)
    return table.assign(low=table["mean"] - reach, high=table["mean"] + reach, rank=ranks)


def importing(scale, folder):
    """Import `dcv.model_selection` | `sklearn.model_selection`"""
    if scale == 1:
        return Pair(
            lambda: python("-c", "import dcv.model_selection"),
            lambda: python("-c", "import sklearn.model_selection"),
            None,
        )
    return None


def cluster_start(scale, folder):
    """Start local workers for one small call | `distributed.Client` and joblib"""
    call = "cross_val_score(DummyRegressor(), [[0]] * 10, range(10), n_jobs=-1)"
    imports = (
        "from sklearn.dummy import DummyRegressor; from {}.model_selection import cross_val_score"
    )
    dask = "from jobs.plain_dask import use_dask; use_dask('local')"
    if scale == 1:
        return Pair(
            lambda: python("-c", f"{imports.format('dcv')}; {call}"),
            lambda: python("-c", f"{dask}; {imports.format('sklearn')}; {call}"),
            None,
        )
    return None


def read_csv(scale, folder):
    """Read a CSV file, 30,000 rows | `pandas.read_csv`"""
    customers(30_000 * scale).to_csv(path := Path(folder, "customers.csv"), index=False)
    return _reading(path, pd.read_csv)


def read_parquet(scale, folder):
    """Read a Parquet file, 100,000 rows | `pandas.read_parquet`"""
    customers(100_000 * scale).to_parquet(path := Path(folder, "customers.parquet"))
    return _reading(path, pd.read_parquet)


def read_excel(scale, folder):
    """Read an Excel file, 1,000 rows | `pandas.read_excel`"""
    customers(1000 * scale).to_excel(path := Path(folder, "customers.xlsx"), index=False)
    return _reading(path, pd.read_excel)


def read_stata(scale, folder):
    """Read a Stata file, 30,000 rows | `pandas.read_stata`"""
    customers(30_000 * scale).to_stata(path := Path(folder, "customers.dta"), write_index=False)
    return _reading(path, pd.read_stata)


def findings(scale, folder):
    """Findings of a dummy on 20,000 rows | `cross_val_score`, `duplicated`, `f_classif`"""
    X, y = classes(20_000 * scale, 30)
    table = pd.DataFrame(X).add_prefix("x")

    def theirs():
        cross_val_score(DummyClassifier(), table, y)
        return table.duplicated().sum(), f_classif(table, y)

    return Pair(lambda: dcv.evaluate(DummyClassifier(), table, y).notes, theirs, None)


def summary(scale, folder):
    """`summary()` of 500 candidates | `scores.groupby` and SciPy's t"""
    return _on_a_search(
        scale,
        folder,
        lambda results: results.summary()["mean"],
        lambda results: _plain_summary(results)["mean"],
        tolerance=1e-9,
    )


def compare(scale, folder):
    """`compare()` of them | `scores.pivot` and `ttest_rel` with the leader"""

    def theirs(results):
        wide = results.scores.pivot(index="candidate", columns="split", values="score")
        leader = wide.mean(axis=1).idxmax()
        others = wide.drop(leader)
        tests = scipy.stats.ttest_rel(wide.loc[[leader]], others, axis=1)
        adjusted = scipy.stats.false_discovery_control(np.nan_to_num(tests.pvalue, nan=1))
        low, high = tests.confidence_interval()
        return pd.DataFrame({"low": low, "high": high, "p": adjusted}, others.index)

    return _on_a_search(scale, folder, lambda results: results.compare(), theirs)


def save(scale, folder):
    """`save()` them | `joblib.dump` of `cv_results_`"""
    table = _cv_results(scale)
    return _on_a_search(
        scale,
        folder,
        lambda results: results.save(tempfile.mkdtemp(dir=folder)),
        lambda results: joblib.dump(table, Path(folder, "search.joblib")),
    )


def load(scale, folder):
    """`load()` their scores | `joblib.load` of the same, into a frame"""
    store = _stored_search(scale, folder)
    (file,) = joblib.dump(_cv_results(scale), Path(folder, "search.joblib"))
    return Pair(lambda: dcv.load(store).scores, lambda: pd.DataFrame(joblib.load(file)), None)


def report(scale, folder):
    """`report()` them | The plain summary's `to_html`, and a Bokeh plot"""

    def theirs(results):
        table, candidates = _plain_summary(results), results.candidates
        plot = figure(x_axis_type="log")
        plot.varea(candidates["alpha"], table["low"], table["high"])
        plot.line(candidates["alpha"], table["mean"])
        Path(folder, "plain.html").write_text(file_html(plot, "inline") + table.to_html())

    return _on_a_search(scale, folder, lambda r: r.report(Path(folder, "report.html")), theirs)


def report_command(scale, folder):
    """`dcv report` of 200 candidates | A script with pandas and Bokeh"""
    results = dcv.search(Ridge(), _alphas(200 * scale), *numbers(400))
    results.save(run := tempfile.mkdtemp(dir=folder))
    wide = results.scores.pivot(index="split", columns="candidate", values="score")
    wide.to_csv(file := Path(folder, "wide.csv"), index=False)
    return Pair(
        lambda: python("-m", "dcv", "report", run),
        lambda: python(*PLAIN_STUDY, "report", file, folder, 1),
        None,
    )
