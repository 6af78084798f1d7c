import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import dcv
from dcv.splits import Bootstrap
from dcv.splits.samples import BlockDraws
from tests.studies.cases import GROUPS, y, yc

RISK = 1 / (1 + np.exp(-np.random.default_rng(0).normal(yc - 0.5)))
COLUMNS = np.column_stack([1 - RISK, RISK])
WORDS = np.array(["no", "yes"])


def by_hand(function, n_replicates, n_rows=120, **known):
    return [function(rows) for rows, _ in Bootstrap(n_replicates).split(range(n_rows), **known)]


@pytest.mark.parametrize(
    "truth, predictions, scoring, function",
    [
        (yc, RISK, "roc_auc", metrics.roc_auc_score),
        (yc, COLUMNS, "roc_auc", lambda a, b: metrics.roc_auc_score(a, b[:, 1])),
        (yc, RISK, "log_loss", metrics.log_loss),
        (WORDS[yc], COLUMNS, "accuracy", lambda a, b: np.mean(a == WORDS[b.argmax(axis=1)])),
        (WORDS[yc], WORDS[RISK.round().astype(int)], None, metrics.accuracy_score),
        (yc, RISK > 0.5, "f1", metrics.f1_score),
        (y, y * RISK, None, metrics.r2_score),
        (np.c_[y, yc], np.c_[y * RISK, RISK], "mae", metrics.mean_absolute_error),
        (yc, RISK > 0.5, metrics.make_scorer(metrics.cohen_kappa_score), metrics.cohen_kappa_score),
    ],
)
def test_replicates_are_the_metric_on_each_resample(truth, predictions, scoring, function):
    results = dcv.bootstrap_predictions(truth, predictions, scoring=scoring, n_replicates=10)
    assert_allclose(
        results.scores["score"], by_hand(lambda r: function(truth[r], predictions[r]), 10)
    )
    assert_allclose(results.summary()["estimate"], function(truth, predictions))
    assert results.work.n_fits == 0


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_intervals_are_scipys_on_the_same_replicates(method):
    errors = np.abs(y - y * RISK)
    for results in (
        dcv.bootstrap_predictions(y, y * RISK, scoring="mae", n_replicates=200),
        dcv.bootstrap_statistic(np.mean, errors, n_replicates=200),
    ):
        drawn = SimpleNamespace(bootstrap_distribution=results.scores["score"].to_numpy())
        known = stats.bootstrap(
            (errors,), np.mean, n_resamples=0, bootstrap_result=drawn, method=method
        )
        row = results.summary(method=method).iloc[0]
        assert_allclose([row["low"], row["high"]], known.confidence_interval)
        assert 0 < row["low_error"] < (row["high"] - row["low"]) / 5


def test_a_dict_shares_its_draws_of_whole_groups(anywhere):
    sets = {"off by one": y + 1, "off by more": y + 1 + RISK}
    results = dcv.bootstrap_predictions(y, sets, scoring="mae", n_replicates=50, groups=GROUPS)
    gaps = -np.array(by_hand(lambda rows: RISK[rows].mean(), 50, groups=GROUPS))
    row = results.compare().iloc[0]
    drawn = results.scores.pivot(index="split", columns="candidate", values="score")
    assert_allclose(drawn["off by one"] - drawn["off by more"], gaps)
    by_group = stats.ttest_1samp(-pd.Series(RISK).groupby(GROUPS).mean(), 0)
    assert_allclose([row["low"], row["high"]], by_group.confidence_interval())
    assert_allclose(row["difference"], -RISK.mean())
    assert row["verdict"] == "off by one is better"


def test_a_statistic_sees_blocks_in_their_order(anywhere):
    def roughness(series):
        return np.abs(np.diff(series)).mean()

    results = dcv.bootstrap_statistic(roughness, y, n_replicates=5, block=10)
    expected = [roughness(y[rows]) for rows in BlockDraws(120, 10).rows(range(5))]
    assert_allclose(results.scores["score"], expected)


