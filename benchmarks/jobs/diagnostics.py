"""What is read from held-out predictions, beside plain code that gives the same with intervals."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from bokeh.embed import file_html
from bokeh.plotting import figure
from jobs.pairs import MOST_RUNS, Pair
from jobs.tables import classes
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV, cross_val_predict, cross_val_score

import dcv

_RESAMPLES = 200
_GRID = np.linspace(0, 1, 101)


@cache
def _study(scale, folder):
    """Give a run folder, and the classes and probabilities that plain code would have kept."""
    X, y = classes(10_000 * scale)
    results = dcv.evaluate(LogisticRegression(), X, y, scoring="roc_auc", predictions=True)
    results.save(store := tempfile.mkdtemp(dir=folder))
    return store, y, cross_val_predict(LogisticRegression(), X, y, method="predict_proba")[:, 1]


def _on_predictions(scale, folder, ours, theirs):
    """Results remember what they have worked out, so each run gets its own, loaded beforehand."""
    store, y, said = _study(scale, folder)
    unused = [dcv.load(store) for _ in range(MOST_RUNS)]
    return Pair(lambda: ours(unused.pop()), lambda: theirs(y, said), None)


def _band(function, y, said):
    draws = np.random.default_rng(0).integers(0, len(y), (_RESAMPLES, len(y)))
    return np.quantile([function(y[rows], said[rows]) for rows in draws], [0.025, 0.975], axis=0)


def _roc(y, said):
    return np.interp(_GRID, *metrics.roc_curve(y, said)[:2])


def _calibration(y, said):
    return calibration_curve(y, said, n_bins=10)[0]


def roc_band(scale, folder):
    """`curve("roc")` on 10,000 rows | `roc_curve` on 200 resamples"""
    return _on_predictions(scale, folder, lambda r: r.curve("roc"), lambda *at: _band(_roc, *at))


def calibration_band(scale, folder):
    """`curve("calibration")` | `calibration_curve` on 200 resamples"""
    return _on_predictions(
        scale, folder, lambda r: r.curve("calibration"), lambda *at: _band(_calibration, *at)
    )


def subgroups(scale, folder):
    """`summary(by=)`, 8 subgroups | `roc_auc_score` on 200 resamples of each"""
    site = np.arange(10_000 * scale) % 8

    def theirs(y, said):
        return [_band(metrics.roc_auc_score, y[site == s], said[site == s]) for s in range(8)]

    return _on_predictions(scale, folder, lambda results: results.summary(by=site), theirs)


def another_metric(scale, folder):
    """`score("brier")` | `brier_score_loss` on 200 resamples"""
    return _on_predictions(
        scale,
        folder,
        lambda results: results.score("brier").summary(),
        lambda *rows: _band(metrics.brier_score_loss, *rows),
    )


def threshold(scale, folder):
    """`threshold("f1")` | `cross_val_score` of a `TunedThresholdClassifierCV` with one split"""
    X, _ = classes(10_000 * scale)
    tuned = TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=0.3)
    return _on_predictions(
        scale,
        folder,
        lambda results: results.threshold("f1"),
        lambda y, said: cross_val_score(tuned, X, y, scoring="f1"),
    )


def report_with_curves(scale, folder):
    """`report()` with its curves | Those two bands as Bokeh plots"""

    def theirs(y, said):
        plots, bands = [], [_band(curve, y, said) for curve in (_roc, _calibration)]
        for low, high in bands:
            plots.append(plot := figure())
            plot.varea(np.linspace(0, 1, len(low)), low, high)
        page = file_html(plots, "inline") + pd.DataFrame(bands[1]).to_html()
        Path(folder, "plain.html").write_text(page)

    return _on_predictions(scale, folder, lambda r: r.report(Path(folder, "report.html")), theirs)
