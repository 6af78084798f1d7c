"""Independent samples, vectorised statistics, strata, weights, automatic blocks, and refits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from sklearn import metrics
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict

import dcv
from dcv.splits.bootstrap import Draws
from dcv.stats.blocks import block_length
from dcv.stats.bootstrap import acceleration, acceleration_of_replicates

A, B = np.random.default_rng(0).lognormal(size=(2, 60))


def gap(a, b, axis=-1):
    return a.mean(axis=axis) - b.mean(axis=axis)


def ends(results, **keywords):
    return results.summary(**keywords)[["low", "high"]].to_numpy()


def series(n_rows, memory, seed=0):
    return signal.lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=n_rows))


def test_independent_samples_have_scipys_interval_on_the_same_replicates():
    results = dcv.bootstrap_statistic(gap, (A, B[:35]), paired=False, vectorized=True)
    drawn = stats.bootstrap((A, B[:35]), gap, n_resamples=2000, rng=0)
    assert results.scores["score"].std() == pytest.approx(drawn.standard_error, rel=0.06)
    drawn.bootstrap_distribution = results.scores["score"].to_numpy()
    want = stats.bootstrap((A, B[:35]), gap, n_resamples=0, bootstrap_result=drawn)
    assert_allclose(ends(results)[0], want.confidence_interval, atol=0.003)


def test_independent_samples_keep_their_sizes_and_containers():
    def sizes(parts):
        return [len(parts[0]), len(parts[1]), parts[0]["a"].max(), min(parts[1])]

    data = pd.DataFrame({"a": range(5)}), list(range(10, 13))
    scores = dcv.bootstrap_statistic(sizes, data, paired=False, n_replicates=30).scores["score"]
    n_first, n_second, highest, lowest = scores.to_numpy().reshape(30, 4).T
    assert (set(n_first), set(n_second), highest.max(), lowest.min()) == ({5}, {3}, 4, 10)


@pytest.mark.parametrize(
    "keywords", [{}, {"block": 7}, {"groups": np.arange(60) // 7}, {"paired": False}]
)
def test_a_vectorised_statistic_has_the_replicates_of_a_plain_one(keywords):
    def together(table, values, axis):
        return {"gap": table.mean(axis=axis) - values.mean(axis=axis), "top": values.max(axis=axis)}

    def alone(parts):
        return together(parts[0].T, parts[1], -1)

    data, keywords = (np.c_[A, A * B], B), {"n_replicates": 140, **keywords}
    got = dcv.bootstrap_statistic(together, data, vectorized=True, **keywords).summary()
    want = dcv.bootstrap_statistic(alone, data, **keywords).summary()
    assert got["metric"].tolist() == ["statistic[gap, 0]", "statistic[gap, 1]", "statistic[top]"]
    pd.testing.assert_frame_equal(got.drop(columns="candidate"), want.drop(columns="candidate"))


def test_a_vectorised_statistic_is_the_same_anywhere(anywhere):
    results = dcv.bootstrap_statistic(np.mean, A, vectorized=True, n_replicates=200)
    assert_allclose(results.scores["score"], Draws(60).counts(range(200)) @ A / 60)


def test_a_vectorised_statistic_takes_few_calls_and_little_memory():
    shapes, values = [], np.random.default_rng(0).normal(size=5000)

    def mean(values, axis):
        shapes.append(values.shape)
        return values.mean(axis=axis)

    tracemalloc.start()
    dcv.bootstrap_statistic(mean, values, vectorized=True, n_replicates=2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(shapes) < 200
    assert peak < 2000 * values.nbytes / 8


def test_many_picks_at_once_are_those_of_each_replicate():
    draws = Draws(300_007)  # so many that some draws fall beyond the equal shares
    assert np.array_equal(draws.picks(range(3)), list(draws.rows(range(3))))


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        (gap, {"paired": True}, "pass paired=False"),
        (gap, {"block": 3}, "neither groups nor block"),
        (lambda a, b, axis: a.mean() - b.mean(), {}, "must reduce the axis"),
        (lambda a, b, axis: np.stack([a.min(axis), b.min(axis)], -1), {}, "along its last axis"),
    ],
)
def test_misuse_of_samples_names_its_cause(function, keywords, message):
    keywords = {"paired": False, "vectorized": True, **keywords}
    with pytest.raises(ValueError, match=message):
        dcv.bootstrap_statistic(function, (A, B[:35]), **keywords)


def test_strata_and_weights_reach_every_replicate():
    y = np.arange(60) < 3
    results = dcv.bootstrap_predictions(
        y, A, scoring="roc_auc", stratify=True, sample_weight=B, n_replicates=20
    )
    counts = Draws(60, 0, strata=y).counts(range(20))
    want = [metrics.roc_auc_score(y, A, sample_weight=B * each) for each in counts]
    assert_allclose(results.scores["score"], want)
    assert_allclose(results.summary()["estimate"], metrics.roc_auc_score(y, A, sample_weight=B))


def test_a_stratified_auc_has_delongs_variance():
    y = np.arange(400) < 80
    risk = np.random.default_rng(1).normal(y)
    ahead = risk[y][:, None] > risk[~y]
    variance = ahead.mean(axis=1).var(ddof=1) / 80 + ahead.mean(axis=0).var(ddof=1) / 320
    results = dcv.bootstrap_predictions(y, risk, scoring="roc_auc", stratify=True)
    assert results.scores["score"].std() == pytest.approx(variance**0.5, rel=0.05)
    assert np.ptp(ends(results)) == pytest.approx(3.92 * variance**0.5, rel=0.07)


@pytest.mark.parametrize("memory", [0.3, 0.7, 0.9])
def test_the_block_length_is_near_the_best_for_an_autoregression(memory):
    best = (1.5 * 5000 * (2 * memory / (1 - memory**2)) ** 2) ** (1 / 3)
    found = [block_length([series(5000, memory, seed)], 5000) for seed in range(9)]
    assert np.median(found) == pytest.approx(best, rel=0.25)
    assert block_length([series(5000, 0), np.ones(5000)], 5000) <= 3


def test_automatic_blocks_give_the_error_of_a_series_mean():
    values = series(2000, 0.7)
    honest = 3.92 / (1 - 0.7) / np.sqrt(2000)
    frame = pd.DataFrame({"day": range(2000), "name": "a", "value": values})
    keywords = {"block": "auto", "n_replicates": 200}
    results = dcv.bootstrap_statistic(lambda rows: rows["value"].mean(), frame, **keywords)
    assert np.ptp(ends(results)) == pytest.approx(honest, rel=0.25)
    results = dcv.bootstrap_predictions(values, np.zeros(2000), scoring="mse", **keywords)
    honest = 3.92 * np.sqrt(2 * (1 + 0.49) / 0.51**3 / 2000)
    assert np.ptp(ends(results)) == pytest.approx(honest, rel=0.25)
    assert "autocorrelated_losses" not in set(results.notes["code"])


def test_the_acceleration_of_replicates_is_the_jackknifes():
    counts = Draws(60).counts(range(4000))
    found = acceleration_of_replicates(counts @ A / 60, np.split(counts, 4))
    assert found == pytest.approx(acceleration((A.sum() - A) / 59), rel=0.15)
    wide = Draws(50_000).counts(range(20))
    assert abs(acceleration_of_replicates(wide[:, :25_000].mean(axis=1), [wide])) < 0.02


def test_bca_for_refits_is_scipys_on_the_same_replicates(tmp_path):
    def slope(x, y):
        return np.polyfit(x, y, 1)[0]

    x = np.log(B)
    y, keywords = x * A**2, {"statistic": lambda fit: fit.coef_[0], "n_replicates": 600}
    dcv.bootstrap(LinearRegression(), x[:, None], y, **keywords).save(tmp_path)
    results = dcv.load(tmp_path)
    drawn = stats.bootstrap((x, y), slope, paired=True, n_resamples=2, method="percentile")
    drawn.bootstrap_distribution = results.scores.query("metric == 'statistic'")["score"].to_numpy()
    want = stats.bootstrap((x, y), slope, paired=True, n_resamples=0, bootstrap_result=drawn)
    assert results.summary(method="bca")["method"].tolist() == ["percentile", "bca"]
    misses = [abs(ends(results, method=m)[1] - want.confidence_interval) for m in ("bca", None)]
    assert misses[0].sum() < misses[1].sum() / 3


def line(n_features, n_rows=100):
    draws = np.random.default_rng(0)
    X = draws.normal(size=(n_rows, n_features))
    return X, X[:, :3].sum(axis=1) + draws.normal(size=n_rows)


def test_folds_lead_where_the_learning_curve_is_steep(tmp_path):
    X, y = line(40)
    models = {"plain": LinearRegression(), "shrunk": Ridge(150)}
    dcv.bootstrap(models, X, y, scoring="mse", n_replicates=100).save(tmp_path)
    results = dcv.load(tmp_path)
    led, out_of_bag = results.summary(), results.summary(method="percentile")
    predicted = cross_val_predict(
        LinearRegression(), X, y, cv=KFold(10, shuffle=True, random_state=0)
    )
    assert led["estimate"][0] == pytest.approx(metrics.mean_squared_error(y, predicted))
    assert led["low"][0] < 1 + 40 / 59 < led["high"][0]
    assert set(led["method"]) == {"cross_validation"}
    assert_allclose(out_of_bag["estimate"], led["mean"])
    assert (led["rank"].tolist(), out_of_bag["rank"].tolist()) == ([1, 2], [2, 1])
    assert results.compare()["difference"].item() == pytest.approx(-np.ptp(led["estimate"]))
    assert results.notes.query("code == 'steep_learning_curve'")["candidate"].tolist() == ["plain"]
    assert "trained on 90 rows" in repr(results)


def test_out_of_bag_scores_lead_where_it_is_flat():
    results = dcv.bootstrap(LinearRegression(), *line(4), scoring="mse", n_replicates=100)
    (row,) = results.summary().itertuples()
    assert (row.method, row.estimate) == ("percentile", row.mean)
    assert results.notes.empty
    assert results.summary(method="cross_validation")["estimate"].item() < row.mean


def test_a_corrected_estimate_that_was_asked_for_is_printed():
    results = dcv.bootstrap(Ridge(), *line(4), n_replicates=10, estimates="optimism")
    assert f"{results.summary(method='optimism')['estimate'].item():.4g} (" in repr(results)