def test_frames_and_tuples_are_resampled_by_row():
    frame = pd.DataFrame({"a": y, "b": RISK})
    means = dcv.bootstrap_statistic(lambda rows: rows.mean(), frame, n_replicates=5)
    assert means.summary()["metric"].tolist() == ["statistic[a]", "statistic[b]"]
    paired = dcv.bootstrap_statistic(lambda pair: pair[0] @ pair[1], (y, RISK), n_replicates=5)
    assert_allclose(paired.scores["score"], by_hand(lambda rows: y[rows] @ RISK[rows], 5))


def test_replicates_without_a_value_and_constant_ones_are_noted():
    rare = np.arange(30) == 0
    results = dcv.bootstrap_predictions(rare, rare * 1.0, scoring="roc_auc", n_replicates=40)
    n_without = sum(by_hand(lambda rows: 0 not in rows, 40, n_rows=30))
    row = results.summary().iloc[0]
    assert (row["n_failed"], row["method"], row["high"]) == (n_without, "percentile", 1)
    assert row["low"] < 0.7  # one case is all that it rests on
    assert {"undefined_metric", "bca_undefined"} <= set(results.notes["code"])


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"predictions": RISK[1:]}, "120 rows"),
        ({"predictions": np.r_[np.nan, RISK[1:]]}, "missing"),
        ({"predictions": np.c_[COLUMNS, RISK]}, "3 columns"),
        ({"scoring": "accuracy"}, "continuous"),
        ({"scoring": lambda model, X, y: 0}, "make_scorer"),
        ({"block": 5, "groups": GROUPS}, "not both"),
        ({"block": 120}, "block length"),
        ({"n_replicates": 0}, "n_replicates"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        dcv.bootstrap_predictions(
            **{"y_true": yc, "predictions": RISK, "scoring": "roc_auc", **changes}
        )


def test_a_statistic_that_fails_on_the_data_itself_raises():
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        dcv.bootstrap_statistic(lambda rows: 1 / 0, y)


def test_whole_numbers_predicted_by_fractions_are_scored_by_r2():
    truth = np.arange(30) % 7
    row = dcv.bootstrap_predictions(truth, truth + 0.5, n_replicates=20).summary().iloc[0]
    assert row["metric"] == "r2"
    assert row["estimate"] == pytest.approx(metrics.r2_score(truth, truth + 0.5))


def test_brier_takes_the_greater_of_two_names_as_positive():
    results = dcv.bootstrap_predictions(np.array(["no", "yes"])[yc], RISK, scoring="brier")
    assert results.summary()["estimate"].item() == pytest.approx(metrics.brier_score_loss(yc, RISK))


def _fussy_mean(values):
    if values.max() < 29:
        raise ValueError("the largest is missing")
    if values.min() > 0:
        warnings.warn("the smallest is missing", stacklevel=1)
    return values.mean()


@pytest.mark.parametrize(
    "function", [np.median, _fussy_mean, lambda values: np.random.choice(values)]
)
def test_statistics_in_a_row_are_those_of_separate_trials(function):
    np.random.seed(0)
    together = dcv.bootstrap_statistic(function, np.arange(30.0), n_replicates=150)
    with dcv.options(shortcuts=False):
        apart = dcv.bootstrap_statistic(function, np.arange(30.0), n_replicates=150)
    columns = ["split", "score", "status"]
    assert together.scores[columns].equals(apart.scores[columns])
    assert together.notes[["code", "count"]].equals(apart.notes[["code", "count"]])
    assert together.scores["fit_is_shared"].any()


def test_a_statistic_from_a_module_that_the_workers_lack_goes_to_them(
    client, tmp_path, monkeypatch
):
    (tmp_path / "own_statistics.py").write_text("def top(values): return values.max()")
    monkeypatch.syspath_prepend(tmp_path)
    from own_statistics import top

    results = dcv.bootstrap_statistic(top, np.arange(30.0), n_replicates=20)
    assert results.summary()["estimate"].item() == 29
